"""A replica and its role are two resources, but one instance for their agent, which does one thing at a time."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Literal, NamedTuple, TypeVar

from hacore.records.notices import Operation
from hacore.waiting import Signal
from halrm.agents.ocf.api import UNPROMOTED
from halrm.seams import Presence, ProbeResult

T = TypeVar("T")


class Sight(NamedTuple):
    """What a probe of the replica has found, and the monitor's exit status."""

    result: ProbeResult
    status: int | None

    @property
    def is_unpromoted(self) -> bool:
        return self.status in UNPROMOTED or self.result.presence in (Presence.STOPPED, Presence.UNFIT)


class Instance:
    """Gives out turns to call the agent for one replica, and holds what it answered last.

    An action never waits for a monitor or a notification, but cuts it short.
    """

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._actions = 0  # So many have the turn, or wait for it.
        self._yielding: asyncio.Timeout | None = None
        self.replicas: int | Literal["all"] | None = None
        self.listens = False
        self.operation: Operation | None = None  # This one is under way.
        self.notifying = False
        self.demotion_failed = False  # That includes one that was cut short.
        self.answer: int | None = None  # The monitor that ran last exited with this status.
        self.last: Sight | None = None  # A monitor found this, or would have after the last action.
        self.news: dict[str, Sight] = {}  # The replica's or the role's next probe takes this from the other's monitor.
        self.changed = Signal()

    def see(self, sight: Sight) -> None:
        self.last, self.news = sight, {}
        self.changed.notify()

    @property
    def busy(self) -> bool:
        """Whether an action or a notification is under way. Either may take longer than a monitor can wait."""
        return self._actions > 0 or self.notifying

    @asynccontextmanager
    async def acting(self) -> AsyncIterator[None]:
        self._actions += 1
        try:
            if self._yielding is not None and not self._yielding.expired():
                self._yielding.reschedule(0)
            async with self._lock:
                yield
        finally:
            self._actions -= 1

    async def between_actions(self, work: Callable[[], Awaitable[T]]) -> T | None:
        """Does the work in a turn of its own. Returns None if an action has come in between."""
        async with self._lock:
            if self._actions:
                return None
            try:
                async with asyncio.timeout(None) as scope:
                    self._yielding = scope
                    return await work()
            except TimeoutError:
                if not scope.expired():
                    raise
                return None
            finally:
                self._yielding = None
