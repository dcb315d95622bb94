"""What the workers of one epoch share."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from hacore.host.seams import Host
from hacore.waiting import Signal
from halrm.cluster_view import ClusterView
from halrm.executor.reporter import Reporter
from halrm.lock.deadline import WatchdogDeadline
from halrm.lock.renewer import LockRenewer
from halrm.run_dir.journal import Journal
from halrm.seams import Agent


class Slots:
    """Limits how many actions run at once, and lets the daemon wait for a moment with none.

    Once it is closed for a hand-over, no further action begins.
    """

    def __init__(self, count: int) -> None:
        self._free = asyncio.Semaphore(count)
        self._signal = Signal()
        self._busy = 0
        self._closed = False

    @asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        async with self._free:
            await self._signal.until(lambda: not self._closed)
            self._busy += 1
            try:
                yield
            finally:
                self._busy -= 1
                self._signal.notify()

    async def close(self, timeout: float) -> None:
        self._closed = True
        await self._signal.until(lambda: self._busy == 0, timeout)


@dataclass(frozen=True)
class EpochContext:
    """The parts that the tasks of one epoch share. The renewer, the reporter and the slots end with that epoch."""

    host: Host
    agent: Agent
    journal: Journal
    deadline: WatchdogDeadline
    renewer: LockRenewer
    view: ClusterView
    reporter: Reporter
    slots: Slots
    changed: Signal = field(default_factory=Signal)  # It is notified when a worker has reported or ended.

    @property
    def disarmed(self) -> bool:
        return self.renewer.held_lock.watchdog is None
