"""PostgreSQL's primary dies at one moment after another of a change of its list. STRIDE=1 tries each."""

import json
import os

import pytest

from hactl.sim.runner import run_scenario
from hactl.sim.scenario.reader import parse_scenario

MOMENTS = range(1, 40, int(os.environ.get("STRIDE", 9)))
APART = 0.04  # The moments span the order, the server's reload, the proof and its record.
CLUSTER = """
cluster = { join_wait = "1s", lock_timeout = "4s" }
resources.db = { type = "postgres", cluster = "15/main" }

[sim]
hosts = ["alpha", "beta", "gamma"]
running = { "db@alpha" = "alpha", "db@beta" = "beta", "db@gamma" = "gamma", "db/primary" = "alpha" }
boot_time = "3s"
"""
# Each has what comes before the change, what brings it about, and what sets a standby back as the primary dies.
CHANGES = {
    "shrinks": ([], ["hactl stop db@gamma"], "lag db@beta on"),
    "grows": (["lag db@gamma on"], ["lag db@gamma off"], "lag db@beta on"),
    "is swapped": (["lag db@gamma on"], ["lag db@gamma off", "hactl stop db@beta"], "lag db@gamma on"),
    "is emptied": (["lag db@gamma on"], ["hactl stop db@beta"], "lag db@gamma off"),
    "is filled": (["lag db on"], ["lag db@beta off"], "lag db@beta on"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_no_acknowledged_write_is_lost_while_the_list(change):
    before, cause, setback = CHANGES[change]
    for moment in MOMENTS:
        steps = (
            (4, []),
            (5, before),
            (moment * APART, cause),
            (0.15, [setback]),
            (15, ["power alpha off", "hactl start db"]),
            (60, ["heal"]),
        )
        tables = "".join(f"[[sim.steps]]\ndo = {json.dumps(do)}\nwait = {wait}\n" for wait, do in steps)
        scenario = parse_scenario("list.toml", f'{CLUSTER}{tables}settled = true\ncopies = {{ "db/primary" = 1 }}')
        assert run_scenario(scenario).outcome.problems == [], moment
