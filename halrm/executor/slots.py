"""Limits how many actions run at once, and says whose turn is next."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from enum import Enum, auto
from heapq import heappop, heappush
from itertools import count

from hacore.host.seams import Clock
from hacore.waiting import Signal

SLOW = 1.0  # A queue is worth telling of once an action has held a slot this long.
LONG_WAIT = 10.0  # It is also worth telling of to whoever has waited this long.
RESERVED_FOR = 1.0  # A slot is kept this long for a start of higher priority that is still probing.
RETURN_WITHIN = 600.0


class Kind(Enum):
    """Each kind of action has slots of its own, so that slow ones of another kind do not hold it up."""

    START = auto()
    RETURN = auto()  # This starts what was stopped here a moment ago, as for the restart of something that it requires.
    RESTART = auto()  # This brings back what ran here, and has failed.
    STOP = auto()
    MIGRATION = auto()


class _Queue:
    """The slots of one kind. A free one goes to the highest priority, and among equals to whoever came first."""

    def __init__(self, size: int, clock: Clock) -> None:
        self._size = size
        self._excused: set[asyncio.Future[None]] = set()  # These holders no longer take up a slot.
        self._clock = clock
        self._order = count()
        self._waiting: list[tuple[int, int, asyncio.Future[None]]] = []
        self.expected = Counter[int]()  # This counts, by priority, those that are about to ask.
        self.holders: dict[asyncio.Future[None], float] = {}  # Each has had its slot since this time.
        self.closed = False

    def join(self, priority: int) -> asyncio.Future[None]:
        turn = asyncio.get_running_loop().create_future()
        heappush(self._waiting, (-priority, next(self._order), turn))
        return turn

    def leave(self, turn: asyncio.Future[None]) -> None:
        turn.cancel()
        self.holders.pop(turn, None)
        self._excused.discard(turn)
        self.advance()

    def excuse(self, turn: asyncio.Future[None]) -> None:
        self._excused.add(turn)
        self.advance()

    def advance(self) -> None:
        while self._waiting and not self.closed and (taken := len(self.holders) - len(self._excused)) < self._size:
            rank, _, turn = self._waiting[0]
            if not turn.cancelled():
                reserved = sum(number for priority, number in self.expected.items() if priority > -rank)
                if taken + reserved >= self._size:
                    return
                self.holders[turn] = self._clock.now()
                turn.set_result(None)
            heappop(self._waiting)

    def is_slow(self) -> bool:
        return self._clock.now() - next(iter(self.holders.values()), self._clock.now()) >= SLOW


class Slots:
    """Lets `size` actions of each kind run at once, and lets the daemon wait for a moment with none.

    Once it is closed for a hand-over, no further action begins.
    """

    def __init__(self, size: int, clock: Clock) -> None:
        self._clock = clock
        self._queues = {kind: _Queue(size, clock) for kind in Kind}
        self._freed = Signal()
        self._expected: dict[str, tuple[_Queue, int]] = {}
        self._went_down: dict[str, tuple[Kind, float]] = {}  # The oldest comes first.

    def note_down(self, name: str, next_start: Kind) -> None:
        """Remembers that a running resource has gone down here, so that its next start queues behind no new one."""
        now = self._clock.now()
        self._went_down.pop(name, None)
        self._went_down[name] = next_start, now
        while now - self._went_down[oldest := next(iter(self._went_down))][1] > RETURN_WITHIN:
            del self._went_down[oldest]

    def kind_of_start(self, name: str) -> Kind:
        kind, time = self._went_down.get(name, (Kind.START, 0.0))
        return kind if self._clock.now() - time <= RETURN_WITHIN else Kind.START

    @contextmanager
    def expecting(self, name: str, priority: int) -> Iterator[None]:
        """Keeps a slot from lower priorities for a moment. Otherwise the quickest probe would start first."""
        queue = self._queues[self.kind_of_start(name)]
        self._expected[name] = queue, priority
        queue.expected[priority] += 1
        timer = asyncio.get_running_loop().call_later(RESERVED_FOR, self._stop_expecting, name)
        try:
            yield
        finally:
            timer.cancel()
            self._stop_expecting(name)

    def _stop_expecting(self, name: str) -> None:
        if name in self._expected:
            queue, priority = self._expected.pop(name)
            queue.expected[priority] -= 1
            if not queue.expected[priority]:
                del queue.expected[priority]
            queue.advance()

    @asynccontextmanager
    async def take(
        self, kind: Kind, name: str, priority: int, queued: Callable[[], None] | None = None
    ) -> AsyncIterator[None]:
        """Holds a slot. `queued` is called once if the wait is long, but not in a burst of quick actions."""
        queue = self._queues[kind]
        turn, excuse = queue.join(priority), None
        try:
            self._stop_expecting(name)
            queue.advance()
            began = self._clock.now()
            while queued is not None and not turn.done():
                await asyncio.wait([turn], timeout=SLOW)
                if not turn.done() and (queue.is_slow() or self._clock.now() - began >= LONG_WAIT):
                    queued()
                    break
            await turn
            if kind is Kind.RESTART:
                # The host has borne all of these at once, so a slow one need not hold up the others.
                excuse = asyncio.get_running_loop().call_later(SLOW, queue.excuse, turn)
            yield
        finally:
            if excuse is not None:
                excuse.cancel()
            queue.leave(turn)
            self._freed.notify()

    async def close(self, timeout: float) -> None:
        """Waits until no action runs. What goes down meanwhile is still mended, until the slow starts have ended."""
        end = self._clock.now() + timeout
        for kinds in ((Kind.START, Kind.MIGRATION), (Kind.RETURN,), tuple(Kind)):
            await self._drain([self._queues[kind] for kind in kinds], end)

    async def _drain(self, queues: list[_Queue], end: float) -> None:
        for queue in queues:
            queue.closed = True
        await self._freed.until(lambda: not any(queue.holders for queue in queues), max(end - self._clock.now(), 0.0))
