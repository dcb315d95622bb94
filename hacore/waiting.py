"""Ways to wait that asyncio lacks."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


async def first(*work: Coroutine[Any, Any, T | None]) -> T | None:
    """Returns the result of whichever ends first. The others are cancelled, and have ended when this returns."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        winner = next(task for task in tasks if task.done())
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for each in work:
            each.close()  # This avoids a warning for a coroutine that was cancelled before it began.
    return winner.result()


class Signal:
    """Wakes whoever waits for a condition, so that they test it again."""

    def __init__(self) -> None:
        self._waiters: list[asyncio.Future[None]] = []

    def notify(self) -> None:
        for waiter in self._waiters:
            _wake(waiter)

    async def wait(self, timeout: float | None = None) -> None:
        loop = asyncio.get_running_loop()
        waiter = loop.create_future()
        timer = None if timeout is None else loop.call_later(max(timeout, 0), _wake, waiter)
        self._waiters.append(waiter)
        try:
            await waiter
        finally:
            self._waiters.remove(waiter)
            if timer is not None:
                timer.cancel()

    async def until(self, condition: Callable[[], object], timeout: float | None = None) -> bool:
        """Waits until the condition holds. Returns False if the time ran out first."""
        if timeout is None:
            while not condition():
                await self.wait()
            return True
        if condition():
            return True
        # `asyncio.timeout` would do, but takes several times as long, and idle daemons do little else than wait here.
        loop, late = asyncio.get_running_loop(), False
        waiter: asyncio.Future[None]

        def give_up() -> None:
            nonlocal late
            late = True
            _wake(waiter)

        timer = loop.call_at(loop.time() + timeout, give_up) if timeout > 0 else loop.call_soon(give_up)
        try:
            while True:
                self._waiters.append(waiter := loop.create_future())
                try:
                    await waiter
                finally:
                    self._waiters.remove(waiter)
                if late or condition():
                    return not late
        finally:
            timer.cancel()


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
