"""Reads the cluster from the store, either once or as it changes."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from hacore.cluster.state import State
from hacore.config.distribution.stored import load_config
from hacore.config.model import Config
from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.codec import Damaged
from hacore.store.base import StoreError, StoreFull
from hacore.store.mirror import Changes, Mirror
from hactl.client.late_watch import LateWatch

T = TypeVar("T")

RETRY_FOR = 1.5  # etcd takes about this long to elect a leader.
RETRY_AFTER = 0.25
LOST_AFTER = 10.0  # A command that is already under way outlasts an outage that is shorter than this.
TICK = 1.0


async def with_retries(host: Host, attempt: Callable[[], Awaitable[T]]) -> T:
    """Retries the attempt through a brief outage of the store. The attempt must be safe to repeat."""
    deadline = host.clock.now() + RETRY_FOR
    while True:
        try:
            return await attempt()
        except StoreError as error:
            if isinstance(error, StoreFull) or host.clock.now() >= deadline:
                raise
        await asyncio.sleep(RETRY_AFTER)


async def read_state(host: Host) -> State:
    """Reads the state with its config. If the config is damaged, it is empty and `config_head` is None."""

    async def attempt() -> State:
        state = State.of((await host.store.read(keys.LIVE)).entries)
        await catch_up_config(host, state)
        return state

    return await with_retries(host, attempt)


async def catch_up_config(host: Host, state: State) -> None:
    while (head := state.head) is not None and head != state.config_head:
        try:
            state.use_config(head, await load_config(host, head))
        except Damaged:
            state.use_config(None, Config())
            return


class LiveState:
    """A `State` that follows the store while its mirror runs. Its config catches up only in `advance`."""

    def __init__(self, host: Host) -> None:
        self.state = State(format=host.format)
        self._store = LateWatch(host.store)
        self.mirror = Mirror(self._store, keys.LIVE, self._take)
        self._host = host
        self._changed = asyncio.Event()
        self._last_contact = host.clock.now()

    def _take(self, changes: Changes) -> None:
        for key, entry in changes:
            self.state.apply(key, entry)
        self._changed.set()

    async def advance(self, within: float = TICK, *, max_outage: float = LOST_AFTER) -> None:
        """Waits up to `within` for a change. Raises StoreError once the store has been away for `max_outage`."""
        self._store.wanted.set()
        await self._catch_up(within, max_outage)

    async def _catch_up(self, within: float, max_outage: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(min(within, TICK)):
                await self._changed.wait()
        self._changed.clear()
        if self.mirror.error is None and self.mirror.loaded:
            await with_retries(self._host, lambda: catch_up_config(self._host, self.state))
            self._last_contact = self._host.clock.now()
        elif self.mirror.error is not None and self._host.clock.now() - self._last_contact >= max_outage:
            raise self.mirror.error

    async def config_from(self, revision: int) -> Config | None:
        """Returns the config once it has caught up with this revision, or None if that takes more than a moment."""
        deadline = self._host.clock.now() + RETRY_FOR
        with suppress(StoreError):
            while (head := self.state.config_head) is None or head.revision < revision:
                if self._host.clock.now() >= deadline:
                    return None
                await self.advance(RETRY_AFTER)
            return self.state.config
        return None

    async def load(self) -> None:
        await self._catch_up(RETRY_AFTER, RETRY_FOR)
        while not self.mirror.loaded:
            await self._catch_up(RETRY_AFTER, RETRY_FOR)


@asynccontextmanager
async def running(mirror: Mirror) -> AsyncIterator[None]:
    task = asyncio.create_task(mirror.run())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()


@asynccontextmanager
async def following(host: Host) -> AsyncIterator[LiveState]:
    view = LiveState(host)
    async with running(view.mirror):
        await view.load()
        yield view
