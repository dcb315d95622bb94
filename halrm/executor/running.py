"""Starts or adopts a resource, watches it, and restarts it in place while its budget lasts."""

import asyncio
from contextlib import ExitStack, suppress

from msgspec.structs import replace

from hacore.config.model import Ip
from hacore.records.events import Level
from hacore.records.orders import Order, Restart, Status
from halrm.executor import actions, monitor
from halrm.executor.actions import Failure
from halrm.executor.runner import ResourceRunner
from halrm.executor.slots import SLOW, Kind
from halrm.seams import Presence, ProbeResult

TOKENS_PER_ORDER = 1_000_000
LOOK_AT_OUTAGE = 1.0
ANNOUNCE_TIME = 5.0


class Supervisor:
    """Carries out one order to start or adopt.

    A failure goes into the journal, where it counts against the budget. Being down because the node is unfit does not.
    """

    def __init__(self, runner: ResourceRunner) -> None:
        self._runner = runner
        self._context = runner.context
        self._primary = runner.resource.primary
        self._queued = False  # The start is waiting for a slot.
        self._told_of_queue = False
        self._late = 0.0  # The start that is under way must have ended by this time.
        self._unfit = ""  # The resource is down, because the node is unfit for this reason.
        self._incurable = False  # No restart in place would mend its failure.
        self._unhealthy = False  # Its last failure was that of its health check.
        # Another copy may exist, or did so since the address was last announced.
        self._contested = Restart.NEVER in (runner.order.restart, runner.entry.order.restart)

    async def run(self) -> None:
        runner, inbox = self._runner, self._runner.inbox
        with self._context.slots.expecting(runner.name, runner.resource.priority):
            await runner.take()
            if self._primary is None and (runner.entry.births or runner.entry.fresh):
                with suppress(OSError):  # Nothing keeps these true while there is no role.
                    runner.note(births=(), fresh=False)
            if not runner.entry.failure and not await inbox.unless(self._called_off, self._bring_up()):
                return
        while (runner.entry.done or self._unfit) and not self._is_over():
            if not self._unfit and not runner.entry.failure:
                await self._stay_up()
            elif not await self._is_restart_due():
                await self._report_and_wait()
            elif not await self._restart():
                return

    def _is_over(self) -> bool:
        return self._runner.inbox.superseded() or self.is_outdated()

    def is_outdated(self) -> bool:
        """Tells whether the policy has changed so that the order needs another supervisor."""
        return self._runner.resource.primary != self._primary

    def _called_off(self) -> bool:
        inbox = self._runner.inbox
        return inbox.told_to_stop() or (self._queued and inbox.superseded())

    @property
    def _spent(self) -> bool:
        return self._incurable or len(self._runner.entry.failures) > self._runner.resource.max_restart

    async def _is_restart_due(self) -> bool:
        runner, context = self._runner, self._context
        if not self._unfit:
            return not self._spent and self._may_restart()
        # Only while no manager can act does the node itself bring back what it has become fit for again.
        if not (context.store_away and self._may_restart()):
            return False
        result = await actions.probe(context.agent, runner.resource)
        if result.presence is Presence.UNKNOWN:
            return False
        context.fitness.note_probe(runner.name, result)
        ailment = context.fitness.missing.get(runner.name) or await context.fitness.ailment(runner.resource)
        return not ailment and not runner.inbox.superseded() and self._may_restart()

    def _may_restart(self) -> bool:
        if self._context.disarmed if self._runner.resource.exclusive else self._context.frozen:
            return False
        restart = self._runner.order.restart
        return restart is Restart.FREELY or (restart is Restart.IN_OUTAGE and self._context.store_away)

    async def _report_and_wait(self) -> None:
        runner = self._runner
        if not self._unfit:
            unhealthy = self._unhealthy and self._primary is not None  # Only an election asks.
            runner.report(Status.FAILED, runner.entry.failure, spent=self._spent, unhealthy=unhealthy)
        if not runner.inbox.superseded():
            await runner.inbox.changed.wait(None if self._spent and not self._unfit else LOOK_AT_OUTAGE)

    async def _bring_up(self) -> None:
        runner, context, done = self._runner, self._context, self._runner.entry.done
        doubting = Status.UNKNOWN if done else Status.BUSY
        result = await monitor.certain(
            context.agent, context.host.clock, runner.resource, lambda why: runner.report(doubting, why)
        )
        result = actions.unless_reborn(result, runner.entry.births)
        if result.presence not in (Presence.UNKNOWN, Presence.UNFIT):
            context.fitness.note_probe(runner.name, result)
        if result.presence is Presence.RUNNING:
            if not done:
                failure = await self._come_up(runner.resource.start_timeout)
                stays = failure and failure.unhealthy and await context.fitness.ailment(runner.resource)
                if runner.order.reason and (stays or not failure):
                    runner.log("adopted", "runs on this node", why=runner.order.reason)
                await self._settle(None if stays else failure)
        elif runner.adopting and not done and result.presence in actions.GONE:
            runner.report(Status.STOPPED, result.detail)
        elif done or runner.adopting or result.presence in (Presence.UNKNOWN, Presence.UNFIT):
            if done:
                context.slots.note_down(runner.name, Kind.RESTART)
            await self._settle(Failure.of(result))
        elif result.presence is Presence.BROKEN and (problem := await runner.clean_up(Kind.STOP)):
            await self._settle(Failure(problem))
        else:
            await self._start()

    async def _start(self) -> None:
        runner, context = self._runner, self._context
        if why := await context.fitness.objection(runner.name):
            return self._stand_down(why)
        self._queued, kind = True, context.slots.kind_of_start(runner.name)
        with ExitStack() as timers:
            async with context.slots.take(kind, runner.name, runner.resource.priority, self._tell_of_queue):
                self._queued = False
                if runner.inbox.superseded():
                    return None
                if why := context.fitness.why_unfit(runner.name):
                    return self._stand_down(why)
                if self._told_of_queue:  # A quick start is next reported as running, which saves a write.
                    timers.callback(asyncio.get_running_loop().call_later(SLOW, self._take_back_queue).cancel)
                runner.note(job=True, done=False, failure="")
                why = "it is restarted in place" if runner.entry.restarts else runner.order.reason
                failure = await self._launch(runner.order.id * TOKENS_PER_ORDER + runner.entry.restarts)
            if not failure:
                runner.note(job=False)
                failure = await self._come_up(self._late - context.host.clock.now())
            if not failure:
                runner.log("started", "has started on this node", why=why)
            elif why and not runner.entry.restarts:
                runner.log("starting", "was to start on this node", why=why)
            return await self._settle(failure)

    async def _launch(self, token: int) -> Failure | None:
        resource = self._runner.resource
        await self._runner.ensure_covered()
        self._late = self._context.host.clock.now() + resource.start_timeout
        problem = await actions.attempt("the start", self._context.agent.start(resource, token), resource.start_timeout)
        return Failure(problem) if problem else None

    def _tell_of_queue(self) -> None:
        config, self._told_of_queue = self._context.host.config, True
        queue = f"it is in the start queue of {config.name}, which runs {config.max_workers} at a time (max_workers)"
        self._runner.report(Status.BUSY, "; ".join(filter(None, (self._runner.entry.failure, queue))))

    def _take_back_queue(self) -> None:
        self._told_of_queue = False
        self._runner.report(Status.BUSY, self._runner.entry.last_failure)

    async def _come_up(self, limit: float) -> Failure | None:
        context = self._context
        return await actions.come_up(
            context.agent, context.host.clock, self._runner.resource, limit, self._partner_starts
        )

    def _partner_starts(self) -> bool:
        """Tells whether a service that shares the node with this address is starting. The check may be of that."""
        entries, partners = self._context.journal.entries, self._context.view.state.catalog.partners
        return any(
            name in entries and not entries[name].done and not isinstance(entries[name].order.resource.run, Ip)
            for names in partners.get(self._runner.name, ())
            for name in names
        )

    async def _stay_up(self) -> None:
        while not (self._unfit or self._runner.entry.failure or self._is_over()):
            await self._monitor()

    async def _watch(self) -> Failure | None:
        runner, context = self._runner, self._context
        return await monitor.until_failure(
            context.agent, context.host.clock, context.fitness, runner.resource, self._doubt, runner.entry.births
        )

    def _doubt(self, why: str) -> None:
        self._runner.report(Status.UNKNOWN if why else Status.RUNNING, why or self._runner.entry.last_failure)

    async def _monitor(self) -> None:
        """Watches the resource until it fails, or until its order or its policy changes."""
        runner, context = self._runner, self._context
        order, resource = runner.order, runner.resource
        failure: Failure | None = None

        async def watch() -> None:
            nonlocal failure
            if self._contested and order.restart is not Restart.NEVER and isinstance(resource.run, Ip):
                await self._announce()
            self._contested = order.restart is Restart.NEVER
            failure = await self._watch()

        if runner.entry.order != order:
            with suppress(OSError):
                runner.note()
        self._doubt("")
        context.fitness.note_probe(runner.name, ProbeResult(Presence.RUNNING))
        await runner.inbox.unless(lambda: _differs(runner.inbox.newest, order), watch())
        if failure is not None:
            context.slots.note_down(runner.name, Kind.RESTART)
            await self._settle(failure)
        elif runner.inbox.told_to_stop():
            context.slots.note_down(runner.name, Kind.RETURN)

    async def _announce(self) -> None:
        """Wins back the neighbours of an address, which may have learnt the MAC address of a second copy."""
        runner = self._runner
        if problem := await actions.attempt(
            "announcing it", self._context.agent.announce(runner.resource), ANNOUNCE_TIME
        ):
            runner.log("not-announced", f"may still be sought on another node: {problem}", Level.WARNING)

    async def _restart(self) -> bool:
        runner = self._runner
        failure, self._unfit = self._unfit or runner.entry.failure, ""
        runner.note(restarts=runner.entry.restarts + 1)
        runner.report(Status.BUSY, failure, unhealthy=self._unhealthy and self._primary is not None)
        if self._primary is None:  # An election may be waiting to hear of a replica.
            self._context.reporter.give_way()
        ran = self._context.slots.kind_of_start(runner.name) is Kind.RESTART
        if problem := await runner.clean_up(Kind.RESTART if ran else Kind.STOP):
            runner.report(Status.STOP_FAILED, f"{failure}; {problem}")
            return False
        return not runner.inbox.superseded() and await runner.inbox.unless(self._called_off, self._start())

    async def _settle(self, failure: Failure | None) -> None:
        """Records how a start, or a spell of running, has ended."""
        runner, resource = self._runner, self._runner.resource
        if failure is None:
            return runner.note(done=True)
        if why := await self._context.fitness.excuse(resource, failure.lacking):
            return self._stand_down(why)
        now = self._context.host.clock.now()
        recent = (time for time in runner.entry.failures if now - time < resource.failure_window)
        self._unhealthy = failure.unhealthy
        # Adding an address again mends nothing that its check could test.
        self._incurable = failure.unhealthy and isinstance(resource.run, Ip) and resource.max_relocate > 0
        runner.log("failed", f"has failed on this node: {failure.text}", Level.WARNING)
        return runner.note(done=True, failure=failure.text, last_failure=failure.text, failures=(*recent, now))

    def _stand_down(self, why: str) -> None:
        """Hands the resource back at no cost to its budget. Unless the manager is told why, it would send it again."""
        self._unfit = why
        self._runner.report(Status.FAILED, why, spent=True, unfit=self._context.fitness.is_listed(self._runner.name))


def _differs(newest: Order | None, order: Order) -> bool:
    """Notices and duties do not count. A sibling that keeps failing would otherwise put off this monitor for ever."""
    return newest is None or replace(newest, notice=order.notice, duty=order.duty) != order
