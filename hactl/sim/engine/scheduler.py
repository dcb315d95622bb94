"""The one true clock, and the order of everything that happens."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context
from heapq import heappop, heappush
from itertools import count
from typing import Any, Protocol

from msgspec import Struct

# This is far more than any real burst of work. Without a bound, code that never waits would hang the simulator.
MAX_TURNS_AT_ONE_INSTANT = 2_000_000


class Callback(Struct, eq=False):
    """Stands in for asyncio's Handle and TimerHandle."""

    callback: Callable[..., object] | None
    args: tuple[object, ...]
    context: Context

    def cancel(self) -> None:
        self.callback, self.args = None, ()

    def cancelled(self) -> bool:
        return self.callback is None


class Runnable(Protocol):
    def run_ready(self, due: Callback | None = None) -> None: ...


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
        self.current: Runnable | None = None  # asyncio takes this for the running loop.
        self.turns = 0  # This counts the turns taken at the present instant.
        # Each entry has the time, a serial, and either a function with its arguments or a process with its timer.
        self.due: list[tuple[float, int, Any, Any]] = []
        self.serials = count()

    def after(self, delay: float, callback: Callable[..., object], *args: object) -> None:
        heappush(self.due, (self.now + delay, next(self.serials), callback, args))

    def run_until(self, end: float) -> None:
        """Run everything that is due up to and at that time, or until something sets `halted`."""
        due, runnable = self.due, self.runnable
        self.current = None
        with apart_from_caller():
            while not self.halted:
                if runnable:
                    runnable.popleft().run_ready()
                elif due and due[0][0] <= end:
                    when, _, who, what = heappop(due)
                    if when > self.now:
                        self.now, self.turns = when, 0
                    if type(what) is tuple:
                        who(*what)
                    elif what.callback is not None:  # Every second timer is cancelled.
                        who.run_ready(what)
                else:
                    self.now = end
                    return
