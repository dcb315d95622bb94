"""What etcd refuses in a transaction. Every back end checks it, so that no test passes where production would fail."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import msgspec

from hacore.store.base import MAX_BYTES, MAX_OPERATIONS, DeletePrefix, Guard, HasValue, Put, StoreError, Write

MAX_DEFINITION = 900_000  # `hactl check` accepts a resource, or a group's instance, of up to this many bytes.
MAX_RECORD = 990_000  # The manager accepts up to this many, since an older version may have let them through.
_BATCH = 200

T = TypeVar("T")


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


def json_size(value: object) -> int:
    return len(msgspec.json.encode(value))


def larger_than(size: int, values: Sequence[T]) -> Iterator[T]:
    """Yields the values whose JSON takes more than `size`. Hardly any does, so they are first measured in batches."""
    for start in range(0, len(values), _BATCH):
        if json_size(batch := values[start : start + _BATCH]) > size:
            yield from (each for each in batch if json_size(each) > size)


def too_large(definition: object) -> str:
    """Returns why no record could hold this resource or instance, or an empty string if one can."""
    if (size := json_size(definition)) <= MAX_RECORD:
        return ""
    return (
        f"its definition takes {size:,} bytes, which is too large for the store; "
        f"bring it below {MAX_DEFINITION:,}, and run `hactl apply`"
    )


def in_parts(items: Iterable[T], budget: int) -> Iterator[list[T]]:
    """Splits the items, in order, into lists whose JSON fits the budget. A larger item gets a list to itself."""
    part: list[T] = []
    used = 0
    for item in items:
        added = json_size(item) + 1
        if part and used + added > budget:
            yield part
            part, used = [], 0
        part.append(item)
        used += added
    if part:
        yield part


def first_part(items: Iterable[T], budget: int) -> list[T]:
    return next(in_parts(items, budget), [])


def _check_overlap(writes: Sequence[Write]) -> None:
    prefixes = tuple(write.key for write in writes if isinstance(write, DeletePrefix))
    written = {write.key for write in writes if not isinstance(write, Put)}
    for write in writes:
        if isinstance(write, Put):
            if write.key in written or write.key.startswith(prefixes):
                raise BadCommit(f"a commit writes {write.key!r} twice")
            written.add(write.key)
