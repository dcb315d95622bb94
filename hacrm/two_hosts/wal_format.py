"""The bytes of etcd's write-ahead log (WAL) and of its snapshot files, which are the same in etcd 3.4 to 3.7.

A segment of the WAL is a series of frames, followed by zeros. A frame is a length of eight bytes, a record, and padding
up to a multiple of eight. A record is a protobuf message with a kind, some data, and the CRC-32C of all data so far.
"""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import google_crc32c

HEADER = 8
LARGEST = 1 << 26  # No record is longer than a whole segment.

Fields = dict[int, int | bytes]


class Malformed(Exception):
    """The bytes are not what etcd writes. The text says how."""


class RecordKind(IntEnum):
    METADATA = 1
    ENTRY = 2
    STATE = 3
    CHECKSUM = 4  # It begins a segment, and carries the CRC over from the segment before.
    SNAPSHOT = 5


class WalRecord(NamedTuple):
    kind: int
    crc: int
    data: bytes


class HardState(NamedTuple):
    """What raft keeps beside its entries. The entries up to `commit` are known to be committed."""

    term: int
    vote: int
    commit: int


class SnapshotFile(NamedTuple):
    last: int  # It holds the effect of the entries up to this index.
    voters: frozenset[int]


def extend(crc: int, data: bytes) -> int:
    return int(google_crc32c.extend(crc, data))


def frame_sizes(header: bytes) -> tuple[int, int]:
    """Returns the length of the record, and that of the whole frame."""
    word = int.from_bytes(header, "little")
    length = word & ((1 << 56) - 1)
    if len(header) < HEADER or not 0 < length < LARGEST or word != _header(length):
        raise Malformed("a record has an impossible length")
    return length, HEADER + length + -length % 8


def record_of(message: bytes) -> WalRecord:
    found = fields(message, known=3)
    return WalRecord(number(found, 1), number(found, 2), blob(found, 3))


def state_of(data: bytes) -> HardState:
    found = fields(data, known=3)
    return HardState(number(found, 1), number(found, 2), number(found, 3))


def state_frame(state: HardState, crc: int) -> bytes:
    """Returns the frame that saves this state after a record with that CRC."""
    data = b"\x08%b\x10%b\x18%b" % tuple(map(_varint, state))
    record = b"\x08%b\x10%b\x1a%b%b" % (*map(_varint, (RecordKind.STATE, extend(crc, data), len(data))), data)
    return _header(len(record)).to_bytes(HEADER, "little") + record + bytes(-len(record) % 8)


def snapshot_of(content: bytes) -> SnapshotFile:
    outer = fields(content, known=2)
    if not blob(outer, 2) or extend(0, blob(outer, 2)) != number(outer, 1):
        raise Malformed("a checksum is wrong")
    metadata = fields(blob(fields(blob(outer, 2), known=2), 2), known=3)
    voters = [value for field, value in _pairs(blob(metadata, 1)) if field == 1 and isinstance(value, int)]
    return SnapshotFile(number(metadata, 2), frozenset(voters))


def fields(message: bytes, known: int) -> Fields:
    """Decodes a protobuf message whose fields are numbered up to `known`."""
    found = dict(_pairs(message))
    if found and not 0 < min(found) <= max(found) <= known:
        raise Malformed("a record has an unknown field")
    return found


def number(found: Fields, field: int) -> int:
    if isinstance(value := found.get(field, 0), int):
        return value
    raise Malformed("a record has bytes in place of a number")


def blob(found: Fields, field: int) -> bytes:
    if isinstance(value := found.get(field, b""), bytes):
        return value
    raise Malformed("a record has a number in place of bytes")


def _pairs(message: bytes) -> Iterator[tuple[int, int | bytes]]:
    at, end = 0, len(message)
    try:
        while at < end:
            tag, value = message[at], message[at + 1]
            at += 2
            if tag & 0x85:  # etcd's messages have only numbers and bytes, and fewer than 16 fields.
                raise Malformed("a record has an unknown field")
            if value > 0x7F:
                value, shift, byte = value & 0x7F, 7, 0x80
                while byte > 0x7F:
                    if shift > 63:
                        raise Malformed("a record has an endless number")
                    byte = message[at]
                    value |= (byte & 0x7F) << shift
                    at, shift = at + 1, shift + 7
            if not tag & 2:
                yield tag >> 3, value
            elif (at := at + value) <= end:
                yield tag >> 3, message[at - value : at]
            else:
                raise IndexError
    except IndexError:
        raise Malformed("a record is cut short") from None


def _header(length: int) -> int:
    padding = -length % 8
    return length | (0x80 | padding) << 56 if padding else length


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
