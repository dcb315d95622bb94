"""The agent seam, for resources of every type."""

import asyncio
from collections.abc import Mapping

from msgspec.structs import asdict

from hacore.config.model import Ip, Ocf, OnStopFailure, Resource, Role, Vm
from hacore.records.nodes import Use
from hacore.records.notices import Notice
from hacore.records.replication import Lead
from hactl.sim.engine.process import SimProcess
from hactl.sim.history import Voice
from hactl.sim.scenario.names import stem_of
from hactl.sim.world.copies import thing_of
from hactl.sim.world.environment import CheckOutcome, Environment
from hactl.sim.world.jobs import ORPHANED, SimJob
from hactl.sim.world.postgres.databases import is_postgres
from hactl.sim.world.postgres_agent import SimPostgresAgent
from hactl.sim.world.scores import SimScores
from hactl.sim.world.troubles import Trouble
from halrm.seams import AgentError, Presence, ProbeResult, Senders

LOOK = 0.002  # A probe's answer is this old when it arrives.
POLLED = (Ocf, Vm, Role)

RUNNING = ProbeResult(Presence.RUNNING)
STOPPED = ProbeResult(Presence.STOPPED)
UNKNOWN = ProbeResult(Presence.UNKNOWN, "the scenario has switched this host's monitors off")
MISSING = ProbeResult(Presence.UNFIT, "it is not installed on this host")
NO_CARRIER = "its link has no carrier"


