"""A daemon dies, or sleeps, at one await after another of a move. STRIDE=1 tries each."""

import json
import os

import pytest

from hactl.sim.runner import run_scenario
from hactl.sim.scenario.reader import parse_scenario

TURNS = range(1, 60, int(os.environ.get("STRIDE", 23)))
CLUSTER = """
cluster = { join_wait = "1s", lock_timeout = "4s" }
resources.guest = { type = "vm", domain = "guest" }

[sim]
hosts = ["alpha", "beta", "gamma"]
running = { guest = "alpha" }
boot_time = "3s"
audit_resets = true
faults.guest = { start_time = "1s", stop_time = "500ms", migrate_time = "2s" }

[[sim.steps]]
wait = "4s"

[[sim.steps]]
wait = "20s"
do = %s

[[sim.steps]]
do = ["heal"]
wait = "90s"
settled = true
expect = { guest = ["alpha", "beta", "gamma"] }
"""


@pytest.mark.parametrize("how", ["", " --offline"], ids=["live", "offline"])
@pytest.mark.parametrize("victims", [["alpha halrm"], ["beta halrm"], ["alpha hacrm", "beta hacrm"]], ids=" ".join)
@pytest.mark.parametrize("fault", ["kill", "pause"])
def test_a_move_that_is_cut_short_leaves_one_copy(fault, victims, how):
    for turns in TURNS:
        do = [*(f"{fault} {victim} after={turns}" for victim in victims), f"hactl move guest beta{how}"]
        assert run_scenario(parse_scenario("await.toml", CLUSTER % json.dumps(do))).outcome.problems == [], do


REPLICATED = """
cluster = { join_wait = "1s", lock_timeout = "4s" }

[resources.kv]
type = "systemd"
unit = "kv.service"
replicas = "all"
primary = { promote = ["up"], demote = ["down"], is_primary = ["is"], position = ["where"], follow = ["follow"] }

[sim]
hosts = ["alpha", "beta", "gamma"]
running = { "kv@alpha" = "alpha", "kv@beta" = "beta", "kv@gamma" = "gamma", "kv/primary" = "alpha" }
boot_time = "3s"
audit_resets = true
faults.kv = { remembers_role = true }

[[sim.steps]]
wait = "4s"

[[sim.steps]]
wait = "15s"
do = %s

[[sim.steps]]
do = ["heal"]
wait = "90s"
settled = true
copies = { "kv/primary" = 1 }
"""


@pytest.mark.parametrize("work", ["hactl move kv/primary beta", "empty kv@alpha"])
@pytest.mark.parametrize("victim", ["alpha halrm", "beta halrm"])
def test_a_change_of_primary_that_is_cut_short_loses_only_the_write_in_flight(victim, work):
    for turns in TURNS:
        do = [f"kill {victim} after={turns}", work]
        scenario = parse_scenario("await.toml", REPLICATED.replace("%s", f"{json.dumps(do)}\nlost_writes = 1"))
        assert run_scenario(scenario).outcome.problems == [], do
