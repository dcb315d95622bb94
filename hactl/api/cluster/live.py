"""Tells every open page what changes. Each frame is made once, however many pages there are."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from typing import NoReturn

from msgspec.structs import replace

from hacore.cluster.status import ClusterStatus
from hacore.host.seams import Clock
from hacore.store.base import StoreError
from hacore.waiting import Signal
from hactl.api.cluster.timeline import RECENT, Timeline
from hactl.api.cluster.view import ClusterView
from hactl.api.contract.documents import Frame

TABLES = ("nodes", "resources", "groups", "replicated")
LEAST_GAP = 0.2
MOST_GAP = 1.5  # A page that hears nothing for longer knows that it has lost the service.
REST = 4  # After a frame, the service rests this many times as long as it took to make and to encode.
SENDING = 0.01  # The pages have had their turn when this has passed.


class Broadcast:
    """Holds only the newest frame. A page that has missed one gets the whole status next, so nothing piles up."""

    def __init__(self, view: ClusterView, timeline: Timeline, clock: Clock) -> None:
        self._view = view
        self._timeline = timeline
        self._clock = clock
        self._pages = 0
        self._newcomer = False
        self._number = 0
        self._frames: tuple[Frame, Frame] | None = None  # The first is what changed, and the second is whole.
        self._made = Signal()

    async def run(self) -> NoReturn:
        view = self._view
        while True:
            await view.changed.until(lambda: self._pages)
            await view.loaded()
            began, version, self._newcomer = self._clock.now(), view.version, False
            with suppress(StoreError):
                self._make(view.status())
            await asyncio.sleep(SENDING)
            await asyncio.sleep(max(LEAST_GAP, min(REST * (self._clock.now() - began), MOST_GAP)))
            await view.changed.until(self._has_news(version), began + MOST_GAP - self._clock.now())

    async def frames(self) -> AsyncGenerator[Frame, None]:
        self._pages, self._newcomer = self._pages + 1, True
        self._view.changed.notify()
        try:
            seen, whole = self._number, True
            while True:
                while self._number == seen:
                    await self._made.wait()
                assert self._frames is not None
                frame = self._frames[whole or self._number != seen + 1]
                seen, whole = self._number, False
                yield frame
        finally:
            self._pages -= 1

    def _has_news(self, version: int) -> Callable[[], bool]:
        return lambda: self._newcomer or self._timeline.has_news or self._view.version != version

    def _make(self, status: ClusterStatus) -> None:
        now, silences = self._clock.wall(), self._view.silences()
        changed, gone = difference(self._frames[1].status if self._frames else status, status)
        self._frames = (
            Frame(False, now, changed, gone, silences, self._timeline.take_news()),
            Frame(True, now, status, {table: [] for table in TABLES}, silences, self._timeline.past().events[-RECENT:]),
        )
        self._number += 1
        self._made.notify()


def difference(old: ClusterStatus, new: ClusterStatus) -> tuple[ClusterStatus, dict[str, list[str]]]:
    """Returns the new status with only the entries that have changed, and the names that each table has lost."""
    changed, gone = {}, {}
    for table in TABLES:
        before, now = ({}, {}) if old is new else (getattr(old, table), getattr(new, table))
        changed[table] = {name: entry for name, entry in now.items() if before.get(name) != entry}
        gone[table] = [name for name in before if name not in now]
    return replace(new, **changed), gone
