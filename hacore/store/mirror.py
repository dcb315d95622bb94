"""A copy of one prefix that follows the store, through outages and compactions."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import aclosing

from hacore.store.base import Entry, Store, StoreError, StoreSnapshot

Changes = Sequence[tuple[str, Entry | None]]

FIRST_RETRY = 0.05
LAST_RETRY = 1.0


class Mirror:
    """Keeps `entries` equal to the store's content under a prefix, as of `revision`.

    `run` reads the prefix and then watches it, and reads it again after any error. Meanwhile the copy keeps its last
    content. It never shows part of a commit.
    """

    def __init__(self, store: Store, prefix: str, on_change: Callable[[Changes], None]) -> None:
        """`on_change` gets whole commits, after `entries` has taken them in. It is also called after every read."""
        self._store = store
        self._prefix = prefix
        self._on_change = on_change
        self._moved = asyncio.Event()
        self.entries: dict[str, Entry] = {}
        self.revision = 0
        self.loaded = False
        self.reads = 0  # This counts full reads. Between two of them, the store may have been wiped or restored.
        self._rewinds = 0
        self.error: StoreError | None = None  # While the copy cannot follow the store, this says why.

    async def run(self) -> None:
        delay = FIRST_RETRY
        while True:
            try:
                self._load(await self._store.read(self._prefix))
                async with aclosing(self._store.watch(self._prefix, self.revision)) as batches:
                    async for batch in batches:
                        delay = FIRST_RETRY
                        self._take(batch.revision, batch.changes)
            except StoreError as error:
                self.error = error
                delay = error.retry_after or delay
            await asyncio.sleep(delay)
            delay = min(2 * delay, LAST_RETRY)

    async def reach(self, revision: int) -> None:
        """Wait for a revision that changed something under the prefix, or for the store to go back."""
        rewinds = self._rewinds
        while not self.loaded or (self.revision < revision and self._rewinds == rewinds):
            self._moved.clear()
            await self._moved.wait()

    def _load(self, snapshot: StoreSnapshot) -> None:
        changes: list[tuple[str, Entry | None]] = [(key, None) for key in self.entries if key not in snapshot.entries]
        changes += [(key, entry) for key, entry in sorted(snapshot.entries.items()) if self.entries.get(key) != entry]
        self.loaded, self.error = True, None
        self.reads += 1
        self._rewinds += snapshot.revision < self.revision
        self._take(snapshot.revision, changes)

    def _take(self, revision: int, changes: Changes) -> None:
        for key, entry in changes:
            if entry is None:
                self.entries.pop(key, None)
            else:
                self.entries[key] = entry
        self.revision = revision
        self._moved.set()
        self._on_change(changes)
