"""Logs that a real etcd wrote, and what crashes and bad disks make of them."""

import asyncio
import os
import shutil
import subprocess

import pytest

from hacore.store.base import Put
from hacore.store.etcd import EtcdStore
from hacrm.two_hosts import wal_format
from hacrm.two_hosts.wal import NoVote, Wal, WalError
from hacrm.two_hosts.wal_format import HardState, RecordKind
from tests.unit.hacore.store.servers import Etcd, persist

KEYS = {f"key{number}" for number in range(30)}


async def session(etcd, keys=(), size=2000):
    """Writes the keys, and returns all that there are."""
    store = EtcdStore(etcd.config())
    try:
        for key in keys:
            await persist(store.commit, [], [Put(key, b"x" * size)])
        return set((await persist(store.read, "key")).entries)
    finally:
        await store.close()


def one_member(**settings):
    return Etcd(settings={"heartbeat-interval": 5, "election-timeout": 25, **settings})


def copy(source, target):
    subprocess.run(["cp", "-a", "--sparse=always", source, target], check=True)


@pytest.fixture(scope="module")
def written():
    with one_member(**{"snapshot-count": 20}) as etcd:
        asyncio.run(session(etcd, sorted(KEYS)))
        etcd.kill(0)
        yield etcd.folder / "m0"


class Segment:
    """The newest file of a log, to be tampered with."""

    def __init__(self, folder):
        self.folder = folder
        self.path = max(folder.glob("member/wal/*.wal"))

    def frames(self):
        """Each one's offset, end and record."""
        found, offset = [], 0
        with open(self.path, "rb") as file:
            while any(header := file.read(8)):
                length, size = wal_format.frame_sizes(header)
                found.append((offset, offset + size, wal_format.record_of(file.read(size - 8)[:length])))
                offset += size
        return found

    def entries(self):
        return [frame for frame in self.frames() if frame[2].kind == RecordKind.ENTRY]

    def write(self, offset, data):
        with open(self.path, "r+b") as file:
            file.seek(offset)
            file.write(data)

    def cut(self, offset):
        self.write(offset, bytes(self.frames()[-1][1] - offset))

    def append(self, kind, data):
        _, end, last = self.frames()[-1]
        record = message(kind, wal_format.extend(last.crc, data), data)
        padding = -len(record) % 8
        header = len(record).to_bytes(7, "little") + bytes([padding and 0x80 | padding])
        self.write(end, header + record + bytes(padding))

    def read_by_etcd(self):
        """The keys that etcd has after a forced start on this data."""
        etcd = one_member(**{"force-new-cluster": True})
        copy(self.folder, etcd.folder / "m0")
        with etcd:
            return asyncio.run(session(etcd))


