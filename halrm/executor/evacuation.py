"""Stops what the node owns, without a manager: when its epoch is over, or it leaves."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from hacore.cluster.stop_times import Chains
from hacore.config.model import Resource, Role, Vm
from hacore.config.replicas import configured_name, replica_name
from hacore.host.seams import Host
from hacore.local.journal_files import JournalEntry
from hacore.records.events import Event, Level
from hacore.records.orders import Action
from halrm.executor import actions
from halrm.executor.inbox import orphaned
from halrm.executor.replicas.demotion import end_role
from halrm.executor.replicas.pairs import Pairs
from halrm.run_dir.journal import Journal
from halrm.seams import Agent

FORCE_PART = 0.2  # Something that is not exclusive leaves this part of its share for force.


def doomed(journal: Journal, node: str) -> set[str]:
    """Returns what must stop with the epoch: all that is exclusive, and whatever requires or is beside any of that."""
    names = set(journal.exclusive)
    others = [entry.order.resource for entry in journal.entries.values() if not entry.exclusive]
    while more := [
        each.name
        for each in others
        if each.name not in names
        and any(other in names or replica_name(other, node) in names for other in each.requires + each.beside)
    ]:
        names.update(more)
    return names


def involved(journal: Journal, node: str) -> set[str]:
    """Adds the replicas that may have to be stopped to end a role."""
    names = doomed(journal, node)
    roles = [name for name in names if isinstance(journal.entries[name].order.resource.run, Role)]
    return names | {replica_name(configured_name(name), node) for name in roles}


async def evacuate(host: Host, agent: Agent, journal: Journal, clean_until: float, *, leaving: bool) -> list[str]:
    """Stops what is doomed, or all if the node is leaving. Returns each exclusive one that may still run, and why.

    They stop in order. Each is stopped cleanly for its share of the time, and then by force.
    """
    names = journal.entries.keys() if leaving else doomed(journal, host.config.name)
    entries = {name: entry for name, entry in journal.entries.items() if name in names}
    chains = Chains(entry.order.resource for entry in entries.values())
    over = {name: asyncio.Event() for name in entries}
    pairs = Pairs(agent, journal, host.config.name)

    def give_up(name: str) -> None:
        """Sees to it that nothing restarts what is not exclusive, until a manager orders it again."""
        if (entry := journal.entries.get(name)) and not entry.exclusive:
            with suppress(OSError):
                journal.save_entry(replace(entry, order=replace(orphaned(entry.order), action=Action.STOP), job=True))

    async def turn(name: str) -> float:
        for follower in chains.followers[name]:
            await over[follower].wait()
        return chains.share(name, clean_until - host.clock.now())

    async def stop(entry: JournalEntry) -> str:
        resource = entry.order.resource
        # This is always done, because the journal cannot say whether one of this node's stops was cut short.
        problem = await actions.end_job(agent, resource)
        share = await turn(resource.name)
        if isinstance(resource.run, Role):
            replica = pairs.of(resource).replica_for(resource)
            unsettled = entry.unsettled or bool(problem)
            within = None if leaving and share >= resource.stop_timeout else share
            # A restart could bring it back as a primary that cannot be demoted, with no deadline to end that.
            keep_down = partial(give_up, replica.name)
            return await end_role(
                host, agent, resource, replica, unsettled=unsettled, within=within, before_stop=keep_down
            )
        problem = problem or await actions.stop(agent, resource, share)
        if not problem and entry.order.action is Action.RECEIVE and entry.done:
            return "a live migration to this node may still be under way"
        return problem

    async def stop_briefly(resource: Resource) -> str:
        """Gives up at the end of the share, since what is exclusive must not wait. A worker goes on with the stop."""
        share = await turn(resource.name)
        with suppress(TimeoutError):
            async with asyncio.timeout(share):
                clean_for = (1 - FORCE_PART) * share
                return await actions.end_job(agent, resource) or await actions.stop(agent, resource, clean_for)
        return "its stop has not ended yet"

    async def take_down(name: str, entry: JournalEntry) -> str:
        journal.pasts.pop(name, None)
        give_up(name)
        problem = await (stop(entry) if entry.exclusive or leaving else stop_briefly(entry.order.resource))
        over[name].set()
        if not problem:
            try:
                journal.drop_entry(name)
            except OSError as error:
                problem = f"cannot write to run_dir: {error}"
        if not problem:
            why = "halrm is stopping" if leaving else "the node has lost its lock"
            host.log(Event("stopped", f"{name} is stopped on this node: {why}", node=host.config.name, resource=name))
        elif not entry.exclusive and (leaving or entry.order.action is not Action.STOP):
            text = f"{name} may still run on this node, which holds nothing up as it is not exclusive: {problem}"
            host.log(Event("stop-failed", text, node=host.config.name, resource=name, level=Level.ERROR))
        return f"{name}: {problem}" if problem and entry.exclusive else ""

    problems = await asyncio.gather(*(take_down(name, entry) for name, entry in entries.items()))
    unknown = [f"{path} is damaged, so what it names may still run" for path in journal.unreadable]
    return [problem for problem in problems if problem] + unknown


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
