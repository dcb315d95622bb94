"""Those who watch the cluster cannot hold it up, and are not told what is no longer true."""

import signal
import socket
import subprocess
from contextlib import ExitStack

from tests.lab.broker import Broker
from tests.lab.host import wait_until
from tests.lab.network import HARNESS
from tests.unit.hacrm.monitoring.manager import fetch

WATCHED = f"""
[mqtt]
url = "mqtt://{HARNESS}:1883"
[http]
listen = "{{address}}:9410"
[notify]
command = ["sh", "-c", "echo $HA_EVENT $HA_NODE $HA_RESOURCE >> /run/lab/told"]
"""


def get(host, path):
    return fetch(host.address, 9410, path)


def local(lab):
    return [host for host in lab.hosts if get(host, "/v1/resources/web/local")[0] == 200]


def told(*hosts):
    paths = (host.path("/run/lab/told") for host in hosts)
    return [line for path in paths if path.exists() for line in path.read_text().splitlines()]


def test_a_frozen_broker_and_stuck_clients_hold_up_no_heartbeat_and_no_failover(lab):
    lab = lab(node_toml=WATCHED)
    with Broker(lab.folder, HARNESS, 1883) as broker, ExitStack() as clients:
        heard = broker.listen()
        lab.start(lab.witness.resource("web"))
        manager = lab.manager()
        owner = lab.others(manager)[0]
        lab.place("web", owner)
        lab.lead_etcd(manager)
        wait_until(lambda: dict(heard()).get("resources/web", {}).get("node") == owner.name, "the retained state")
        assert local(lab) == [owner]

        broker.freeze()
        for host in lab.hosts:
            for _ in range(100):
                clients.enter_context(socket.create_connection((host.address, 9410))).sendall(b"GET /metrics HT")
        before = lab.state()
        cut = lab.isolate(owner)
        new = lab.started("web", on=lab.others(owner))
        print(f"Running elsewhere {new.first - cut:.2f} s after the cut; the promise is {lab.timings.promise:.2f} s")
        assert local(lab) == [lab[new.node]]
        assert get(owner, "/healthz")[0] == get(owner, "/v1/status")[0] == 503
        assert "hacrm_resource_state" not in get(owner, "/metrics")[1]
        wait_until(lambda: f"fence {owner.name}" in told(manager), "the notification")
        assert told(*lab.hosts).count(f"fence {owner.name}") == 1

        wait_until(lambda: "cannot be used" in manager.log(), "the manager to give the broker up")
        broker.kill()
        lab.heartbeat(manager)
        after = lab.state()
        assert after.leader == before.leader and lab.resets() == []
        assert all(after.locks[host.name].epoch == before.locks[host.name].epoch for host in lab.others(owner))
        broker.start()
        wait_until(lambda: broker.retained().get("resources/web", {}).get("node") == new.node, "the state", every=0.5)


def test_with_no_broker_a_lost_majority_is_told_and_what_rides_it_out_stays_local(lab):
    lab = lab(node_toml=WATCHED, peers=True)
    lab.start(lab.witness.resource("web"))
    copy = lab.started("web")
    lab.until(lambda state: all(len(lock.terms.managers) == 3 for lock in state.locks.values()), "the managers' list")
    for host in lab.hosts[:2]:
        host.stop("etcd", signal.SIGKILL)
    wait_until(lambda: all(f"store-lost {host.name}" in told(host) for host in lab.hosts), "the notifications")
    assert local(lab) == [lab[copy.node]]
    lab.undisturbed(copy)
    page = get(lab.hosts[0], "/metrics")[1]
    assert 'hacrm_store_up{cluster="default"} 0' in page and 'reason="wrong_key"} 0' in page
    subprocess.run(["promtool", "check", "metrics"], input=page, text=True, check=True)
