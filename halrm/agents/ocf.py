"""`ocf` resources: whatever an OCF resource agent manages.

A misconfigured agent fails every action, its stop too. Whether that may pass for "stopped" depends on whether the
resource ever ran here, so that is kept on record.
"""

import asyncio
import contextlib
import os
from collections import Counter
from collections.abc import Sequence
from enum import StrEnum

from hacore.config.model import Check, Ocf, Resource
from hacore.host.threads import in_thread
from halrm.agents import ocf_api
from halrm.agents.jobs import Jobs
from halrm.agents.kind import RUNNING, STOPPED, Kind, run_of, unknown
from halrm.agents.linux.command import Outcome, run
from halrm.agents.linux.program import Program
from halrm.agents.ocf_api import ACTIVE, MISCONFIGURED, Exit, explain
from halrm.agents.site import Site, file_name
from halrm.seams import AgentError, Finding, Presence

_RECORDS = "ocf"
_PARALLEL_PROBES = 8


class History(StrEnum):
    """Since its last stop."""

    NONE = "none"  # never started, or the agent refused to
    TRIED = "tried"
    RAN = "ran"


class OcfAgent(Kind):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._jobs = Jobs(site)
        self._stops: Counter[str] = Counter()
        self._slots = asyncio.Semaphore(_PARALLEL_PROBES)
        with contextlib.suppress(OSError):
            os.makedirs("/run/resource-agents", exist_ok=True)

    async def probe(self, resource: Resource) -> Finding:
        if job := self._jobs.unfinished(resource.name):
            return Finding(Presence.BROKEN, f"an earlier {job.action} has not finished")
        return await self._monitor(resource) if await _installed(resource) else self._without_agent(resource)

    async def survey(self, resources: Sequence[Resource]) -> dict[str, Finding]:
        agents = {run_of(resource, Ocf).agent for resource in resources}
        present = await in_thread(lambda: set(filter(ocf_api.installed, agents)))
        recorded = set(self.site.host.files.names(self.site.folder(_RECORDS)))
        findings = {}
        queue = iter(resources)

        async def work() -> None:
            for resource in queue:
                if run_of(resource, Ocf).agent in present or file_name(resource.name) in recorded:
                    findings[resource.name] = await self._probe_in_time(resource)
                else:
                    findings[resource.name] = Finding(Presence.UNFIT, _missing(resource))

        await asyncio.gather(*(work() for _ in range(_PARALLEL_PROBES)))
        return findings

    async def start(self, resource: Resource, token: int) -> None:
        await self.abort(resource)
        if not await _installed(resource):
            raise AgentError(_missing(resource))
        before = self._history(resource)
        if before is History.NONE:
            self._remember(resource, History.TRIED)
        outcome = await self._act(resource, "start", resource.start_timeout, {"HA_TOKEN": str(token)})
        if outcome.status in ACTIVE:
            self._remember(resource, History.RAN)
            return
        if outcome.status in MISCONFIGURED and before is History.NONE:
            self._remember(resource, History.NONE)
        raise AgentError(explain(run_of(resource, Ocf), "start", outcome))

    async def stop(self, resource: Resource) -> None:
        await self.abort(resource)
        if await _installed(resource):
            outcome = await self._act(resource, "stop", resource.stop_timeout, {})
            if outcome.status != Exit.SUCCESS and not await self._never_ran(resource, outcome):
                raise AgentError(explain(run_of(resource, Ocf), "stop", outcome))
        elif self._history(resource) is not History.NONE:
            raise AgentError(self._without_agent(resource).detail)
        self._stops[resource.name] += 1
        self._remember(resource, History.NONE)
        self.site.close_output(resource.name)

    async def abort(self, resource: Resource) -> None:
        await self._jobs.end(resource.name)

    async def _probe_in_time(self, resource: Resource) -> Finding:
        try:
            async with self._slots, asyncio.timeout(_timing(resource).timeout):
                return await self.probe(resource)
        except Exception as error:
            return unknown(error)

    async def _monitor(self, resource: Resource) -> Finding:
        history, stops = self._history(resource), self._stops[resource.name]
        outcome = await self._ask(resource, "monitor", _timing(resource).interval if history is History.RAN else 0)
        detail = explain(run_of(resource, Ocf), "monitor", outcome)
        if outcome.status in ACTIVE:
            if stops == self._stops[resource.name]:
                self.site.output(resource.name).follow()
                if history is not History.RAN:
                    self._remember(resource, History.RAN)
            return RUNNING if outcome.status == Exit.SUCCESS else Finding(Presence.RUNNING, detail)
        if outcome.status == Exit.NOT_RUNNING:
            return STOPPED if history is History.NONE else Finding(Presence.STOPPED, detail)
        if outcome.status is None or outcome.status < 0:
            return Finding(Presence.UNKNOWN, detail)
        if history is History.NONE and await self._misconfigured(resource, outcome):
            # What it lacks may come with what it requires, such as a file on a mount.
            return Finding(Presence.STOPPED if resource.requires or resource.after else Presence.UNFIT, detail)
        return Finding(Presence.BROKEN, detail)

    async def _never_ran(self, resource: Resource, stop: Outcome) -> bool:
        """After a failed stop."""
        history = self._history(resource)
        if history is History.RAN:
            return False
        monitor = await self._ask(resource, "monitor")
        if monitor.status in ACTIVE:
            self._remember(resource, History.RAN)
            return False
        if monitor.status == Exit.NOT_RUNNING:
            return True
        return history is History.NONE and (
            stop.status in MISCONFIGURED or await self._misconfigured(resource, monitor)
        )

    async def _misconfigured(self, resource: Resource, monitor: Outcome) -> bool:
        if monitor.status in (*MISCONFIGURED, Exit.NOT_IMPLEMENTED):
            return True
        return (await self._ask(resource, "validate-all")).status in MISCONFIGURED

    async def _ask(self, resource: Resource, action: str, interval: float = 0.0) -> Outcome:
        how = run_of(resource, Ocf)
        env = ocf_api.environment(resource.name, how, _timing(resource).timeout, interval)
        return await run(Program([ocf_api.path_of(how.agent), action], env | self.site.variables(resource)))

    async def _act(self, resource: Resource, action: str, timeout: float, more: dict[str, str]) -> Outcome:
        how = run_of(resource, Ocf)
        env = ocf_api.environment(resource.name, how, timeout) | self.site.variables(resource) | more
        command = [ocf_api.path_of(how.agent), action]
        try:
            return await self._jobs.run(resource.name, action, command, env, scope=action == "start")
        except asyncio.CancelledError:
            self._jobs.cut(resource.name)
            raise

    def _without_agent(self, resource: Resource) -> Finding:
        if self._history(resource) is History.NONE:
            return Finding(Presence.UNFIT, _missing(resource))
        return Finding(Presence.UNKNOWN, f"it was started here, but {_missing(resource)} any more")

    def _history(self, resource: Resource) -> History:
        return self.site.read(_RECORDS, resource.name, History) or History.NONE

    def _remember(self, resource: Resource, history: History) -> None:
        if history is History.NONE:
            self.site.remove(_RECORDS, resource.name)
        else:
            self.site.write(_RECORDS, resource.name, history)


async def _installed(resource: Resource) -> bool:
    return await in_thread(lambda: ocf_api.installed(run_of(resource, Ocf).agent))


def _missing(resource: Resource) -> str:
    return f"the agent {ocf_api.path_of(run_of(resource, Ocf).agent)} is not installed"


def _timing(resource: Resource) -> Check:
    return Check() if resource.check.tests_health else resource.check
