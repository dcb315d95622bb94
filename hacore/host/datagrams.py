"""The peers' messages as bytes.

One attempt is four datagrams, which all carry the node's nonce and its grant request:

    node     HELLO                                                  manager
             CHALLENGE       a fresh number, good for one request
             GRANT_REQUEST   repeats that number
             GRANT or DENIAL

The nonce shows the node that an answer is to this very request. The challenge shows the manager that a request is not a
replay, without needing a clock or a long memory.

One of two hosts also sends a QUESTION, which changes nothing. The STATEMENT that answers it repeats its nonce.
"""

import hmac
import struct
from enum import IntEnum, StrEnum
from typing import NamedTuple

import msgspec

from hacore.records.locks import PING, GrantRequest
from hacore.records.two_hosts import Statement

MAX_DATAGRAM = 1200
NUMBER_SIZE = 16
_MAGIC = b"HAP1"
_HEAD = struct.Struct(f"!4sBH{NUMBER_SIZE}s{NUMBER_SIZE}s")
_TAG_SIZE = 32


class MessageKind(IntEnum):
    HELLO = 1
    CHALLENGE = 2
    GRANT_REQUEST = 3
    GRANT = 4
    DENIAL = 5
    QUESTION = 6
    STATEMENT = 7


class DropReason(StrEnum):
    """Why a datagram was ignored."""

    TRUNCATED = "truncated"
    OVERSIZED = "oversized"
    MALFORMED = "malformed"
    WRONG_KEY = "wrong_key"  # The datagram may also have been altered, or meant for another cluster or manager.
    REPLAYED = "replayed"


class Dropped(Exception):
    def __init__(self, reason: DropReason) -> None:
        self.reason = reason


class Message(NamedTuple):
    kind: MessageKind
    grant_request: GrantRequest
    nonce: bytes
    challenge: bytes = bytes(NUMBER_SIZE)
    statement: Statement | None = None  # A STATEMENT has this instead of the grant request.


def key_for(secret: bytes, cluster: str, manager: str) -> bytes:
    """Derives the key for one manager's address, so that one manager's grant cannot pass for another's."""
    return hmac.digest(secret, msgspec.json.encode(["hacrm peers", cluster, manager]), "sha256")


def seal(message: Message, key: bytes) -> bytes:
    body = msgspec.json.encode(message.statement or message.grant_request)
    signed = _HEAD.pack(_MAGIC, message.kind, len(body), message.nonce, message.challenge) + body
    return signed + hmac.digest(key, signed, "sha256")


def unseal(datagram: bytes, key: bytes) -> Message:
    """Verifies and decodes a datagram, or raises Dropped.

    Only the fixed header is parsed before the HMAC is checked.
    """
    if len(datagram) > MAX_DATAGRAM:
        raise Dropped(DropReason.OVERSIZED)
    if len(datagram) < _HEAD.size:
        raise Dropped(DropReason.TRUNCATED)
    magic, kind, length, nonce, challenge = _HEAD.unpack_from(datagram)
    if magic != _MAGIC:
        raise Dropped(DropReason.MALFORMED)
    end = _HEAD.size + length
    if len(datagram) != end + _TAG_SIZE:
        raise Dropped(DropReason.TRUNCATED if len(datagram) < end + _TAG_SIZE else DropReason.OVERSIZED)
    if not hmac.compare_digest(datagram[end:], hmac.digest(key, datagram[:end], "sha256")):
        raise Dropped(DropReason.WRONG_KEY)
    try:
        body = datagram[_HEAD.size : end]
        if kind == MessageKind.STATEMENT:
            return Message(MessageKind.STATEMENT, PING, nonce, challenge, msgspec.json.decode(body, type=Statement))
        return Message(MessageKind(kind), msgspec.json.decode(body, type=GrantRequest), nonce, challenge)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise Dropped(DropReason.MALFORMED) from error
