"""The real commands against the real daemons, on the simulator's hosts."""

import json

import pytest

from tests.unit.hactl.commands.keyboard import GUEST, PAIR, PINNED
from tests.unit.hactl.commands.running import conforming

DEVICE = '[nodes.c]\nfence = { agent = "fence_ipmilan" }\n'


def test_stop_and_start_return_when_it_has_happened(cluster):
    at = cluster(faults='db = { start_time = "50s", stop_time = "50s" }')
    assert at.json("stop db")["resources"]["db"]["wish"] == "stopped"
    assert at.running == {}
    status, text = at.text("start db web")
    assert status == 0 and "starting" in text and set(at.running) == {"db", "web"}
    assert at.json("start db")["result"] == "done"


def test_the_default_timeout_covers_the_resources_own(cluster):
    slow = f'{GUEST}start_timeout = "10m"\nstate = "stopped"\n'
    at = cluster(slow, "", 'guest = { start_time = "5m" }')
    assert at.json("start guest --timeout 5s", 4)["resources"]["guest"]["state"] == "starting"
    assert at.json("start guest")["resources"]["guest"]["state"] == "started"


def test_no_wait_returns_before_it_has_happened(cluster):
    at = cluster(faults='web = { stop_time = "20s" }')
    assert at.json("stop web --no-wait")["result"] == "accepted" and "web" in at.running


@pytest.mark.parametrize("line", ["stop web", "stop db", "cluster stop", "node maintenance c on", "move web a"])
def test_a_stuck_stop_is_a_failure_and_no_timeout(cluster, line):
    at = cluster(faults="web = { stop_fails = true }")
    outcome = at.json(line, 1)
    assert outcome["result"] == "failed" and "is in error" in outcome["error"]


def test_a_start_that_cannot_happen_says_why(cluster):
    at = cluster()
    at.json("stop db web")
    assert "db" in at.json("start web", 1)["error"]


def test_a_start_that_fails_everywhere_and_then_clear(cluster):
    at = cluster(f'{GUEST}state = "stopped"\n', "", "guest = { start_failures = 4 }")
    assert at.json("start guest", 1)["resources"]["guest"]["state"] == "error"
    assert at.json("clear guest")["resources"]["guest"]["state"] == "started"


@pytest.mark.parametrize(
    ("earlier", "later"),
    [("stop db", "start db"), ("cluster stop", "cluster start"), ("node maintenance c on", "node maintenance c off")],
)
def test_a_later_command_ends_the_wait_of_an_earlier(cluster, earlier, later):
    at = cluster(faults='db = { stop_time = "30s" }')
    first = at.begin(earlier)
    at.wait(5)
    at.json(later)
    status, text = at.finish(first)
    assert status == 1 and "later command" in text


def test_ignore_and_manage_again(cluster):
    at = cluster()
    assert at.json("ignore web")["resources"]["web"]["state"] == "ignored"
    at.do("by-hand stop web", "by-hand start web b", wait=5)
    assert at.json("start web")["resources"]["web"]["node"] == at.running["web"] == "b"


def test_move(cluster):
    at = cluster(PAIR + PINNED + GUEST, 'db = "c", web = "c", guest = "c"', "guest = { migrate_failures = 1 }")
    assert at.json("move web a")["result"] == "done" and at.running["web"] == "a"
    assert "pin" in at.json("move db a", 1)["error"]
    assert "did not move to b" in at.json("move guest b", 1)["error"] and at.running["guest"] == "c"
    assert at.json("move guest b")["result"] == "done" and at.running["guest"] == "b"


def test_a_move_is_not_done_until_what_requires_it_is_back(cluster):
    at = cluster(faults='web = { start_time = "20s" }')
    at.json("move db a")
    assert at.json("status")["resources"]["web"]["state"] == "started"


def test_maintenance_returns_when_the_node_is_empty_and_when_all_is_back(cluster):
    at = cluster(faults='db = { start_time = "10s" }')
    at.json("node maintenance c on")
    assert len(at.running) == 2 and "c" not in at.running.values()
    at.json("node maintenance c off")
    assert at.running == {"db": "c", "web": "c"}


def test_maintenance_with_no_place_to_go_needs_force(cluster):
    at = cluster(PAIR + PINNED)
    assert at.json("node maintenance c on", 1)["result"] == "refused"
    assert "db still runs on c" in at.json("node maintenance c on --force")["warnings"][0]


def test_disarm_and_arm(cluster):
    at = cluster()
    at.json("disarm")
    assert [node["promise"] for node in at.json("status")["nodes"].values()] == [None] * 3
    at.json("arm")
    status = at.json("status")
    assert status["cluster"]["armed"] and all(node["promise"] for node in status["nodes"].values())


