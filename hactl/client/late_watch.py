"""Lets a command's first calls to the store go ahead of its watch.

A watch keeps its connection. If it began at once, the command's request would have to wait for a second TLS handshake.
"""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any

from hacore.store.base import Batch, Store

LONGEST_DELAY = 0.05


class LateWatch:
    """A store whose watch begins once it is `wanted`, or after a moment. It misses nothing, since it has a revision."""

    def __init__(self, store: Store) -> None:
        self.wanted = asyncio.Event()
        self._store = store

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    async def watch(self, prefix: str, after: int) -> AsyncGenerator[Batch, None]:
        with suppress(TimeoutError):
            async with asyncio.timeout(LONGEST_DELAY):
                await self.wanted.wait()
        async with aclosing(self._store.watch(prefix, after)) as batches:
            async for batch in batches:
                yield batch
