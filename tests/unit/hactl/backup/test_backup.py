import json

import pytest
from msgspec.structs import replace

from hacore.records import keys
from hacore.store.base import StoreError
from hactl.backup import archive
from tests.unit.simulated import DB, HOSTS, VIP, Cluster

FILE = "/root/hacrm.backup"
GROUP = """
[groups.api]
instances = 1
max = 3
pools = { port = "8000-8009" }
members.app = { type = "process", command = ["serve", "{{port}}"] }
"""
HALT = [f"stop {host} {daemon}" for daemon in ("halrm", "hacrm") for host in HOSTS]
RESUME = [line.replace("stop", "start") for line in HALT]


@pytest.fixture
def cluster():
    with Cluster(DB + VIP + GROUP) as cluster:
        cluster.boot()
        cluster.files("alpha")["/etc/hacrm/cluster.toml"] += b"# revision 2\n"
        for line in ("apply", "stop vip", "node maintenance gamma on", "scale api 2", f"backup {FILE}"):
            cluster.hactl(line, wait=3)
        yield cluster


def decisions(cluster):
    state, status = cluster.state(), cluster.status()
    wishes = {name: each.wish for name, each in status.resources.items()}
    uids = {name: each.uid for name, each in state.enrolments.items()}
    uids |= {name: each.lifetime.uid for name, each in state.resources.items()}
    nodes = {name: each.state for name, each in status.nodes.items()}
    return state.identity.uid, state.head, state.instances, wishes, uids, nodes, cluster.hactl("config history", wait=1)


def test_a_restore_into_an_empty_store_brings_back_what_was_decided(cluster):
    before, generation = decisions(cluster), cluster.state().identity.generation
    cluster.do(*HALT, wait=20)
    cluster.do("store wipe", "power beta off", wait=1)
    assert json.loads(cluster.hactl(f"restore {FILE} --json"))["awaited"] == list(HOSTS)
    cluster.do(*RESUME, wait=40)
    assert cluster.running() == {}
    assert cluster.status().cluster.awaited == ["beta"]
    cluster.do("power beta on", wait=20)
    assert sorted(cluster.running()) == ["api/0/app", "api/1/app", "db"]
    assert decisions(cluster) == before
    assert cluster.state().identity.generation != generation


def test_only_force_replaces_a_live_cluster_and_a_removed_node_stays_out(cluster):
    before = decisions(cluster)
    cluster.files("alpha")["/etc/hacrm/cluster.toml"] += b"# revision 3\n"
    for line in ("apply", "start vip", "scale api 3", "node remove gamma"):
        cluster.hactl(line)
    upsets = cluster.upsets()
    assert "The cluster is live" in cluster.hactl(f"restore {FILE}", status=1)
    assert cluster.upsets() == upsets

    cluster.hactl(f"restore {FILE} --force", wait=20)
    assert cluster.status().cluster.awaited == ["gamma"]
    cluster.hactl("node confirm-off gamma", wait=20)
    assert sorted(cluster.running()) == ["api/0/app", "api/1/app", "db"]
    assert decisions(cluster)[:5] == before[:5]
    assert decisions(cluster)[-1] == before[-1]


def test_a_restore_that_is_cut_short_starts_nothing_and_can_be_run_again(cluster):
    before = decisions(cluster)
    cluster.hactl("start vip")
    commit = cluster.core.commit

    def failing(guards, writes):
        if any(b'"restoring":true' in getattr(guard, "value", b"") for guard in guards):
            raise StoreError("the connection was reset")
        return commit(guards, writes)

    cluster.core.commit = failing
    assert "run it again" in cluster.hactl(f"restore {FILE} --force", status=3, wait=40)
    assert cluster.running() == {}
    assert "has not finished" in cluster.hactl("status")
    cluster.core.commit = commit
    cluster.hactl(f"restore {FILE}", wait=20)
    assert decisions(cluster) == before


def test_files_that_are_no_sound_backup_change_nothing(cluster):
    files = cluster.files("alpha")
    good, identity = files[FILE], cluster.state().identity
    backup = archive.unpack(good)
    without_blobs = {key: value for key, value in backup.records.items() if not key.startswith(keys.BLOBS)}
    for data, complaint in (
        (b"", "is not a backup"),
        (good[: len(good) // 2], "cut short"),
        (good.replace(b'"cluster":"default"', b'"cluster":"another"'), "checksum"),
        (good.replace(b'"hacrm_backup":1', b'"hacrm_backup":2'), "newer hacrm"),
        (archive.pack(replace(backup, format=9)), "it has format 9"),
        (archive.pack(replace(backup, records=backup.records | {keys.LOCKS + "alpha": b""})), "does not hold"),
        (archive.pack(replace(backup, records=without_blobs)), "chunks"),
    ):
        files["/root/bad"] = data
        assert complaint in cluster.hactl("restore /root/bad --force", status=2, wait=0.5)
    assert "There is no file" in cluster.hactl("restore /root/none", status=2)
    assert "is not a backup" in cluster.hactl("backup /etc/hacrm/cluster.toml", status=2)
    assert cluster.state().identity == identity
