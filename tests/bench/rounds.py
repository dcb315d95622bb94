"""What one event costs the manager in a large simulated cluster, and how a stack of two groups scales."""

import time
from collections import defaultdict
from itertools import pairwise
from unittest.mock import patch

from hacore.collector import collector_paused
from hacrm.decide.round import Decider
from hactl.sim.runner import run_scenario
from hactl.sim.scenario.reader import parse_scenario
from hactl.sim.scenario.writer import to_toml

MANAGERS = 3
RUNS = 5
SERVE = {"type": "process", "command": ["serve"]}


def busy_cluster(nodes, count):
    """A tenth of the resources are in pairs, a tenth in apart triples and a tenth in groups. A fifth prefer some
    nodes, and a fifth keep off those whose `uplink` is down. Two have replicas. One in a hundred is too
    large for any node, and two more wait for room on the only node that their rule allows."""
    hosts, tenth = [f"n{number}" for number in range(nodes)], count // 10
    names = [f"r{number}" for number in range(count - tenth)]
    resources = {name: SERVE | {"memory": "256MiB"} for name in names}
    resources |= {f"agent{number}": SERVE | {"replicas": "all"} for number in range(2)}
    resources |= {f"large{number}": SERVE | {"memory": "100GiB"} for number in range(3)}
    resources |= {f"huge{number}": SERVE | {"memory": "200GiB"} for number in range(count // 100)}

    def among(affinity, members):
        return {"type": "resource-affinity", "affinity": affinity, "resources": members}

    def on(members, strict, **where):
        return {"type": "node-affinity", "resources": members, "strict": strict, **where}

    rules = {f"pair{first}": among("positive", names[first : first + 2]) for first in range(0, tenth - 1, 2)}
    rules |= {f"triple{at}": among("negative", names[at : at + 3]) for at in range(tenth, 2 * tenth - 2, 3)}
    rules |= {f"near{at}": on([names[at]], False, nodes=[hosts[at % nodes]]) for at in range(2 * tenth, 4 * tenth)}
    rules["online"] = on(names[4 * tenth : 6 * tenth], True, selector=["uplink!=down"])
    rules["large"] = on(["large0", "large1", "large2"], True, nodes=hosts[-1:])
    group = {"instances": 10, "max": 10, "members": {"app": SERVE | {"memory": "256MiB"}}}
    return {
        "cluster": {"managers": "manager", "join_wait": 2},
        "nodes": {host: {"labels": {"manager": ""}} for host in hosts[:MANAGERS]},
        "resources": resources,
        "groups": {f"g{number}": group for number in range(tenth // 10)},
        "rules": rules,
        "sim": {"hosts": hosts},
    }


def events_among(count, run):
    """Commands for `busy_cluster`, each with its exit status. Every `run` concerns other resources and nodes."""
    tenth = count // 10
    return {
        "move": (f"hactl move r{6 * tenth + run} n{run + 7}", 0),
        "refused move": (f"hactl move r{2 * tenth + run} n{run + 1}", 1),
        "unread attribute": (f"hactl node set n{run} load=1", 0),
        "read attribute": (f"hactl node set n{run} uplink=up", 0),
        "evicting attribute": (f"hactl node set n{run} uplink=down", 0),
    }


def cpu_by_step(document, steps):
    """The milliseconds that the decider takes in each step, with its reading of the store's changes."""
    spent = defaultdict(float)
    step = 0

    def timed(method):
        @collector_paused()
        def call(*arguments):
            began = time.process_time()
            result = method(*arguments)
            spent[step] += 1000 * (time.process_time() - began)
            return result

        return call

    def next_step(*_):
        nonlocal step
        step += 1
        return []

    document = document | {"sim": document["sim"] | {"steps": steps}}
    with (
        patch.multiple(Decider, take=timed(Decider.take), decide=timed(Decider.decide)),
        patch("hactl.sim.runner.unmet", next_step),
    ):
        outcome = run_scenario(parse_scenario("rounds.toml", to_toml(document))).outcome
    assert outcome.ok, outcome.problems
    return [spent[number] for number in range(len(steps))], outcome.steps


def events(nodes=200, count=10_000, runs=RUNS):
    asked = [each for run in range(runs) for each in events_among(count, run).items()]
    steps = [{"wait": 12}, *({"do": [line], "wait": 1.5} for _, (line, _) in asked)]
    spent, outcomes = cpu_by_step(busy_cluster(nodes, count), steps)
    samples = defaultdict(list)
    for (name, (line, status)), cpu, (before, after) in zip(asked, spent[1:], pairwise(outcomes), strict=True):
        assert after.exits == [status], (line, after.exits)
        assert (before.running != after.running) == (name in ("move", "evicting attribute")), line
        samples[name].append(cpu)
    return samples


def stack_of(instances):
    group = {"instances": instances, "max": instances, "members": {"app": SERVE}}
    return {
        "cluster": {"join_wait": 2},
        "groups": {"back": group, "front": group},
        "rules": {"site": {"type": "stack", "resources": ["back", "front"]}},
        "sim": {"hosts": ["n0", "n1", "n2"]},
    }


STACK_STEPS = [
    {"wait": 8},
    {"do": ["hactl move back/0/app n1"], "wait": 4},
    {"do": ["crash back/1/app"], "wait": 4},
    {"do": ["power n1 off"], "wait": 25},
]


def stack_cpu(instances):
    """From a cold start through a move and a crash to the loss of its node."""
    spent, outcomes = cpu_by_step(stack_of(instances), STACK_STEPS)
    assert all(len(hosts) == 1 for outcome in outcomes for hosts in outcome.running.values())
    return sum(spent)


def stack():
    return {"ratio": [stack_cpu(240) / stack_cpu(40) for _ in range(RUNS)]}
