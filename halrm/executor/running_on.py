"""Looks after what is not exclusive while the node has no epoch."""

import asyncio
from collections.abc import Container

from hacore.host.seams import Host
from halrm.cluster_view import ClusterView
from halrm.executor.context import WorkContext
from halrm.executor.fitness.tracker import Fitness
from halrm.executor.inbox import orphaned
from halrm.executor.replicas.pairs import Pairs
from halrm.executor.reporter import Reporter
from halrm.executor.runner import ResourceRunner
from halrm.executor.slots import Slots
from halrm.executor.worker import work
from halrm.lock.deadline import WatchdogDeadline
from halrm.run_dir.journal import Journal
from halrm.seams import Agent

NO_EPOCH = "none"


async def run_on(
    host: Host, agent: Agent, journal: Journal, deadline: WatchdogDeadline, view: ClusterView, but: Container[str]
) -> None:
    """Watches and restarts the journal's resources, and goes on with their stops, until it is cancelled."""
    reporter, slots = Reporter(host, NO_EPOCH), Slots(host.config.max_workers, host.clock)
    fitness, pairs = Fitness(host, agent, journal, view, reporter), Pairs(agent, journal, host.config.name)
    context = WorkContext(host, agent, journal, deadline, view, reporter, slots, fitness, pairs)
    async with asyncio.TaskGroup() as tasks:
        for name, entry in journal.entries.items():
            if not entry.exclusive and name not in but:
                tasks.create_task(work(ResourceRunner(context, orphaned(entry.order))))
        await asyncio.Future()
