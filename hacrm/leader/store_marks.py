"""Tells how far the store had got at recent times, by this manager's own clock. That bounds the age of a request."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from hacore.records import keys
from hacore.store.base import Store, StoreError
from hacrm.decide.facts import StoreMark
from hacrm.decide.requests.expiry import TRUSTED_FOR

READ_EVERY = 4.0


class StoreMarks:
    """A mark's time is when a read or commit was sent, never when something was heard.

    What a watch delivers may be hours old, if the manager was paused or cut off.
    """

    def __init__(self, store: Store, now: Callable[[], float]) -> None:
        self._store = store
        self._now = now
        self._marks: deque[StoreMark] = deque()

    def recent(self) -> tuple[StoreMark, ...]:
        return tuple(self._marks)

    def note(self, mark: StoreMark) -> None:
        self._marks.append(mark)
        while self._marks[0].time < mark.time - TRUSTED_FOR:
            self._marks.popleft()

    async def run(self) -> None:
        while True:
            sent = self._now()
            with suppress(StoreError):
                self.note(StoreMark(sent, (await self._store.read(keys.LEADER)).revision))
            await asyncio.sleep(READ_EVERY)
