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
        try:
            async with asyncio.timeout(timeout):
                while not condition():
                    await self.wait()
        except TimeoutError:
            return False
        return True


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
