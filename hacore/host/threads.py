"""Calls that may hang for ever, as on a dead mount or a dead directory server."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


async def in_thread(work: Callable[[], T]) -> T:
    """Runs `work` in a new thread. There is no pool, so a call that is stuck delays neither others nor the exit."""
    outcome: Future[T] = Future()
    threading.Thread(target=_carry_out, args=(work, outcome), daemon=True).start()
    return await asyncio.wrap_future(outcome)


def _carry_out(work: Callable[[], T], outcome: "Future[T]") -> None:
    if outcome.set_running_or_notify_cancel():
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)
