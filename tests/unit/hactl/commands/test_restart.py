"""`hactl restart`, against the real daemons."""

import pytest

from hacore.cluster import state
from hacore.frozen import Frozen
from hacore.records import keys, requests
from hacrm.decide.resource import lifetime
from hacrm.decide.resource.transitions.lifetime import restart_over
from tests.unit.hactl.commands.keyboard import GUEST, PAIR, PINNED

GROUP = '[groups.api]\ninstances = 2\n[groups.api.members.app]\ntype = "process"\ncommand = ["app", "{{index}}"]\n'
IN_ORDER = ["stop web b", "stop db c", "start db c", "start web b"]


@pytest.mark.parametrize("names", ["db", "db web", "web db"])
def test_it_restarts_in_place_with_what_requires_it(cluster, names):
    at = cluster(running='db = "c", web = "b"', faults='web = { start_time = "20s" }')
    resources = at.json(f"restart {names}")["resources"]
    assert {name: each["state"] for name, each in resources.items()} == {"db": "started", "web": "started"}
    at.wait(60)
    assert at.events == IN_ORDER
    assert at.world.observer.state().resources["db"].lifetime.restart == 0


def test_it_spends_no_budget(cluster):
    at = cluster(f"{GUEST}max_restart = 0\nmax_relocate = 0\n", 'guest = "c"')
    for _ in range(4):
        assert at.json("restart guest")["resources"]["guest"]["failed_on"] == []
    assert at.events == ["stop guest c", "start guest c"] * 4


def test_it_outlives_the_command_and_the_manager(cluster):
    at = cluster(running='db = "c", web = "b"', faults='web = { stop_time = "20s" }')
    manager = at.json("status")["cluster"]["manager"]
    at.begin("restart db")
    at.wait(2)
    at.interrupt()
    at.do(f"stop {manager} hacrm", wait=60)
    assert at.events == IN_ORDER


def test_a_second_request_joins_the_first(cluster):
    at = cluster(running='db = "c", web = "b"', faults='web = { stop_time = "20s" }')
    assert at.json("restart db --timeout 3s", 4)["result"] == "under-way"
    at.json("restart db")
    assert at.events == IN_ORDER


def test_a_group_stands_for_its_members(cluster):
    at = cluster(GROUP, "")
    before, count = at.running, len(at.events)
    assert list(at.json("restart api")["resources"]) == ["api/0/app", "api/1/app"]
    assert at.running == before and len(at.events) == count + 4


@pytest.mark.parametrize(
    ("first", "why"),
    [
        ("stop db", "db is stopped, so it cannot be restarted; run `hactl start db`"),
        ("ignore db", "db is ignored"),
        ("cluster stop", "hactl cluster start"),
        ("disarm", "hactl arm"),
        ("move web a --no-wait", "web requires it, and is moving to a"),
        ("node maintenance c on --force", "would not start again on c, which is in maintenance"),
    ],
)
def test_what_would_not_come_back_is_refused(cluster, first, why):
    at = cluster(PAIR + PINNED, faults='web = { stop_time = "20s" }')
    at.json(first)
    outcome = at.json("restart db", 1)
    assert outcome["result"] == "refused" and why in outcome["error"]


def test_one_refusal_restarts_nothing(cluster):
    at = cluster(PAIR + GUEST, 'db = "c", web = "c", guest = "c"', 'guest = { migrate_time = "30s" }')
    at.json("move guest a --no-wait")
    assert "guest is moving to a" in at.json("restart db guest", 1)["error"]
    at.wait(10)
    assert at.events == []


def test_a_silent_node_is_refused(cluster):
    at = cluster(running='db = "b", web = "c"')
    at.do("power c off", wait=12)
    assert "c, which is silent" in at.json("restart db", 1)["error"]


def test_a_start_that_fails_exits_1_and_then_points_to_clear(cluster):
    at = cluster(f"{GUEST}max_relocate = 0\n", 'guest = "c"', "guest = { start_failures = 99 }")
    assert "guest is in error" in at.json("restart guest", 1)["error"]
    assert "use `hactl clear guest`" in at.json("restart guest", 1)["error"]


def test_a_dependent_that_will_not_stop_calls_it_off(cluster):
    at = cluster(faults="web = { stop_fails = true }")
    error = at.json("restart db", 1)["error"]
    assert "web is in error" in error and "db was not restarted" in error
    assert "web requires it, and has failed to stop on c" in at.json("restart db", 1)["error"]
    at.do("heal", wait=120)
    assert "stop db c" not in at.events and at.running == {"db": "c", "web": "c"}


def test_a_manager_that_does_not_know_the_request(cluster, monkeypatch):
    class ReleasedRequest(Frozen, frozen=True):
        command: requests.SetState | requests.Clear

    at = cluster()
    monkeypatch.setitem(state._TABLES, keys.REQUESTS, ("requests", ReleasedRequest))
    assert "is too old for this command, so nothing was changed" in at.json("restart db", 1)["error"]


def test_a_restart_that_an_older_manager_drops_is_not_called_done(cluster, monkeypatch):
    at = cluster(faults='web = { stop_time = "20s" }')
    invocation = at.begin("restart db")
    at.wait(2)
    monkeypatch.setattr(lifetime, "review_restart", lambda draft, name: draft.change_lifetime(name, restart_over))
    status, text = at.finish(invocation)
    assert status == 1 and "db was not restarted" in text


def test_it_is_refused_where_the_node_is_unfit(cluster):
    at = cluster(f'{GUEST}node_check = {{ tcp = "127.0.0.1:80" }}\n', 'guest = "c"')
    at.do(*(f"checks {host} fail" for host in "abc"), wait=30)
    assert "would not start again on c" in at.json("restart guest", 1)["error"] and at.running == {"guest": "c"}
