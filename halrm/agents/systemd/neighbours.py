"""Keeps a resource away from the units of the other resources on this host."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

from hacore.config.model import Resource
from hacore.config.replicas import configured_name
from hacore.records.events import Level
from halrm.agents.context import AgentContext
from halrm.agents.linux.bus import SystemdRefused
from halrm.agents.systemd.facts import Graph
from halrm.agents.systemd.memory import UnitRecords
from halrm.agents.systemd.ownership import Owned, owned_by
from halrm.agents.systemd.reader import Reader
from halrm.agents.systemd.rivals import (
    Clash,
    Owners,
    Roster,
    anchors_of,
    reach,
    required_by,
    starts_by_itself,
    unit_of,
    why_overlap,
    why_pull,
)
from halrm.seams import AgentError

T = TypeVar("T")

_FRESH = 5.0  # A reading is kept this long, so that a burst of starts reads the other resources' units once.


class Neighbours:
    """Tells which units belong to which resource, so that no start or stop reaches another resource's units.

    What it has read of the other resources' units is dropped after a few seconds, or when systemd reloads.
    """

    def __init__(self, context: AgentContext, memory: UnitRecords) -> None:
        self._context = context
        self._memory = memory
        self._known: Mapping[str, Resource] = {}
        self._roster = Roster(())
        self._leaving: list[Resource] = []
        self._turn = asyncio.Lock()
        # This is the reader, with systemd's count of reloads and the time when it was made.
        self._read: tuple[Reader, int, float] | None = None

    @property
    def roster(self) -> Roster:
        if self._known is not self._context.known:
            self._known, self._roster = self._context.known, Roster(self._context.known.values())
            self._leaving = Roster(each for key, each in self._known.items() if key != each.name).resources
        return self._roster

    def owned(self, graph: Graph, resource: Resource) -> Owned:
        record = self._memory.of(unit_of(resource))
        owned = owned_by(graph, record.root, self.roster.by_unit, record.units)
        return replace(owned, expected=tuple(part for part in owned.expected if part.name not in record.excused))

    def taken(self, graph: Graph, resource: Resource, owned: Owned) -> list[Clash]:
        """Returns the resource's units that are on this host for another resource, and not for this one."""
        root = unit_of(resource)
        claimed = owned.units.keys() - self._memory.of(root).units
        if not claimed:
            return []
        return [
            Clash(name, other)
            for record in self._memory.records.values()
            if record.root != root and not claimed.isdisjoint(record.units)
            if (other := self.roster.by_unit.get(record.root))
            for name in self.owned(graph, other).units
            if name in claimed
        ]

    def awaited(self, graph: Graph, resource: Resource, owned: Owned) -> list[Clash]:
        """Returns what must stop here before the resource starts anywhere.

        Only this host can tell, because the others do not know of a resource that is leaving the config.
        """
        clashes = self.taken(graph, resource, owned)
        if self._leaving and unit_of(resource) not in self._memory.records:
            pulled = reach(graph, owned)
            for other in self._leaving:
                clashes += [Clash(name, other) for name in self._memory.of(unit_of(other)).units if name in pulled]
        return clashes

    def both_stay(self, one: Resource, other: Resource) -> bool:
        """Tells whether the config names both with these units, so that neither is the other's successor."""
        known = self._context.known
        return all(each.name in known and known[each.name].run == each.run for each in (one, other))

    def to_stop(self, graph: Graph, resource: Resource) -> Owned:
        """Returns the units to stop.

        The clean-up after a refused start must not stop the resource that was in its way.
        """
        owned = self.owned(graph, resource)
        taken = {clash.unit for clash in self.taken(graph, resource, owned)}
        return replace(owned, units={name: unit for name, unit in owned.units.items() if name not in taken})

    async def pulled_in(self, resource: Resource, owned: Owned) -> list[Clash]:
        """Returns the other resources that this one's start would pull in.

        Raises AgentError if it overlaps another resource, or if one that it would pull in is not up here.
        """
        roster, systemd = self.roster, await self._context.systemd()
        if all(each.name == resource.name for each in roster.resources):
            return []

        def clashes(graph: Graph) -> tuple[list[Clash], list[Clash]]:
            owners = Owners(graph, roster)
            return owners.overlaps(resource, owned), owners.pulls(resource, owned)

        overlaps, pulls = await self._answer(owned, clashes)
        if overlaps:
            raise AgentError("; ".join(why_overlap(resource.name, overlaps[0])))
        for clash, state in zip(pulls, await systemd.units([unit_of(each.other) for each in pulls]), strict=True):
            if state is None or state.active not in ("active", "reloading") or state.job_type == "stop":
                raise AgentError("; ".join(why_pull(resource.name, clash)))
        return pulls

    def insist_on(self, resource: Resource, pulls: list[Clash]) -> None:
        """Raises AgentError unless all of `pulls` still run.

        It must be the last call before a start, since the stop of one of them may have begun meanwhile.
        """
        for clash in pulls:
            if not self._memory.of(unit_of(clash.other)).running:
                raise AgentError("; ".join(why_pull(resource.name, clash)))

    async def reaches(self, owned: Owned) -> tuple[str, ...]:
        return tuple(await self._answer(owned, lambda graph: reach(graph, owned))) if starts_by_itself(owned) else ()

    async def stop_pullers(self, resource: Resource) -> None:
        """Stops what would pull the resource in again once it has left. The manager has stopped what requires it."""
        systemd, mine = await self._context.systemd(), self._memory.of(unit_of(resource))
        for record in list(self._memory.records.values()):
            other = self.roster.by_unit.get(record.root)
            if record is mine or not record.running or set(record.reaches).isdisjoint(mine.units):
                continue
            if other is None or resource.name in required_by(other, self._known):
                continue
            if configured_name(resource.name) in anchors_of(other, self._known):
                continue
            text = f"is stopped with {resource.name}, which its units would start again; put the two in a stack"
            self._context.log("pulls-in", other.name, text, Level.WARNING)
            for name in record.units:
                with contextlib.suppress(SystemdRefused):
                    await systemd.call("StopUnit", "ss", name, "replace")

    async def _answer(self, owned: Owned, question: Callable[[Graph], T]) -> T:
        systemd = await self._context.systemd()
        async with self._turn:
            now = self._context.host.clock.now()
            if self._read is None or self._read[1] != systemd.reloads or now > self._read[2] + _FRESH:
                self._read = Reader(systemd), systemd.reloads, now
            for unit in owned.units.values():
                self._read[0].graph.add(unit)
            return await self._read[0].answer(question)
