"""Replacing, duplicating and cloning hosts, and an etcd that goes back in time."""

import shutil
import signal

import pytest

from hacore.store.base import DeletePrefix, StoreError
from tests.lab.host import wait_until
from tests.lab.lab import SHORT


def logs(host, text):
    wait_until(lambda: text in host.log(), f"{host} to log: {text}")


def member_names(lab):
    return [member.name for member in lab.with_store(lambda store: store.members())]


def reinstall(host, *, name=None, mac=None, state=None):
    """Without an etcd member, and with an empty state_dir or a copy of another."""
    host.power_off()
    host.services.pop("etcd", None)
    shutil.rmtree(host.folder / "state", ignore_errors=True)
    if state:
        shutil.copytree(state, host.folder / "state")
    node = host.etc / "node.toml"
    rest = [line for line in node.read_text().splitlines() if not line.startswith(("name =", "mac ="))]
    node.write_text("\n".join([f'name = "{name or host.name}"', *([f'mac = "{mac}"'] if mac else []), *rest, ""]))
    host.power_on()


def test_a_dead_host_is_replaced_and_neither_its_mac_address_nor_its_state_can_be_used_twice(lab):
    lab = lab(hosts=4)
    spare = lab.hosts.pop()
    try:
        lab.start(lab.witness.resource("web"))
    finally:
        lab.hosts.append(spare)
    first, _, dead, _ = lab.hosts
    lab.place("web", dead)
    old = lab.state().enrolments[dead.name]
    assert old.mac == dead.mac

    reinstall(dead)
    logs(dead, f"hactl node remove {dead.name} --force")
    assert f"etcd member {dead.name} is removed" in first.hactl("node", "remove", dead.name, "--force")
    assert member_names(lab) == ["node1", "node2"]
    new = lab.until(lambda state: (each := state.enrolments.get(dead.name)) and each.uid != old.uid and each, "it")
    assert new.mac == dead.mac
    lab.online(dead)
    copy = lab.place("web", dead)

    reinstall(spare, mac=dead.mac)
    logs(spare, f"{dead.mac}, belongs to {dead.name}")
    assert spare.name not in lab.state().enrolments

    reinstall(spare, name=dead.name, state=dead.folder / "state")
    logs(spare, "this host is a clone")
    logs(dead, "a clone of this host is running")
    status = lab.status()
    assert spare.mac in status["nodes"][dead.name]["clone"]
    assert status["tombstones"] == []
    lab.undisturbed(copy)


def test_an_address_that_is_not_ours_is_left_alone(lab):
    lab = lab(hosts=2, members=1)
    lab.start(lab.witness.resource("web"))
    first, other = lab.hosts
    other.run("ip", "address", "add", "192.0.2.50/32", "dev", "eth0", check=True)
    with open(first.etc / "cluster.toml", "a") as config:
        config.write('[resources.vip]\ntype = "ip"\naddress = "192.0.2.50/24"\n')
    first.hactl("apply", "--no-wait")
    lab.until(
        lambda state: "vip" in state.resources and "not the cluster's" in state.resources["vip"].status.reason, "it"
    )
    assert "192.0.2.50" not in first.run("ip", "address").stdout
    first.hactl("stop", "vip")

    assert f"no member named {other.name}" in first.hactl("node", "remove", other.name)
    logs(other, "this host was removed from the cluster")
    assert "192.0.2.50/32" in other.run("ip", "address").stdout
    lab.started("web", on=[first])


