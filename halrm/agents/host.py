"""The real agent, behind the seam `halrm.seams.Agent`."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, cast

from hacore.config.model import Ip, Ocf, Postgres, Process, Resource, Role, SystemdUnit, Vm
from hacore.config.replicas import is_postgres
from hacore.host.logging import harmless
from hacore.host.seams import Host
from hacore.host.threads import in_thread
from hacore.records.nodes import Use
from hacore.records.notices import Notice
from hacore.records.replication import Lead
from halrm.agents.base import STOPPED, BaseAgent, Reading, reason_of, unknown
from halrm.agents.context import AgentContext
from halrm.agents.engines import Engines
from halrm.agents.health.checks import check, http_client
from halrm.agents.health.stragglers import Stragglers
from halrm.agents.linux.program import prepare_to_be_a_parent
from halrm.agents.process.agent import ProcessAgent
from halrm.agents.role.agent import RoleAgent
from halrm.seams import AgentError, Presence, ProbeResult, Senders, Undecided

if TYPE_CHECKING:
    from halrm.agents.postgres.agent import PostgresAgent

# These agents are loaded when they are first needed, because their libraries are large.
_KINDS: dict[type, tuple[str, str]] = {
    SystemdUnit: ("systemd.agent", "SystemdAgent"),
    Ip: ("ip.agent", "IpAgent"),
    Ocf: ("ocf.replicas", "OcfReplicaAgent"),
    Vm: ("vm.agent", "VmAgent"),
    Postgres: ("postgres.agent", "PostgresAgent"),
}
_LIST_WAIT = 30.0
_SELF_TIMED = (Ocf, Role)  # The probes of these keep to the times in the config.
_RETRY = 1.0


class HostAgent:
    """Hands each resource to the agent of its type, and lets no failure pass for a stop.

    Whatever a probe raises becomes "cannot tell", and whatever an action raises becomes an AgentError.
    """

    def __init__(self, host: Host) -> None:
        prepare_to_be_a_parent()
        self._context = AgentContext(host)
        self._roles = RoleAgent(self._context, self._look_at_replica)
        self._kinds: dict[type, BaseAgent] = {Process: ProcessAgent(self._context), Role: self._roles}
        self._readings: dict[str, tuple[float, Reading]] = {}
        self._stragglers = Stragglers(self._context)
        self._engines = Engines(self._context)
        # The node acts on each resource by this definition, until it has stopped it or merely watches it.
        self._held: dict[str, Resource] = {}
        self._has_addresses = asyncio.Event()  # `link_faults` has been asked about an address.
        self._links_unread = False
        self._loading_http: asyncio.Task[None] | None = None

    def belong_to(self, cluster_uid: str) -> None:
        self._context.cluster = cluster_uid

    def know(self, resources: Mapping[str, Resource]) -> None:
        self._context.known = resources
        self._engines.reconsider()
        if self._loading_http is None and any(map(_is_checked_by_http, resources.values())):
            self._begin_to_load_http()  # Otherwise a failover would wait for that.

    async def load_http(self) -> None:
        await asyncio.shield(self._loading_http or self._begin_to_load_http())

    def _begin_to_load_http(self) -> asyncio.Task[None]:
        async def load() -> None:
            with contextlib.suppress(Exception):  # The check says what is wrong.
                await http_client()

        self._loading_http = asyncio.create_task(load())
        return self._loading_http

    async def probe(self, resource: Resource) -> ProbeResult:
        self._held[resource.name] = resource
        self._engines.hold_for(resource)
        try:
            return _tidy(await (await self._kind(resource)).probe(resource))
        except Exception as error:
            return _tidy(unknown(error))

    async def probe_many(self, resources: Mapping[str, Resource]) -> dict[str, ProbeResult]:
        plain, successors = {}, []
        for name, resource in resources.items():
            if (held := self._held.get(name)) and held.run != resource.run:
                successors.append((resource, held))
            else:
                self._held.pop(name, None)
                plain[name] = resource
        parts = await asyncio.gather(
            *map(self._probe_many, _by_type(plain)), *(self._probe_successor(*pair) for pair in successors)
        )
        return {
            name: _tidy(result)
            for part in parts
            for name, result in part.items()
            if result.presence is not Presence.STOPPED
        }

    async def changed(self, resource: Resource) -> None:
        try:
            await (await self._kind(resource)).changed(resource)
        except Exception:
            await asyncio.sleep(_RETRY)  # The probe that follows says what is wrong.

    async def start(self, resource: Resource, token: int) -> None:
        self._readings.pop(resource.name, None)
        self._held[resource.name] = resource
        self._engines.hold_for(resource)
        async with self._acting(resource) as kind:
            await kind.start(resource, token)

    async def stop(self, resource: Resource) -> None:
        async with self._acting(resource) as kind:
            await kind.stop(resource)
        self._held.pop(resource.name, None)
        self._engines.release_for(resource)

    async def kill(self, resource: Resource) -> None:
        async with self._acting(resource) as kind:
            await kind.kill(resource)
        self._held.pop(resource.name, None)
        self._engines.release_for(resource)

    async def abort(self, resource: Resource) -> None:
        async with self._acting(resource) as kind:
            if resource.primary is not None and resource.primary.promote and kind is not self._roles:
                await self._roles.abort(resource)
            await kind.abort(resource)

    async def migrate(self, resource: Resource, target: str) -> None:
        async with self._acting(resource) as kind:
            await kind.migrate(resource, target)

    async def check(self, resource: Resource) -> None:
        async with self._acting(resource):
            await check(resource, self._context.variables(resource), self._stragglers)

    async def position(self, replica: Resource, *, final: bool) -> tuple[int, ...]:
        async with self._acting(replica) as kind:
            if is_postgres(replica):
                return await _postgres(kind).position(replica, final=final)
            return await self._roles.position(replica)

    async def follow(self, replica: Resource, primary: str, address: str) -> None:
        async with self._acting(replica) as kind:
            await (_postgres(kind) if is_postgres(replica) else self._roles).follow(replica, primary, address)

    async def why_astray(self, replica: Resource) -> str:
        async with self._acting(replica) as kind:
            return harmless(await _postgres(kind).why_astray(replica))

    async def lead(self, replica: Resource, term: int, lead: Lead) -> Senders:
        async with self._acting(replica) as kind:
            return await _postgres(kind).lead(replica, term, lead)

    async def set_aside(self, replica: Resource, primary: str, address: str) -> None:
        async with self._acting(replica) as kind:
            await _postgres(kind).set_aside(replica, address)

    def brief(self, replica: Resource, notice: Notice | None) -> None:
        self._context.notices[replica.name] = notice

    async def listens(self, replica: Resource) -> bool:
        async with self._acting(replica) as kind:
            return await kind.listens(replica)

    async def notify(self, replica: Resource, notice: Notice) -> None:
        async with self._acting(replica) as kind:
            await kind.notify(replica, notice)

    async def link_faults(self, resources: Mapping[str, Resource]) -> dict[str, str]:
        addresses = [each for each in resources.values() if isinstance(each.run, Ip)]
        self._links_unread = False
        try:
            if addresses:
                await self._kind(addresses[0])
                self._has_addresses.set()
            return await self._kinds[Ip].link_faults(addresses) if self._has_addresses.is_set() else {}
        except Exception:
            self._links_unread = True
            return {}

    async def links_changed(self) -> None:
        if self._links_unread:
            await asyncio.sleep(_RETRY)
        else:
            await self._has_addresses.wait()
            await self._kinds[Ip].links_changed()

    async def announce(self, resource: Resource) -> None:
        async with self._acting(resource) as kind:
            await kind.announce(resource)

    async def size(self, resources: Mapping[str, Resource]) -> dict[str, Use]:
        sizes: dict[str, Use] = {}
        for part in _by_type(resources):
            with contextlib.suppress(Exception):
                async with asyncio.timeout(_LIST_WAIT):
                    sizes |= await (await self._kind(part[0])).size(part)
        return sizes

    async def use(self, resources: Mapping[str, Resource]) -> dict[str, Use]:
        """A mean needs two readings, so a resource is left out the first time."""
        parts = await asyncio.gather(*map(self._measure, _by_type(resources)))
        before, self._readings = self._readings, {name: each for part in parts for name, each in part.items()}
        return {
            name: _mean(before[name][1], reading, time - before[name][0])
            for name, (time, reading) in self._readings.items()
            if name in before and time > before[name][0]
        }

    async def _kind(self, resource: Resource) -> BaseAgent:
        key = _type_of(resource)
        if key not in self._kinds:
            name, agent = _KINDS[key]
            module = await in_thread(lambda: import_module(f"halrm.agents.{name}"))
            if key not in self._kinds:
                self._kinds[key] = getattr(module, agent)(self._context)
        return self._kinds[key]

    @contextlib.asynccontextmanager
    async def _acting(self, resource: Resource) -> AsyncIterator[BaseAgent]:
        try:
            yield await self._kind(resource)
        except Exception as error:
            kind = Undecided if isinstance(error, Undecided) else AgentError
            raise kind(harmless(reason_of(error))) from error

    async def _look_at_replica(self, replica: Resource) -> ProbeResult:
        """`probe` is cheaper, but may lay claim to what it finds. So it is only for a replica that the node holds.

        It is never for a unit, whose stop may be giving up that claim at this moment. Nor is it for an OCF agent,
        which would make its deeper test.
        """
        kind, held = await self._kind(replica), self._held.get(replica.name)
        if held is None or isinstance(held.run, SystemdUnit | Ocf):
            return (await kind.probe_many([held or replica])).get(replica.name, STOPPED)
        return await kind.probe(held)

    async def _probe_many(self, resources: list[Resource]) -> dict[str, ProbeResult]:
        try:
            async with asyncio.timeout(None if _type_of(resources[0]) in _SELF_TIMED else _LIST_WAIT):
                return await (await self._kind(resources[0])).probe_many(resources)
        except Exception as error:
            return dict.fromkeys((resource.name for resource in resources), unknown(error))

    async def _probe_successor(self, resource: Resource, held: Resource) -> dict[str, ProbeResult]:
        try:
            async with asyncio.timeout(None if _type_of(resource) in _SELF_TIMED else _LIST_WAIT):
                return {resource.name: await (await self._kind(resource)).probe_successor(resource, held)}
        except Exception as error:
            return {resource.name: unknown(error)}

    async def _measure(self, resources: list[Resource]) -> dict[str, tuple[float, Reading]]:
        try:
            async with asyncio.timeout(_LIST_WAIT):
                readings = await (await self._kind(resources[0])).measure(resources)
        except Exception:
            return {}
        now = self._context.host.clock.now()
        return {name: (now, reading) for name, reading in readings.items()}


def _is_checked_by_http(resource: Resource) -> bool:
    return bool(resource.check.http or (resource.node_check and resource.node_check.http))


def _postgres(kind: BaseAgent) -> "PostgresAgent":
    return cast("PostgresAgent", kind)


def _type_of(resource: Resource) -> type:
    if is_postgres(resource):
        return Postgres
    by_agent = isinstance(resource.run, Role) and resource.primary is not None and resource.primary.by_agent
    return Ocf if by_agent else type(resource.run)


def _by_type(resources: Mapping[str, Resource]) -> list[list[Resource]]:
    groups = defaultdict(list)
    for resource in resources.values():
        groups[_type_of(resource)].append(resource)
    return list(groups.values())


def _tidy(result: ProbeResult) -> ProbeResult:
    return ProbeResult(result.presence, harmless(result.detail), result.births)


def _mean(old: Reading, new: Reading, seconds: float) -> Use:
    def rate(before: float, after: float) -> float:
        return max(0.0, after - before) / seconds

    return Use(rate(old.cpu, new.cpu), new.memory, rate(old.net_rx, new.net_rx), rate(old.net_tx, new.net_tx))
