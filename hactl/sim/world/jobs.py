"""Starts, stops and migrations. Like a real agent's process, a job goes on without the daemon that began it."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from hacore.config.model import Ocf, OnStopFailure, Process, Resource, Role
from hactl.sim.engine.scheduler import SimScheduler
from hactl.sim.scenario.model import Faults
from hactl.sim.scenario.names import host_in, stem_of
from hactl.sim.world.copies import Copies, RunningCopy, replica_for, role_for, service_of
from hactl.sim.world.data import SimData
from hactl.sim.world.network import SimNetwork
from hactl.sim.world.postgres.databases import is_postgres
from hactl.sim.world.troubles import Trouble, Troubles

QUICKEST = 0.01  # Even a job with no time of its own takes this long.
NO_FAULTS = Faults()
ORPHANED = "the wrapper has crashed, so its work may still run"


@dataclass(eq=False)
class SimJob:
    """One start, stop or migration that is under way on a host."""

    host: str
    resource: Resource
    finish: Callable[[], str | None]  # This makes the job take effect, or returns why it failed.
    migration: bool = False
    target: str | None = None  # This is set once the migration has reached its target.
    firm: bool = False  # Nothing cuts this stop short, because an OCF agent or a wrapper runs it.
    outcomes: list[asyncio.Future[str | None]] = field(default_factory=list)


class SimJobs:
    """Runs the jobs of every host, with the scenario's faults. A job outlives its daemon, but not its host."""

    def __init__(
        self,
        scheduler: SimScheduler,
        copies: Copies,
        data: SimData,
        network: SimNetwork,
        troubles: Troubles,
        faults: Mapping[str, Faults],
    ) -> None:
        self.faults = dict(faults)
        self.without_libvirt: set[str] = set()  # libvirt hangs on these hosts.
        self.orphans: list[RunningCopy] = []  # These copies run on after their wrapper has crashed.
        self._scheduler = scheduler
        self._copies = copies
        self._data = data
        self._network = network
        self._troubles = troubles
        self._alive: defaultdict[str, dict[SimJob, None]] = defaultdict(dict)  # The jobs are keyed by host.
        self._half_promoted: list[RunningCopy] = []  # Only a stop shows that these replicas do not lead.
        self._failed_starts: Counter[str] = Counter()
        self._failed_migrations: Counter[str] = Counter()
        self._failed_follows: Counter[str] = Counter()

    def faults_on(self, host: str, name: str) -> Faults:
        faults = self._faults_of(name)
        return faults if faults.on in (None, host) else NO_FAULTS

    def start(self, host: str, resource: Resource) -> SimJob:
        if not self._copies.find(host, resource):
            self._copies.check(RunningCopy(resource, host), "is being started")
        return self.begin(
            SimJob(host, resource, lambda: self._started(host, resource)), self._times(resource).start_time
        )

    def stop(self, host: str, resource: Resource, *, force: bool) -> SimJob:
        if force and isinstance(resource.run, Role):  # Force ends a role by ending its replica.
            return self.stop(host, replica_for(resource, host), force=resource.force)
        copy = self._copies.find(host, resource)
        if force and not resource.force:  # Only the wrapper dies, and its work runs on.
            return self.begin(SimJob(host, resource, lambda: None), 0.0)
        firm = isinstance(service_of(resource), Ocf) or not resource.force
        duration = 0.0 if copy is None or (force and not firm) else self._times(resource).stop_time
        job = next((job for job in self._alive[host] if job.firm and job.resource.name == resource.name), None)
        if firm and duration > resource.stop_timeout:
            self._cannot_stop(host, resource)

        def finish() -> str | None:
            """A firm stop may outlast its copy, and then takes effect on the next."""
            return self._stopped(self._copies.find(host, resource) if firm else copy, resource, force and not firm)

        return job or self.begin(SimJob(host, resource, finish, firm=firm), duration)

    def follow(self, host: str, replica: Resource, primary: str) -> SimJob:
        job = SimJob(host, replica, lambda: self._followed(host, replica, primary))
        return self.begin(job, self._times(replica).follow_time)

    def begin(self, job: SimJob, duration: float) -> SimJob:
        self._alive[job.host][job] = None
        self._scheduler.after(max(duration, QUICKEST), self._finish, job)
        return job

    def heal(self) -> None:
        self.faults.clear()
        while self.orphans:
            self._copies.stop(self.orphans.pop(0), "is stopped by hand")

    def crash(self, copy: RunningCopy) -> None:
        self._data.upset(copy)
        if copy.resource.force or not isinstance(copy.resource.run, Process):
            self._copies.stop(copy, "crashes")
            return
        self.orphans.append(copy)
        for waiter in copy.waiters:
            if not waiter.done():
                waiter.set_result(None)

    def migrate(self, host: str, resource: Resource, target: str) -> SimJob:
        copy = self._copies.find(host, resource)
        job = SimJob(host, resource, lambda: self._migrated(copy, target), migration=True)
        self._alive[host][job] = None

        def connect() -> None:
            """Until now the job has not noticed what became of the target."""
            job.target = target
            possible = copy is not None and self._network.joins(host, target)
            duration = self._times(resource).migrate_time if possible else 0.0
            self._scheduler.after(max(duration, QUICKEST), self._finish, job)

        if wait := self._times(resource).connect_time:
            self._scheduler.after(wait, connect)
        else:
            connect()
        return job

    def is_migrating(self, host: str, name: str) -> bool:
        return any(job.migration and job.resource.name == name for job in self._alive[host])

    def abort(self, host: str, name: str) -> None:
        for job in [job for job in self._alive[host] if job.resource.name == name and not job.firm]:
            self._end(job, "it was aborted")
            copy = (
                self._copies.find(host, replica_for(job.resource, host)) if isinstance(job.resource.run, Role) else None
            )
            if copy and not self._copies.role_on(copy):
                self._half_promoted.append(copy)

    def host_lost(self, host: str) -> None:
        for jobs in self._alive.values():
            for job in [job for job in jobs if host in (job.host, job.target)]:
                self._end(job, f"the connection to {host} was lost")

    def _times(self, resource: Resource) -> Faults:
        return self._faults_of(resource.name)

    def _faults_of(self, name: str) -> Faults:
        return self.faults.get(name) or (self.faults.get(stem_of(name), NO_FAULTS) if host_in(name) else NO_FAULTS)

    def _finish(self, job: SimJob) -> None:
        if job.migration and job.host in self.without_libvirt and job in self._alive[job.host]:
            self._scheduler.after(1.0, self._finish, job)
        elif job in self._alive[job.host]:
            self._end(job, job.finish())

    def _end(self, job: SimJob, failure: str | None) -> None:
        del self._alive[job.host][job]
        for outcome in job.outcomes:
            if not outcome.done():
                outcome.set_result(failure)

    def _started(self, host: str, resource: Resource) -> str | None:
        name, faults = resource.name, self.faults_on(host, resource.name)
        if present := self._copies.find(host, resource):
            if present.remembered:
                present.by_hand = False
                self._data.serve(present)
                self._copies.check(present)
            elif resource.exclusive:
                self._copies.adopt(present)
            return None
        if isinstance(resource.run, Role) and not self._copies.find(host, replica_for(resource, host)):
            return "its replica is not running"
        if isinstance(resource.run, Role) and not self._has_data(host, resource):
            return "it has no data"
        if faults.missing:
            return f"it is not installed on {host}"
        if self._failed_starts[name] < faults.start_failures:
            self._failed_starts[name] += 1
            return "the scenario makes this start fail"
        copy = RunningCopy(resource, host)
        self._copies.start(copy)
        if host_in(name) and faults.remembers_role and self._data.of(name, host).went_down_as_primary:
            self._copies.start(RunningCopy(role_for(resource), host, by_hand=True, remembered=True))
        if faults.crash_after is not None:
            self._scheduler.after(faults.crash_after, self._crash, copy)
        return None

    def _has_data(self, host: str, resource: Resource) -> bool:
        """Only PostgreSQL can be without any."""
        return not is_postgres(resource) or self._data.postgres.server(resource.name, host).has_data

    def _followed(self, host: str, replica: Resource, primary: str) -> str | None:
        copy = self._copies.find(host, replica)
        if copy is None:
            return "it is not running"
        if self._failed_follows[replica.name] < self.faults_on(host, replica.name).follow_failures:
            self._failed_follows[replica.name] += 1
            return "the scenario makes this follow fail"
        if role := self._copies.role_on(copy):
            self._copies.stop(role, f"ends, because it is told to follow {primary}")
        self._data.of(replica.name, host).source = primary
        return None

    def _crash(self, copy: RunningCopy) -> None:
        # The fault may have been mended since.
        if self.faults_on(copy.host, copy.resource.name).crash_after is not None:
            self.crash(copy)

    def _stopped(self, copy: RunningCopy | None, ordered: Resource, force: bool) -> str | None:
        """An edit may have made the resource exclusive since the copy started."""
        if copy is None or not self._copies.runs(copy):
            return None
        if copy in self.orphans:
            self._cannot_stop(copy.host, copy.resource)
            return ORPHANED
        if self.faults_on(copy.host, copy.resource.name).stop_fails:
            self._data.resist(copy)
            if not isinstance(copy.resource.run, Role):  # A stop of the replica can still end the role.
                self._cannot_stop(copy.host, ordered if ordered.exclusive else copy.resource)
            return "the scenario makes this stop fail"
        if not force:
            self._data.flush(copy)
        self._copies.stop(copy, "is stopped by force" if force else "stops")
        return None

    def _cannot_stop(self, host: str, resource: Resource) -> None:
        copy = self._copies.find(host, resource)
        if not resource.exclusive and not (copy and (self._copies.role_on(copy) or copy in self._half_promoted)):
            return
        self._troubles.note(host, Trouble.UNSTOPPABLE)
        if resource.on_stop_failure is OnStopFailure.FENCE:
            self._troubles.begin(host, Trouble.CONDEMNED)

    def _migrated(self, copy: RunningCopy | None, target: str) -> str | None:
        if copy is None or not self._copies.runs(copy):
            return "it is not running here"
        name = copy.resource.name
        if not self._network.joins(copy.host, target):
            return f"{target} cannot be reached"
        if self._copies.find(target, copy.resource):
            return f"it already runs on {target}"
        if self.faults_on(target, name).missing:
            return f"it is not installed on {target}"
        if self._failed_migrations[name] < self.faults_on(copy.host, name).migrate_failures:
            self._failed_migrations[name] += 1
            return "the scenario makes this migration fail"
        self._copies.migrate(copy, target)
        return None
