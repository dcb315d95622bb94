"""The manager, not just the solver, keeps strict rules and capacities while slow moves overlap."""

import os
from itertools import pairwise
from random import Random

import msgspec
import pytest

from hactl.sim.random.cluster import is_valid
from hactl.sim.runner import run_scenario
from hactl.sim.scenario.reader import parse_scenario
from hactl.sim.scenario.writer import to_toml

HOSTS = ["n1", "n2", "n3", "n4"]
MEMORY = 6
SEEDS = range(int(os.environ.get("HACRM_TEST_HISTORIES", "12")))


def make_config(random):
    names = [f"r{number}" for number in range(random.randint(4, 8))]
    config = {"cluster": {"join_wait": 1}, "nodes": {host: {"memory": MEMORY} for host in HOSTS}, "rules": {}}
    config["resources"] = {
        name: random.choice(({"type": "vm", "domain": name}, {"type": "process", "command": [name]}))
        | {"memory": random.randint(1, 3), "priority": random.choice((0, 0, 1))}
        for name in names
    }
    for number in range(5):
        some, hosts = random.sample(names, random.randint(2, 3)), random.sample(HOSTS, random.randint(1, 3))
        rule = random.choice(
            (
                {"type": "resource-affinity", "affinity": "negative", "resources": some},
                {"type": "resource-affinity", "affinity": "negative", "resources": some[:2]},
                {"type": "resource-affinity", "affinity": "positive", "resources": some[:2]},
                {"type": "stack", "resources": some[:2]},
                {"type": "node-affinity", "resources": some[:1], "nodes": hosts, "strict": random.random() < 0.5},
            )
        )
        if is_valid(candidate := config | {"rules": config["rules"] | {f"rule{number}": rule}}):
            config = candidate
    return config


def make_steps(random, names):
    steps = [{"wait": 10}]
    for _ in range(8):
        host, name = random.choice(HOSTS), random.choice(names)
        fault, cure = random.choice(
            (
                (f"hactl node maintenance {host} on --force", f"hactl node maintenance {host} off"),
                (f"hactl stop {name}", f"hactl start {name}"),
                (f"hactl move {name} {host}", f"hactl move {random.choice(names)} {host}"),
                (f"stop {host} halrm", f"start {host} halrm"),
                (f"crash {name}", f"restart {host} hacrm"),
            )
        )
        steps += [{"do": [line], "wait": random.choice((0.05, 1, 3, 12))} for line in (fault, cure)]
    repairs = ["heal", *(f"hactl {verb} {name}" for verb in ("clear", "start") for name in names)]
    return [*steps, {"do": repairs, "wait": 120, "settled": True, "again": 20}, {"wait": 30}, {"wait": 30, "moves": 0}]


def breaches(config, events):
    where = {}
    for event in events:
        name, node = event.get("resource"), event["node"]
        if event["kind"] == "stop":
            where.pop(name, None)
        if event["kind"] not in ("start", "migrate"):
            continue
        where[name] = node
        here = {each for each in where if where[each] == node}
        if sum(config["resources"][each]["memory"] for each in here) > MEMORY:
            yield event, "memory"
        for label, rule in config["rules"].items():
            if name not in rule["resources"]:
                continue
            shared = rule.get("affinity") == "negative" and len(here & set(rule["resources"])) > 1
            astray = rule.get("strict") and node not in rule["nodes"]
            below = [low for low, high in pairwise(rule["resources"]) if high == name and rule["type"] == "stack"]
            if shared or astray or (event["kind"] == "start" and not here.issuperset(below)):
                yield event, label


def history(seed):
    random = Random(seed)
    config = make_config(random)
    slow = {
        name: {key: random.choice((0, 1, 4)) for key in ("start_time", "stop_time", "migrate_time")}
        for name in config["resources"]
    }
    return config, to_toml(config | {"sim": {"hosts": HOSTS, "faults": slow, "steps": make_steps(random, list(slow))}})


@pytest.mark.parametrize("seed", SEEDS)
def test_no_start_or_migration_breaks_a_strict_rule(seed):
    config, text = history(seed)
    outcome = msgspec.to_builtins(run_scenario(parse_scenario("history.toml", text)).outcome)
    assert outcome["problems"] == []
    assert any(event["kind"] == "start" for event in outcome["events"])
    assert list(breaches(config, outcome["events"])) == []
