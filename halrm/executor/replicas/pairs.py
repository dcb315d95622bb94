"""A replica and its role each have a worker, but act on one service. This is what the two know of each other."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from hacore.config.model import Resource, Role
from hacore.config.replicas import configured_name, replica_name, replica_under, role_name
from hacore.local.journal_files import JournalEntry
from hacore.waiting import Signal
from halrm.run_dir.journal import Journal
from halrm.seams import Agent, ProbeResult


class Pair:
    """One replica on this node, and its role. Whatever changes the service takes a turn."""

    def __init__(self, journal: Journal, name: str, node: str) -> None:
        self._journal = journal
        self._node = node
        self._lock = asyncio.Lock()
        self._failure = ""
        self._failed = Signal()
        self.replica_name = replica_name(name, node)
        self.role_name = role_name(name)
        self.seen_down = Signal()  # The role's worker has found the replica down.
        self.turns = 0
        self.starts = 0
        self.starting = False  # The replica was seen stopped, and its start has not ended.

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self._lock:
            self.turns += 1
            yield

    @property
    def replica_entry(self) -> JournalEntry | None:
        return self._journal.entries.get(self.replica_name)

    def replica_for(self, role: Resource) -> Resource:
        """Prefers the replica's own order, which has more of its policy than the role's has."""
        bare, entry = replica_under(role, self._node), self.replica_entry
        return entry.order.resource if entry and entry.order.resource.run == bare.run else bare

    @property
    def fresh(self) -> bool:
        """Tells whether the replica has been started, and is about to be demoted if it came up as a primary."""
        entry = self.replica_entry
        return entry is not None and entry.fresh and not entry.failure

    def note_failure(self, why: str) -> None:
        """Is told why the replica is down, and gets an empty string once that no longer holds."""
        self._failure = why
        self._failed.notify()

    @property
    def why_down(self) -> str:
        entry = self.replica_entry
        why = self._failure or (entry.failure if entry else "") or ("it is being started" if self.fresh else "")
        return why and f"{self.replica_name} is down: {why}"

    async def until_down(self) -> str:
        await self._failed.until(lambda: self.why_down)
        return self.why_down


class Pairs:
    def __init__(self, agent: Agent, journal: Journal, node: str) -> None:
        self._agent = agent
        self._journal = journal
        self._node = node
        self._pairs: dict[str, Pair] = {}

    def of(self, resource: Resource) -> Pair:
        name = configured_name(resource.name)
        if name not in self._pairs:
            self._pairs[name] = Pair(self._journal, name, self._node)
        return self._pairs[name]

    async def probe_many(self, resources: Mapping[str, Resource]) -> dict[str, ProbeResult]:
        """Works like the agent's, but a replica that has merely started as a primary does not hold the role.

        If it were reported, the manager could adopt it, and so skip the election.
        """
        pairs = [self.of(each) for each in resources.values() if isinstance(each.run, Role)]
        before = [(pair, pair.fresh, pair.starts) for pair in pairs]
        results = await self._agent.probe_many(resources)
        for pair, fresh, starts in before:
            if fresh or pair.starts != starts:
                results.pop(pair.role_name, None)
        return results
