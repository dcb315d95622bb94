"""What a running replica does for the election: it follows the primary, and tells its position."""

import asyncio
from contextlib import suppress
from math import inf
from typing import Any

from msgspec.structs import replace

from hacore.config.model import Resource
from hacore.config.quantities import format_duration
from hacore.config.replicas import is_postgres
from hacore.records.events import Level
from hacore.records.orders import Duty, Standing, Status
from hacore.waiting import first
from halrm.executor import actions
from halrm.executor.replicas.leading import Leader
from halrm.executor.runner import ResourceRunner
from halrm.seams import Agent, AgentError, Presence

FIRST_RETRY, LAST_RETRY = 0.25, 5.0
FIRST_POLL, LAST_POLL = 0.05, 1.0
LOOK_AT_STREAM = 1.0
MAX_PROBLEM = 400


async def position_of(agent: Agent, replica: Resource, *, final: bool) -> tuple[tuple[int, ...], str]:
    """Returns the position, or else why there is none."""
    if replica.primary is None or not replica.primary.has_position:
        return (), ""
    limit = actions.monitor_timing(replica).timeout
    try:
        async with asyncio.timeout(limit):
            return await agent.position(replica, final=final), ""
    except AgentError as error:
        return (), str(error)[:MAX_PROBLEM]
    except TimeoutError:
        return (), f"its position command took longer than {format_duration(limit)}"


class DutyRunner:
    """Does the duty in a replica's order for one spell of running, and keeps its standing in the report."""

    def __init__(self, runner: ResourceRunner) -> None:
        self._runner = runner
        self._context = runner.context
        self._pair = runner.context.pairs.of(runner.resource)
        runner.standing = Standing(term=runner.entry.followed)

    async def run(self) -> None:
        try:
            duties = [self._keep_following(), self._keep_answering()]
            if is_postgres(self._runner.resource):
                duties.append(Leader(self._runner, lambda sending: self._tell(sending=sending)).run())
            await first(*duties)
        finally:
            self._runner.standing = None

    @property
    def _duty(self) -> Duty:
        return self._runner.order.duty or Duty()

    def _tell(self, **changes: Any) -> None:
        self._runner.standing = replace(self._runner.standing or Standing(), **changes)
        self._runner.amend_report(standing=self._runner.standing)

    def _situation(self) -> tuple[Duty, bool]:
        """Returns whom to follow, and whether this node holds the role, is taking it, or was found with it."""
        report = self._context.reporter.reports.get(self._pair.role_name)
        found = report is not None and report.status in (Status.RUNNING, Status.FAILED)
        return _without_poll(self._duty), found or self._pair.role_name in self._context.journal.entries

    async def _until_other_than(self, situation: tuple[Duty, bool]) -> None:
        def differs() -> bool:
            return self._situation() != situation

        await first(self._runner.inbox.changed.until(differs), self._context.changed.until(differs))

    async def _keep_following(self) -> None:
        runner, node = self._runner, self._context.host.config.name
        while True:
            duty, has_role = situation = self._situation()
            commands = runner.resource.primary
            if _without_poll(runner.entry.order.duty or Duty()) != duty:
                with suppress(OSError):
                    runner.note()  # The next daemon must not go back to an earlier primary.
            if duty.term and duty.primary == node:
                self._followed(duty.term)
            elif has_role:
                self._followed(0)  # A primary follows nobody, so it has to be told again after its demotion.
            elif duty.term and not (commands and commands.has_follow):
                self._followed(duty.term)
            elif duty.term and (is_postgres(runner.resource) or duty.term != runner.entry.followed):
                follow = self._keep_streaming if is_postgres(runner.resource) else self._follow
                await first(follow(duty), self._until_other_than(situation))
                if runner.entry.job:
                    await runner.end_job()
            await self._until_other_than(situation)

    async def _keep_streaming(self, duty: Duty) -> None:
        """PostgreSQL can tell when it has stopped following, so it is pointed at the primary again then."""
        while True:
            if self._runner.entry.followed != duty.term:
                await first(self._follow(duty), self._keep_telling_why_astray())
            await asyncio.sleep(LOOK_AT_STREAM)
            if await self._why_astray():
                self._followed(0)

    async def _keep_telling_why_astray(self) -> None:
        while True:
            await asyncio.sleep(LOOK_AT_STREAM)
            if why := await self._why_astray():
                self._tell(follow_problem=why[:MAX_PROBLEM])

    async def _why_astray(self) -> str:
        replica = self._runner.resource
        try:
            async with asyncio.timeout(actions.monitor_timing(replica).timeout):
                return await self._context.agent.why_astray(replica)
        except (AgentError, TimeoutError) as error:
            return str(error) or "it does not answer"

    async def _follow(self, duty: Duty) -> None:
        runner, agent, pause, told = self._runner, self._context.agent, FIRST_RETRY, ""
        # Nobody can say how long a clone takes, so PostgreSQL's agent limits each of its steps by itself.
        limit = inf if is_postgres(runner.resource) else runner.resource.start_timeout
        self._followed(0)
        while True:
            async with self._pair.turn():
                if self._situation()[1]:
                    return
                try:
                    runner.note(job=True)
                except OSError as error:
                    problem = f"cannot write to run_dir: {error}"
                else:
                    follow = agent.follow(runner.resource, duty.primary, duty.address)
                    problem = await actions.attempt("following", follow, limit)
                    await runner.end_job()
            if not problem:
                runner.log("following", f"follows the primary on {duty.primary}")
                self._followed(duty.term)
                return
            if not told or (problem != told and pause == LAST_RETRY and limit == inf):
                told = problem
                runner.log("not-following", f"does not follow the primary on {duty.primary}: {problem}", Level.WARNING)
            self._tell(follow_problem=problem[:MAX_PROBLEM])
            await asyncio.sleep(pause)
            pause = min(2 * pause, LAST_RETRY)

    def _followed(self, term: int) -> None:
        if term != self._runner.entry.followed:
            with suppress(OSError):
                self._runner.note(followed=term)
        self._tell(term=term, follow_problem="")

    async def _keep_answering(self) -> None:
        while True:
            poll = self._duty.poll
            await first(self._answer(poll), self._until_poll_is_not(poll))

    async def _until_poll_is_not(self, poll: int) -> None:
        await self._runner.inbox.changed.until(lambda: self._duty.poll != poll)

    async def _has_lost_the_role(self) -> bool:
        """A primary's answer admits new followers, so one that has died since its last monitor must give none."""
        if not self._duty.roll_call:
            return False
        if (role := self._context.journal.entries.get(self._pair.role_name)) is None:
            return True
        return (await actions.probe(self._context.agent, role.order.resource)).presence is not Presence.RUNNING

    async def _answer(self, poll: int) -> None:
        if not poll:
            self._tell(poll=0, position=(), position_problem="")
            await asyncio.Future()
        pause, final = FIRST_POLL, not self._duty.term
        while await self._has_lost_the_role():
            await asyncio.sleep(LAST_POLL / 4)
        while True:
            position, problem = await position_of(self._context.agent, self._runner.resource, final=final)
            self._tell(poll=poll, position=position, position_problem=problem)
            await asyncio.sleep(pause)
            pause = min(2 * pause, LAST_POLL)


def _without_poll(duty: Duty) -> Duty:
    return replace(duty, poll=0, roll_call=False, lead=None, reinit=False)
