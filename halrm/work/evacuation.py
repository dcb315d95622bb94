"""Stops everything that the node owns, without a manager: when its epoch is over, or it leaves."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

from hacore.config.model import Resource, Vm
from hacore.host.seams import Host
from hacore.records.events import Event
from hacore.records.orders import Action
from halrm.journal import Charge, Journal
from halrm.seams import Agent
from halrm.work import actions


async def evacuate(host: Host, agent: Agent, journal: Journal, clean_until: float) -> list[str]:
    """Cleanly and in order until the given time, then all at once by force. Returns what is not confirmed, and why."""
    charges = dict(journal.charges)
    over = {name: asyncio.Event() for name in charges}
    followers = defaultdict(list)
    for name, charge in charges.items():
        for other in charge.order.resource.requires + charge.order.resource.after:
            followers[other].append(over[name])

    async def take_down(name: str, charge: Charge) -> str:
        with suppress(TimeoutError):
            async with asyncio.timeout(clean_until - host.clock.now()):
                for follower in followers[name]:
                    await follower.wait()
        problem = await _stop(host, agent, charge, clean_until)
        over[name].set()
        if problem:
            return f"{name}: {problem}"
        try:
            journal.drop_charge(name)
        except OSError as error:
            return f"{name}: cannot write to run_dir: {error}"
        host.log(Event("stopped", f"{name} is stopped on this node", node=host.config.name, resource=name))
        return ""

    problems = await asyncio.gather(*(take_down(name, charge) for name, charge in charges.items()))
    unknown = [f"{path} is damaged, so what it names may still run" for path in journal.unreadable]
    return [problem for problem in problems if problem] + unknown


async def _stop(host: Host, agent: Agent, charge: Charge, clean_until: float) -> str:
    resource = charge.order.resource
    # Always: the journal cannot say whether a stop of ours was cut short.
    if problem := await actions.end_job(agent, resource):
        return problem
    problem = await actions.stop(agent, resource, min(resource.stop_timeout, clean_until - host.clock.now()))
    if not problem and charge.order.action is Action.RECEIVE and charge.done:
        return "a live migration to this node may still be under way"
    return problem


async def clear_leftovers(agent: Agent, resources: Mapping[str, Resource]) -> None:
    """A stop takes away a guest's definition only if it bears our stamp. What runs was ignored, and is left alone."""
    defined = {name: each for name, each in resources.items() if isinstance(each.run, Vm) and each.run.xml}
    agent.know(resources)
    findings = await agent.survey(defined)
    for name, resource in defined.items():
        if name not in findings:
            await actions.attempt("the stop", agent.stop(resource), resource.stop_timeout)
