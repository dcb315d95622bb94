"""Reads an etcd member's write-ahead log (WAL), and marks all of its entries as committed.

etcd's `--force-new-cluster` drops the entries beyond the commit index that the member saved. A member learns of a
commit one message late, and does not sync that news, so those entries may have been acknowledged. With two voters,
every acknowledged entry is in both logs. Keeping the whole log therefore loses none. It may add writes whose senders
got no answer, as any write that times out may still take effect.
"""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from hacrm.two_hosts import wal_format, wal_tail
from hacrm.two_hosts.wal_format import HEADER, HardState, Malformed, RecordKind, SnapshotFile, blob, fields, number

CHUNK = 1 << 18
_SEGMENT = re.compile(r"[0-9a-f]{16}-[0-9a-f]{16}\.wal")  # These are its sequence number and its first index.
_SNAPSHOT = re.compile(r"[0-9a-f]{16}-[0-9a-f]{16}\.snap")
_CHANGE_OF_MEMBERS = 1
_ADD_VOTER, _REMOVE = 0, 1


class WalError(Exception):
    """The log cannot be used. The text says why."""


class NoVote(WalError):
    """The log is sound, but its member is a learner or was removed. etcd would crash if it were forced."""


@dataclass
class LogSummary:
    """What the records that were read so far amount to."""

    last: int  # This is the index of the last entry, or of a snapshot that has replaced the entries.
    last_term: int = 0
    state: HardState | None = None
    member: int = 0
    vote_given: int | None = None  # The entry at this index makes the member a voter.
    removed: int | None = None  # The entry at this index removes it.

    def take(self, kind: int, data: bytes) -> None:
        if kind == RecordKind.ENTRY:
            self._take_entry(fields(data, known=4))
        elif kind == RecordKind.STATE:
            self.state = wal_format.state_of(data)
        elif kind == RecordKind.SNAPSHOT:
            found = fields(data, known=3)
            if number(found, 1) > self.last or number(found, 2) > self.last_term > 0:  # The leader sent it.
                self.last, self.last_term = number(found, 1), number(found, 2)
        elif kind == RecordKind.METADATA:
            self.member = number(fields(data, known=2), 1)
        elif kind != RecordKind.CHECKSUM:
            raise Malformed(f"a record is of the unknown kind {kind}")

    def _take_entry(self, entry: wal_format.Fields) -> None:
        kind, index = number(entry, 1), number(entry, 3)
        if index > self.last + 1 and self.last_term:
            raise Malformed(f"entry {index} follows entry {self.last}")
        if index <= self.last:  # A new leader has overwritten this entry, which drops all later ones too.
            self.vote_given = self.vote_given if (self.vote_given or 0) < index else None
            self.removed = self.removed if (self.removed or 0) < index else None
        if kind == _CHANGE_OF_MEMBERS:
            change = fields(blob(entry, 4), known=4)
            if number(change, 3) == self.member and number(change, 2) == _ADD_VOTER:
                self.vote_given = self.vote_given or index
            elif number(change, 3) == self.member and number(change, 2) == _REMOVE:
                self.removed = self.removed or index
        elif kind:
            raise Malformed(f"an entry is of the unknown kind {kind}")
        self.last, self.last_term = index, number(entry, 2)


@dataclass
class WalCursor:
    """A place in the log, just after a record that was verified."""

    segment: Path
    log: LogSummary
    offset: int = 0
    crc: int | None = None
    frame: bytes = b""  # The last frame is kept, to notice a file that was replaced.


