"""What etcd refuses in a transaction. Every back end checks it, so that no test passes where production would fail."""

from collections.abc import Sequence

from hacore.store.base import MAX_BYTES, MAX_OPERATIONS, DeletePrefix, Guard, HasValue, Put, StoreError, Write


class BadCommit(StoreError):
    """The commit was not sent, and no store would ever take it."""


def check(guards: Sequence[Guard], writes: Sequence[Write]) -> None:
    if max(len(guards), len(writes)) > MAX_OPERATIONS:
        raise BadCommit(f"a commit has {len(guards)} guards and {len(writes)} writes; the limit is {MAX_OPERATIONS}")
    size = sum(map(size_of, guards)) + sum(map(size_of, writes))
    if size > MAX_BYTES:
        raise BadCommit(f"a commit has {size} bytes; the limit is {MAX_BYTES}")
    if len(writes) > 1:
        _check_overlap(writes)


def size_of(part: Guard | Write) -> int:
    return len(part.key) + (len(part.value) if isinstance(part, (Put, HasValue)) else 0)


def _check_overlap(writes: Sequence[Write]) -> None:
    prefixes = tuple(write.key for write in writes if isinstance(write, DeletePrefix))
    written = {write.key for write in writes if not isinstance(write, Put)}
    for write in writes:
        if isinstance(write, Put):
            if write.key in written or write.key.startswith(prefixes):
                raise BadCommit(f"a commit writes {write.key!r} twice")
            written.add(write.key)
