import asyncio

import pytest

from hacore.waiting import Signal


def waited(timeout, *, notified, holds):
    async def main():
        signal, facts = Signal(), []
        task = asyncio.create_task(signal.until(lambda: facts, timeout))
        await asyncio.sleep(0)
        facts += [True] * holds
        if notified:
            signal.notify()
        return await task

    return asyncio.run(main())


def test_a_wait_ends_when_it_is_told_that_its_condition_holds():
    assert waited(3600, notified=True, holds=True) is True


@pytest.mark.parametrize("timeout", [0, 0.01])
@pytest.mark.parametrize(("notified", "holds"), [(True, False), (False, True)])
def test_otherwise_it_runs_out(timeout, notified, holds):
    assert waited(timeout, notified=notified, holds=holds) is False


def test_a_wait_that_is_cancelled_leaves_nothing_behind():
    async def main():
        signal = Signal()
        task = asyncio.create_task(signal.until(lambda: False, 3600))
        await asyncio.sleep(0)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return signal._waiters

    assert asyncio.run(main()) == []
