"""The manager retries a resource in error. A command that waits for it still ends, and exits 1."""

import pytest

from tests.unit.hactl.commands.keyboard import GUEST, PAIR

BROKEN = 'guest = { start_failures = 100000, start_time = "20s" }\n'
SECOND = GUEST.replace("guest", "second")
STOPPED = 'state = "stopped"\n'
GROUP = '[groups.api]\ninstances = 0\nmin = 0\nmax = 2\n[groups.api.members.app]\ntype = "process"\ncommand = ["app"]\n'


def test_start_and_clear(cluster):
    at = cluster(GUEST + STOPPED, "", BROKEN)
    assert "guest is in error" in at.json("start guest", 1)["error"]
    for pause in (0, 7, 30, 11):  # Some of these fall into a retry.
        at.wait(pause)
        assert "guest is in error" in at.json("start guest", 1)["error"]
    assert "guest is in error" in at.json("clear guest", 1)["error"]


@pytest.mark.parametrize("line", ["start guest second", "apply"])
def test_an_error_counts_although_a_retry_works_while_another_starts(cluster, line):
    slow = f'{SECOND}start_timeout = "10m"\n'
    faults = 'guest = { start_failures = 4 }\nsecond = { start_time = "5m" }'
    at = cluster(GUEST + STOPPED + slow + STOPPED, "", faults)
    at.edit(GUEST + slow)
    outcome = at.json(line, 1)
    assert "guest is in error" in outcome["error"] and outcome["resources"]["second"]["state"] == "started"


def test_move(cluster):
    at = cluster(f"{GUEST}max_relocate = 0\n", 'guest = "c"', BROKEN)
    assert "guest is in error" in at.json("move guest a --offline", 1)["error"]


def test_scale(cluster):
    at = cluster(GROUP, "", '"api/0/app" = { start_failures = 100000 }')
    assert "rolled back" in at.json("scale api 1", 1)["error"]


def test_apply_is_not_failed_by_the_retries_of_another_resource(cluster):
    at = cluster(PAIR + GUEST, faults=BROKEN + 'db = { start_time = "50s" }')
    at.wait(80)
    for number in range(6):
        at.edit(PAIR.replace('["db"]\n\n', f'["db", "{number}"]\n\n') + GUEST)
        assert at.json("apply")["result"] == "done"
