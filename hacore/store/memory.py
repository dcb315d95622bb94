"""A store in this process's memory. The simulator wraps `Core` in its own delays and faults."""

import asyncio
from bisect import bisect_left, insort
from collections import deque
from collections.abc import AsyncGenerator, Callable, Sequence

from hacore.store import limits
from hacore.store.base import (
    AtRevision,
    Batch,
    Delete,
    Entry,
    Guard,
    HasValue,
    Put,
    StoreFull,
    StoreSnapshot,
    Write,
    check_resumable,
)

HISTORY = 10_000  # The history keeps this many commits.


def holds(guard: Guard, entry: Entry | None) -> bool:
    if isinstance(guard, HasValue):
        return entry is not None and entry.value == guard.value
    revision = entry.revision if entry else 0
    return revision == guard.revision if isinstance(guard, AtRevision) else revision >= guard.revision


class Core:
    """The store's data and rules, with no waiting. As in etcd, revisions start at 1, and only a change makes one."""

    def __init__(self, history: int = HISTORY) -> None:
        self.revision = 1
        self.full = False  # While this is set, a commit with any put is refused, as under etcd's NOSPACE alarm.
        self.entries: dict[str, Entry] = {}
        # These are called in order, with each commit that changed something.
        self.listeners: list[Callable[[Batch], None]] = []
        self._keys: list[str] = []  # These are the keys of `entries`, kept sorted.
        self._history: deque[Batch] = deque(maxlen=history)

    def read(self, prefix: str) -> StoreSnapshot:
        return StoreSnapshot(self.revision, {key: self.entries[key] for key in self._under(prefix)})

    def commit(self, guards: Sequence[Guard], writes: Sequence[Write]) -> int | None:
        limits.check(guards, writes)
        if self.full and any(isinstance(write, Put) for write in writes):
            raise StoreFull("the store is full")
        for guard in guards:
            if not holds(guard, self.entries.get(guard.key)):
                return None
        revision = self.revision + 1
        changes = [change for write in writes for change in self._apply(write, revision)]
        if not changes:
            return self.revision
        self.revision = revision
        batch = Batch(revision, changes)
        self._history.append(batch)
        for listener in tuple(self.listeners):
            listener(batch)
        return revision

    def since(self, prefix: str, after: int) -> list[Batch]:
        """Returns a batch for each later commit that changed something under the prefix. Raises StoreError on a gap."""
        check_resumable(after, self.revision - len(self._history), self.revision)
        batches = []
        for index in range(after - self.revision, 0):
            batch = self._history[index]
            if changes := [change for change in batch.changes if change[0].startswith(prefix)]:
                batches.append(Batch(batch.revision, changes))
        return batches

    def restore(self, snapshot: StoreSnapshot) -> None:
        """Replaces the content, as restoring an etcd snapshot does. No listener is told."""
        self.revision, self.entries = snapshot.revision, dict(snapshot.entries)
        self._keys = sorted(self.entries)
        self.compact()

    def compact(self) -> None:
        self._history.clear()

    def _under(self, prefix: str) -> list[str]:
        start = end = bisect_left(self._keys, prefix)
        while end < len(self._keys) and self._keys[end].startswith(prefix):
            end += 1
        return self._keys[start:end]

    def _apply(self, write: Write, revision: int) -> list[tuple[str, Entry | None]]:
        if isinstance(write, Put):
            if write.key not in self.entries:
                insort(self._keys, write.key)
            entry = self.entries[write.key] = Entry(write.value, revision)
            return [(write.key, entry)]
        keys = [write.key] if isinstance(write, Delete) else self._under(write.key)
        gone = [key for key in keys if self.entries.pop(key, None) is not None]
        for key in gone:
            del self._keys[bisect_left(self._keys, key)]
        return [(key, None) for key in gone]


class MemoryStore:
    """A `Store` over a `Core`. Several may share one core, as several hosts share one etcd."""

    def __init__(self, core: Core | None = None) -> None:
        self.core = core or Core()

    async def read(self, prefix: str, timeout: float = 5.0) -> StoreSnapshot:
        await asyncio.sleep(0)
        return self.core.read(prefix)

    async def commit(self, guards: Sequence[Guard], writes: Sequence[Write], timeout: float = 5.0) -> int | None:
        await asyncio.sleep(0)
        return self.core.commit(guards, writes)

    async def watch(self, prefix: str, after: int) -> AsyncGenerator[Batch, None]:
        moved = asyncio.Event()

        def wake(_: Batch) -> None:
            moved.set()

        self.core.listeners.append(wake)
        try:
            while True:
                moved.clear()
                batches, after = self.core.since(prefix, after), self.core.revision
                for batch in batches:
                    yield batch
                await moved.wait()
        finally:
            self.core.listeners.remove(wake)

    async def tend(self) -> list[str]:
        return []  # the history bounds itself

    async def close(self) -> None:
        pass
