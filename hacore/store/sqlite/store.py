"""The store's interface over SQLite."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from functools import partial
from sqlite3 import Connection

from hacore.store import limits
from hacore.store.base import Batch, Guard, StoreSnapshot, Write
from hacore.store.sqlite import bells, tables
from hacore.store.sqlite.worker import Worker

LOOK_AGAIN = 1.0  # A watch also polls this often, in case a writer was killed or paused before it rang.
LOOK_TIMEOUT = 5.0


class SqliteStore:
    """The `Store` of one cluster in an SQLite file. Each commit wakes the watches of all processes through `bells`."""

    def __init__(self, path: str, cluster: str = "default") -> None:
        self._cluster = cluster
        self._bells = path + "-watches"
        self._reader = Worker(path, "BEGIN")  # Reads have their own connection, so they go on while a commit waits.
        self._writer = Worker(path, "BEGIN IMMEDIATE")

    async def read(self, prefix: str, timeout: float = 5.0) -> StoreSnapshot:
        return await self._reader.transact(lambda db: tables.read(db, self._cluster, prefix), timeout)

    async def commit(self, guards: Sequence[Guard], writes: Sequence[Write], timeout: float = 5.0) -> int | None:
        limits.check(guards, writes)
        return await self._writer.transact(partial(self._commit, tuple(guards), tuple(writes)), timeout)

    async def watch(self, prefix: str, after: int) -> AsyncGenerator[Batch, None]:
        with bells.listen(self._bells) as rung:
            while True:
                rung.clear()
                look = partial(tables.since, cluster=self._cluster, prefix=prefix, after=after)
                batch = await self._reader.transact(look, LOOK_TIMEOUT)
                after = batch.revision
                if batch.changes:
                    yield batch
                with suppress(TimeoutError):
                    async with asyncio.timeout(LOOK_AGAIN):
                        await rung.wait()

    async def tend(self) -> list[str]:
        return []  # every commit trims the history

    async def close(self) -> None:
        await self._writer.close()
        await self._reader.close()

    def _commit(self, guards: Sequence[Guard], writes: Sequence[Write], db: Connection) -> int | None:
        revision = tables.commit(db, self._cluster, guards, writes)
        db.commit()
        if revision is not None:
            bells.ring(self._bells)
        return revision
