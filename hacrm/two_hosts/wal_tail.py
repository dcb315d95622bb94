"""Tells a torn write at the end of etcd's WAL from damage in the middle of it.

etcd ends its log at the first hole, whatever follows. That is right for a write that a kill or a power cut interrupted,
since nobody was told of it. After a hole in data that had been synced, it would silently drop commits.
"""

import errno
import os
import re
from collections.abc import Iterator

from hacrm.two_hosts import wal_format
from hacrm.two_hosts.wal_format import HEADER, Malformed, RecordKind

SECTOR = 512
_ZEROS = bytes(1 << 18)
_FRAME = re.compile(rb"(?s)(?=...[\x00-\x03]\0\0\0[\0\x81-\x87]\x08[\x01-\x05]\x10)")


def read(fd: int, offset: int) -> bytes:
    """Returns what follows the offset, without the zeros at the end. It skips space that was never written."""
    end = offset
    for start, stop in list(_extents(fd, offset)):
        for at in range(start, stop, len(_ZEROS)):
            chunk = os.pread(fd, min(len(_ZEROS), stop - at), at)
            if not _ZEROS.startswith(chunk):
                end = at + len(chunk.rstrip(b"\0"))
    return os.pread(fd, end - offset, offset)


def is_torn(tail: bytes, offset: int) -> bool:
    """Returns whether an interrupted write explains the tail, which begins with the first frame that cannot be read."""
    return _lacks_a_sector(tail, offset) and not _was_synced(tail)


def _lacks_a_sector(tail: bytes, offset: int) -> bool:
    """A disk writes a sector whole or not at all, and the file held zeros before."""
    size = HEADER
    if any(tail[:HEADER]):
        try:
            size = wal_format.frame_sizes(tail[:HEADER].ljust(HEADER, b"\0"))[1]
        except Malformed:
            return False
    # The first frame may share its sector with earlier ones, so only its own part of that sector counts.
    starts = [0, *range(SECTOR - offset % SECTOR, size, SECTOR)]
    return any(not any(tail[start : start + SECTOR - (offset + start) % SECTOR]) for start in starts)


def _was_synced(tail: bytes) -> bool:
    """etcd writes some entries and at most one state, and then syncs. Any record after those shows that it did."""
    entry = state = False
    for kind in _kinds(tail):
        if state:
            return True
        state = entry and kind == RecordKind.STATE
        entry = entry or kind == RecordKind.ENTRY
    return False


def _kinds(tail: bytes) -> Iterator[int]:
    """Yields the kinds of the whole records that lie beyond the hole."""
    end = 0
    for match in _FRAME.finditer(tail):
        if (at := match.start()) % 8 or at < end:
            continue
        try:
            length, size = wal_format.frame_sizes(tail[at : at + HEADER])
            record = wal_format.record_of(tail[at + HEADER : at + HEADER + length])
        except Malformed:
            continue
        end = at + size
        yield record.kind


def _extents(fd: int, offset: int) -> Iterator[tuple[int, int]]:
    try:
        while True:
            start = os.lseek(fd, offset, os.SEEK_DATA)
            offset = os.lseek(fd, start, os.SEEK_HOLE)
            yield start, offset
    except OSError as error:
        if error.errno != errno.ENXIO:  # This one only says that no data follows.
            raise
