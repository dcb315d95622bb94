"""Runs the commands of a `primary` table."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from hacore.config.model import Check, Primary, Process, Resource, Role
from hacore.config.replicas import configured_name, replica_name, replica_under, role_name
from halrm.agents.base import RUNNING, STOPPED, BaseAgent, reason_of, unknown
from halrm.agents.context import AgentContext
from halrm.agents.health.stragglers import Stragglers
from halrm.agents.jobs import Jobs
from halrm.agents.linux.command import CommandResult
from halrm.agents.linux.program import Program, account_of
from halrm.agents.role.positions import read_position
from halrm.seams import AgentError, Presence, ProbeResult, Undecided

_YES, _NO = 0, 1
_GONE = (Presence.STOPPED, Presence.UNFIT)
_FIRST_LOOK, _LAST_LOOK = 0.02, 0.5
_DEMOTION_SHOWS = 5.0  # A demotion that has succeeded must show within this time.
_PROMPT = 5.0  # A command that fails later than this has probably given up waiting for the service.
_CUT_OFF = (124, *range(129, 193))  # `timeout` exits so, and so does a shell whose command was killed.

Look = Callable[[Resource], Awaitable[ProbeResult]]  # It probes a replica.


class RoleAgent(BaseAgent):
    """Changes and tells the role of a replica. `promote`, `demote` and `follow` are jobs under the role's name.

    So only one of them runs at a time, and any later daemon can end it. None counts before `is_primary` agrees.
    """

    def __init__(self, context: AgentContext, look: Look) -> None:
        super().__init__(context)
        self._look = look
        self._jobs = Jobs(context)
        self._stragglers = Stragglers(context)

    async def probe(self, resource: Resource) -> ProbeResult:
        """A role is down with its broken replica. That frees nothing, since `stop` refuses then."""
        return await self._probe(resource, if_broken=Presence.STOPPED)

    async def _probe(self, resource: Resource, *, if_broken: Presence) -> ProbeResult:
        replica = await self._look(self._replica(resource))
        if replica.presence in _GONE:
            return STOPPED
        command = _commands(resource).is_primary
        answer = await self._ask(resource, command)
        if answer.status == _YES:
            return RUNNING
        if answer.status == _NO:
            return ProbeResult(Presence.STOPPED, f"{command[0]} says that it is not the primary")
        if replica.presence is Presence.BROKEN:
            return ProbeResult(if_broken, replica.detail)
        return ProbeResult(Presence.UNKNOWN, f"{command[0]} {answer}")

    async def probe_many(self, resources: Sequence[Resource]) -> dict[str, ProbeResult]:
        results = await asyncio.gather(*map(self._probe_in_time, resources))
        return {role.name: result for role, result in zip(resources, results, strict=True)}

    async def probe_successor(self, resource: Resource, held: Resource) -> ProbeResult:
        return STOPPED  # Whether the host suits a new definition shows in the replica.

    async def start(self, resource: Resource, token: int) -> None:
        await self._run(resource, "promote", _commands(resource).promote, {"HA_TOKEN": str(token)})
        # The service may only have accepted the request. Giving up early would leave that pending.
        try:
            shows = await self._until_it_says(resource, _YES)
        except Exception as error:
            raise Undecided(f"cannot tell whether it has taken effect: {reason_of(error)}") from error
        if not shows:
            raise AgentError("its replica has gone down")

    async def stop(self, resource: Resource) -> None:
        """A failed replica may have processes left that take writes, so only its own stop ends the role."""
        await self.abort(resource)
        replica = await self._look(self._replica(resource))
        if replica.presence in _GONE:
            return
        if replica.presence is Presence.BROKEN:
            raise AgentError(replica.detail)
        command = _commands(resource).demote
        await self._run(resource, "demote", command, {})
        with suppress(TimeoutError):
            async with asyncio.timeout(_DEMOTION_SHOWS):
                if await self._until_it_says(resource, _NO) or (await self._state(resource)) in _GONE:
                    return
        raise AgentError(f"{command[0]} has succeeded, but is_primary does not say no")

    async def kill(self, resource: Resource) -> None:
        raise AgentError("only the stop of its replica ends a role by force")

    async def abort(self, resource: Resource) -> None:
        """For a replica, this ends only its `follow`."""
        name = _job_name(resource)
        if (job := self._jobs.last(name)) and (isinstance(resource.run, Role) or job.action == "follow"):
            await self._jobs.end(name)

    async def position(self, replica: Resource) -> tuple[int, ...]:
        command = _commands(replica).position
        answer = await self._ask(replica, command)
        if answer.status != 0:
            raise AgentError(f"{command[0]} {answer}")
        return read_position(command[0], answer.out)

    async def follow(self, replica: Resource, primary: str, address: str) -> None:
        variables = {"HA_PRIMARY": primary, "HA_PRIMARY_ADDRESS": address}
        await self._run(replica, "follow", _commands(replica).follow, variables)

    def _replica(self, role: Resource) -> Resource:
        return replica_under(role, self.context.host.config.name)

    async def _state(self, role: Resource) -> Presence:
        return (await self._look(self._replica(role))).presence

    async def _probe_in_time(self, role: Resource) -> ProbeResult:
        try:
            async with asyncio.timeout((Check() if role.check.tests_health else role.check).timeout):
                return await self._probe(role, if_broken=Presence.UNKNOWN)  # What is left of it may take writes.
        except Exception as error:
            return unknown(error)

    async def _until_it_says(self, role: Resource, status: int) -> bool:
        """Returns False if the replica goes down first."""
        pause = _FIRST_LOOK
        while (await self._ask(role, _commands(role).is_primary)).status != status:
            if await self._state(role) not in (Presence.RUNNING, Presence.UNKNOWN):
                return False
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LAST_LOOK)
        return True

    async def _ask(self, resource: Resource, command: Sequence[str]) -> CommandResult:
        return await self._stragglers.run(_job_name(resource), await self._program(resource, command))

    async def _run(self, resource: Resource, action: str, command: Sequence[str], more: Mapping[str, str]) -> None:
        name, program = _job_name(resource), await self._program(resource, command)
        await self._jobs.end(name)
        began = self.context.host.clock.now()
        try:
            outcome = await self._jobs.run_program(name, action, replace(program, env={**program.env, **more}))
        except asyncio.CancelledError:
            self._jobs.cut(name)
            raise
        if outcome.status != 0:
            killed = outcome.status is None or outcome.status < 0 or outcome.status in _CUT_OFF
            late = self.context.host.clock.now() - began > _PROMPT
            raise (Undecided if killed or late else AgentError)(f"{command[0]} {outcome}")

    async def _program(self, resource: Resource, command: Sequence[str]) -> Program:
        """The commands of a `process` run as it does. All of them are told the replica's name."""
        node = self.context.host.config.name
        variables = self.context.variables(resource) | {
            "HA_RESOURCE": replica_name(configured_name(resource.name), node)
        }
        how = resource.run.service if isinstance(resource.run, Role) else resource.run
        if isinstance(how, Process):
            return Program(command, how.env | variables, how.directory, await account_of(how.user))
        return Program(command, variables)


def _commands(resource: Resource) -> Primary:
    assert resource.primary is not None
    return resource.primary


def _job_name(resource: Resource) -> str:
    return role_name(configured_name(resource.name))
