"""The agent's actions, each within its time limit."""

import asyncio
from collections.abc import Awaitable, Callable
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from hacore.cluster.stop_times import can_be_forced
from hacore.config.model import Check, Ip, Resource
from hacore.config.quantities import format_duration
from hacore.host.seams import Clock
from hacore.records.orders import NODE_CHECK
from halrm.seams import Agent, AgentError, Presence, ProbeResult

FIRST_CHECK = 0.02
LOAD_TIME = 30.0
GONE = (Presence.STOPPED, Presence.UNFIT)
USUAL_START_TIMEOUT = Resource("", Ip("")).start_timeout


class Failure(NamedTuple):
    """Why a resource did not come up, or is no longer up."""

    text: str
    unhealthy: bool = False  # It is there, and only its health check fails.
    lacking: str = ""  # A probe found that this host lacks this.
    excused: bool = False  # It is a role, and only its replica is at fault.

    @classmethod
    def of(cls, result: ProbeResult) -> "Failure":
        return cls(describe(result), lacking=describe(result) if result.presence is Presence.UNFIT else "")


def monitor_timing(resource: Resource) -> Check:
    """Returns the timing of the type's monitor. If `check` is for a health check, the monitor keeps the default."""
    return Check() if resource.check.tests_health else resource.check


async def attempt(what: str, action: Awaitable[object], limit: float) -> str:
    """Runs the action within the limit. Returns why it failed, or an empty string."""
    try:
        async with asyncio.timeout(limit):
            await action
    except AgentError as error:
        return f"{what} failed: {error}"
    except TimeoutError:
        return f"{what} took longer than {format_duration(round(limit, 1))}"
    return ""


async def probe(agent: Agent, resource: Resource) -> ProbeResult:
    limit = monitor_timing(resource).timeout
    try:
        async with asyncio.timeout(limit):
            return await agent.probe(resource)
    except AgentError as error:
        return ProbeResult(Presence.UNKNOWN, str(error))
    except TimeoutError:
        return ProbeResult(Presence.UNKNOWN, f"its monitor took longer than {format_duration(limit)}")


def unless_reborn(result: ProbeResult, births: tuple[str, ...]) -> ProbeResult:
    """A replica that something else has restarted may have lost its data, or have come back as a primary."""
    if result.births and not set(births) <= set(result.births):
        return ProbeResult(Presence.BROKEN, "something other than halrm has restarted it")
    return result


async def check(agent: Agent, resource: Resource) -> str:
    if not resource.check.tests_health:
        return ""
    return await _test("the health check", agent, resource)


async def node_check(agent: Agent, resource: Resource) -> str:
    if (test := resource.node_check) is None:
        return ""
    return await _test(NODE_CHECK, agent, replace(resource, check=test))


async def _test(what: str, agent: Agent, resource: Resource) -> str:
    """The time that halrm takes to load its library does not count against a check."""
    if resource.check.http is not None:
        await attempt("loading", agent.load_http(), LOAD_TIME)
    return await attempt(what, agent.check(resource), resource.check.timeout)


def first_check_patience(resource: Resource) -> float:
    """Returns for how long a fresh copy may fail its health check, if that is less than its `start_timeout`.

    An address has nothing to warm up, so it gets as long as a running one would, unless the config gives it a time.
    """
    if isinstance(resource.run, Ip) and resource.start_timeout == USUAL_START_TIMEOUT:
        return (resource.check.failures - 1) * resource.check.interval
    return inf


async def come_up(
    agent: Agent, clock: Clock, resource: Resource, limit: float, too_early: Callable[[], bool]
) -> Failure | None:
    """Waits for the first check to pass. Returns why it did not. While it is `too_early`, only the limit counts."""
    problem, running, pause = "", False, FIRST_CHECK
    patience, since = first_check_patience(resource), clock.now()
    try:
        async with asyncio.timeout(limit):
            while True:
                result = await probe(agent, resource)
                if result.presence not in (Presence.RUNNING, Presence.UNKNOWN):
                    return Failure.of(replace(result, detail=result.detail or "it stopped right after its start"))
                running = result.presence is Presence.RUNNING
                if not (problem := await check(agent, resource) if running else describe(result)):
                    return None
                if not running or (patience < inf and too_early()):
                    since = clock.now()
                elif clock.now() - since >= patience:
                    return Failure(f"its first check did not pass: {problem}", unhealthy=True)
                await asyncio.sleep(pause)
                pause = min(2 * pause, resource.check.interval, 1.0)
    except TimeoutError:
        late = f"it did not come up within {format_duration(resource.start_timeout)}"
        return Failure(f"{late}: {problem}" if problem else late, unhealthy=running)


async def end_job(agent: Agent, resource: Resource) -> str:
    return await attempt("ending an earlier action", agent.abort(resource), resource.stop_timeout)


async def stop(agent: Agent, resource: Resource, clean_for: float) -> str:
    """Stops the resource cleanly, and then by force. Returns why it may still be running, or an empty string.

    If the resource cannot be forced, the agent is only told of `clean_for`, and is waited for even after that.
    """
    limit, told = resource.stop_timeout, replace(resource, stop_timeout=max(clean_for, 0.0))
    if not can_be_forced(resource):
        problem = await attempt("the stop", agent.stop(told), limit)
        # For an OCF agent, `kill` waits for the same stop, or repeats one that has failed.
        if problem and resource.force:
            problem = await attempt("the stop", agent.kill(told), limit)
        why = "an OCF agent knows no force" if resource.force else "force is false"
        return f"{problem}; it is not killed, because {why}" if problem else ""
    problem = await attempt("the stop", agent.stop(told), clean_for) if clean_for > 0 else "no time for a clean stop"
    if not problem:
        return ""
    forced = await end_job(agent, resource) or await attempt("force", agent.kill(resource), limit)
    return f"{problem}; {forced}" if forced else ""


def describe(result: ProbeResult) -> str:
    if result.presence is Presence.UNKNOWN:
        return f"cannot tell whether it runs: {result.detail}"
    return result.detail or "it is not running"
