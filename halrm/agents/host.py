"""The real agent, behind the seam `halrm.seams.Agent`."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from importlib import import_module

from hacore.config.model import Ip, Ocf, Process, Resource, SystemdUnit, Vm
from hacore.host.logging import harmless
from hacore.host.seams import Host
from hacore.host.threads import in_thread
from hacore.records.nodes import Use
from halrm.agents.base import BaseAgent, Reading, reason_of, unknown
from halrm.agents.context import AgentContext
from halrm.agents.health.checks import check
from halrm.agents.linux.program import prepare_to_be_a_parent
from halrm.agents.process.agent import ProcessAgent
from halrm.seams import AgentError, Presence, ProbeResult

# These agents are loaded when they are first needed, because their libraries are large.
_KINDS = {
    SystemdUnit: ("systemd", "SystemdAgent"),
    Ip: ("ip", "IpAgent"),
    Ocf: ("ocf", "OcfAgent"),
    Vm: ("vm", "VmAgent"),
}
_LIST_WAIT = 30.0


class HostAgent:
    """Hands each resource to the agent of its type, and lets no failure pass for a stop.

    Whatever a probe raises becomes "cannot tell", and whatever an action raises becomes an AgentError.
    """

    def __init__(self, host: Host) -> None:
        prepare_to_be_a_parent()
        self._context = AgentContext(host)
        self._kinds: dict[type, BaseAgent] = {Process: ProcessAgent(self._context)}
        self._readings: dict[str, tuple[float, Reading]] = {}

    def belong_to(self, cluster_uid: str) -> None:
        self._context.cluster = cluster_uid

    def know(self, resources: Mapping[str, Resource]) -> None:
        self._context.known = resources

    async def probe(self, resource: Resource) -> ProbeResult:
        try:
            return _tidy(await (await self._kind(resource)).probe(resource))
        except Exception as error:
            return _tidy(unknown(error))

    async def probe_many(self, resources: Mapping[str, Resource]) -> dict[str, ProbeResult]:
        parts = await asyncio.gather(*map(self._probe_many, _by_type(resources)))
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
            await asyncio.sleep(1)  # The probe that follows says what is wrong.

    async def start(self, resource: Resource, token: int) -> None:
        self._readings.pop(resource.name, None)
        async with self._acting(resource) as kind:
            await kind.start(resource, token)

    async def stop(self, resource: Resource) -> None:
        async with self._acting(resource) as kind:
            await kind.stop(resource)

    async def kill(self, resource: Resource) -> None:
        async with self._acting(resource) as kind:
            await kind.kill(resource)

    async def abort(self, resource: Resource) -> None:
        async with self._acting(resource) as kind:
            await kind.abort(resource)

    async def migrate(self, resource: Resource, target: str) -> None:
        async with self._acting(resource) as kind:
            await kind.migrate(resource, target)

    async def check(self, resource: Resource) -> None:
        async with self._acting(resource):
            await check(resource, self._context.variables(resource))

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
        key = type(resource.run)
        if key not in self._kinds:
            name, agent = _KINDS[key]
            module = await in_thread(lambda: import_module(f"halrm.agents.{name}.agent"))
            if key not in self._kinds:
                self._kinds[key] = getattr(module, agent)(self._context)
        return self._kinds[key]

    @contextlib.asynccontextmanager
    async def _acting(self, resource: Resource) -> AsyncIterator[BaseAgent]:
        try:
            yield await self._kind(resource)
        except Exception as error:
            raise AgentError(harmless(reason_of(error))) from error

    async def _probe_many(self, resources: list[Resource]) -> dict[str, ProbeResult]:
        try:
            async with asyncio.timeout(None if isinstance(resources[0].run, Ocf) else _LIST_WAIT):
                return await (await self._kind(resources[0])).probe_many(resources)
        except Exception as error:
            return dict.fromkeys((resource.name for resource in resources), unknown(error))

    async def _measure(self, resources: list[Resource]) -> dict[str, tuple[float, Reading]]:
        try:
            async with asyncio.timeout(_LIST_WAIT):
                readings = await (await self._kind(resources[0])).measure(resources)
        except Exception:
            return {}
        now = self._context.host.clock.now()
        return {name: (now, reading) for name, reading in readings.items()}


def _by_type(resources: Mapping[str, Resource]) -> list[list[Resource]]:
    groups = defaultdict(list)
    for resource in resources.values():
        groups[type(resource.run)].append(resource)
    return list(groups.values())


def _tidy(result: ProbeResult) -> ProbeResult:
    return ProbeResult(result.presence, harmless(result.detail))


def _mean(old: Reading, new: Reading, seconds: float) -> Use:
    def rate(before: float, after: float) -> float:
        return max(0.0, after - before) / seconds

    return Use(rate(old.cpu, new.cpu), new.memory, rate(old.net_rx, new.net_rx), rate(old.net_tx, new.net_tx))
