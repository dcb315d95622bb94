"""What is special about keeping up a replica that may become the primary, and about keeping up that role."""

import asyncio
from contextlib import suppress

from hacore.config.model import SystemdUnit
from hacore.config.replicas import is_postgres
from hacore.records.events import Level
from hacore.records.orders import Past, Status
from hacore.waiting import first
from halrm.executor import actions
from halrm.executor.actions import Failure
from halrm.executor.replicas.demotion import unpromote
from halrm.executor.replicas.duty import DutyRunner, position_of
from halrm.executor.runner import ResourceRunner
from halrm.executor.running import Supervisor
from halrm.executor.slots import Kind
from halrm.seams import AgentError, Presence, Undecided

NOT_DOWN = (Presence.RUNNING, Presence.UNKNOWN)
ASK_AGAIN = 0.5


class ReplicaSupervisor(Supervisor):
    """Sees to it that the replica starts unpromoted, does its duty, and takes the role along when it fails."""

    def __init__(self, runner: ResourceRunner) -> None:
        super().__init__(runner)
        self._pair = runner.context.pairs.of(runner.resource)

    async def run(self) -> None:
        try:
            await super().run()
        except OSError:
            await self._stop_if_fresh()
            raise
        finally:
            self._pair.note_failure("")

    async def _start(self) -> None:
        try:
            await super()._start()
        finally:
            self._pair.starting = False

    async def _launch(self, token: int) -> Failure | None:
        async with self._pair.turn():
            self._runner.note(fresh=True, followed=0, births=())
            self._pair.starts += 1
            self._pair.starting = True
            _note_past(self._runner, self._runner.name, Past.RESTARTED if self._runner.entry.restarts else None)
        return await self._set_aside() or await super()._launch(token)

    async def _set_aside(self) -> Failure | None:
        replica, duty = self._runner.resource, self._runner.order.duty
        if duty is None or not duty.reinit:
            return None
        problem = await actions.attempt(
            "moving its data aside",
            self._context.agent.set_aside(replica, duty.primary, duty.address),
            replica.start_timeout,
        )
        return Failure(problem) if problem else None

    async def _come_up(self, limit: float) -> Failure | None:
        runner, clock = self._runner, self._context.host.clock
        late = clock.now() + limit
        await self._note_births()  # This comes first, or a restart right after the demotion would go unnoticed.
        failure = await self._unpromote(late) or await super()._come_up(late - clock.now())
        if not failure and runner.resource.check.tests_health:
            failure = await self._unpromote(late)  # An `is_primary` may say no merely because nothing answers yet.
        if not failure and runner.entry.fresh:
            runner.note(fresh=False)
        return failure

    async def _note_births(self) -> None:
        runner = self._runner
        if isinstance(runner.resource.run, SystemdUnit) and not runner.entry.births:
            births = (await actions.probe(self._context.agent, runner.resource)).births
            with suppress(OSError):
                runner.note(births=births)

    async def _unpromote(self, late: float) -> Failure | None:
        runner, context = self._runner, self._context
        if not runner.entry.fresh:
            return None
        problem = await unpromote(context.agent, self._pair, runner.resource, late - context.host.clock.now())
        return Failure(problem) if problem else None

    async def _stay_up(self) -> None:
        self._pair.note_failure("")
        await self._note_births()
        commands = self._runner.resource.primary
        if commands is None or commands.by_agent:
            await super()._stay_up()
        else:
            await first(super()._stay_up(), DutyRunner(self._runner).run())

    async def _watch(self) -> Failure | None:
        return await first(super()._watch(), self._found_down())

    async def _found_down(self) -> Failure:
        """Looks at once when the role's worker has seen it down. Until it is reported, it would win every election."""
        runner = self._runner
        while True:
            await self._pair.seen_down.wait()
            probed = await actions.probe(self._context.agent, runner.resource)
            if (result := actions.unless_reborn(probed, runner.entry.births)).presence not in NOT_DOWN:
                return Failure.of(result)

    async def _settle(self, failure: Failure | None) -> None:
        runner = self._runner
        if failure is None and runner.entry.fresh:  # It stays, though its first check has not passed.
            failure = await self._unpromote(self._context.host.clock.now() + runner.resource.start_timeout)
            runner.note(fresh=failure is not None)
        self._pair.note_failure(failure.text if failure else "")
        await self._stop_if_fresh()
        await super()._settle(failure)

    async def _stop_if_fresh(self) -> None:
        """It may be up as a primary, and neither a manager nor a restart is sure to come and stop it."""
        runner = self._runner
        if not runner.entry.fresh:
            return
        if problem := await runner.clean_up(Kind.STOP):
            runner.log("stop-failed", f"may be up as a primary, and cannot be stopped: {problem}", Level.ERROR)
        else:
            with suppress(OSError):
                runner.note(fresh=False)


