"""Versions that differ in their stored format work together, and one that is too old does no harm."""

import zlib

import pytest
from msgspec.structs import replace

from hacore.config.model import Config, NodeEntry, Process, Resource
from hacore.config.replicas import role_of
from hacore.frozen import Frozen
from hacore.local.journal_files import JournalEntry
from hacore.records import keys, migrations
from hacore.records.codec import Damaged, TooNew, decode, encode, format_of
from hacore.records.groups import Instance
from hacore.records.migrations import Migration
from hacore.records.nodes import Enrolment
from hacore.records.orders import Action, Order
from hacore.records.store_format import StoreFormat, put_format
from hacore.store.base import Put
from hactl.backup import restoring
from hactl.cli.failure import Failure
from tests.unit.hacore.config.configs import process
from tests.unit.simulated import DB, HOSTS, VIP, Cluster, Versions

GUEST = '[resources.guest]\ntype = "vm"\ndomain = "guest"\n[cluster]\nscheduler = "dynamic"\n'


class Lease(Frozen, frozen=True):
    """Format 1 held `seconds`."""

    milliseconds: int


def upgrade(cluster, versions, *hosts):
    versions.upgraded.update(hosts)
    cluster.do(*(f"restart {host} {daemon}" for host in hosts for daemon in ("watchdog", "halrm", "hacrm")))


def formats_put(cluster):
    """A live set of the formats of all that is put from now on."""
    seen = set()
    cluster.core.listeners.append(lambda batch: seen.update(format_of(e.value) for _, e in batch.changes if e))
    return seen


def newer(value):
    return value.replace(b'{"format":%d,' % format_of(value), b'{"format":7,', 1)


