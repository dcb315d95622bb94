"""Watches a running resource until it fails."""

import asyncio
from collections.abc import Callable

from hacore.config.model import Resource
from hacore.config.quantities import format_duration
from hacore.host.seams import Clock
from hacore.waiting import first
from halrm.executor import actions
from halrm.seams import Agent, Presence, ProbeResult

RECHECK_UNKNOWN = 1.0
FALSE_ALARM = 0.2

Doubt = Callable[[str], None]  # It is told why the monitor cannot tell, and gets an empty string once it can again.


async def until_failure(agent: Agent, clock: Clock, resource: Resource, doubt: Doubt) -> str:
    if not resource.check.tests_health:
        return await _until_gone(agent, clock, resource, doubt)
    return await first(_until_gone(agent, clock, resource, doubt), _until_unhealthy(agent, resource)) or ""


async def certain(agent: Agent, clock: Clock, resource: Resource, doubt: Doubt) -> ProbeResult:
    """Probes until the agent can tell, or `unknown_timeout` has passed."""
    give_up = clock.now() + resource.unknown_timeout
    while (result := await actions.probe(agent, resource)).presence is Presence.UNKNOWN:
        if clock.now() >= give_up:
            return ProbeResult(Presence.UNKNOWN, f"{result.detail} (for {format_duration(resource.unknown_timeout)})")
        doubt(actions.describe(result))
        await asyncio.sleep(RECHECK_UNKNOWN)
    return result


async def next_look(agent: Agent, resource: Resource) -> None:
    interval = actions.monitor_timing(resource).interval
    await actions.attempt("waiting for a change", agent.changed(resource), interval)


async def _until_gone(agent: Agent, clock: Clock, resource: Resource, doubt: Doubt) -> str:
    while True:
        began = clock.now()
        await next_look(agent, resource)
        result = await certain(agent, clock, resource, doubt)
        if result.presence is not Presence.RUNNING:
            return actions.describe(result)
        doubt("")
        if clock.now() - began < FALSE_ALARM:
            await asyncio.sleep(FALSE_ALARM)


async def _until_unhealthy(agent: Agent, resource: Resource) -> str:
    bad = 0
    while True:
        await asyncio.sleep(resource.check.interval)
        problem = await actions.check(agent, resource)
        bad = bad + 1 if problem else 0
        if bad >= resource.check.failures:
            return f"{problem} ({bad} in a row)"