class RoleSupervisor(Supervisor):
    """Promotes the replica, and watches the role. Whatever is the replica's fault costs the role no budget."""

    def __init__(self, runner: ResourceRunner) -> None:
        super().__init__(runner)
        self._pair = runner.context.pairs.of(runner.resource)

    def _may_restart(self) -> bool:
        return False  # Only an election leads to a promotion.

    async def run(self) -> None:
        self._runner.has_led &= self._runner.entry.order.id == self._runner.order.id and self._runner.held
        await super().run()

    async def _stay_up(self) -> None:
        self._runner.has_led = self._primary is not None and bool(self._primary.follow)
        await super()._stay_up()

    async def _bring_up(self) -> None:
        if why := self._pair.why_down or await first(super()._bring_up(), self._pair.until_down()):
            await self._settle(Failure(why, excused=True))

    async def _come_up(self, limit: float) -> Failure | None:
        clock = self._context.host.clock
        late = clock.now() + limit
        if is_postgres(self._runner.resource) and (why := await self._why_other_data(late)):
            return Failure(why, excused=True)
        return await super()._come_up(late - clock.now())

    async def _why_other_data(self, late: float) -> str:
        """The primary that runs may be a new, empty one, so no client is sent there until it has shown otherwise."""
        if not (wanted := self._runner.order.at_least[:2]):  # These are the lineage and the term.
            return ""
        name, replica = self._pair.replica_name, self._pair.replica_for(self._runner.resource)
        while True:
            position, problem = await position_of(self._context.agent, replica, final=False)
            if not problem:
                return "" if self._reaches(position, wanted) else f"{name} has other data than the role needs"
            if self._context.host.clock.now() + ASK_AGAIN >= late:
                return f"{name} has no position: {problem}"
            await asyncio.sleep(ASK_AGAIN)

    def _reaches(self, position: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
        """PostgreSQL's first number is a lineage, of which none is further than another."""
        related = not is_postgres(self._runner.resource) or wanted[0] in (0, position[0])
        return related and position >= wanted

    async def _watch(self) -> Failure | None:
        if not self._pair.why_down:
            _note_past(self._runner, self._pair.replica_name, Past.LED)
        return await first(super()._watch(), self._replica_fails())

    async def _replica_fails(self) -> Failure:
        return Failure(await self._pair.until_down(), excused=True)

    async def _launch(self, token: int) -> Failure | None:
        runner, agent = self._runner, self._context.agent
        async with self._pair.turn():
            replica = self._pair.replica_for(runner.resource)
            # A `follow` or a demotion that is still alive would undo the promotion.
            if problem := await actions.end_job(agent, replica) or await actions.end_job(agent, runner.resource):
                return Failure(problem)
            if why := await self._why_behind() or await self._why_down():
                return Failure(why, excused=True)
            earlier = runner.entry.unsettled
            runner.note(unsettled=True)
            await runner.ensure_covered()
            self._late = self._context.host.clock.now() + runner.resource.start_timeout
            promotion = self._promote(token, after_unsettled=earlier)
            problem = await actions.attempt("the promotion", promotion, runner.resource.start_timeout)
        return Failure(problem) if problem else None

    async def _promote(self, token: int, *, after_unsettled: bool) -> None:
        """A promotion stays unsettled until the role is seen to be up, unless the agent has said that it failed."""
        try:
            await self._context.agent.start(self._runner.resource, token)
        except AgentError as error:
            self._runner.note(unsettled=after_unsettled or isinstance(error, Undecided))
            raise

    async def _why_behind(self) -> str:
        if not (wanted := self._runner.order.at_least):
            return ""
        replica = self._pair.replica_for(self._runner.resource)
        position, problem = await position_of(self._context.agent, replica, final=True)
        if problem:
            return f"{self._pair.replica_name} no longer has a position: {problem}"
        if self._reaches(position, wanted):
            return ""
        now, then = (" ".join(map(str, each)) for each in (position, wanted))
        return f"{self._pair.replica_name} is at position {now}, but was elected at {then}"

    async def _why_down(self) -> str:
        """Looks at the replica, whose own worker may not have noticed yet."""
        pair, entry = self._pair, self._pair.replica_entry
        result = await actions.probe(self._context.agent, pair.replica_for(self._runner.resource))
        result = actions.unless_reborn(result, entry.births if entry else ())
        if result.presence in NOT_DOWN:
            return pair.why_down
        pair.seen_down.notify()
        return f"{pair.replica_name} is down: {actions.describe(result)}"

    async def _settle(self, failure: Failure | None) -> None:
        if failure is None:
            self._runner.note(done=True, unsettled=False)
        elif why := failure.text if failure.excused else await self._why_down():
            self._runner.log("failed", f"is not held on this node: {why}", Level.WARNING)
            self._runner.note(done=True, failure=why)
        else:
            await super()._settle(failure)

    async def _report_and_wait(self) -> None:
        runner = self._runner
        if self._unfit or runner.entry.failures:
            await super()._report_and_wait()
        else:
            runner.report(Status.FAILED, runner.entry.failure, spent=True, unfit=True)
            await runner.inbox.changed.until(self._is_over)


def _note_past(runner: ResourceRunner, replica: str, past: Past | None) -> None:
    """Only an election by scores asks for it. Positions show by themselves whether data is gone."""
    pasts, primary = runner.context.journal.pasts, runner.resource.primary
    pasts.pop(replica, None)
    if past is not None and primary is not None and primary.by_agent:
        pasts[replica] = past
