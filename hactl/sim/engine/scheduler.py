"""The one true clock, and the order of everything that happens."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from heapq import heappop, heappush
from itertools import count
from typing import Protocol

# This is far more than any real burst of work. Without a bound, code that never waits would hang the simulator.
MAX_TURNS_AT_ONE_INSTANT = 2_000_000


class Runnable(Protocol):
    def run_ready(self) -> None: ...


@contextmanager
def apart_from_caller() -> Iterator[None]:
    """Lets other loops run inside one of the caller's tasks. Since Python 3.14, a thread has only one current task."""
    loop = asyncio._get_running_loop()
    task = loop and asyncio.current_task(loop)
    if loop and task:
        asyncio._leave_task(loop, task)
    try:
        yield
    finally:
        asyncio._set_running_loop(loop)
        if loop and task:
            asyncio._enter_task(loop, task)


class SimScheduler:
    """Holds the true time and all that is due.

    Time never goes back, and the same calls always run in the same order.
    """

    def __init__(self) -> None:
        self.now = 0.0
        self.halted = False
        self.runnable: deque[Runnable] = deque()
        self.turns = 0  # This counts the turns taken at the present instant.
        self._due: list[tuple[float, int, Callable[..., object], tuple[object, ...]]] = []
        self._order = count()

    def after(self, delay: float, callback: Callable[..., object], *args: object) -> None:
        heappush(self._due, (self.now + delay, next(self._order), callback, args))

    def run_until(self, end: float) -> None:
        """Run everything that is due up to and at that time, or until something sets `halted`."""
        due, runnable = self._due, self.runnable
        with apart_from_caller():
            while not self.halted:
                if runnable:
                    runnable.popleft().run_ready()
                elif due and due[0][0] <= end:
                    when, _, callback, args = heappop(due)
                    if when > self.now:
                        self.now, self.turns = when, 0
                    callback(*args)
                else:
                    self.now = end
                    return
