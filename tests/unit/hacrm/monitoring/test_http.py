import json
import re
import socket
import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace

from hacore.config.model import Process, Resource
from hacore.config.replicas import replica_of, role_of
from hacore.local.held_lock import HeldLock
from hacore.local.journal_files import JournalEntry
from hacore.records.locks import Lock, Terms
from hacore.records.orders import Action, Order
from hacrm.monitoring import http
from halrm.run_dir.journal import Journal
from tests.lab.host import wait_until
from tests.unit.hacrm.monitoring.manager import KV, SECRET, resources
from tests.unit.hactl.commands.running import conforming

ALERTS = Path(__file__).parents[4] / "etc" / "prometheus-alerts.yml"
GROUP = '[groups.api.members.app]\ntype = "ocf"\nagent = "heartbeat:Dummy"\nparams = { password = "hunter2" }\n'


def test_the_routes_are_read_only_and_hold_no_secret(manager):
    running = manager(config=resources("web") + GROUP)
    wait_until(lambda: "api/0/app" in running.get("/v1/status")[1], "the instance")
    pages = {path: running.get(path) for path in ("/v1/status", "/metrics", "/healthz")}
    assert {status for status, _ in pages.values()} == {200} and SECRET not in str(pages)
    assert conforming(["status"], pages["/v1/status"][1])["cluster"]["manager"] == "a"
    assert running.get("/v1/resources/api/0/app/local")[0] == running.get("/v1/resources/api%2F0%2Fapp/local")[0] == 503
    assert [running.get(path)[0] for path in ("/", "/v1/resources/nothing/local", "/v1/resources/local")] == [404] * 3
    assert [running.get("/healthz", method)[0] for method in ("HEAD", "OPTIONS", "POST")] == [200, 200, 405]


