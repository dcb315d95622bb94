"""The store's interface. Keys are relative to one cluster; each back end adds the cluster's own prefix."""

from collections.abc import AsyncGenerator, Sequence
from typing import NamedTuple, Protocol

from hacore.frozen import Frozen

# etcd's limits on one transaction, with room left for its own framing. Every back end enforces them.
MAX_OPERATIONS = 128
MAX_BYTES = 1_000_000


class StoreError(Exception):
    """The store did not answer, or refused. A commit that raised this may still take effect, at any later time."""

    retry_after: float | None = None  # If it is set, the store may be back at any moment, and is cheap to ask again.


class StoreFull(StoreError):
    """The store is over its quota, and takes no puts."""


class Entry(NamedTuple):
    value: bytes
    revision: int  # This is the revision of the commit that last put the key.


class StoreSnapshot(NamedTuple):
    revision: int
    entries: dict[str, Entry]


class Batch(NamedTuple):
    """One or more whole commits, in order. None stands for a deleted key."""

    revision: int
    changes: Sequence[tuple[str, Entry | None]]


class AtRevision(Frozen, frozen=True):
    """A guard that holds if the key was last put at exactly this revision. Revision 0 means that it is absent."""

    key: str
    revision: int


class NotBefore(Frozen, frozen=True):
    """A guard that holds if the key was last put at this revision or a later one."""

    key: str
    revision: int


class HasValue(Frozen, frozen=True):
    """A guard that holds if the key exists with exactly this value."""

    key: str
    value: bytes


class Put(Frozen, frozen=True):
    key: str
    value: bytes


class Delete(Frozen, frozen=True):
    key: str


class DeletePrefix(Frozen, frozen=True):
    key: str


Guard = AtRevision | NotBefore | HasValue
Write = Put | Delete | DeletePrefix


class Store(Protocol):
    """A linearizable key-value store with guarded commits and watches, modelled on etcd."""

    async def read(self, prefix: str, timeout: float = 5.0) -> StoreSnapshot:
        """Returns everything under the prefix, at one revision that includes every commit that has returned."""

    async def commit(self, guards: Sequence[Guard], writes: Sequence[Write], timeout: float = 5.0) -> int | None:
        """Make all writes at once if all guards hold. Returns the revision, or None if a guard failed.

        It is never sent twice. Putting the value that a key already has still gives the key a new revision.
        """

    def watch(self, prefix: str, after: int) -> AsyncGenerator[Batch, None]:
        """Every change under the prefix after that revision, with no gaps.

        Raises StoreError when it cannot go on without a gap, or has lost the store: read again, then watch again.
        """

    async def tend(self) -> list[str]:
        """Keep the store from filling up. The elected manager calls this now and then, and logs what it returns."""

    async def close(self) -> None: ...


async def get(store: Store, key: str, timeout: float = 5.0) -> Entry | None:
    return (await store.read(key, timeout)).entries.get(key)


def check_resumable(after: int, compacted: int, revision: int) -> None:
    if after > revision:
        raise StoreError(f"the store went back from revision {after} to {revision}: it was restored or wiped")
    if after < compacted:
        raise StoreError(f"the store's history after revision {after} was compacted")
