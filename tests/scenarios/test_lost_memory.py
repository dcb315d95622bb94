"""Any part of run_dir is deleted, and daemons die before they can put it back."""

import json

import pytest

from hactl.sim.runner import run_scenario
from hactl.sim.scenario.reader import parse_scenario
from halrm.watchdog.feeder import Feeder

PARTS = ["run_dir", "journal", "holder", "permit", "charges", "charge", "deadline"]
CLUSTER = """
cluster = { join_wait = "1s", lock_timeout = "4s" }
resources.db = { type = "process", command = ["serve", "db"] }
resources.web = { type = "process", command = ["serve", "web"] }

[sim]
hosts = ["alpha", "beta", "gamma"]
running = { db = "alpha", web = "alpha" }
audit_resets = true

[[sim.steps]]
wait = "4s"

[[sim.steps]]
do = %s
wait = "2s"

[[sim.steps]]
do = %s
wait = "20s"
%s
"""
ELSEWHERE = 'expect = { db = ["beta", "gamma"], web = ["beta", "gamma"] }\n'


def problems(before, do, expected):
    text = CLUSTER % (json.dumps(before), json.dumps(do), expected)
    return run_scenario(parse_scenario("lost.toml", text)).outcome.problems


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("victims", [["halrm"], ["watchdog"], ["halrm", "watchdog"]], ids=" ".join)
def test_a_cut_off_host_stops_everything_or_is_reset(part, victims):
    do = [f"delete alpha {part}", "network alpha off", *(f"kill alpha {victim}" for victim in victims)]
    assert problems([], do, ELSEWHERE) == []


@pytest.mark.parametrize("part", PARTS)
def test_only_a_lost_charge_costs_a_reset(part):
    resets = ["alpha"] if part in ("run_dir", "journal", "charges", "charge") else []
    assert problems([], [f"delete alpha {part}", "kill alpha halrm"], f"resets = {json.dumps(resets)}") == []


@pytest.mark.parametrize("part", PARTS)
def test_two_seconds_later_a_restart_costs_nothing(part):
    do = ["kill alpha halrm", "kill alpha watchdog"]
    assert problems([f"delete alpha {part}"], do, "resets = []\nmoves = 0") == []


def test_a_watchdog_daemon_that_has_lost_its_deadline_hears_it_again_from_a_cut_off_halrm():
    do = ["delete alpha deadline", "kill alpha watchdog"]
    assert problems(["network alpha off"], do, ELSEWHERE + "resets = []") == []


@pytest.mark.parametrize("parts", [["journal"], ["charge"], ["permit", "charges"]], ids=" ".join)
def test_a_disarmed_host_does_not_give_up_a_lock_that_it_cannot_answer_for(parts):
    do = [*(f"delete alpha {part}" for part in parts), "kill alpha halrm", "hactl arm"]
    assert problems(["hactl disarm"], do, "resets = []\nmoves = 0") == []


def test_without_the_question_to_the_watchdog_it_runs_twice(monkeypatch):
    monkeypatch.setattr(Feeder, "expect_released", lambda feeder: feeder.set_deadline(None))
    found = problems([], ["delete alpha journal", "kill alpha halrm"], "")
    assert {problem.kind for problem in found} == {"invariant"}
