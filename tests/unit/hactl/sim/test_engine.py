import asyncio

import pytest

from hacore.store.base import StoreError
from hactl.sim.engine import process as process_module
from hactl.sim.engine.clock import HostClock
from hactl.sim.engine.process import BusyLoop, SimProcess
from hactl.sim.engine.scheduler import SimScheduler
from hactl.sim.world.watchdog import Chip


class Bench:
    def __init__(self, rate=1.0):
        self.scheduler = SimScheduler()
        self.bugs, self.exits, self.seen = [], [], []
        self.process = SimProcess(self.scheduler, HostClock(self.scheduler, 500.0, rate), self.bugs.append)

    def run(self, main, until):
        self.process.run(main, self.exits.append)
        self.scheduler.run_until(until)

    async def tick(self):
        while True:
            await asyncio.sleep(1)
            self.seen.append(round(self.scheduler.now, 3))


def test_sleeps_and_timeouts_follow_the_hosts_own_clock():
    bench = Bench(rate=2.0)

    async def main():
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(10):
                await asyncio.Event().wait()
        bench.seen += [bench.scheduler.now, asyncio.get_running_loop().time()]
        return 7

    bench.run(main(), 60)
    assert bench.seen == pytest.approx([5.0, 510.0], abs=1e-4)
    assert (bench.exits, bench.bugs) == ([7], [])


def test_a_paused_process_takes_its_overdue_timers_when_it_resumes():
    bench = Bench()
    bench.run(bench.tick(), 1.5)
    bench.process.pause()
    bench.scheduler.run_until(10)
    bench.process.resume()
    bench.scheduler.run_until(11.5)
    assert bench.seen == [1, 10, 11]
    bench.process.kill()
    bench.process.unwind()


def test_a_trap_stops_a_process_between_two_awaits():
    bench = Bench()
    bench.process.set_trap(5, bench.process.kill)
    bench.run(bench.tick(), 60)
    assert bench.seen == [1, 2]


def test_a_killed_process_is_unwound_at_once_and_cannot_wait_or_exit():
    bench = Bench()

    async def main():
        try:
            await asyncio.sleep(100)
        finally:
            bench.seen.append(bench.process.alive)
            await asyncio.sleep(1)
            bench.seen.append("went on")

    bench.run(main(), 1)
    bench.process.kill()
    bench.scheduler.run_until(200)
    assert (bench.seen, bench.exits, bench.bugs) == ([False], [], [])


@pytest.mark.parametrize(("error", "is_bug"), [(KeyError("x"), True), (StoreError("away"), False)])
def test_an_exception_that_nobody_looks_at_is_a_bug_unless_a_seam_raised_it(error, is_bug):
    bench = Bench()

    async def fail():
        raise error

    async def main():
        bench.seen.append(asyncio.create_task(fail()))
        await asyncio.sleep(1)
        return 0

    bench.run(main(), 5)
    assert bench.bugs == [error] * is_bug


def test_one_simulation_can_run_and_end_inside_a_task_of_another():
    outer, inner = Bench(), Bench()

    async def main():
        own = asyncio.current_task()
        inner.run(inner.tick(), 2.5)
        inner.process.kill()
        inner.process.unwind()
        assert asyncio.current_task() is own
        await asyncio.sleep(1)
        return 7

    outer.run(main(), 5)
    assert (inner.seen, inner.bugs, outer.exits, outer.bugs) == ([1, 2], [], [7], [])


def test_a_loop_that_never_waits_is_reported(monkeypatch):
    monkeypatch.setattr(process_module, "MAX_TURNS_AT_ONE_INSTANT", 1000)
    bench = Bench()

    async def spin():
        while True:
            await asyncio.sleep(0)

    bench.run(spin(), 1)
    assert [type(bug) for bug in bench.bugs] == [BusyLoop]


def test_the_watchdog_counts_a_plain_close_as_a_ping():
    scheduler, fired = SimScheduler(), []
    chip = Chip(scheduler, 1.0, lambda: fired.append(scheduler.now), caused_boot=False)
    chip.open("/dev/watchdog")
    assert chip.set_timeout(2.5) == 3
    scheduler.run_until(2)
    chip.close()
    scheduler.run_until(100)
    assert fired == [5]