class SimAgent:
    """One halrm process's agent. It keeps no copies of its own, so what it started outlives the process."""

    def __init__(self, world: Environment, host: str, process: SimProcess, scores: SimScores) -> None:
        self._scores = scores
        self._world = world
        self._copies = world.copies
        self._jobs = world.jobs
        self._host = host
        self._process = process
        self._postgres = SimPostgresAgent(world, host, self._outcome_of)
        self._known: Mapping[str, Resource] = {}
        self._link_news: asyncio.Future[None] = process.create_future()

    def belong_to(self, cluster_uid: str) -> None:
        pass

    def know(self, resources: Mapping[str, Resource]) -> None:
        self._known = resources

    async def probe(self, resource: Resource) -> ProbeResult:
        self._process.check_alive()
        copy = self._copies.find(self._host, resource)
        if copy and resource.name in self._known and copy.resource.name not in self._known:
            self._copies.rename(copy, resource)
        await self._scores.update(resource)
        finding = self._finding(resource)
        await asyncio.sleep(LOOK)
        return finding

    async def probe_many(self, resources: Mapping[str, Resource]) -> dict[str, ProbeResult]:
        self._process.check_alive()
        findings = {name: self._finding(resources[name]) for name in self._maybe_running(resources)}
        for name, finding in findings.items():
            if finding.presence is Presence.RUNNING:
                await self._scores.update(resources[name])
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
        await self._outcome_of(self._jobs.start(self._host, resource))
        await self._scores.update(resource)

    async def stop(self, resource: Resource) -> None:
        self._process.check_alive()
        await self._outcome_of(self._jobs.stop(self._host, resource, force=False))
        await self._scores.update(resource)

    async def kill(self, resource: Resource) -> None:
        self._process.check_alive()
        await self._outcome_of(self._jobs.stop(self._host, resource, force=True))
        await self._scores.update(resource)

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
        await self._outcome_of(self._jobs.migrate(self._host, resource, target))

    async def load_http(self) -> None:
        self._process.check_alive()

    async def check(self, resource: Resource) -> None:
        self._process.check_alive()
        await asyncio.sleep(LOOK)
        outcome = self._world.checks.get(self._host)
        if outcome is CheckOutcome.HANG:
            await self._process.create_future()
        if outcome is CheckOutcome.FAIL:
            raise AgentError("the scenario makes this host's checks fail")
        if resource.check is resource.node_check:  # A node check needs no running copy.
            return
        copy = self._copies.find(self._host, resource)
        if copy is None:
            raise AgentError("it is not running")
        if copy.hung:
            raise AgentError("it does not answer")

    async def position(self, replica: Resource, *, final: bool) -> tuple[int, ...]:
        self._process.check_alive()
        if is_postgres(replica):
            return await self._postgres.position(replica, final=final)
        self._world.data.on_duty(stem_of(replica.name), self._host)
        data = self._world.data.of(replica.name, self._host)
        running, position = self._copies.find(self._host, replica), data.writes.position
        await asyncio.sleep(LOOK)
        if running is None or running.hung:
            raise AgentError("it does not answer")
        if data.garbled:
            raise AgentError('it printed "garbage", which is no position')
        return position

    async def follow(self, replica: Resource, primary: str, address: str) -> None:
        self._process.check_alive()
        if is_postgres(replica):
            await self._postgres.follow(replica, primary)
        else:
            self._world.data.on_duty(stem_of(replica.name), self._host)
            await self._outcome_of(self._jobs.follow(self._host, replica, primary))

    async def why_astray(self, replica: Resource) -> str:
        self._process.check_alive()
        return await self._postgres.why_astray(replica)

    async def lead(self, replica: Resource, term: int, lead: Lead) -> Senders:
        self._process.check_alive()
        return await self._postgres.lead(replica, term, lead)

    async def set_aside(self, replica: Resource, primary: str, address: str) -> None:
        self._process.check_alive()
        await self._postgres.set_aside(replica, primary)

    def brief(self, replica: Resource, notice: Notice | None) -> None:
        pass

    async def listens(self, replica: Resource) -> bool:
        """A simulated agent takes notifications if it has the parameter `notify`. They hang when checks do."""
        return isinstance(replica.run, Ocf) and "notify" in replica.run.params

    async def notify(self, replica: Resource, notice: Notice) -> None:
        self._process.check_alive()
        plan = ", ".join(f"{kind} {' '.join(nodes)}" for kind, nodes in asdict(notice.transition).items() if nodes)
        self._world.history.say(
            Voice.DETAIL, self._host, f"{replica.name} is told {notice.stage}-{notice.operation}: {plan}"
        )
        if self._world.checks.get(self._host) is CheckOutcome.HANG:
            await self._process.create_future()
        await asyncio.sleep(LOOK)

    async def link_faults(self, resources: Mapping[str, Resource]) -> dict[str, str]:
        self._process.check_alive()
        if self._world.link_news.get(self._host) is not self._link_news:
            self._link_news = self._world.link_news[self._host] = self._process.create_future()
        faults = {name: why for name, each in resources.items() if (why := self._link_fault(each))}
        await asyncio.sleep(LOOK)
        return faults

    async def links_changed(self) -> None:
        await asyncio.shield(self._link_news)

    async def announce(self, resource: Resource) -> None:
        self._process.check_alive()
        if isinstance(resource.run, Ip):
            self._world.history.say(Voice.DETAIL, self._host, f"{resource.name} is announced again")

    async def size(self, resources: Mapping[str, Resource]) -> dict[str, Use]:
        """A simulated guest is only as large as its config says."""
        return {}

    async def use(self, resources: Mapping[str, Resource]) -> dict[str, Use]:
        self._process.check_alive()
        names = (copy.resource.name for copy in self._copies.on(self._host))
        return {name: self._world.usage.get(name, Use()) for name in names if name in resources}

    def _link_fault(self, resource: Resource) -> str:
        if not isinstance(resource.run, Ip):
            return ""
        if self._jobs.faults_on(self._host, resource.name).missing:  # What an address can lack is its link.
            return MISSING.detail
        return NO_CARRIER if self._host in self._world.without_carrier else ""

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
        faulty = (name for written in self._jobs.faults for name in (written, f"{written}@{self._host}"))
        return [each.name for each in here] + [name for name in faulty if name in resources]

    async def _outcome_of(self, job: SimJob) -> None:
        outcome: asyncio.Future[str | None] = self._process.create_future()
        job.outcomes.append(outcome)
        if failure := await outcome:
            raise AgentError(failure)