def test_a_node_that_died_while_disarmed_is_named_and_can_be_confirmed_off(cluster):
    at = cluster()
    assert at.json("node confirm-off c", 1)["result"] == "refused"
    at.json("disarm")
    at.do("power c off", wait=30)
    assert "c is silent" in at.json("arm")["warnings"][0]
    at.json("node confirm-off c")
    at.wait(10)
    assert len(at.running) == 2


def test_cluster_stop_and_start(cluster):
    at = cluster(faults='db = { start_time = "10s", stop_time = "10s" }')
    at.json("cluster stop")
    assert at.running == {} and at.json("status")["cluster"]["stopped"]
    at.json("start web", 1)
    at.json("cluster start")
    assert len(at.running) == 2


def test_fence(cluster):
    at = cluster(PAIR + DEVICE)
    assert at.json("node fence b", 1)["result"] == "refused"
    at.json("node fence c")
    assert "c" not in at.running.values()


def test_a_fence_fails_with_a_dead_device(cluster):
    at = cluster(PAIR + DEVICE, 'db = "b", web = "b"')
    at.do("fence-device c off")
    assert "does not answer" in at.json("node fence c", 1)["error"]


def test_a_command_outlasts_a_change_of_manager(cluster):
    at = cluster()
    at.do(f"pause {at.json('status')['cluster']['manager']} hacrm")
    assert at.json("stop web")["result"] == "done"


def test_a_withdrawn_request_never_fires(cluster):
    at = cluster()
    at.do(*(f"pause {host} hacrm" for host in "abc"))
    assert "withdrawn" in at.json("stop web --timeout 3s", 1)["error"]
    at.do(*(f"resume {host} hacrm" for host in "abc"), wait=30)
    assert "web" in at.running


@pytest.mark.parametrize("daemons", [["hacrm"], ["hacrm", "halrm"]])
def test_status_knows_when_nobody_is_alive(cluster, daemons):
    at = cluster("", "")
    at.do(*(f"pause {host} {daemon}" for host in "abc" for daemon in daemons), wait=15)
    assert "silent" in at.json("status")["cluster"]["manager_problem"]


def test_without_the_store_status_shows_what_was_last_known(cluster):
    at = cluster()
    at.do("store off", wait=15)
    status = at.json("status", 3)
    assert status["stale"] and status["resources"]["web"]["node"] == "c"
    assert at.json("stop web", 3)["exit"] == 3


def test_apply_history_and_rollback(cluster):
    at = cluster(faults='db = { start_time = "10s" }')
    assert at.json("apply")["result"] == "unchanged"
    at.edit(PAIR + GUEST)
    assert at.json("apply")["resources"]["guest"]["state"] == "started" and "guest" in at.running
    at.edit(PAIR + GUEST + PINNED.replace('"c"', '"b"'))
    assert at.json("apply")["config_revision"] == 3 and at.running["db"] == "b"
    assert "--force" in at.json("config rollback 1", 1)["error"]
    at.json("config rollback 1 --force")
    assert "guest" not in at.running
    assert [each["revision"] for each in at.json("config history")["revisions"]] == [1, 2, 3, 4]
    at.edit("[resources.web]\n")
    assert at.json("apply", 2)["mistakes"]


def test_apply_warns_of_what_has_to_wait(cluster):
    at = cluster()
    at.edit(f'{PAIR}{GUEST}memory = "1TiB"\n')
    assert any("guest is waiting" in warning for warning in at.json("apply")["warnings"])


def test_apply_warns_of_an_edit_that_cannot_start_yet(cluster):
    at = cluster(GUEST, 'guest = "c"')
    at.do("monitors a off")
    at.edit(GUEST.replace('domain = "guest"', 'domain = "other"'))
    assert any("a cannot tell whether it runs there" in warning for warning in at.json("apply")["warnings"])


def test_events_are_filtered_and_followed_through_an_outage(cluster):
    at = cluster()
    follow, watch = at.begin("events --follow -n 0 --resource web --json"), at.begin("status --watch --json")
    at.wait(1)
    before = at.json("events --resource web")["events"]
    at.do("store off", wait=15)
    at.do("store on", wait=15)
    at.json("stop web")
    at.wait(2)
    followed = [conforming(["events"], line) for line in follow.out.getvalue().splitlines()]
    assert followed and before + followed == at.json("events --resource web")["events"]
    assert at.json("events --resource web -n 1")["events"] == followed[-1:]
    assert {event["node"] for event in at.json("events --node b")["events"]} == {"b"}
    pictures = [json.loads(line) for line in watch.out.getvalue().splitlines()]
    assert any(each["stale"] for each in pictures) and pictures[-1] == at.json("status")


def test_doctor_says_what_a_nodes_loss_would_leave_down(cluster):
    assert cluster().json("doctor")["ok"]
    findings = cluster(PAIR + PINNED).json("doctor", 1)["findings"]
    [problem] = [each for each in findings if each["severity"] == "problem"]
    assert problem["check"] == "failover" and "If c is lost" in problem["text"] and "db and web" in problem["text"]
