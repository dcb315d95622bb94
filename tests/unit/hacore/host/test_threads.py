import asyncio
import signal
import threading
import weakref

import pytest

from hacore.host import threads
from hacore.host.threads import in_thread


@pytest.fixture(autouse=True)
def no_spare_thread(monkeypatch):
    monkeypatch.setattr(threads, "_spare", [])


async def test_one_thread_serves_call_after_call_and_no_more_are_kept():
    assert await in_thread(threading.current_thread) is await in_thread(threading.current_thread)
    together = threading.Barrier(5, timeout=60)

    def meet():
        together.wait()
        return threading.current_thread()

    used = await asyncio.gather(*(in_thread(meet) for _ in range(5)))
    async with asyncio.timeout(60):
        while sum(each.is_alive() for each in used) > len(threads._spare):
            await asyncio.sleep(0.01)
    assert len(threads._spare) == 1


async def test_a_call_that_was_given_up_keeps_its_thread_to_itself():
    began, unstick = threading.Event(), threading.Event()
    stuck = asyncio.create_task(in_thread(lambda: began.set() or unstick.wait()))
    await asyncio.to_thread(began.wait)
    stuck.cancel()
    assert await asyncio.wait_for(in_thread(lambda: 7), 60) == 7
    unstick.set()


async def test_signals_are_blocked_as_for_the_caller_and_not_as_when_the_thread_began():
    def blocked():
        return signal.SIGUSR2 in signal.pthread_sigmask(signal.SIG_BLOCK, ())

    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
    try:
        assert await in_thread(blocked)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    assert not await in_thread(blocked)


async def test_the_waiting_thread_keeps_no_result():
    result = weakref.ref(await in_thread(threading.Event))
    async with asyncio.timeout(60):
        while result() is not None:
            await asyncio.sleep(0.01)
