"""`ocf` resources: whatever an OCF resource agent manages.

A misconfigured agent fails every action, its stop too. Whether that may pass for "stopped" depends on whether the
resource ever ran here, and on what a failed start left behind, so both are kept on record.
"""

import asyncio
import contextlib
import os
from collections import Counter
from collections.abc import Sequence
from enum import StrEnum

from msgspec.structs import replace

from hacore.config.model import CHECK_LEVEL, Check, Ocf, Resource
from hacore.frozen import Frozen
from hacore.host.threads import in_thread
from halrm.agents.base import RUNNING, STOPPED, BaseAgent, run_of, unknown
from halrm.agents.context import AgentContext, file_name
from halrm.agents.jobs import Job, Jobs
from halrm.agents.linux.command import CommandResult, run
from halrm.agents.linux.program import Program
from halrm.agents.ocf import api
from halrm.agents.ocf.api import ACTIVE, MISCONFIGURED, OcfExit, explain
from halrm.agents.ocf.stops import Stops
from halrm.seams import AgentError, Presence, ProbeResult

_RECORDS = "ocf"
_ATTEMPTS = "ocf-start"
_PARALLEL_PROBES = 8


class SinceStop(StrEnum):
    """How far a resource has got on this host since its last stop."""

    NONE = "none"  # It was never started, or the agent refused to start it.
    TRIED = "tried"
    RAN = "ran"


class Attempt(Frozen, frozen=True):
    """A start that is not known to have succeeded. The agent's own monitor may overlook what it spawned."""

    job: Job
    status: int | None = None  # It is None if the start was cut short, or no daemon saw its end.


