"""Finds the events to publish. Unlike the services, it runs on the manager's own event loop."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.cluster import ManagerState
from hacore.records.codec import Damaged, decode
from hacore.records.events import Event, EventBatch, Level
from hacore.store.base import StoreError, get
from hacore.store.mirror import Changes
from hacore.waiting import Signal
from hacrm.decide.commits import KEPT_BATCHES
from hacrm.store_view import StoreView

TICK = 0.5
ATTEMPT = 1.0

Tell = Callable[[Event, float], None]


def is_following(host: Host, view: StoreView) -> bool:
    """Whether the view is current. Heartbeats never pause, so a view that sees no commits is out of date."""
    return view.ready and host.clock.now() - view.detector.last_commit < view.config.cluster.lock_timeout


class EventFeed:
    """Publishes the batches of events that this host's manager wrote, so that no two managers publish the same one.

    It reads them back from the store, because a commit whose answer was lost, as at a failover, is not in the log.
    """

    def __init__(self, host: Host, view: StoreView, tell: Tell) -> None:
        self._host = host
        self._view = view
        self._tell = tell
        self._last: int | None = None
        self._untold: deque[int] = deque(maxlen=KEPT_BATCHES)
        self._signal = Signal()

    def take(self, changes: Changes) -> None:
        entry = dict(changes).get(keys.MANAGER_STATE)
        number = self._last or 0
        with suppress(Damaged):
            number = decode(entry.value, ManagerState).event_batches if entry else number
        leader = self._view.leader
        if self._last is not None and leader is not None and leader.node == self._host.config.name:
            self._untold.extend(range(max(self._last, number - KEPT_BATCHES) + 1, number + 1))
            self._signal.notify()
        self._last = number if self._view.mirror.loaded else None

    async def run(self) -> None:
        while True:
            await self._signal.until(lambda: self._untold)
            number = self._untold.popleft()
            with suppress(Damaged):
                if batch := await self._read(number):
                    for event in batch.events:
                        self._tell(event, batch.time)

    async def _read(self, number: int) -> EventBatch | None:
        while True:
            with suppress(StoreError):
                entry = await get(self._host.store, keys.numbered(keys.EVENTS, number), ATTEMPT)
                return None if entry is None else decode(entry.value, EventBatch)
            await asyncio.sleep(TICK)


async def watch_store(host: Host, view: StoreView, tell: Tell) -> None:
    """Reports the loss and the return of the store. Every host does, since without it they cannot agree on one."""
    name, lost = host.config.name, False
    while True:
        await asyncio.sleep(TICK)
        quiet = host.clock.now() - view.detector.last_commit
        if not lost and quiet >= view.config.cluster.lock_timeout:
            lost = True
            text = (
                f"{name} has seen no commit in the store for {quiet:.0f}s: the store has lost its majority, "
                f"or {name} is cut off from it. Run `hactl doctor` there"
            )
            tell(Event("store-lost", text, node=name, level=Level.ERROR), host.clock.wall())
        elif lost and is_following(host, view):
            lost = False
            tell(Event("store-back", f"{name} follows the store again", node=name), host.clock.wall())
