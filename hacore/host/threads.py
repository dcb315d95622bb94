"""Calls that may hang for ever, as on a dead mount or a dead directory server."""

import asyncio
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

_Signals = set[int | signal.Signals]
_Inbox = SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any], _Signals]]

# One thread waits for the next call, since starting one takes three times as long, and a move waits for several.
_spare: list[_Inbox] = []
os.register_at_fork(after_in_child=_spare.clear)


async def in_thread(work: Callable[[], T]) -> T:
    """Runs `work` in a thread of its own. No call queues, so one that is stuck delays neither others nor the exit."""
    outcome: asyncio.Future[T] = asyncio.get_running_loop().create_future()
    try:
        inbox = _spare.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), daemon=True).start()
    inbox.put((work, outcome, signal.pthread_sigmask(signal.SIG_BLOCK, ())))
    return await outcome


def _serve(inbox: _Inbox) -> None:
    while _carry_out(inbox, *inbox.get()):
        pass


def _carry_out(inbox: _Inbox, work: Callable[[], T], outcome: asyncio.Future[T], blocked: _Signals) -> bool:
    """Returns whether this thread is now the spare one."""
    signal.pthread_sigmask(signal.SIG_SETMASK, blocked)  # A program that the work starts inherits these.
    result, failure = None, None
    try:
        result = None if outcome.cancelled() else work()
    except BaseException as error:
        failure = error
    if stays := not _spare:
        _spare.append(inbox)
    with suppress(RuntimeError):  # The loop has been closed meanwhile.
        outcome.get_loop().call_soon_threadsafe(_settle, outcome, result, failure)
    return stays


def _settle(outcome: asyncio.Future[Any], result: object, failure: BaseException | None) -> None:
    if outcome.cancelled():
        return
    if failure is None:
        outcome.set_result(result)
    else:
        outcome.set_exception(failure)
