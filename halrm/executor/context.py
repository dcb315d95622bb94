"""What the workers share."""

import asyncio
from dataclasses import dataclass, field

from hacore.host.seams import Host
from hacore.waiting import Signal
from halrm.cluster_view import ClusterView
from halrm.executor.fitness.tracker import Fitness
from halrm.executor.replicas.pairs import Pairs
from halrm.executor.reporter import Reporter
from halrm.executor.slots import Slots
from halrm.lock.deadline import WatchdogDeadline
from halrm.lock.renewer import LockRenewer
from halrm.run_dir.journal import Journal
from halrm.seams import Agent

RETRY_WATCHDOG = 0.2


class Uncovered(Exception):
    """The node cannot promise anything for this resource, so it must not run it."""


@dataclass(frozen=True)
class WorkContext:
    """The parts that workers share. This class serves between epochs, when nobody hears their reports."""

    host: Host
    agent: Agent
    journal: Journal
    deadline: WatchdogDeadline
    view: ClusterView
    reporter: Reporter
    slots: Slots
    fitness: Fitness
    pairs: Pairs
    # It is notified when a worker has taken a resource, has reported, or has ended.
    changed: Signal = field(default_factory=Signal, kw_only=True)

    @property
    def epoch(self) -> str:
        return self.reporter.probe_round.epoch

    @property
    def store_away(self) -> bool:
        return True

    @property
    def lock_timeout(self) -> float:
        return self.view.settings.lock_timeout

    @property
    def disarmed(self) -> bool:
        """Tells whether the node makes no promise, and is not to be fenced instead."""
        return True

    @property
    def frozen(self) -> bool:
        """Tells whether an operator has disarmed the node. One that only lacks a watchdog still looks after things."""
        return self.view.state.directive.disarmed is not None

    async def cover(self, patience: float | None) -> None:
        """Waits until the watchdog's deadline covers what the journal holds, or raises Uncovered."""
        raise Uncovered("this node does not hold its lock")


@dataclass(frozen=True)
class EpochContext(WorkContext):
    """The parts that the tasks of one epoch share. The renewer, reporter, slots, fitness and pairs end with it."""

    renewer: LockRenewer

    @property
    def store_away(self) -> bool:
        return self.renewer.store_away

    @property
    def lock_timeout(self) -> float:
        return self.renewer.held_lock.lock_timeout

    @property
    def disarmed(self) -> bool:
        return not self.renewer.held_lock.armed

    @property
    def promises(self) -> bool:
        return self.renewer.held_lock.watchdog is not None

    @property
    def frozen(self) -> bool:
        return self.disarmed and (super().frozen or not self.deadline.problem)

    async def cover(self, patience: float | None) -> None:
        clock = self.host.clock
        give_up = clock.now() + (self.lock_timeout / 2 if patience is None else patience)
        while not await self.deadline.settle():
            if clock.now() >= give_up:
                raise Uncovered(self.deadline.problem or "no working watchdog")
            await asyncio.sleep(RETRY_WATCHDOG)
        if not self.renewer.alive():
            await asyncio.Future()  # The resource has not failed. All workers are about to be cancelled.
