"""One simulated process: a small asyncio event loop that can be paused and killed between any two callbacks."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import Context, copy_context
from functools import partial
from heapq import heappush
from typing import Any

from hacore.store.base import StoreError
from hacrm.fencing.seams import FenceError
from hactl.sim.engine.clock import HostClock
from hactl.sim.engine.scheduler import MAX_TURNS_AT_ONE_INSTANT, Callback, SimScheduler, apart_from_caller
from halrm.seams import AgentError, WatchdogError

# A timer is never early, whatever rounding does to it.
LATENESS = 1e-6
UNWIND_ROUNDS = 50

# A task may be abandoned with one of these. Any other exception that nobody looks at is a bug.
_ORDINARY = (StoreError, AgentError, WatchdogError, FenceError, OSError)


class BusyLoop(Exception):
    """A process runs on and on without time passing."""


class SimProcess:
    """The part of asyncio's event loop that tasks, futures, sleeps and timeouts use.

    A paused process runs no callback, and a killed one has no further effect on the world.
    """

    def __init__(self, scheduler: SimScheduler, clock: HostClock, on_bug: Callable[[BaseException], None]) -> None:
        self.scheduler = scheduler
        self.clock = clock
        self.time = clock.now
        # asyncio calls these two for every future, so they are not written in Python.
        self.create_future: Callable[[], asyncio.Future[Any]] = partial(asyncio.Future, loop=self)  # type: ignore[arg-type]
        self.get_debug = False.__bool__
        self.alive = True
        self.paused = False
        self._on_bug = on_bug
        self._ready: deque[Callback] = deque()
        self._queued = False
        self._tasks: dict[asyncio.Task[Any], None] = {}
        self._failed: list[asyncio.Task[Any]] = []
        self._trap: Callable[[], None] | None = None
        self._turns_to_trap = 0

    def call_soon(self, callback: Callable[..., object], *args: object, context: Context | None = None) -> Callback:
        call = Callback(callback, args, copy_context() if context is None else context)
        self._ready.append(call)
        if not self._queued:
            self._queued = True
            self.scheduler.runnable.append(self)
        return call

    def call_later(
        self, delay: float, callback: Callable[..., object], *args: object, context: Context | None = None
    ) -> Callback:
        call = Callback(callback, args, copy_context() if context is None else context)
        scheduler, wait = self.scheduler, (delay / self.clock.rate if delay > 0 else 0.0) + LATENESS
        heappush(scheduler.due, (scheduler.now + wait, next(scheduler.serials), self, call))
        return call

    def call_at(
        self, when: float, callback: Callable[..., object], *args: object, context: Context | None = None
    ) -> Callback:
        return self.call_later(when - self.time(), callback, *args, context=context)

    def create_task(self, coroutine: Coroutine[Any, Any, Any], **options: Any) -> asyncio.Task[Any]:
        options.pop("eager_start", None)
        task = asyncio.Task(coroutine, loop=self, **options)  # type: ignore[arg-type]
        self._tasks[task] = None
        task.add_done_callback(self._task_done)
        return task

    def is_running(self) -> bool:
        return True

    def is_closed(self) -> bool:
        return False

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        """asyncio calls this from finalisers, whose timing must not reach the history. `_task_done` sees the same."""

    def _task_done(self, task: asyncio.Task[Any]) -> None:
        del self._tasks[task]
        if task._log_traceback:
            self._failed.append(task)

    def _report_failed_tasks(self) -> None:
        failed, self._failed = self._failed, []
        for task in failed:
            error = task._exception  # Calling exception() would mark it as retrieved.
            if task._log_traceback and error is not None and not isinstance(error, _ORDINARY):
                self._on_bug(error)

    def run(self, main: Coroutine[Any, Any, int], on_exit: Callable[[int], None]) -> None:
        """The process ends when `main` does. `on_exit` is not called for one that was killed."""

        def finished(task: asyncio.Task[int]) -> None:
            if not self.alive:
                return
            self.kill()
            if error := (asyncio.CancelledError("its main task") if task.cancelled() else task.exception()):
                self._on_bug(error)
            else:
                self.scheduler.after(0, on_exit, task.result())

        self.create_task(main).add_done_callback(finished)

    def pause(self) -> None:
        self.paused = True

    def resume(self) -> None:
        self.paused, self._trap = False, None
        if not self._queued:
            self._queued = True
            self.scheduler.runnable.append(self)

    def set_trap(self, turns: int, trap: Callable[[], None]) -> None:
        """Call `trap` once the process has had that many more turns, each of which ends at an await."""
        self._turns_to_trap, self._trap = turns, trap

    def kill(self) -> None:
        """From now on its seams do nothing. It may be in the middle of a callback, so it is unwound later."""
        if self.alive:
            self.alive = False
            self.scheduler.after(0, self.unwind)

    def check_alive(self) -> None:
        """Every asynchronous seam calls this first, so that a killed process gets no further."""
        if not self.alive:
            raise asyncio.CancelledError

    def run_ready(self, due: Callback | None = None) -> None:
        """A timer comes `due` only while no process is runnable, so it need not queue."""
        ready, scheduler = self._ready, self.scheduler
        if due is not None:
            if not self.alive:
                return
            ready.append(due)
            self._queued = True
        if scheduler.current is not self:  # To set the loop takes a system call.
            scheduler.current = self
            asyncio._set_running_loop(self)  # type: ignore[arg-type]
        while ready and self.alive and not self.paused:
            call = ready.popleft()
            if call.callback is None:
                continue
            try:
                call.context.run(call.callback, *call.args)
            except (Exception, SystemExit) as error:
                self._on_bug(error)
            scheduler.turns += 1
            if scheduler.turns > MAX_TURNS_AT_ONE_INSTANT:
                self._on_bug(BusyLoop(f"it keeps running without waiting, last in {call.callback!r}"))
                self.kill()
            if self._trap is not None:
                self._approach_trap(self._trap)
        self._queued = False
        if self._failed and self.alive and not ready:
            self._report_failed_tasks()

    def _approach_trap(self, trap: Callable[[], None]) -> None:
        self._turns_to_trap -= 1
        if self._turns_to_trap <= 0:
            self._trap = None
            trap()

    def unwind(self) -> None:
        """Run the dead process's `finally` blocks now. The garbage collector would run them inside another one."""
        self._queued = True
        with apart_from_caller():
            asyncio._set_running_loop(self)  # type: ignore[arg-type]
            for _ in range(UNWIND_ROUNDS):
                for task in list(self._tasks):
                    task.cancel()
                for _ in range(len(self._ready)):
                    self._run_quietly(self._ready.popleft())
                if not self._tasks:
                    break
        self._ready.clear()

    @staticmethod
    def _run_quietly(call: Callback) -> None:
        if call.callback is not None:
            with suppress(Exception):  # A real process would never have got here.
                call.context.run(call.callback, *call.args)
