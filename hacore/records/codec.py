"""Records as bytes. Each carries the number of its format, and an older one is upgraded as it is read.

A checksum tells a record that was altered from one that was written so: a lock with a shorter promise than its node
keeps would free resources that still run.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, get_origin
from zlib import crc32

import msgspec

from hacore.frozen import Frozen
from hacore.records import migrations

T = TypeVar("T")


class Damaged(Exception):
    """The bytes are not a record of the expected kind."""


class TooNew(Damaged):
    """The record was written in a format that this version does not know."""


class Sectioned(Frozen, frozen=True):
    """A record whose fields are all structs. It is stored as one flat object, with the fields of every section."""


class _Envelope(msgspec.Struct):
    format: int
    data: msgspec.Raw
    crc: int | None = None  # of `data`


_ENVELOPE = msgspec.json.Decoder(_Envelope)
_OPENING = re.compile(rb'\{\s*"format":\s*(\d{1,9})\b')  # every format begins so


@cache
def _decoder(kind: Any) -> Callable[[Any], Any]:
    if not (isinstance(kind, type) and issubclass(kind, Sectioned)):
        return msgspec.json.Decoder(kind).decode
    sections = [msgspec.json.Decoder(section.type) for section in msgspec.structs.fields(kind)]
    return lambda data: kind(*[section.decode(data) for section in sections])


def _flattened(record: object) -> object:
    if not isinstance(record, Sectioned):
        return record
    return {key: value for section in msgspec.to_builtins(record).values() for key, value in section.items()}


def newest_format() -> int:
    return 1 + len(migrations.known())


def format_of(value: bytes) -> int:
    """0 if the bytes are no record."""
    opening = _OPENING.match(value)
    return int(opening[1]) if opening else 0


def why_too_new(number: int) -> str:
    """Nothing, if it is not."""
    newest = newest_format()
    return f"it has format {number}, and this version of hacrm reads up to {newest}" if number > newest else ""


def encode(record: object, number: int | None = None, *, editable: bool = False) -> bytes:
    """By default in the oldest format that holds the record, so that a host can go back to the version before.

    That suits this host's own files. For the store, use `StoreFormat.encode`.
    """
    data = msgspec.json.encode(_flattened(record))
    number = number or _oldest_format_for(record)
    for migration in reversed(migrations.known()[number - 1 :]):
        if migration.down:
            data = msgspec.json.encode(migration.down(type(record), msgspec.json.decode(data)))
    checksum = b"" if editable else b',"crc":%d' % crc32(data)
    return b'{"format":%d,"data":%b%b}' % (number, data, checksum)


def _oldest_format_for(record: object) -> int:
    oldest = 1
    for number, migration in enumerate(migrations.known(), 2):
        if migration.needed_for is None or migration.needed_for(record):
            oldest = number
    return oldest


def decode(value: bytes, kind: type[T]) -> T:
    if why := why_too_new(format_of(value)):
        raise TooNew(why)
    try:
        envelope = _ENVELOPE.decode(value)
        if not 1 <= envelope.format <= newest_format():
            raise Damaged(f"there is no format {envelope.format}")
        if envelope.crc not in (None, crc32(envelope.data)):
            raise Damaged("it does not match its checksum")
        data: bytes | msgspec.Raw = envelope.data
        for migration in migrations.known()[envelope.format - 1 :]:
            if migration.up:
                data = _upgraded(data, get_origin(kind) or kind, migration.up)
        record: T = _decoder(kind)(data)  # type: ignore[arg-type]
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Damaged(str(error)) from error
    return record


def _upgraded(data: bytes | msgspec.Raw, kind: type, up: migrations.Convert) -> bytes:
    try:
        return msgspec.json.encode(up(kind, msgspec.json.decode(data)))
    except (LookupError, TypeError, AttributeError) as error:
        raise Damaged(f"it does not have the shape of its format: {error!r}") from error
