"""The gateway's JSON.

etcd ignores fields that it does not know, so a misspelt guard would always hold: requests are spelt out here, once.
It leaves false and zero values out of its answers, so every field has that default.
"""

from collections.abc import Sequence
from typing import TypeVar

import msgspec

from hacore.frozen import Frozen
from hacore.store.base import AtRevision, Delete, Guard, NotBefore, Put, Write

T = TypeVar("T")

Request = dict[str, object]


class Header(Frozen, frozen=True):
    cluster_id: int = 0
    member_id: int = 0
    revision: int = 0


class Reply(Frozen, frozen=True):
    header: Header  # required, so that some other server's JSON is never taken for an answer


class KeyValue(Frozen, frozen=True):
    key: bytes
    mod_revision: int
    value: bytes = b""


class RangeReply(Reply, frozen=True):
    kvs: tuple[KeyValue, ...] = ()
    count: int = 0


class TxnReply(Reply, frozen=True):
    succeeded: bool = False


class WatchChange(Frozen, frozen=True):
    kv: KeyValue
    type: str = "PUT"


class WatchReply(Frozen, frozen=True):
    canceled: bool = False
    cancel_reason: str = ""
    compact_revision: int = 0
    events: tuple[WatchChange, ...] = ()


class ErrorReply(Frozen, frozen=True):
    message: str
    code: int = 0
    grpc_code: int = 0  # etcd 3.4 uses this field instead of `code` in streams.


class WatchMessage(Frozen, frozen=True):
    result: WatchReply = WatchReply()
    error: ErrorReply | None = None


class MemberEntry(Frozen, frozen=True):
    id: int = msgspec.field(name="ID")
    name: str = ""
    peer_urls: tuple[str, ...] = msgspec.field(name="peerURLs", default=())
    client_urls: tuple[str, ...] = msgspec.field(name="clientURLs", default=())
    learner: bool = msgspec.field(name="isLearner", default=False)


class MembersReply(Reply, frozen=True):
    members: tuple[MemberEntry, ...] = ()


class StatusReply(Reply, frozen=True, rename="camel"):
    version: str = ""
    leader: int = 0
    db_size: int = 0
    db_size_in_use: int = 0


class Alarm(Frozen, frozen=True):
    member: int = msgspec.field(name="memberID", default=0)
    alarm: str = "NONE"


class AlarmsReply(Frozen, frozen=True):
    alarms: tuple[Alarm, ...] = ()


def decode(data: bytes, kind: type[T]) -> T:
    return msgspec.json.decode(data, type=kind, strict=False)  # 64-bit integers arrive as strings


def span(root: str, prefix: str) -> Request:
    start = (root + prefix).encode()
    return {"key": start, "range_end": start[:-1] + bytes([start[-1] + 1])}  # UTF-8 has no byte 255


def relative(root: str, key: bytes) -> str:
    return key.decode(errors="replace").removeprefix(root)


def transaction(root: str, guards: Sequence[Guard], writes: Sequence[Write]) -> Request:
    return {
        "compare": [{"key": (root + guard.key).encode(), **_comparison(guard)} for guard in guards],
        "success": [_operation(root, write) for write in writes],
    }


def _comparison(guard: Guard) -> Request:
    if isinstance(guard, AtRevision):
        return {"target": "MOD", "result": "EQUAL", "mod_revision": str(guard.revision)}
    if isinstance(guard, NotBefore):
        return {"target": "MOD", "result": "GREATER", "mod_revision": str(guard.revision - 1)}
    return {"target": "VALUE", "result": "EQUAL", "value": guard.value}


def _operation(root: str, write: Write) -> Request:
    key = (root + write.key).encode()
    if isinstance(write, Put):
        return {"request_put": {"key": key, "value": write.value}}
    return {"request_delete_range": {"key": key} if isinstance(write, Delete) else span(root, write.key)}
