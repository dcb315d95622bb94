"""The agent seam, for resources of every type."""

import asyncio
from collections.abc import Mapping

from hacore.config.model import Ocf, OnStopFailure, Resource, Vm
from hacore.records.nodes import Use
from hactl.sim.engine.process import SimProcess
from hactl.sim.world.copies import thing_of
from hactl.sim.world.environment import Environment
from hactl.sim.world.jobs import ORPHANED, SimJob
from hactl.sim.world.troubles import Trouble
from halrm.seams import AgentError, Presence, ProbeResult

LOOK = 0.002  # A probe's answer is this old when it arrives.
POLLED = (Ocf, Vm)

RUNNING = ProbeResult(Presence.RUNNING)
STOPPED = ProbeResult(Presence.STOPPED)
UNKNOWN = ProbeResult(Presence.UNKNOWN, "the scenario has switched this host's monitors off")
MISSING = ProbeResult(Presence.UNFIT, "it is not installed on this host")


class SimAgent:
    """One halrm process's agent. It keeps no copies of its own, so what it started outlives the process."""

    def __init__(self, world: Environment, host: str, process: SimProcess) -> None:
        self._world = world
        self._copies = world.copies
        self._jobs = world.jobs
        self._host = host
        self._process = process
        self._known: Mapping[str, Resource] = {}

    def belong_to(self, cluster_uid: str) -> None:
        pass

    def know(self, resources: Mapping[str, Resource]) -> None:
        self._known = resources

    async def probe(self, resource: Resource) -> ProbeResult:
        self._process.check_alive()
        copy = self._copies.find(self._host, resource)
        if copy and resource.name in self._known and copy.resource.name not in self._known:
            self._copies.rename(copy, resource)
        finding = self._finding(resource)
        await asyncio.sleep(LOOK)
        return finding

    async def probe_many(self, resources: Mapping[str, Resource]) -> dict[str, ProbeResult]:
        self._process.check_alive()
        findings = {name: self._finding(resources[name]) for name in self._maybe_running(resources)}
        await asyncio.sleep(LOOK)
        return {name: finding for name, finding in findings.items() if finding is not STOPPED}

    async def changed(self, resource: Resource) -> None:
        self._process.check_alive()
        ended: asyncio.Future[None] = self._process.create_future()
        if not isinstance(resource.run, POLLED):
            copy = self._copies.find(self._host, resource)
            if copy is None or copy in self._jobs.orphans:
                return await asyncio.sleep(LOOK)
            copy.waiters = [*(waiter for waiter in copy.waiters if not waiter.done()), ended]
        return await ended

    async def start(self, resource: Resource, token: int) -> None:
        self._process.check_alive()
        await self._follow(self._jobs.start(self._host, resource))

    async def stop(self, resource: Resource) -> None:
        self._process.check_alive()
        await self._follow(self._jobs.stop(self._host, resource, force=False))

    async def kill(self, resource: Resource) -> None:
        self._process.check_alive()
        await self._follow(self._jobs.stop(self._host, resource, force=True))

    async def abort(self, resource: Resource) -> None:
        self._process.check_alive()
        if self._host in self._jobs.without_libvirt and self._jobs.is_migrating(self._host, resource.name):
            self._world.troubles.note(self._host, Trouble.UNSTOPPABLE)
            if resource.on_stop_failure is OnStopFailure.FENCE:
                self._world.troubles.begin(self._host, Trouble.CONDEMNED)
            raise AgentError("libvirt does not answer")
        self._jobs.abort(self._host, resource.name)
        await asyncio.sleep(LOOK)

    async def migrate(self, resource: Resource, target: str) -> None:
        self._process.check_alive()
        if not isinstance(resource.run, Vm):
            raise AgentError("only a vm can migrate live")
        await self._follow(self._jobs.migrate(self._host, resource, target))

    async def check(self, resource: Resource) -> None:
        self._process.check_alive()
        await asyncio.sleep(LOOK)
        copy = self._copies.find(self._host, resource)
        if copy is None:
            raise AgentError("it is not running")
        if copy.hung:
            raise AgentError("it does not answer")

    async def size(self, resources: Mapping[str, Resource]) -> dict[str, Use]:
        """A simulated guest is only as large as its config says."""
        return {}

    async def use(self, resources: Mapping[str, Resource]) -> dict[str, Use]:
        self._process.check_alive()
        names = (copy.resource.name for copy in self._copies.on(self._host))
        return {name: self._world.usage.get(name, Use()) for name in names if name in resources}

    def _finding(self, resource: Resource) -> ProbeResult:
        if self._host in self._world.monitors_off:
            return UNKNOWN
        if copy := self._copies.find(self._host, resource):
            return ProbeResult(Presence.BROKEN, ORPHANED) if copy in self._jobs.orphans else RUNNING
        return MISSING if self._jobs.faults_on(self._host, resource.name).missing else STOPPED

    def _maybe_running(self, resources: Mapping[str, Resource]) -> list[str]:
        """Returns the resources that may not be stopped. It avoids a pass over a large config where it can."""
        here = [copy.resource for copy in self._copies.on(self._host)]
        if self._host in self._world.monitors_off or any(
            each.name not in resources or thing_of(resources[each.name]) != thing_of(each) for each in here
        ):
            return list(resources)
        return [each.name for each in here] + [name for name in self._jobs.faults if name in resources]

    async def _follow(self, job: SimJob) -> None:
        outcome: asyncio.Future[str | None] = self._process.create_future()
        job.outcomes.append(outcome)
        if failure := await outcome:
            raise AgentError(failure)