def test_promtool_accepts_the_metrics_and_the_alert_rules_that_use_them(broker, manager):
    everything = f'[mqtt]\nurl = "{broker.url}"\n[notify]\ncommand = ["true"]\n'
    running = manager(everything, config=resources("web") + GROUP + KV)
    broker.publish('metrics/a "b"\\', "1", retain=True)
    wait_until(lambda: running.metric('group_instances{group="api"}'), "the instance")
    page = wait_until(lambda: "mqtt_value{" in (text := running.get("/metrics")[1]) and text, "the number")
    for arguments in (["metrics"], ["rules", "--lint-fatal", ALERTS]):
        done = subprocess.run(["promtool", "check", *arguments], input=page, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    offered = set(re.findall(r"# TYPE (\w+)", page))
    assert set(re.findall(r"hacrm_\w+", ALERTS.read_text())) - offered == {"hacrm_peer_messages_dropped_total"}


def test_stuck_and_rude_clients_lock_nobody_out_and_are_thrown_out(manager, stack, monkeypatch):
    running = manager()
    place = ("127.0.0.1", running.port)
    stuck = [stack.enter_context(socket.create_connection(place, 30)) for _ in range(http.MOST_CONNECTIONS + 1)]
    assert stuck[0].recv(1) == b""
    stuck[-1].sendall(b"\xff\x00 nonsense\r\n\r\n")
    assert b" 400 " in stuck[-1].recv(100)
    assert json.loads(running.get("/v1/status")[1])["stale"] is False
    monkeypatch.setattr(http, "LIFETIME", 0.2)
    slow = stack.enter_context(socket.create_connection(place, 30))
    slow.sendall(b"GET /metrics HT")
    assert slow.recv(1) == b""


def test_a_port_that_is_taken_is_reported_and_tried_again(manager, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setattr("tests.unit.hacrm.monitoring.manager.free_port", lambda: taken.getsockname()[1])
        monkeypatch.setattr("tests.unit.hacrm.monitoring.manager.wait_until", lambda *_: None)
        running = manager()
        wait_until(lambda: running.said("check http.listen") and running.said("a is the manager"), "the complaint")
    wait_until(lambda: running.get("/healthz")[0] == 200, "the port")


def test_local_follows_what_halrm_writes_and_ends_with_the_right_to_run(manager):
    running = manager()
    journal = Journal(running.host)
    journal.save_holder("u")
    held_lock = HeldLock(Lock("e", "g", Terms(1, 600, 2, 2)), 1, running.host.clock.now())
    order = Order(1, "e", Action.START, Resource("web", Process(("serve",))))
    started = JournalEntry(order, done=True)

    def answer(held_lock, entry):
        journal.save_held_lock(held_lock)
        journal.save_entry(entry)
        return running.get("/v1/resources/web/local")[0] == 200

    assert answer(held_lock, started)
    assert answer(held_lock, JournalEntry(replace(order, action=Action.MIGRATE), job=True, done=True))
    assert not answer(held_lock, JournalEntry(replace(order, action=Action.MIGRATE), done=True))
    assert not answer(held_lock, JournalEntry(order, job=True))
    assert not answer(held_lock, replace(started, failure="it exited"))
    assert not answer(held_lock, replace(started, order=replace(order, action=Action.STOP)))
    assert not answer(held_lock, replace(started, order=replace(order, epoch="earlier")))
    assert not answer(replace(held_lock, over="it is being fenced"), started)
    assert not answer(replace(held_lock, renewed=held_lock.renewed - 600), started)


def test_local_of_a_replica_outlasts_the_lock_and_that_of_its_role_does_not(manager, monkeypatch):
    running = manager(config=KV)
    wait_until(lambda: "kv" in json.loads(running.get("/v1/status")[1])["replicated"], "the config")
    journal = Journal(running.host)
    journal.save_holder("u")
    kv = Resource("kv", Process(("serve",)), replicas="all", exclusive=False)
    replica = JournalEntry(Order(1, "e", Action.START, replica_of(kv, "a")), done=True)
    held_lock = HeldLock(Lock("e", "g", Terms(1, 600, 2, 2)), 1, running.host.clock.now())

    def answers(*names):
        return [running.get(f"/v1/resources/{name}/local")[0] for name in names or ("kv", "kv@a", "kv/primary")]

    journal.save_held_lock(held_lock)
    assert answers("kv", "kv/primary") == [503, 503]
    journal.save_entry(replica)
    assert answers("kv", "kv%40a", "kv/primary", "kv@nowhere") == [200, 200, 503, 404]
    journal.save_entry(JournalEntry(Order(2, "e", Action.START, role_of(kv)), done=True))
    assert answers() == [200, 200, 200]
    journal.save_entry(replace(replica, failure="it exited"))
    assert answers("kv", "kv/primary") == [503, 503]
    journal.save_entry(replica)
    journal.save_held_lock(replace(held_lock, over="no heartbeat has succeeded"))
    assert answers() == [200, 200, 503]
    monkeypatch.setattr(running.host.machine, "boot_id", lambda: "the next boot")
    assert answers("kv", "kv/primary") == [503, 503]


@pytest.mark.parametrize(
    ("committed", "proposed", "statuses"),
    [
        pytest.param(Terms(1, 6000, 2, 2), Terms(2, 600, 2, 2), [200, 503], id="shorter"),
        pytest.param(Terms(1, 600, 2, 2), Terms(2, 6000, 2, 2), [200, 503], id="longer"),
        pytest.param(Terms(1, 600, 2, None), Terms(2, 600, 2, 2), [200, 503], id="arming"),
        pytest.param(Terms(1, 600, 2, 2), Terms(2, 600, 2, None), [200, 503], id="disarming"),
        pytest.param(Terms(1, 6000, 2, None), Terms(2, 600, 2, None), [200, 200], id="disarmed"),
    ],
)
def test_local_keeps_to_the_stricter_terms_while_a_change_is_unconfirmed(manager, committed, proposed, statuses):
    running = manager()
    wait_until(lambda: "web" in json.loads(running.get("/v1/status")[1])["resources"], "the config")
    journal = Journal(running.host)
    journal.save_holder("u")
    journal.save_entry(JournalEntry(Order(1, "e", Action.START, Resource("web", Process(("serve",)))), done=True))

    def status_after(silence):
        renewed = running.host.clock.now() - silence
        journal.save_held_lock(HeldLock(Lock("e", "g", committed), 1, renewed, proposed=Lock("e", "g", proposed)))
        return running.get("/v1/resources/web/local")[0]

    assert [status_after(0), status_after(601)] == statuses
