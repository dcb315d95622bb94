"""Watches a running resource until it fails."""

import asyncio
from collections.abc import Callable

from hacore.config.model import Resource
from hacore.config.quantities import format_duration
from hacore.host.seams import Clock
from hacore.waiting import first
from halrm.executor import actions
from halrm.executor.actions import Failure
from halrm.executor.fitness.tracker import Fitness
from halrm.seams import Agent, Presence, ProbeResult

RECHECK_UNKNOWN = 1.0
FALSE_ALARM = 0.2
TICK = 0.25
SHORTEST_SHARED = 5.0  # A tick would be too large a part of a shorter interval.

Doubt = Callable[[str], None]  # It is told why the monitor cannot tell, and gets an empty string once it can again.


async def until_failure(
    agent: Agent, clock: Clock, fitness: Fitness, resource: Resource, doubt: Doubt, births: tuple[str, ...]
) -> Failure | None:
    if not resource.check.tests_health:
        return await _until_gone(agent, clock, resource, doubt, births)
    return await first(_until_gone(agent, clock, resource, doubt, births), _until_unhealthy(agent, fitness, resource))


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
    pause = pause_before_look(asyncio.get_running_loop().time(), actions.monitor_timing(resource).interval)
    await actions.attempt("waiting for a change", agent.changed(resource), pause)


def pause_before_look(now: float, interval: float) -> float:
    """Returns the interval, cut short to end on a tick. Waking up costs more than most probes do, so they share it."""
    return interval if interval < SHORTEST_SHARED else interval - (now + interval) % TICK


async def _until_gone(agent: Agent, clock: Clock, resource: Resource, doubt: Doubt, births: tuple[str, ...]) -> Failure:
    while True:
        began = clock.now()
        await next_look(agent, resource)
        result = actions.unless_reborn(await certain(agent, clock, resource, doubt), births)
        if result.presence is not Presence.RUNNING:
            return Failure.of(result)
        doubt("")
        if clock.now() - began < FALSE_ALARM:
            await asyncio.sleep(FALSE_ALARM)


async def _until_unhealthy(agent: Agent, fitness: Fitness, resource: Resource) -> Failure:
    """Bad checks are not the resource's fault while the node ails. It then leaves if a node is fit, or else stays."""
    bad = 0
    while True:
        await asyncio.sleep(resource.check.interval)
        problem = await actions.check(agent, resource)
        bad = bad + 1 if problem and not fitness.why_unfit(resource.name) else 0
        if bad >= resource.check.failures and not await fitness.ailment(resource):
            return Failure(f"{problem} ({bad} in a row)", unhealthy=True)
