"""Starts, stops and migrations. Like a real agent's process, a job goes on without the daemon that began it."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from hacore.config.model import Ocf, OnStopFailure, Process, Resource
from hactl.sim.engine.scheduler import SimScheduler
from hactl.sim.scenario.model import Faults
from hactl.sim.world.copies import Copies, RunningCopy
from hactl.sim.world.network import SimNetwork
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
        network: SimNetwork,
        troubles: Troubles,
        faults: Mapping[str, Faults],
    ) -> None:
        self.faults = dict(faults)
        self.without_libvirt: set[str] = set()  # libvirt hangs on these hosts.
        self.orphans: list[RunningCopy] = []  # These copies run on after their wrapper has crashed.
        self._scheduler = scheduler
        self._copies = copies
        self._network = network
        self._troubles = troubles
        self._alive: defaultdict[str, dict[SimJob, None]] = defaultdict(dict)  # The jobs are keyed by host.
        self._failed_starts: Counter[str] = Counter()
        self._failed_migrations: Counter[str] = Counter()

    def faults_on(self, host: str, name: str) -> Faults:
        faults = self.faults.get(name, NO_FAULTS)
        return faults if faults.on in (None, host) else NO_FAULTS

    def start(self, host: str, resource: Resource) -> SimJob:
        if not self._copies.find(host, resource):
            self._copies.check(RunningCopy(resource, host), "is being started")
        return self._begin(
            SimJob(host, resource, lambda: self._started(host, resource)), self._times(resource).start_time
        )

    def stop(self, host: str, resource: Resource, *, force: bool) -> SimJob:
        copy = self._copies.find(host, resource)
        if force and not resource.force:  # Only the wrapper dies, and its work runs on.
            return self._begin(SimJob(host, resource, lambda: None), 0.0)
        firm = isinstance(resource.run, Ocf) or not resource.force
        duration = 0.0 if copy is None or (force and not firm) else self._times(resource).stop_time
        job = next((job for job in self._alive[host] if job.firm and job.resource.name == resource.name), None)
        if firm and duration > resource.stop_timeout:
            self._cannot_stop(host, resource)
        return job or self._begin(
            SimJob(host, resource, lambda: self._stopped(copy, force and not firm), firm=firm), duration
        )

    def heal(self) -> None:
        self.faults.clear()
        while self.orphans:
            self._copies.stop(self.orphans.pop(0), "is stopped by hand")

    def crash(self, copy: RunningCopy) -> None:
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

    def host_lost(self, host: str) -> None:
        for jobs in self._alive.values():
            for job in [job for job in jobs if host in (job.host, job.target)]:
                self._end(job, f"the connection to {host} was lost")

    def _times(self, resource: Resource) -> Faults:
        return self.faults.get(resource.name, NO_FAULTS)

    def _begin(self, job: SimJob, duration: float) -> SimJob:
        self._alive[job.host][job] = None
        self._scheduler.after(max(duration, QUICKEST), self._finish, job)
        return job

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
            self._copies.adopt(present)
            return None
        if faults.missing:
            return f"it is not installed on {host}"
        if self._failed_starts[name] < faults.start_failures:
            self._failed_starts[name] += 1
            return "the scenario makes this start fail"
        copy = RunningCopy(resource, host)
        self._copies.start(copy)
        if faults.crash_after is not None:
            self._scheduler.after(faults.crash_after, self._crash, copy)
        return None

    def _crash(self, copy: RunningCopy) -> None:
        # The fault may have been mended since.
        if self.faults_on(copy.host, copy.resource.name).crash_after is not None:
            self.crash(copy)

    def _stopped(self, copy: RunningCopy | None, force: bool) -> str | None:
        if copy is None or not self._copies.runs(copy):
            return None
        if copy in self.orphans:
            self._cannot_stop(copy.host, copy.resource)
            return ORPHANED
        if self.faults_on(copy.host, copy.resource.name).stop_fails:
            self._cannot_stop(copy.host, copy.resource)
            return "the scenario makes this stop fail"
        self._copies.stop(copy, "is stopped by force" if force else "stops")
        return None

    def _cannot_stop(self, host: str, resource: Resource) -> None:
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
