"""etcd's members are replaced one by one, until none that node.toml names is left."""

import json
import signal

from msgspec.structs import replace

from hacore.store.base import StoreError
from hacore.store.etcd import wire
from tests.lab.host import DAEMONS, wait_until
from tests.lab.lab import DEFAULT


def url(host, port=2379):
    return f"https://{host.address}:{port}"


def replace_member(lab, old, new):
    def change(method, request):
        try:
            return lab.with_store(lambda store: store.client.ask(f"cluster/member/{method}", request, wire.Reply, 5))
        except StoreError as error:
            return "exists" in str(error) or "not found" in str(error)

    def members():
        return lab.with_store(lambda store: store.members())

    gone = next(each for each in lab.until(lambda _: members(), "etcd's members") if each.name == old.name)
    wait_until(lambda: change("add", {"peerURLs": [url(new, 2380)]}), "etcd to take a member", every=1)
    lab.members = [*lab.members, new]
    command = lab._etcd_command(new, lab._store_config(new.name, new.address))
    new.services = {"etcd": [*command, "--initial-cluster-state=existing"], **new.services}
    new.start("etcd")
    # A new member refuses to start if the list has changed since its settings were made.
    lab.until(lambda _: any(each.name == new.name and each.status for each in members()), f"{new}'s member to start")
    lab.members.remove(old)
    lab.store_config = replace(lab.store_config, endpoints=tuple(map(url, lab.members)))
    wait_until(lambda: change("remove", {"ID": str(gone.id)}), "etcd to let a member go", every=1)
    old.power_off()


def learnt(host):
    path = host.folder / "state/etcd-members.json"
    return set(json.loads(path.read_text())["data"]["learnt"].get("urls", ())) if path.exists() else set()


def finding(host):
    findings = json.loads(host.hactl("doctor", "--json", status=None))["findings"]
    return next((each for each in findings if each["check"] == "endpoints"), {"text": ""})


def test_hosts_find_the_store_when_every_configured_member_is_gone(lab):
    lab = lab(hosts=6, timings=DEFAULT, tls=True)
    founders, nodes = lab.hosts[:3], lab.hosts[3:]
    node_toml = (nodes[0].etc / "node.toml").read_text()
    lab.write_config(lab.witness.resource("web"), "join_wait = 2")
    for host in founders:
        host.power_on(services=["etcd"])
    lab.state()
    for host in nodes:
        host.power_on()
    lab.online(*nodes)
    copy, epochs = lab.started("web"), {name: lock.epoch for name, lock in lab.state().locks.items()}
    assert finding(nodes[0])["severity"] == "ok"

    for old, new in zip(founders, nodes, strict=True):
        replace_member(lab, old, new)
        wait_until(lambda new=new: all(url(new) in learnt(host) for host in nodes), f"all to learn of {new}")
        if old is founders[0]:
            assert f"lists {url(old)}, where nothing answers" in finding(nodes[0])["text"]
    for host in nodes:
        lab.heartbeat(host)
    assert {name: lock.epoch for name, lock in lab.state().locks.items()} == epochs

    owner = lab[copy.node]
    for daemon in DAEMONS[1:]:
        owner.stop(daemon, signal.SIGUSR2)
        owner.start(daemon)
    lab.heartbeat(owner)
    assert lab.status(owner)["resources"]["web"]["node"] == owner.name
    stale = finding(owner)
    assert "No member of etcd is left" in stale["text"] and all(url(host) in stale["fix"] for host in nodes)
    lab.undisturbed(copy)

    owner.power_off()
    heir = lab[lab.started("web", on=[host for host in nodes if host is not owner]).node]
    wait_until(lambda: "web has started on this node: its node was lost" in heir.log(), "the reason in the log")
    owner.power_on()
    lab.online(owner)
    assert owner.run("env", "SUDO_USER=alice", "hactl", "move", "web", owner.name).returncode == 0
    lab.started("web", on=[owner])
    print(*(line for host in nodes for line in host.log().splitlines() if "on this node" in line), sep="\n")
    assert (nodes[0].etc / "node.toml").read_text() == node_toml and lab.resets() == []
