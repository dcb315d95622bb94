"""When `hactl node maintenance` ends, and what it says."""

import pytest

from tests.unit.hactl.commands.keyboard import GUEST, PAIR, PINNED

STUBBORN = 'guest = { migrate_failures = 100000, migrate_time = "%s" }\n'
SECOND = GUEST.replace("guest", "second")


@pytest.mark.parametrize("option", ["", " --force"])
def test_on_fails_once_the_others_have_left(cluster, option):
    at = cluster(PAIR + GUEST, 'db = "c", web = "c", guest = "c"', STUBBORN % "1s" + 'db = { start_time = "45s" }')
    outcome = at.json(f"node maintenance c on{option}", 1)
    assert "guest could not migrate" in outcome["error"] and "`hactl move guest NODE --offline`" in outcome["error"]
    assert [outcome["resources"][name]["state"] for name in ("db", "web")] == ["started"] * 2
    assert [name for name, node in at.running.items() if node == "c"] == ["guest"]


def test_on_does_not_wait_for_retries_that_overlap(cluster):
    faults = STUBBORN % "5m" + STUBBORN.replace("guest", "second") % "7m"
    at = cluster("[cluster]\nmax_migrations = 1\n" + GUEST + SECOND, 'guest = "c", second = "c"', faults)
    began = at.world.scheduler.now
    error = at.json("node maintenance c on", 1)["error"]
    assert "guest could not migrate" in error and "second could not migrate" in error
    assert at.world.scheduler.now - began < 13 * 60


def test_what_is_kept_with_the_guest_is_named_too(cluster):
    rule = '[rules.with]\ntype = "resource-affinity"\naffinity = "positive"\nresources = ["guest", "web"]\n'
    at = cluster(PAIR + GUEST + rule, 'db = "a", web = "c", guest = "c"', STUBBORN % "1s")
    assert "web still runs on c" in at.json("node maintenance c on", 1)["error"]


def test_on_outlasts_a_brief_fault(cluster):
    at = cluster(GUEST, 'guest = "c"', "guest = { migrate_failures = 2 }")
    assert at.json("node maintenance c on")["warnings"] == [] and at.running["guest"] != "c"


def test_on_again_tries_again_at_once(cluster):
    at = cluster(GUEST, 'guest = "c"', "guest = { migrate_failures = 3 }")
    at.json("node maintenance c on", 1)
    at.json("node maintenance c on --timeout 9s")
    assert at.running["guest"] != "c"


def test_clear_does_not_wait_for_a_guest_that_cannot_leave(cluster):
    at = cluster(GUEST, 'guest = "c"', STUBBORN % "1s")
    at.json("node maintenance c on", 1)
    assert "it stays for now" in at.json("clear guest --timeout 1m")["warnings"][0]


@pytest.mark.parametrize(("config", "option"), [(PAIR, ""), (PAIR + PINNED, " --force")])
def test_off_waits_for_a_node_that_is_booting(cluster, config, option):
    at = cluster(config)
    at.json(f"node maintenance c on{option}")
    at.do("reboot c", wait=10)
    status, text = at.text("node maintenance c off")
    assert status == 0 and "Waiting for c to come online" in text and "warning" not in text
    assert at.running == {"db": "c", "web": "c"}


def test_off_gives_up_on_a_node_that_stays_away(cluster):
    at = cluster()
    at.json("node maintenance c on")
    at.do("shutdown c", wait=10)
    assert "c to come online" in at.json("node maintenance c off", 4)["error"]


def test_off_does_not_wait_for_what_is_not_going_to_return(cluster):
    at = cluster(f"{PAIR}return_after_maintenance = false\n{GUEST}", 'db = "c", web = "c", guest = "c"')
    at.json("node maintenance c on")
    at.json("stop guest")
    at.edit(f"{PAIR}return_after_maintenance = false\n{GUEST}" + PINNED.replace('["c"]', '["a", "b"]'))
    at.json("apply")
    [warning] = at.json("node maintenance c off --timeout 10s")["warnings"]
    assert "db stays on" in warning and "c" not in at.running.values()


def test_off_does_not_wait_while_disarmed(cluster):
    at = cluster()
    at.json("node maintenance c on")
    at.json("disarm")
    assert "disarmed" in at.json("node maintenance c off --timeout 10s")["warnings"][0]


def test_off_fails_if_a_guest_cannot_migrate_back(cluster):
    at = cluster(GUEST, 'guest = "c"', 'guest = { migrate_time = "20s" }')
    at.json("node maintenance c on")
    at.edit(f'{GUEST}migrate_timeout = "5s"\n')
    at.json("apply")
    assert "`hactl move guest c --offline`" in at.json("node maintenance c off", 1)["error"]


def test_off_waits_out_a_failback_delay_and_says_so(cluster):
    at = cluster(f'{GUEST}failback_delay = "30m"\n', 'guest = "c"')
    at.json("node maintenance c on")
    at.do("reboot c", wait=10)
    status, text = at.text("node maintenance c off")
    assert status == 0 and "Waiting for the failback_delay of guest (30m)" in text and at.running == {"guest": "c"}


def test_off_does_not_wait_long_for_an_unfit_node(cluster):
    at = cluster(f'{GUEST}node_check = {{ tcp = "127.0.0.1:80" }}\n', 'guest = "c"')
    at.json("node maintenance c on")
    at.do("checks c fail", wait=20)
    assert "c is unfit for guest" in at.json("node maintenance c off --timeout 70s")["warnings"][0]


def test_off_waits_for_a_node_that_soon_becomes_fit(cluster):
    at = cluster(f'{GUEST}node_check = {{ tcp = "127.0.0.1:80" }}\n', 'guest = "c"')
    at.json("node maintenance c on")
    at.do("checks c fail", wait=20)
    invocation = at.begin("node maintenance c off")
    at.wait(20)
    at.do("checks c pass")
    assert at.finish(invocation)[0] == 0 and at.running == {"guest": "c"}
