"""Ends a primary role on this node: by a demotion, or else by stopping the replica."""

import asyncio
from collections.abc import Callable

from msgspec.structs import replace

from hacore.config.model import Resource
from hacore.config.replicas import configured_name, role_of
from hacore.host.seams import Host
from hacore.records.events import Event, Level
from halrm.executor import actions
from halrm.executor.replicas.pairs import Pair
from halrm.seams import Agent, Presence

DEMOTIONS_PART = 2 / 3  # of a limited time. The rest is for a clean stop of the replica.
CUT_SHORT = "its promotion was cut short, and may yet take effect"


async def end_role(
    host: Host,
    agent: Agent,
    role: Resource,
    replica: Resource,
    *,
    unsettled: bool,
    within: float | None = None,
    before_stop: Callable[[], None] = lambda: None,
) -> str:
    """Returns why the replica may still be the primary, or an empty string. The role's earlier job must have ended.

    Force begins after `within`. Without that, the demotion and the replica's stop each get their `stop_timeout`.
    """
    began = host.clock.now()
    limit = role.stop_timeout if within is None else DEMOTIONS_PART * within
    if not (problem := CUT_SHORT if unsettled else await _demote(agent, role, limit)):
        return ""
    text = f"{replica.name} is being stopped, to end its primary role: {problem}"
    host.log(Event("demotion-failed", text, node=host.config.name, resource=replica.name, level=Level.WARNING))
    before_stop()
    left = await actions.end_job(agent, role) or await actions.end_job(agent, replica)
    clean_for = replica.stop_timeout if within is None else began + within - host.clock.now()
    left = await actions.stop(agent, replica, clean_for) or left
    return left and f"{problem}; {left}"


async def unpromote(agent: Agent, pair: Pair, replica: Resource, limit: float) -> str:
    """Demotes a replica that has started as a primary. Returns why it may be one still, or an empty string."""
    role, pause = role_of(replace(replica, name=configured_name(replica.name))), actions.FIRST_CHECK
    problem = "it has not said whether it is a primary"
    try:
        async with asyncio.timeout(limit), pair.turn():
            if left := await actions.end_job(agent, role):
                return left
            # A service that is still coming up may not answer yet.
            while (result := await actions.probe(agent, role)).presence is Presence.UNKNOWN:
                problem = f"cannot tell whether it has started as a primary: {result.detail}"
                await asyncio.sleep(pause)
                pause = min(2 * pause, 0.25)
            if result.presence in actions.GONE:
                return ""
            problem = "it has started as a primary, and its demotion outlasted its start_timeout"
            failure = await _demote(agent, role, role.stop_timeout)
            return failure and f"it has started as a primary, and {failure}"
    except TimeoutError:
        return problem


async def _demote(agent: Agent, role: Resource, limit: float) -> str:
    if limit <= 0:
        return "there is no time for a demotion"
    return await actions.attempt("the demotion", agent.stop(replace(role, stop_timeout=limit)), limit)
