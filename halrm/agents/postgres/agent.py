"""The agent of a PostgreSQL replica, and of its role."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from hacore.config.model import Postgres, Resource, Role, Sync
from hacore.config.replicas import configured_name, replica_name
from hacore.host.processes import PAGE, TICKS
from hacore.host.threads import in_thread
from hacore.records.replication import Lead
from hacore.waiting import first
from halrm.agents.base import RUNNING, STOPPED, BaseAgent, Reading, reason_of, unknown
from halrm.agents.context import AgentContext
from halrm.agents.jobs import Jobs
from halrm.agents.postgres.following import Following
from halrm.agents.postgres.layout import layout_of, why_unfit, why_unmanageable
from halrm.agents.postgres.processes import runs_as_another
from halrm.agents.postgres.server import Server
from halrm.seams import AgentError, Presence, ProbeResult, Senders, Undecided

_FAST_PART = 0.6  # This part of a stop's time is for a fast shutdown. The rest is for an immediate one.
_ASKING_PART = 0.1
_LOOK_AT_REST = 1.0
_PROBE_WAIT = 20.0
_LAST_MOMENT = 1.0


class _Replica(NamedTuple):
    server: Server
    following: Following


class PostgresAgent(BaseAgent):
    """A role's start is a promotion. PostgreSQL knows no demotion, so its stop ends the server, which comes back."""

    def __init__(self, context: AgentContext) -> None:
        super().__init__(context)
        self._jobs = Jobs(context)
        self._replicas: dict[tuple[str, Postgres], _Replica] = {}

    async def probe(self, resource: Resource) -> ProbeResult:
        server = (await self._replica(resource)).server
        if server.resting and not server.turn.locked() and not isinstance(resource.run, Role):
            async with server.turn:
                await self._jobs.end(server.name)
                with suppress(AgentError):
                    await server.wake()
        return await self._look(resource, server)

    async def probe_many(self, resources: Sequence[Resource]) -> dict[str, ProbeResult]:
        results = await asyncio.gather(*map(self._look_in_time, resources))
        return {resource.name: result for resource, result in zip(resources, results, strict=True)}

    async def probe_successor(self, resource: Resource, held: Resource) -> ProbeResult:
        how = _how(resource)
        why = "" if isinstance(resource.run, Role) else await in_thread(lambda: why_unfit(how, layout_of(how)))
        return ProbeResult(Presence.UNFIT, why) if why else STOPPED

    async def changed(self, resource: Resource) -> None:
        if isinstance(resource.run, Role):
            return await super().changed(resource)  # Its replica's worker tells it.
        server = (await self._replica(resource)).server
        if server.resting:
            await server.changed.wait(_LOOK_AT_REST)
        elif main := server.main:
            await main.wait()
        return None

    async def start(self, resource: Resource, token: int) -> None:
        server = (await self._replica(resource)).server
        async with server.turn:
            if isinstance(resource.run, Role):
                await server.wake()
                await self._promote(
                    server, waits=resource.primary is not None and resource.primary.sync is not Sync.OFF
                )
            else:
                await server.stop(_FAST_PART * resource.stop_timeout)
                self._close_earlier_helpers(server)
                await server.start()

    async def stop(self, resource: Resource) -> None:
        server, limit = (await self._replica(resource)).server, resource.stop_timeout
        if not isinstance(resource.run, Role):
            await self._jobs.end(server.name)
            return await server.stop(_FAST_PART * limit)
        if server.main is None:
            await server.look()
        if server.main is None and not server.resting:
            return await server.clear_remains()
        with suppress(AgentError, TimeoutError):
            async with asyncio.timeout(_ASKING_PART * limit):
                if server.main and not await server.link.call("is_primary", bool):
                    return await server.clear_remains() if server.main is None else None
        async with server.turn:
            return await server.rest(_FAST_PART * limit)

    async def kill(self, resource: Resource) -> None:
        if isinstance(resource.run, Role):
            raise AgentError("only the stop of its replica ends a role by force")
        server = (await self._replica(resource)).server
        await self._jobs.end(server.name)
        await server.stop(0)

    async def abort(self, resource: Resource) -> None:
        if not isinstance(resource.run, Role):
            await self._jobs.end(resource.name)

    async def position(self, replica: Resource, *, final: bool) -> tuple[int, ...]:
        server = (await self._replica(replica)).server
        async with server.turn:
            await self._jobs.end(server.name)
            await server.wake()
        return await server.link.call("position", tuple[int, ...], final)

    async def follow(self, replica: Resource, primary: str, address: str) -> None:
        await (await self._replica(replica)).following.follow(primary, address, _FAST_PART * replica.stop_timeout)

    async def why_astray(self, replica: Resource) -> str:
        server, following = await self._replica(replica)
        return following.activity or following.problem or await server.link.call("why_astray", str)

    async def lead(self, replica: Resource, term: int, lead: Lead) -> Senders:
        link = (await self._replica(replica)).server.link
        with suppress(AgentError):  # The helper says so in its answer, and applies the list all the same.
            await link.refresh_password()
        return await link.call("lead", Senders, term, lead)

    async def set_aside(self, replica: Resource, address: str) -> None:
        server = (await self._replica(replica)).server
        async with server.turn:
            await server.stop(_FAST_PART * replica.stop_timeout)
            self._close_earlier_helpers(server)
            await server.link.refresh_password()
            await server.link.do("reach_primary", address)
            if aside := await server.link.call("set_aside", str):
                self.context.log("set-aside", replica.name, f"its old data is in {aside}, until you remove that")

    async def measure(self, resources: Sequence[Resource]) -> dict[str, Reading]:
        readings = {}
        for resource in resources:
            if not isinstance(resource.run, Role) and (
                family := (await (await self._replica(resource)).server.look()).all
            ):
                # The processes share most of their memory, so the largest says more than the sum.
                readings[resource.name] = Reading(
                    sum(e.ticks for e in family) / TICKS, max(e.pages for e in family) * PAGE
                )
        return readings

    def _close_earlier_helpers(self, server: Server) -> None:
        """Only one helper at a time can write to a data directory, and an earlier definition's may still do so."""
        for other, _ in self._replicas.values():
            if other is not server and other.layout.data == server.layout.data:
                other.link.close()

    async def _promote(self, server: Server, *, waits: bool) -> None:
        await server.link.do("prepare_promotion", waits)
        try:
            await server.link.do("promote")
        except Exception as error:
            raise Undecided(reason_of(error)) from error

    async def _look_in_time(self, resource: Resource) -> ProbeResult:
        try:
            async with asyncio.timeout(_PROBE_WAIT):
                server = (await self._replica(resource)).server
                result = await self._look(resource, server)
                runs = result == RUNNING or await in_thread(
                    lambda: runs_as_another(server.layout.data, server.layout.uid)
                )
                why = await in_thread(lambda: why_unmanageable(server.how, server.layout)) if runs else ""
                return ProbeResult(Presence.UNKNOWN, why) if why else result
        except Exception as error:
            return unknown(error)

    async def _look(self, resource: Resource, server: Server) -> ProbeResult:
        """What was seen while halrm itself took the server down says nothing."""
        is_role = isinstance(resource.run, Role)
        while is_role or not server.resting:
            changes = server.changes
            result = await self._look_once(server, is_role=is_role)
            if changes == server.changes:
                return result
        return RUNNING

    async def _look_once(self, server: Server, *, is_role: bool) -> ProbeResult:
        while True:
            if server.main is None and (left := len((await server.look()).all)) and server.main is None:
                return ProbeResult(Presence.BROKEN, f"PostgreSQL has died, leaving {left} of its processes behind")
            if (main := server.main) is None:
                break
            try:
                answer = await first(server.link.call("is_primary" if is_role else "answers", bool), main.wait())
            except AgentError:
                # A server that shuts down removes its pid file a moment before it ends, and can then not be asked.
                await first(main.wait(), asyncio.sleep(_LAST_MOMENT))
                if main.alive:
                    raise
            if main.alive:
                return RUNNING if answer else ProbeResult(Presence.STOPPED, "it is not the primary")
        if not is_role and (why := await in_thread(lambda: why_unfit(server.how, server.layout))):
            return ProbeResult(Presence.UNFIT, why)
        return ProbeResult(Presence.STOPPED, server.ending)

    async def _replica(self, resource: Resource) -> _Replica:
        """The config may name another data directory by now, but a server that runs is known by the one it has."""
        name, how = replica_name(configured_name(resource.name), self.context.host.config.name), _how(resource)
        if (known := self._replicas.get((name, how))) and _is_in_use(known.server):
            return known
        layout = await in_thread(lambda: layout_of(how))
        known = self._replicas.get((name, how))
        if known is None or (known.server.layout != layout and not _is_in_use(known.server)):
            server = Server(self.context, name, how, layout)
            self._replicas[name, how] = _Replica(server, Following(self.context, self._jobs, server))
        return self._replicas[name, how]


def _is_in_use(server: Server) -> bool:
    return server.main is not None or server.resting or server.turn.locked()


def _how(resource: Resource) -> Postgres:
    how = resource.run.service if isinstance(resource.run, Role) else resource.run
    assert isinstance(how, Postgres)
    return how