class Wal:
    """The log in one data folder. Each call reads only what is new since the last one. It is not for several threads.

    Every method may raise WalError or OSError.
    """

    def __init__(self, folder: Path) -> None:
        self._segments = folder / "member/wal"
        self._snapshots = folder / "member/snap"
        self._cursor: WalCursor | None = None

    def has_begun(self) -> bool:
        """Returns False if etcd has never saved an entry here. A damaged log has begun."""
        segments = _listed(self._segments, _SEGMENT)
        if _listed(self._snapshots, _SNAPSHOT) or any(_sequence(segment) for segment in segments):
            return True
        if not segments:
            return False
        try:
            log = self._read().log
        except WalError:
            return True
        return log.state is not None and log.last > 0

    def check(self) -> LogSummary:
        """Raises WalError unless `commit_all` would work. etcd may be running."""
        snapshot = self._snapshot()  # It comes first, so that the log is not older than it.
        log = self._read().log
        self._final_state(log, snapshot)
        return log

    def commit_all(self) -> int:
        """Saves the last entry's index as the commit index, and returns it. etcd must not be running."""
        cursor = self._read()
        with _opened(cursor.segment, os.O_RDWR) as fd:
            try:
                fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)  # etcd holds this lock while it runs.
            except (BlockingIOError, PermissionError):
                raise WalError(f"an etcd still has {cursor.segment} open") from None
            torn = self._read_segment(fd, cursor)
            if _listed(self._segments, _SEGMENT)[-1] != cursor.segment:
                raise WalError(f"an etcd still writes to {self._segments}")
            state = self._final_state(cursor.log, self._snapshot())
            if torn:  # If a part of it were left, it might be taken for a record later.
                _write(fd, bytes(len(torn) + -len(torn) % 8), cursor.offset)
            if state != cursor.log.state:
                _write(fd, wal_format.state_frame(state, cursor.crc or 0), cursor.offset)
            else:
                os.fsync(fd)
        return state.commit

    def _final_state(self, log: LogSummary, snapshot: SnapshotFile) -> HardState:
        if log.state is None or not log.last:
            raise NoVote("it has no entries yet")
        if log.state.commit > log.last:
            raise WalError(f"{self._segments} ends at entry {log.last}, though {log.state.commit} was committed")
        if log.removed:
            raise NoVote("it was removed from the cluster")
        if log.member not in snapshot.voters and (log.vote_given or 0) <= snapshot.last:
            raise NoVote("it has no vote")
        # A new term's state is saved after its first entries, so a torn write may have left the term behind.
        if log.last_term > log.state.term:
            return HardState(log.last_term, 0, log.last)
        return log.state._replace(commit=log.last)

    def _snapshot(self) -> SnapshotFile:
        """Returns the newest snapshot that is whole, as etcd would."""
        for path in reversed(_listed(self._snapshots, _SNAPSHOT)):
            with suppress(Malformed, FileNotFoundError):
                return wal_format.snapshot_of(path.read_bytes())
        return SnapshotFile(0, frozenset())

    def _read(self) -> WalCursor:
        segments = _listed(self._segments, _SEGMENT)
        cursor = self._cursor
        if cursor is None or cursor.segment not in segments or not _still_holds(cursor):
            cursor = self._cursor = self._beginning(segments)
        for later in segments[segments.index(cursor.segment) + 1 :]:
            with _opened(cursor.segment, os.O_RDONLY) as fd:
                if self._read_segment(fd, cursor):
                    raise WalError(f"{cursor.segment} is damaged at byte {cursor.offset}: a record is cut short")
            if _sequence(later) != _sequence(cursor.segment) + 1:
                raise WalError(f"the file before {later} is missing")
            cursor.segment, cursor.offset, cursor.frame = later, 0, b""
        with _opened(cursor.segment, os.O_RDONLY) as fd:
            self._read_segment(fd, cursor)
        if not cursor.offset:
            raise WalError(f"{cursor.segment} is empty")
        return cursor

    def _beginning(self, segments: list[Path]) -> WalCursor:
        """Begins in the segment where etcd would: the one that holds the newest snapshot's entry."""
        last = self._snapshot().last
        usable = [segment for segment in segments if _first_index(segment) <= last]
        if not usable:
            raise WalError(f"{self._segments} lacks the file with entry {last + 1}")
        return WalCursor(usable[-1], LogSummary(max(_first_index(usable[-1]) - 1, 0)))

    def _read_segment(self, fd: int, cursor: WalCursor) -> bytes:
        """Moves the cursor past the last whole record, and returns the torn write that follows it, if any."""
        try:
            _advance(fd, cursor)
            if not (tail := wal_tail.read(fd, cursor.offset)):
                return b""
            # A running etcd writes in order. If the tail is its work, then the tail's first record can be read by now.
            offset, problem = cursor.offset, _advance(fd, cursor)
            if cursor.offset == offset and not wal_tail.is_torn(tail, offset):
                raise Malformed(problem)
        except Malformed as error:
            raise WalError(f"{cursor.segment} is damaged at byte {cursor.offset}: {error}") from None
        return tail if cursor.offset == offset else b""


def _advance(fd: int, cursor: WalCursor) -> str:
    """Takes records until one cannot be verified, and returns why. Raises Malformed for one that makes no sense."""
    chunk, at = b"", 0
    while True:
        try:
            if at + HEADER > len(chunk):
                chunk, at = os.pread(fd, CHUNK, cursor.offset), 0
            length, size = wal_format.frame_sizes(chunk[at : at + HEADER])
            if at + size > len(chunk):
                chunk, at = os.pread(fd, max(CHUNK, size), cursor.offset), 0
            frame = chunk[at : at + size]
            if len(frame) < size:
                return "a record is cut short"
            kind, crc, data = wal_format.record_of(frame[HEADER : HEADER + length])
        except Malformed as error:
            return str(error)
        if (kind == RecordKind.CHECKSUM) != (cursor.offset == 0):
            return "a record is out of place"
        if cursor.crc is not None and crc != wal_format.extend(cursor.crc, data):
            return "a checksum is wrong"
        cursor.log.take(kind, data)
        cursor.offset, cursor.crc, cursor.frame = cursor.offset + size, crc, frame
        at += size


def _still_holds(cursor: WalCursor) -> bool:
    with _opened(cursor.segment, os.O_RDONLY) as fd:
        return bool(cursor.frame) and os.pread(fd, len(cursor.frame), cursor.offset - len(cursor.frame)) == cursor.frame


def _write(fd: int, data: bytes, offset: int) -> None:
    while data:
        written = os.pwrite(fd, data, offset)
        data, offset = data[written:], offset + written
    os.fsync(fd)


@contextmanager
def _opened(path: Path, flags: int) -> Iterator[int]:
    fd = os.open(path, flags)
    try:
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_RANDOM)  # Reading ahead would fill the cache with the unused space.
        yield fd
    finally:
        os.close(fd)


def _listed(folder: Path, pattern: re.Pattern[str]) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder)) if pattern.fullmatch(name)]
    except FileNotFoundError:
        return []


def _sequence(segment: Path) -> int:
    return int(segment.name[:16], 16)


def _first_index(segment: Path) -> int:
    return int(segment.name[17:33], 16)
