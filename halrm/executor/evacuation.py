"""Stops everything that the node owns, without a manager: when its epoch is over, or it leaves."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

from hacore.cluster.stop_times import Chains
from hacore.config.model import Resource, Vm
from hacore.host.seams import Host
from hacore.local.journal_files import JournalEntry
from hacore.records.events import Event
from hacore.records.orders import Action
from halrm.executor import actions
from halrm.run_dir.journal import Journal
from halrm.seams import Agent


async def evacuate(host: Host, agent: Agent, journal: Journal, clean_until: float) -> list[str]:
    """Stops every resource in the journal, in order. Returns what is not confirmed as stopped, and why.

    Each is stopped cleanly for its share of the time, and then by force.
    """
    entries = dict(journal.entries)
    chains = Chains(entry.order.resource for entry in entries.values())
    over = {name: asyncio.Event() for name in entries}

    async def turn(name: str) -> float:
        for follower in chains.followers[name]:
            await over[follower].wait()
        return chains.share(name, clean_until - host.clock.now())

    async def take_down(name: str, entry: JournalEntry) -> str:
        problem = await _stop(agent, entry, turn)
        over[name].set()
        if problem:
            return f"{name}: {problem}"
        try:
            journal.drop_entry(name)
        except OSError as error:
            return f"{name}: cannot write to run_dir: {error}"
        host.log(Event("stopped", f"{name} is stopped on this node", node=host.config.name, resource=name))
        return ""

    problems = await asyncio.gather(*(take_down(name, entry) for name, entry in entries.items()))
    unknown = [f"{path} is damaged, so what it names may still run" for path in journal.unreadable]
    return [problem for problem in problems if problem] + unknown


async def _stop(agent: Agent, entry: JournalEntry, turn: Callable[[str], Awaitable[float]]) -> str:
    resource = entry.order.resource
    # This is always done, because the journal cannot say whether one of this node's stops was cut short.
    problem = await actions.end_job(agent, resource)
    clean_for = await turn(resource.name)
    problem = problem or await actions.stop(agent, resource, clean_for)
    if not problem and entry.order.action is Action.RECEIVE and entry.done:
        return "a live migration to this node may still be under way"
    return problem


async def clear_leftovers(agent: Agent, resources: Mapping[str, Resource]) -> None:
    """Takes away the definitions that the cluster made for guests that do not run here.

    A stop takes away a definition only if it bears the cluster's stamp. A guest that runs was ignored, and is left
    alone.
    """
    defined = {name: each for name, each in resources.items() if isinstance(each.run, Vm) and each.run.xml}
    agent.know(resources)
    results = await agent.probe_many(defined)
    for name, resource in defined.items():
        if name not in results:
            await actions.attempt("the stop", agent.stop(resource), resource.stop_timeout)