def test_a_record_is_upgraded_as_it_is_read_and_can_be_written_in_the_older_format(monkeypatch):
    up, down = (
        lambda _, data: {"milliseconds": 1000 * data["seconds"]},
        lambda _, data: {"seconds": data["milliseconds"] // 1000},
    )
    monkeypatch.setattr(migrations, "known", lambda: (Migration(up, down),))
    old, new = b'{"format":1,"data":{"seconds":3}}', b'{"format":2,"data":{"milliseconds":3000}}'
    assert decode(old, Lease) == decode(new, Lease) == Lease(3000)
    assert StoreFormat().encode(Lease(3000)).startswith(old[:-1])
    assert encode(Lease(3000)).startswith(new[:-1])
    with pytest.raises(TooNew, match="format 3"):
        decode(b'{"format":3,"anything":[]}', Lease)
    for nonsense in (b'{"format":1,"data":{}}', b'{"format":1,"data":7}', b'{"format":0,"data":{}}', b"\xff"):
        with pytest.raises(Damaged):
            decode(nonsense, Lease)


def test_a_rolling_upgrade_with_a_node_down_and_a_change_of_manager_restarts_nothing(monkeypatch):
    placed = 'running = { db = "alpha", vip = "beta", guest = "gamma" }'
    with Cluster(DB + VIP + GUEST, placed, hosts=(*HOSTS, "delta")) as cluster:
        versions = Versions(cluster, monkeypatch)
        cluster.boot()
        running, written = cluster.running(), formats_put(cluster)
        cluster.do("power delta off", wait=20)
        for host in HOSTS:
            upgrade(cluster, versions, host)
            cluster.do(f"stop {cluster.state().leader.node} hacrm", wait=2)
            cluster.do(*(f"start {each} hacrm" for each in HOSTS), wait=2)
        cluster.files("alpha")["/etc/hacrm/cluster.toml"] += b"# an edit, by the new version\n"
        cluster.hactl("apply")
        cluster.hactl("clear db")
        status = cluster.status()
        assert (status.cluster.format, status.cluster.format_held_by) == (1, ["delta"])
        assert "stays in format 1, because delta cannot read" in cluster.hactl("status")

        cluster.do("power delta on")
        assert cluster.status().nodes["delta"].state == "online"
        assert "an edit, by the new version" in cluster.files("delta")["/etc/hacrm/cluster.toml"].decode()
        assert written <= {0, 1}

        upgrade(cluster, versions, "delta")
        status = cluster.status()
        assert (status.cluster.format, status.cluster.format_held_by, status.damaged) == (2, [], {})
        assert 2 in written
        # The locks are still in format 1, and new terms have to replace them.
        epochs = {name: lock.epoch for name, lock in cluster.state().locks.items()}
        upgrade(cluster, versions, *HOSTS)
        assert {name: lock.epoch for name, lock in cluster.state().locks.items()} == epochs
        assert format_of(cluster.core.entries[keys.LOCKS + "alpha"].value) == 2
        assert (cluster.running(), cluster.upsets()) == (running, [])

        cluster.do("power alpha off", wait=25)
        assert cluster.running()["db"] != ["alpha"]


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_manager_that_dies_at_the_migration_does_no_harm(monkeypatch, moment):
    with Cluster(sim='running = { db = "alpha" }') as cluster:
        versions = Versions(cluster, monkeypatch)
        cluster.boot()
        commit, deaths = cluster.core.commit, []

        def deadly(guards, writes):
            fatal = put_format(2) in writes and not deaths
            if fatal:
                deaths.append(cluster.state().leader.node)
                cluster.world.hosts[deaths[0]].units["hacrm"].kill()
            return None if fatal and moment == "before" else commit(guards, writes)

        cluster.core.commit = deadly
        upgrade(cluster, versions, *HOSTS)
        assert deaths
        assert (cluster.status().cluster.format, cluster.status().damaged, cluster.upsets()) == (2, {}, [])
        assert cluster.hactl("events").count("the store is now written in it") == 1


def test_an_old_node_that_enrols_at_the_last_moment_stops_the_migration(monkeypatch):
    with Cluster(sim='off = ["delta"]', hosts=(*HOSTS, "delta")) as cluster:
        versions = Versions(cluster, monkeypatch)
        cluster.boot()
        commit, held = cluster.core.commit, []

        def hold_back(guards, writes):
            if put_format(2) not in writes:
                return commit(guards, writes)
            held.append((guards, writes))
            return None

        cluster.core.commit = hold_back
        upgrade(cluster, versions, *HOSTS)
        cluster.do(*(f"pause {host} hacrm" for host in HOSTS), "power delta on", "stop delta hacrm", wait=2)
        assert "delta" in cluster.state().enrolments
        assert commit([guard for guard in held[-1][0] if guard.key == keys.FORMAT], held[-1][1]) is None


def test_an_old_version_says_that_the_store_is_too_new_and_writes_nothing(monkeypatch):
    with Cluster(sim='off = ["delta"]', hosts=("delta", *HOSTS)) as cluster:
        versions = Versions(cluster, monkeypatch)
        versions.upgraded.update(HOSTS)
        cluster.boot()
        assert cluster.status().cluster.format == 2
        cluster.do(*(f"stop {host} hacrm" for host in HOSTS))
        changed = set()
        cluster.core.listeners.append(lambda batch: changed.update(key for key, _ in batch.changes))
        cluster.do("power delta on", wait=30)
        for line in ("stop db", "apply --force", "backup /root/backup"):
            assert "Upgrade hacrm" in cluster.hactl(line, status=1)
        assert "too new" in cluster.hactl("status")
        for daemon in ("halrm", "hacrm"):
            assert "the store is too new: it has format 2" in cluster.log(f"delta {daemon}")
        assert changed == {keys.LOCKS + host for host in HOSTS}


def test_a_host_s_own_files_take_the_new_format_only_for_what_needs_it():
    plain = Resource("web", Process(("serve",)))
    assert format_of(encode(plain)) == 1
    for change in ({"replicas": 2}, {"beside": ("db",)}, {"exclusive": False}):
        assert format_of(encode(Order(1, "epoch", Action.START, replace(plain, **change)))) == 2
    assert format_of(encode(role_of(plain))) == 2


def test_a_user_s_own_words_never_raise_the_format_of_a_host_s_files():
    plain = Resource("primary", Process(("serve",), env={"replicas": "3", "exclusive": "no"}))
    config = Config(resources={"primary": plain}, nodes={"beside": NodeEntry(labels={"primary": "yes"})})
    assert [format_of(encode(each)) for each in (plain, config, {"primary": "text"})] == [1, 1, 1]


def test_what_needs_the_new_format_is_found_however_deep_it_lies():
    member = Resource("app", Process(("serve",)), exclusive=False)
    for record in (
        Config(resources={"app": member}),
        Instance("uid", {}, (member,)),
        JournalEntry(Order(1, "epoch", Action.START, member)),
    ):
        assert format_of(encode(record)) == 2


def test_an_old_node_that_enrols_while_replicas_are_applied_keeps_the_store_in_its_format(monkeypatch):
    monkeypatch.setattr("hacrm.decide.cluster.formats.newest_format", lambda: 1)  # Only the config may raise it.
    with Cluster(sim='off = ["delta"]', hosts=(*HOSTS, "delta")) as cluster:
        versions = Versions(cluster, monkeypatch)
        versions.upgraded.update(HOSTS)
        cluster.boot()
        commit, late = cluster.core.commit, []

        def enrol_first(guards, writes):
            if put_format(2) in writes and not late:
                late.append(Put(keys.ENROLMENTS + "delta", encode(Enrolment("old", (0, 1, 0), 1, 1))))
                assert commit([], [*late, cluster.state().format.pin()[1]])
            return commit(guards, writes)

        cluster.core.commit = enrol_first
        cluster.files("alpha")["/etc/hacrm/cluster.toml"] += process("proxy", 'replicas = "all"').encode()
        assert "delta" in cluster.hactl("apply", status=1)
        assert late
        assert (cluster.status().cluster.format, list(cluster.state().config.resources)) == (1, ["db"])


def test_an_old_manager_beside_a_new_node_holds_back_attributes_and_newer_backups(monkeypatch):
    with Cluster() as cluster:
        versions = Versions(cluster, monkeypatch)
        cluster.boot()
        upgrade(cluster, versions, "alpha", "beta")
        versions.upgraded.add("gamma")
        cluster.do("restart gamma halrm")
        assert "gamma would ignore attributes" in cluster.hactl("node set beta disk=ssd", status=1)
        state = cluster.state()
        with pytest.raises(Failure, match="gamma cannot read the backup's format 2"):
            restoring._refuse(state, state.identity, 2, force=True)
        cluster.do("restart gamma hacrm")
        cluster.hactl("node set beta disk=ssd")


def test_replicas_are_refused_until_both_daemons_of_every_node_read_them(monkeypatch):
    with Cluster() as cluster:
        versions = Versions(cluster, monkeypatch)
        cluster.boot()
        upgrade(cluster, versions, "alpha", "beta")
        versions.upgraded.add("gamma")
        cluster.do("restart gamma halrm")
        cluster.files("alpha")["/etc/hacrm/cluster.toml"] += process("proxy", 'replicas = "all"').encode()
        refusal = cluster.hactl("apply", status=1)
        assert "resources.proxy.replicas needs the store in format 2, which gamma cannot read" in refusal
        assert cluster.status().cluster.format == 1
        cluster.do("restart gamma hacrm")
        cluster.hactl("apply --no-wait")
        assert (cluster.status().cluster.format, cluster.state().config.resources["proxy"].replicas) == (2, "all")


def test_the_first_config_of_a_store_brings_the_format_that_it_needs():
    with Cluster(process("proxy", 'replicas = "all"')) as cluster:
        batches = []
        cluster.core.listeners.append(lambda batch: batches.append(dict(batch.changes)))
        cluster.boot()
        first = next(changes for changes in batches if keys.CONFIG in changes)
        blobs = {format_of(zlib.decompress(each.value)) for key, each in first.items() if key.startswith(keys.BLOBS)}
        assert (format_of(first[keys.FORMAT].value), blobs) == (2, {2})


def test_one_record_that_is_too_new_is_not_taken_for_damage():
    with Cluster(sim='running = { db = "alpha" }') as cluster:
        cluster.boot()
        key = keys.RESOURCES + "db"
        value = newer(cluster.core.entries[key].value)
        cluster.core.commit([], [Put(key, value)])
        cluster.do("kill beta hacrm", wait=30)
        assert cluster.core.entries[key].value == value
        assert cluster.status().cluster.manager is None
        assert f"record {key} is too new" in cluster.log("beta hacrm")
        assert cluster.upsets() == []


@pytest.mark.parametrize("name", ["membership.json", "config-base.json", "permit.json", "holder.json"])
def test_a_daemon_leaves_files_alone_that_are_too_new(name):
    with Cluster(sim='running = { db = "alpha" }') as cluster:
        cluster.boot()
        cluster.do("pause gamma halrm", *(f"stop {host} hacrm" for host in HOSTS), wait=1)
        files = cluster.files("gamma")
        path = next(path for path in files if path.endswith(name))
        files[path] = newer(files[path])
        before, lock = dict(files), cluster.core.entries[keys.LOCKS + "gamma"]
        cluster.do("kill gamma halrm", "start gamma hacrm", wait=30)
        assert (files, cluster.core.entries[keys.LOCKS + "gamma"], cluster.state().leader) == (before, lock, None)
        for daemon in ("halrm", "hacrm"):
            assert f"{path} is too new: it has format 7" in cluster.log(f"gamma {daemon}")