def message(*values):
    def varint(value):
        return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + varint(value // 128)

    return b"".join(
        bytes([8 * field]) + varint(value)
        if isinstance(value, int)
        else bytes([8 * field + 2]) + varint(len(value)) + value
        for field, value in enumerate(values, 1)
    )


@pytest.fixture
def segment(written, tmp_path):
    copy(written, tmp_path / "data")
    return Segment(tmp_path / "data")


def test_the_commit_index_rises_to_the_last_entry_and_nothing_else_changes(segment):
    before = Wal(segment.folder).check()
    segment.append(RecordKind.ENTRY, message(0, before.last_term, before.last + 1))
    frames = segment.frames()
    assert Wal(segment.folder).commit_all() == before.last + 1
    assert segment.frames()[:-1] == frames
    assert Wal(segment.folder).check().state == before.state._replace(commit=before.last + 1)
    Wal(segment.folder).commit_all()
    assert len(segment.frames()) == len(frames) + 1
    assert segment.read_by_etcd() == KEYS


@pytest.mark.parametrize("tear", ["its end", "its beginning", "its middle", "the end of the file"])
def test_a_torn_last_write_is_dropped(segment, tear):
    before = Wal(segment.folder).check()
    start = segment.frames()[-1][1]
    segment.append(RecordKind.ENTRY, message(0, before.last_term, before.last + 1, b"y" * 3000))
    segment.append(RecordKind.ENTRY, message(0, before.last_term, before.last + 2, b"z" * 3000))
    segment.append(RecordKind.STATE, message(*before.state))
    sector = start - start % 512 + 1024
    if tear == "its end":
        segment.cut(sector)
    elif tear == "its beginning":
        segment.write(start, bytes(sector - start))
    elif tear == "its middle":
        segment.write(sector, bytes(512))
    else:
        os.truncate(segment.path, sector)
    assert Wal(segment.folder).commit_all() == before.last
    with open(segment.path, "rb") as file:
        file.seek(segment.frames()[-1][1])
        assert not any(file.read(10_000))
    assert segment.read_by_etcd() == KEYS


@pytest.mark.parametrize("damage", ["a flipped bit", "a flipped bit at the end", "an empty sector", "no length"])
def test_damage_is_refused_and_left_as_it_is(segment, damage):
    start = segment.entries()[-1 if damage.endswith("end") else -6][0]
    if damage.startswith("a flipped bit"):
        segment.write(start + 1000, b"y")
    elif damage == "an empty sector":
        segment.write(start - start % 512 + 1024, bytes(512))
    else:
        segment.write(start, bytes(8))
    with open(segment.path, "rb") as file:
        before = file.read(1 << 20)
        with pytest.raises(WalError, match=f"is damaged at byte {start}"):
            Wal(segment.folder).commit_all()
        assert os.pread(file.fileno(), 1 << 20, 0) == before
    assert Wal(segment.folder).has_begun()


def test_entries_that_a_new_leader_overwrote_do_not_count(segment):
    wal = Wal(segment.folder)
    last, term, member = (log := wal.check()).last, log.last_term, log.member
    segment.append(RecordKind.ENTRY, message(0, term, last + 1))
    segment.append(RecordKind.ENTRY, message(1, term, last + 2, message(7, 1, member)))
    with pytest.raises(NoVote, match="removed"):
        wal.commit_all()
    segment.append(RecordKind.ENTRY, message(0, term + 1, last + 1))
    assert wal.commit_all() == last + 1
    assert wal.check().state == HardState(term + 1, 0, last + 1)


def test_a_snapshot_from_the_leader_replaces_the_entries(segment):
    before = Wal(segment.folder).check()
    segment.append(RecordKind.SNAPSHOT, message(before.last - 3, before.last_term))
    assert Wal(segment.folder).check().last == before.last
    segment.append(RecordKind.SNAPSHOT, message(before.last + 100, before.last_term))
    assert Wal(segment.folder).commit_all() == before.last + 100


@pytest.mark.parametrize(
    ("kind", "values", "why"),
    [
        (9, [1], "unknown kind 9"),
        (RecordKind.STATE, [1, 2, 3, 4], "unknown field"),
        (RecordKind.STATE, [2, 1, 999], "though 999 was committed"),
        (RecordKind.ENTRY, [0, 2, 999], "entry 999 follows"),
        (RecordKind.ENTRY, [2, 2, 5], "unknown kind 2"),
    ],
)
def test_what_is_not_understood_is_refused(segment, kind, values, why):
    segment.append(kind, message(*values))
    with pytest.raises(WalError, match=why):
        Wal(segment.folder).commit_all()


def test_only_what_is_new_is_read_unless_the_file_was_replaced(segment, monkeypatch):
    wal = Wal(segment.folder)
    last, term = (log := wal.check()).last, log.last_term
    end = segment.frames()[-1][1]
    segment.append(RecordKind.ENTRY, message(0, term, last + 1))
    read, record_of = [], wal_format.record_of
    with monkeypatch.context() as patch:
        patch.setattr(wal_format, "record_of", lambda data: read.append(data) or record_of(data))
        assert (wal.check().last, len(read)) == (last + 1, 1)
    segment.cut(end)
    assert wal.check().last == last


def test_a_log_has_begun_once_it_has_an_entry_and_a_state(segment, tmp_path):
    shutil.rmtree(segment.folder / "member/snap")
    assert Wal(segment.folder).has_begun()
    segment.cut(segment.entries()[0][1])
    assert not Wal(segment.folder).has_begun()
    assert not Wal(tmp_path / "nothing").has_begun()


async def test_a_live_log_is_followed_into_its_next_segment():
    with one_member() as etcd:
        folder = etcd.folder / "m0"
        await session(etcd, ["key"])
        wal = Wal(folder)
        with pytest.raises(WalError, match="an etcd still has"):
            wal.commit_all()
        etcd.kill(0)

        # Entries that are overwritten at once fill the segment far sooner than writes would.
        last, term = wal.commit_all(), wal.check().last_term
        for size in [7_940_000] * 8 + [0]:
            Segment(folder).append(RecordKind.ENTRY, message(0, term, last + 1, b"x" * size))
        etcd.start(0)
        while len(segments := sorted(folder.glob("member/wal/*.wal"))) < 2:
            writing = asyncio.create_task(session(etcd, ["key"], size=100_000))
            while not writing.done():
                wal.check()
                await asyncio.wait([writing], timeout=0.005)
            await writing
        etcd.kill(0)

        # The new segment has no entry yet, so the last one is in the segment before.
        fresh = Segment(folder)
        fresh.cut(fresh.frames()[2][1])
        first_index = int(segments[1].name[17:33], 16)
        assert wal.commit_all() == Wal(folder).commit_all() == first_index - 1
        assert await asyncio.to_thread(fresh.read_by_etcd) == {"key"}

        # A kill just before the new segment appears leaves a full one, with no room to spare.
        segments[1].unlink()
        full = Segment(folder)
        full.append(RecordKind.ENTRY, message(0, Wal(folder).check().last_term, first_index))
        assert wal.commit_all() == first_index
        assert await asyncio.to_thread(full.read_by_etcd) == {"key"}
