"""What is said and done while something waits, which a scenario file cannot check."""

from pathlib import Path

import pytest

from hactl.sim.runner import run_scenario
from hactl.sim.scenario.reader import read_scenario


def run(name):
    return run_scenario(read_scenario(str(Path(__file__).parent / f"{name}.toml")))


@pytest.mark.parametrize(
    ("scenario", "step", "resource", "words"),
    [
        ("config/swap-behind-another-edit", 2, "a", "c has to stop on gamma first"),
        ("config/swap-behind-another-edit", 2, "b", "c has to stop on gamma first"),
        ("failover/dependent-waits-for-a-held-move", 3, "web", "its move waits for gamma"),
        ("replicas/notified-start-waits-for-a-heartbeat", 4, "kv@gamma", "gamma, whose heartbeat is overdue"),
        ("replicas/shutdown-waits-for-a-follower", 3, "kv/primary", "once another replica follows kv/primary"),
        ("replicas/shutdown-waits-for-a-follower", 3, "vip", "once another replica follows kv/primary"),
    ],
)
def test_status_names_what_is_waited_for(scenario, step, resource, words):
    assert words in run(scenario).outcome.steps[step - 1].status.resources[resource].reason


def test_a_start_that_waits_is_announced_once():
    lines = run("replicas/notified-start-waits-for-a-heartbeat").history.lines
    assert sum(line.time > 20 and "kv@alpha is told pre-start" in line.text for line in lines) == 1