class OcfAgent(BaseAgent):
    """Calls OCF resource agents, and keeps on record what each resource has done here since its last stop.

    A failed stop passes for "stopped" only if the resource never ran here, and its start has left no process.
    """

    def __init__(self, context: AgentContext) -> None:
        super().__init__(context)
        self._jobs = Jobs(context)
        self._stops = Stops(self._jobs)
        self._confirmed: Counter[str] = Counter()  # This counts each resource's confirmed stops.
        self._watched: set[str] = set()  # These were last seen running while the node did not keep them up.
        self._slots = asyncio.Semaphore(_PARALLEL_PROBES)
        with contextlib.suppress(OSError):
            os.makedirs("/run/resource-agents", exist_ok=True)

    async def probe(self, resource: Resource, *, recurring: bool = True) -> ProbeResult:
        if job := self._jobs.unfinished(resource.name):
            return ProbeResult(Presence.BROKEN, f"an earlier {job.action} has not finished")
        self._stops.forget_outcome(resource.name)  # What is found now counts, and not how an old stop has ended.
        installed = await _installed(resource)
        result = await self._monitor(resource, recurring) if installed else self._without_agent(resource)
        if result.presence is not Presence.RUNNING and (left := await self._left_behind(resource)):
            return ProbeResult(Presence.BROKEN, left)
        return result

    async def probe_many(self, resources: Sequence[Resource]) -> dict[str, ProbeResult]:
        agents = {run_of(resource, Ocf).agent for resource in resources}
        present = await in_thread(lambda: set(filter(api.installed, agents)))
        recorded = set(self.context.host.files.names(self.context.folder(_RECORDS)))
        results = {}
        queue = iter(resources)

        async def work() -> None:
            for resource in queue:
                if run_of(resource, Ocf).agent in present or file_name(resource.name) in recorded:
                    self._watched.discard(resource.name)
                    results[resource.name] = await self._probe_in_time(resource)
                    if results[resource.name].presence is Presence.RUNNING:
                        self._watched.add(resource.name)
                else:
                    results[resource.name] = ProbeResult(Presence.UNFIT, _missing(resource))

        await asyncio.gather(*(work() for _ in range(_PARALLEL_PROBES)))
        return results

    async def probe_successor(self, resource: Resource, held: Resource) -> ProbeResult:
        if not await _installed(resource):
            return ProbeResult(Presence.UNFIT, _missing(resource))
        async with self._slots, asyncio.timeout(_timing(resource).timeout):
            return await self._judge(resource, await self._ask(resource, "monitor"), SinceStop.NONE)

    async def start(self, resource: Resource, token: int) -> None:
        await self._stops.join(resource.name)
        await self._end_job(resource)
        if not await _installed(resource):
            raise AgentError(_missing(resource))
        before = self._history(resource)
        if before is SinceStop.NONE:
            self._remember(resource, SinceStop.TRIED)
        outcome = await self._run_start(resource, token)
        if outcome.status in ACTIVE:
            self._remember(resource, SinceStop.RAN)
            return
        if attempt := self._attempt(resource):
            self.context.write(_ATTEMPTS, resource.name, replace(attempt, status=outcome.status))
            if outcome.status in MISCONFIGURED and before is SinceStop.NONE and not await self._left_behind(resource):
                self._remember(resource, SinceStop.NONE)
        raise AgentError(explain(run_of(resource, Ocf), "start", outcome))

    async def stop(self, resource: Resource) -> None:
        outcome = await self._stops.join(resource.name)
        if outcome is None:
            await self._end_job(resource)
            if await _installed(resource):
                told = max(resource.stop_timeout, api.LEAST_STOP_TIMEOUT)
                outcome = await self._stops.run(resource.name, _command(resource, "stop"), self._env(resource, told))
            elif self._history(resource) is not SinceStop.NONE:
                raise AgentError(self._without_agent(resource).detail)
        if outcome is not None and outcome.status != OcfExit.SUCCESS:
            failure = explain(run_of(resource, Ocf), "stop", outcome)
            if left := await self._left_behind(resource):
                raise AgentError(f"{failure}; {left}")
            if not await self._never_ran(resource, outcome):
                raise AgentError(failure)
        elif attempt := self._attempt(resource):
            await self._jobs.kill_remains(attempt.job)
        self._confirmed[resource.name] += 1
        self._remember(resource, SinceStop.NONE)
        self.context.close_output(resource.name)

    async def abort(self, resource: Resource) -> None:
        await self._end_job(resource)

    async def _end_job(self, resource: Resource) -> None:
        if not self._stops.under_way(resource.name):
            await self._jobs.end(resource.name)

    async def _probe_in_time(self, resource: Resource) -> ProbeResult:
        try:
            async with self._slots, asyncio.timeout(_timing(resource).timeout):
                return await self.probe(resource, recurring=False)
        except Exception as error:
            return unknown(error)

    async def _monitor(self, resource: Resource, recurring: bool) -> ProbeResult:
        history, stops = self._history(resource), self._confirmed[resource.name]
        # An adoption begins with a probe, since only then do some agents note who is the primary, or set their score.
        is_probe = history is not SinceStop.RAN or resource.name in self._watched
        self._watched.discard(resource.name)
        interval = 0 if is_probe else _timing(resource).interval
        level = run_of(resource, Ocf).params.get(CHECK_LEVEL, "") if recurring and interval else ""
        outcome = await self._ask(resource, "monitor", interval, level)
        if level and outcome.status == OcfExit.NOT_RUNNING:
            # Some agents, such as proftpd, give this answer for a service that runs but fails the deeper test.
            outcome = await self._ask(resource, "monitor", interval)
            if outcome.status in ACTIVE:
                return ProbeResult(Presence.BROKEN, f"it runs, but fails its monitor at {CHECK_LEVEL} {level}")
        if outcome.status in ACTIVE and stops == self._confirmed[resource.name]:
            self.context.output(resource.name).follow()
            if history is not SinceStop.RAN:
                self._remember(resource, SinceStop.RAN)
        return await self._judge(resource, outcome, history)

    async def _judge(self, resource: Resource, outcome: CommandResult, history: SinceStop) -> ProbeResult:
        detail = explain(run_of(resource, Ocf), "monitor", outcome)
        if outcome.status in ACTIVE:
            return RUNNING if outcome.status == OcfExit.SUCCESS else ProbeResult(Presence.RUNNING, detail)
        if outcome.status == OcfExit.NOT_RUNNING:
            return STOPPED if history is SinceStop.NONE else ProbeResult(Presence.STOPPED, detail)
        if outcome.status is None or outcome.status < 0:
            return ProbeResult(Presence.UNKNOWN, detail)
        if outcome.status == OcfExit.FAILED_PROMOTED:
            return ProbeResult(Presence.BROKEN, detail)
        if history is SinceStop.NONE and await self._misconfigured(resource, outcome):
            # What it lacks may come with what it requires, such as a file on a mount.
            return ProbeResult(Presence.STOPPED if resource.requires or resource.after else Presence.UNFIT, detail)
        return ProbeResult(Presence.BROKEN, detail)

    async def _left_behind(self, resource: Resource) -> str:
        """Describes what a start that did not succeed has left running, or returns an empty string."""
        attempt = self._attempt(resource)
        left = await self._jobs.remains(attempt.job) if attempt else []
        if not left:
            return ""
        more = f" and {len(left) - 1} more" if len(left) > 1 else ""
        return f"its failed start left process {min(entry.pid for entry in left)}{more} running"

    async def _never_ran(self, resource: Resource, stop: CommandResult) -> bool:
        """Tells whether the resource is known not to have run here.

        It is asked after a failed stop that left no process.
        """
        history, attempt = self._history(resource), self._attempt(resource)
        if history is SinceStop.RAN:
            return False
        monitor = await self._ask(resource, "monitor")
        if monitor.status in ACTIVE:
            self._remember(resource, SinceStop.RAN)
            return False
        refused = stop.status in MISCONFIGURED
        if history is SinceStop.NONE or (attempt is not None and attempt.status in MISCONFIGURED):
            return monitor.status == OcfExit.NOT_RUNNING or refused or await self._misconfigured(resource, monitor)
        # A start that was cut short may have asked another daemon for work, which no monitor sees yet.
        gave_up = attempt is not None and attempt.status is not None and attempt.status > 0
        return (gave_up and monitor.status == OcfExit.NOT_RUNNING) or (refused and await self._invalid(resource))

    async def _misconfigured(self, resource: Resource, monitor: CommandResult) -> bool:
        return monitor.status in (*MISCONFIGURED, OcfExit.NOT_IMPLEMENTED) or await self._invalid(resource)

    async def _invalid(self, resource: Resource) -> bool:
        return (await self._ask(resource, "validate-all")).status in MISCONFIGURED

    async def _ask(self, resource: Resource, action: str, interval: float = 0.0, level: str = "") -> CommandResult:
        env = self._env(resource, _timing(resource).timeout, interval)
        if level:  # The first release passed it only under the second name, so an agent may rely on that.
            env |= {CHECK_LEVEL: level, f"OCF_RESKEY_{CHECK_LEVEL}": level}
        return await run(Program(_command(resource, action), env))

    async def _run_start(self, resource: Resource, token: int) -> CommandResult:
        def record(job: Job) -> None:
            self.context.write(_ATTEMPTS, resource.name, Attempt(job))

        env = self._env(resource, resource.start_timeout) | {"HA_TOKEN": str(token)}
        try:
            return await self._jobs.run(
                resource.name, "start", _command(resource, "start"), env, scope=True, before=record
            )
        except asyncio.CancelledError:
            self._jobs.cut(resource.name)
            raise

    def _env(self, resource: Resource, timeout: float, interval: float = 0.0) -> dict[str, str]:
        how = run_of(resource, Ocf)
        env = api.environment(resource.name, how, timeout, interval) | self.context.tool_variables(resource)
        return env | self.context.variables(resource)

    def _without_agent(self, resource: Resource) -> ProbeResult:
        if self._history(resource) is SinceStop.NONE:
            return ProbeResult(Presence.UNFIT, _missing(resource))
        return ProbeResult(Presence.UNKNOWN, f"it was started here, but {_missing(resource)} any more")

    def _history(self, resource: Resource) -> SinceStop:
        return self.context.read(_RECORDS, resource.name, SinceStop) or SinceStop.NONE

    def _remember(self, resource: Resource, history: SinceStop) -> None:
        if history is SinceStop.NONE:
            self.context.remove(_RECORDS, resource.name)
        else:
            self.context.write(_RECORDS, resource.name, history)
        if history is not SinceStop.TRIED:
            self.context.remove(_ATTEMPTS, resource.name)

    def _attempt(self, resource: Resource) -> Attempt | None:
        return self.context.read(_ATTEMPTS, resource.name, Attempt)


async def _installed(resource: Resource) -> bool:
    return await in_thread(lambda: api.installed(run_of(resource, Ocf).agent))


def _command(resource: Resource, action: str) -> list[str]:
    return [api.path_of(run_of(resource, Ocf).agent), action]


def _missing(resource: Resource) -> str:
    return f"the agent {api.path_of(run_of(resource, Ocf).agent)} is not installed"


def _timing(resource: Resource) -> Check:
    return Check() if resource.check.tests_health else resource.check
