"""A node's ownership of one resource."""

import asyncio
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from hacore.config.model import Resource
from hacore.local.journal_files import JournalEntry
from hacore.records.events import Event, Level
from hacore.records.orders import Action, Order, Report, Status
from halrm.executor import actions
from halrm.executor.context import EpochContext
from halrm.executor.inbox import Inbox

RETRY_WATCHDOG = 0.2
RETRY_ABORT = 5.0


class Uncovered(Exception):
    """The node cannot promise anything for this resource, so it must not run it."""


class ResourceRunner:
    """One resource's orders and journal entry, with the steps that its worker takes on them.

    Before the resource may start, it is first written to the journal and then covered by the watchdog's deadline. Its
    entry is dropped only when it is stopped, was never started, or is merely to be watched.
    """

    def __init__(self, context: EpochContext, order: Order) -> None:
        self.context = context
        self.inbox = Inbox(order)
        self.name = order.resource.name
        self._covered = False

    @property
    def order(self) -> Order:
        return self.inbox.order

    @property
    def resource(self) -> Resource:
        return self.inbox.order.resource

    @property
    def held(self) -> bool:
        return self.name in self.context.journal.entries

    @property
    def entry(self) -> JournalEntry:
        return self.context.journal.entries.get(self.name) or JournalEntry(self.order)

    async def take(self) -> None:
        """Takes ownership of the resource under the current order, once no earlier action is alive."""
        held = self.held
        if self.entry.job:
            await self.end_job()
        self._open_entry()
        try:
            await self.ensure_covered()
        except Uncovered:
            if not held:
                self.drop()
            if not (held and self.context.disarmed):
                raise

    async def take_to_stop(self) -> None:
        """Works like `take`, but ignores failures, because nothing may stand in the way of a stop."""
        with suppress(Uncovered, OSError):
            self._open_entry()
            await self.ensure_covered(patience=0)

    def _open_entry(self) -> None:
        if not self.held or self.entry.order.id != self.order.id:
            self.context.journal.save_entry(JournalEntry(self.order, job=self.entry.job))

    async def ensure_covered(self, patience: float | None = None) -> None:
        """Waits until the watchdog's deadline covers the resource, or raises Uncovered.

        It must be the last call before a start, because it also checks that the epoch is not over.
        """
        context = self.context
        give_up = context.host.clock.now() + (
            context.renewer.held_lock.lock_timeout / 2 if patience is None else patience
        )
        while not await context.deadline.settle():
            if context.host.clock.now() >= give_up:
                raise Uncovered(context.deadline.problem or "no working watchdog")
            await asyncio.sleep(RETRY_WATCHDOG)
        if not context.renewer.alive():
            await asyncio.Future()  # The resource has not failed. All workers are about to be cancelled.
        self._covered = True

    def drop(self) -> None:
        self.context.journal.drop_entry(self.name)
        self._covered = False
        self.context.deadline.nudge()

    def note(self, **changes: Any) -> None:
        if self.held:
            self.context.journal.save_entry(replace(self.entry, order=self.order, **changes))

    async def end_job(self) -> None:
        while await actions.end_job(self.context.agent, self.resource):
            await asyncio.sleep(RETRY_ABORT)
        self.note(job=False)

    async def clean_up(self) -> str:
        """Stops whatever is there. Returns why something may be left, or an empty string."""
        async with self.context.slots.take():
            if self.entry.job and (problem := await actions.end_job(self.context.agent, self.resource)):
                return problem
            with suppress(OSError):
                self.note(job=True)
            return await actions.stop(self.context.agent, self.resource, self.resource.stop_timeout)

    def report(self, status: Status, detail: str = "", *, spent: bool = False, stuck: bool = False) -> None:
        report = Report(self.order.epoch, self.order.id, status, detail, self.entry.restarts, spent, self._covered)
        self.context.reporter.put(self.name, replace(report, stuck=True) if stuck else report)
        self.context.changed.notify()

    def log(self, kind: str, what: str, level: Level = Level.INFO) -> None:
        host = self.context.host
        host.log(Event(kind, f"{self.name} {what}", node=host.config.name, resource=self.name, level=level))

    @property
    def adopting(self) -> bool:
        return self.order.action is Action.ADOPT
