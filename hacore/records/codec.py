"""Records as bytes. Each carries its format's version."""

from functools import cache
from typing import Any, TypeVar

import msgspec

FORMAT = 1

T = TypeVar("T")


class Damaged(Exception):
    """The bytes are not a record of the expected kind."""


class TooNew(Damaged):
    """The record was written in a format that this version does not know."""


class _Envelope(msgspec.Struct):
    format: int
    data: msgspec.Raw


_ENVELOPE = msgspec.json.Decoder(_Envelope)


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind)


def encode(record: object) -> bytes:
    return b'{"format":%d,"data":%b}' % (FORMAT, msgspec.json.encode(record))


def decode(value: bytes, kind: type[T]) -> T:
    try:
        envelope = _ENVELOPE.decode(value)
        if envelope.format > FORMAT:
            raise TooNew(f"it has format {envelope.format}, and this version of hacrm reads up to {FORMAT}")
        record: T = _decoder(kind).decode(envelope.data)  # type: ignore[arg-type]
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Damaged(str(error)) from error
    return record