def test_a_backup_brings_back_a_cluster_that_lost_its_majority_and_then_its_store(lab):
    lab = lab()
    lab.start(lab.witness.resource("web") + lab.witness.resource("db"))
    survivor, *lost = lab.hosts
    lab.place("web", lost[0])
    survivor.hactl("stop", "db")
    survivor.hactl("backup", str(survivor.folder / "backup"))
    # --force-new-cluster drops what the member's disk does not show as committed, and then the store has gone back.
    # A leader writes that down with its next proposal, or when it stops cleanly.
    lab.lead_etcd(survivor)
    for host in lost:
        host.power_off()
    with pytest.raises(StoreError):
        lab.with_store(lambda store: store.commit([], [DeletePrefix("nothing/")], 1))
    survivor.stop("etcd", kill_after=15)  # With its peers dead, etcd may never finish stopping.
    survivor.services["etcd"].append("--force-new-cluster")
    survivor.start("etcd")
    lab.started("web", on=[survivor])
    assert member_names(lab) == [survivor.name]

    for daemon in ("halrm", "hacrm"):
        survivor.stop(daemon)
    lab.with_store(lambda store: store.commit([], [DeletePrefix("")]))
    survivor.hactl("restore", str(survivor.folder / "backup"))
    for daemon in ("hacrm", "halrm"):
        survivor.start(daemon)
    for host in lost:
        survivor.hactl("node", "confirm-off", host.name)
    lab.started("web", on=[survivor])
    assert lab.status()["resources"]["db"]["wish"] == "stopped"


def test_a_service_never_runs_twice_when_etcd_is_restored_from_an_old_snapshot(lab):
    """The snapshot has the service on one node, and by now it runs on another, disarmed, that cannot be reached."""
    lab = lab(members=1)
    lab.start(lab.witness.resource("web"))
    member, earlier, owner = lab.hosts
    lab.place("web", earlier)
    snapshot, data = member.folder / "snapshot.db", member.folder / "etcd"
    etcdctl = ["env", "ETCDCTL_API=3", "etcdctl"]
    member.run(*etcdctl, f"--endpoints={lab.store_config.endpoints[0]}", "snapshot", "save", snapshot, check=True)
    copy = lab.place("web", owner)
    member.hactl("disarm")
    generation = lab.state().identity.generation

    lab.isolate(owner)
    member.stop("etcd", signal.SIGKILL)
    shutil.rmtree(data)
    kept = ("--name=", "--data-dir=", "--initial-cluster=", "--initial-advertise-peer-urls=")
    flags = [flag for flag in member.services["etcd"] if flag.startswith(kept)]
    member.run(*etcdctl, "snapshot", "restore", snapshot, *flags, check=True)
    member.start("etcd")

    def only_the_owner_is_awaited(state):
        ended = state.locks[owner.name].ended
        return state.manager_state.generation != generation and state.manager_state.awaited == (owner.name,) and ended

    lab.until(only_the_owner_is_awaited, "a new generation, in which the owner's old promise has run out")
    lab.undisturbed(copy, 1)

    lab.network.heal()
    lab.witness.running("web", started_after=copy.first)
    lab.online(*lab.hosts)
    assert lab.started("web").token > copy.token
    assert lab.resets() == []


def test_a_fresh_host_in_a_wiped_store_starts_nothing_while_the_old_hosts_still_stop(lab):
    """It has no bundle, and founds a cluster. The old hosts take that over before they have finished stopping."""
    lab = lab(members=1, timings=SHORT._replace(stop_grace=15))
    web = lab.witness.resource("web", "stubborn")
    lab.start(web + 'state = "stopped"\n')
    member, owner, fresh = lab.hosts
    for host in (member, fresh):
        host.hactl("node", "maintenance", host.name, "on")
    member.hactl("start", "web")
    copy, uid = lab.started("web", on=[owner]), lab.state().identity.uid
    lab.write_config(web, "join_wait = 10")
    fresh.power_off()
    shutil.rmtree(fresh.folder / "state")
    fresh.power_on(services=[])

    for host in (member, owner):
        host.signal("hacrm", signal.SIGSTOP)
    for daemon in ("halrm-watchdog", "hacrm"):
        fresh.start(daemon)
    member.stop("halrm")
    lab.isolate(owner)
    lab.with_store(lambda store: store.commit([], [DeletePrefix("")]))
    fresh.start("halrm")
    founded = lab.until(lambda state: state.identity, "the fresh host to found a cluster")
    assert founded.uid != uid
    lab.network.heal()
    lab.until(lambda state: state.identity.uid == uid, "the old cluster to be back")
    for host in (member, owner):
        host.signal("hacrm", signal.SIGCONT)
    member.start("halrm")

    lab.witness.running("web", started_after=copy.first)
    lab.online(*lab.hosts)
    assert lab.resets() == []
