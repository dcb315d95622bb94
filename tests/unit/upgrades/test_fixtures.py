"""Whatever a released version wrote, this one opens whole. make_fixture.py makes the files."""

import json
import zlib
from base64 import b64decode

import pytest

from hacore.cluster.state import _SINGLES, _TABLES
from hacore.config.distribution.local import Base
from hacore.config.model import Config
from hacore.local import last_known, membership
from hacore.local.held_lock import HeldLock
from hacore.local.journal_files import Holder, JournalEntry
from hacore.records import keys
from hacore.records.codec import decode, encode, format_of
from hacore.records.events import EventBatch
from hacore.records.locks import Return
from hacore.records.nodes import MacClaim, Removed
from hacore.store.base import Entry, StoreSnapshot
from halrm.agents.jobs import Job
from halrm.agents.ocf.agent import SinceStop
from halrm.agents.process.agent import Started
from tests.unit.simulated import HOSTS, Cluster
from tests.unit.upgrades.make_fixture import BACKUP, FOLDER

KEYS = {key: row[1] for key, row in (_SINGLES | _TABLES).items()} | {
    keys.FORMAT: dict,
    keys.EVENTS: EventBatch,
    keys.HISTORY: _SINGLES[keys.CONFIG][1],
    keys.MACS: MacClaim,
    keys.REMOVED: Removed,
    keys.RETURNS: Return,
}
FILES = {
    "/var/lib/hacrm/membership.json": membership.Membership,
    "/var/lib/hacrm/config-base.json": Base,
    "/run/hacrm/last-known.json": last_known._Saved,
    "/run/hacrm/halrm/holder.json": Holder,
    "/run/hacrm/halrm/permit.json": HeldLock,
    "/run/hacrm/halrm/charges/": JournalEntry,
    "/run/hacrm/agents/process/": Started,
    "/run/hacrm/agents/job/": Job,
    "/run/hacrm/agents/ocf/": SinceStop,
}
RUNNING = ["api/0/app", "api/1/app", "data", "db", "guest", "web"]


def as_bytes(values):
    return {
        name: each.encode() if isinstance(each, str) else b64decode(each["base64"]) for name, each in values.items()
    }


@pytest.fixture(params=sorted(FOLDER.glob("written-by-*.json")) or ["none is kept"], ids=lambda path: path.stem)
def written(request):
    document = json.loads(request.param.read_text())
    files = {host: as_bytes(each) for host, each in document["files"].items()}
    return document | {"store": as_bytes(document["store"]), "files": files}


def assert_nothing_is_lost(value, kind):
    """A field that is no longer known would be passed over in silence."""
    again = encode(decode(value, kind), format_of(value))
    assert json.loads(again)["data"] == json.loads(value)["data"]


def kind_of(name, kinds):
    (kind,) = [kind for prefix, kind in kinds.items() if name.startswith(prefix)]
    return kind


def test_every_record_is_read_with_every_field(written):
    for key, value in written["store"].items():
        if key.startswith(keys.BLOBS):
            assert_nothing_is_lost(zlib.decompress(value), Config if "/config/" in key else dict[str, str])
        elif not key.startswith(keys.CANARIES):
            assert_nothing_is_lost(value, kind_of(key, KEYS))
    records = [
        (path, value) for files in written["files"].values() for path, value in files.items() if format_of(value)
    ]
    for path, value in records:
        assert_nothing_is_lost(value, kind_of(path, FILES))
    assert {kind_of(path, FILES) for path, _ in records} == set(FILES.values())


@pytest.mark.parametrize("source", ["store", "backup"])
def test_the_cluster_comes_up_from_it_as_it_was_left(written, source):
    with Cluster("") as cluster:
        for host in HOSTS:
            disk = cluster.world.hosts[host].disk
            disk.durable = dict(written["files"][host])
            disk.lose_power()
        if source == "store":
            entries = {key: Entry(value, written["revisions"][key]) for key, value in written["store"].items()}
            cluster.core.restore(StoreSnapshot(written["revision"], entries))
            cluster.world.observer.forget()
        cluster.do(*(f"power {host} on" for host in HOSTS), wait=40)
        if source == "backup":
            cluster.hactl(f"restore {BACKUP} --force")
            cluster.hactl("node confirm-off delta", wait=20)
        status = cluster.status()
        assert (sorted(cluster.running()), status.damaged, status.tombstones) == (RUNNING, {}, [])
        assert (status.resources["vip"].wish, status.nodes["gamma"].state) == ("stopped", "maintenance")
        assert "removed stuck" in cluster.hactl("config history", wait=1)
