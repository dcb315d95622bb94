"""A node's ownership of one resource."""

import asyncio
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from hacore.config.model import Resource, Role
from hacore.local.journal_files import JournalEntry
from hacore.records.events import Event, Level
from hacore.records.orders import Action, Order, Past, Report, Standing, Status
from halrm.executor import actions
from halrm.executor.context import Uncovered, WorkContext
from halrm.executor.inbox import Inbox, is_orphan
from halrm.executor.replicas.demotion import end_role
from halrm.executor.slots import Kind

RETRY_ABORT = 5.0
_UP = (Status.RUNNING, Status.UNKNOWN)


class ResourceRunner:
    """One resource's orders and journal entry, with the steps that its worker takes on them.

    Before the resource may start, it is first written to the journal and then, if it is exclusive, covered by the
    watchdog's deadline. Its entry is dropped only when it is stopped, was never started, or is merely to be watched.
    """

    def __init__(self, context: WorkContext, order: Order) -> None:
        self.context = context
        self.inbox = Inbox(order)
        self.name = order.resource.name
        self.standing: Standing | None = None
        self.has_led = False  # It is a role, and has been up. A later report may replace the one that said so.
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
        held = self.name in self.context.journal.exclusive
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
        old, order = self.entry, self.order
        if not self.held or old.order.id != order.id or (old.order.epoch != order.epoch and not is_orphan(order)):
            entry = JournalEntry(order, job=old.job, fresh=old.fresh, births=old.births, unsettled=old.unsettled)
            self.context.journal.save_entry(entry)
            if isinstance(order.resource.run, Role):
                self.context.changed.notify()

    async def ensure_covered(self, patience: float | None = None) -> None:
        """Waits until the watchdog's deadline covers the resource, or raises Uncovered.

        It must be the last call before a start, because it also checks that the epoch is not over.
        """
        if self.resource.exclusive:
            await self.context.cover(patience)
        else:
            self.context.deadline.nudge()  # It may have been exclusive until now.
        self._covered = self.resource.exclusive

    def drop(self) -> None:
        self.context.journal.drop_entry(self.name)
        self._covered = False
        # In the loop's next turn, so that the report of a stop goes out first: the next node waits for that.
        asyncio.get_running_loop().call_soon(self.context.deadline.nudge)

    def note(self, **changes: Any) -> None:
        if self.held:
            self.context.journal.save_entry(replace(self.entry, order=self.order, **changes))

    async def end_job(self) -> None:
        while await actions.end_job(self.context.agent, self.resource):
            await asyncio.sleep(RETRY_ABORT)
        with suppress(OSError):
            self.note(job=False)

    async def clean_up(self, kind: Kind) -> str:
        """Stops whatever is there. Returns why something may be left, or an empty string."""
        async with self.context.slots.take(kind, self.name, self.resource.priority):
            if self.resource.primary is None:
                return await self._stop()
            pair = self.context.pairs.of(self.resource)
            if isinstance(self.resource.run, Role) and pair.starting and not self.entry.job:
                return ""  # The role ended with the replica's last run, and this one is demoted if need be.
            async with pair.turn():
                return await self._stop()

    async def _stop(self) -> str:
        context, resource = self.context, self.resource
        if self.entry.job and (problem := await actions.end_job(context.agent, resource)):
            return problem
        with suppress(OSError):
            self.note(job=True)
        if not isinstance(resource.run, Role):
            return await actions.stop(context.agent, resource, resource.stop_timeout)
        pair = context.pairs.of(resource)
        if pair.starting:
            return ""
        replica = pair.replica_for(resource)
        return await end_role(context.host, context.agent, resource, replica, unsettled=self.entry.unsettled)

    def report(
        self,
        status: Status,
        detail: str = "",
        *,
        spent: bool = False,
        stuck: bool = False,
        unfit: bool = False,
        unhealthy: bool = False,
    ) -> None:
        order, restarts = self.order, self.entry.restarts
        pasts = self.context.journal.pasts
        if status not in (*_UP, Status.BUSY):
            pasts.pop(self.name, None)
        if is_orphan(order):
            # The manager knows of no order, so it is told as a probe would tell it. It then asks for the details.
            found = Report(self.context.epoch, 0, status if status in _UP else Status.FAILED, detail)
            self.context.reporter.put(self.name, None if status is Status.STOPPED and not self.held else found)
        else:
            report = Report(order.epoch, order.id, status, detail, restarts, spent, self._covered, stuck, unfit)
            standing = self.standing if status in _UP else None
            past = Past.LED if self.has_led else pasts.get(self.name)
            report = replace(report, standing=standing, unhealthy=unhealthy, past=past)
            self.context.reporter.put(self.name, report)
        self.context.changed.notify()

    def amend_report(self, **changes: Any) -> None:
        """Adds to the report that says that the resource is up under this order, if there is one."""
        report = self.context.reporter.reports.get(self.name)
        if report is not None and report.order == self.order.id and report.status in _UP:
            self.context.reporter.put(self.name, replace(report, **changes))

    def log(self, kind: str, what: str, level: Level = Level.INFO, *, why: str = "") -> None:
        host, text = self.context.host, f"{self.name} {what}{why and ': '}{why}"
        host.log(Event(kind, text, node=host.config.name, resource=self.name, level=level))

    @property
    def adopting(self) -> bool:
        return self.order.action is Action.ADOPT
