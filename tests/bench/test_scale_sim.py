"""200 nodes with 1,000 and with 10,000 resources, in the simulator: what events cost the manager. Run it with `-s`."""

import json
import resource
import subprocess
import sys
import time
from collections import defaultdict

from hacrm.decide.round import Decider
from hactl.sim.runner import run_scenario
from hactl.sim.scenario.reader import parse_scenario
from hactl.sim.scenario.writer import to_toml

NODES = 200
MANAGERS = 3
# What happens, and for how many simulated seconds the cluster is watched after it.
EVENTS = {
    "cold start": ([], 6),
    "idle": ([], 3),
    "crash": (["crash r5"], 1),
    "move": (["hactl move r7 n150"], 1),
    "node loss": (["power n100 off"], 18),
}


def scenario_of(count):
    hosts = [f"n{number}" for number in range(NODES)]
    return to_toml(
        {
            "cluster": {"managers": "manager", "join_wait": 2},
            "nodes": {host: {"labels": {"manager": ""}} for host in hosts[:MANAGERS]},
            "resources": {f"r{number}": {"type": "process", "command": ["serve"]} for number in range(count)},
            "sim": {"hosts": hosts, "steps": [{"do": do, "wait": wait} for do, wait in EVENTS.values()]},
        }
    )


def measure(count):
    """For each event, the manager's seconds of CPU and its writes. Meant for a process of its own."""
    spent, writes, decide = defaultdict(float), defaultdict(int), Decider.decide

    def event_at(now):
        for name, (_, wait) in EVENTS.items():
            if (now := now - wait) < -0.2:  # the manager's clock begins a little after the simulator's
                return name
        return name

    def timed(self, facts):
        began = time.process_time()
        decision = decide(self, facts)
        spent[event_at(facts.now)] += time.process_time() - began
        writes[event_at(facts.now)] += sum(len(commit.writes) for commit in decision.commits)
        return decision

    Decider.decide = timed
    outcome = run_scenario(parse_scenario("scale.toml", scenario_of(count))).outcome
    assert outcome.ok, outcome.problems
    assert all(len(hosts) == 1 for hosts in outcome.steps[-1].running.values())
    lost_at = outcome.steps[-2].time
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return {
        "manager": {name: spent[name] for name in EVENTS},
        "writes": {name: writes[name] for name in EVENTS},
        "failover": outcome.events[-1].time - lost_at,
        "cpu": usage.ru_utime + usage.ru_stime,
        "memory": usage.ru_maxrss / 1024,
    }


def test_ten_times_the_resources():
    small, large = (
        json.loads(subprocess.check_output([sys.executable, "-m", "tests.bench.test_scale_sim", str(count)]))
        for count in (1_000, 10_000)
    )
    print(f"\n{NODES} nodes, 1,000 and 10,000 resources")
    for name in EVENTS:
        times = " and ".join(f"{1000 * each['manager'][name]:.0f} ms" for each in (small, large))
        print(f"  {name}: the manager took {times}, for {small['writes'][name]} and {large['writes'][name]} writes")
    for name, unit in (
        ("failover", "simulated s"),
        ("cpu", "s, whole simulation"),
        ("memory", "MiB, whole simulation"),
    ):
        print(f"  {name}: {small[name]:.1f} and {large[name]:.1f} {unit}")
    assert large["writes"]["idle"] == 0
    assert sum(large["manager"].values()) <= 12 * sum(small["manager"].values())
    assert large["memory"] <= 12 * small["memory"]


if __name__ == "__main__":
    print(json.dumps(measure(int(sys.argv[1]))))
