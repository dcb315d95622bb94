"""Breaks cycles of moves that wait for each other, as in a swap of two units that must be kept apart.

A unit steps aside to a spare node. If there is none, it is stopped, and started on its target later.
"""

from collections.abc import Container, Iterable, Mapping
from itertools import islice

from msgspec import Struct

from hacrm.placement.search.costs import avoided_by
from hacrm.placement.search.indexed_problem import Piece, PlacementUnit
from hacrm.placement.search.masks import REMAIN, bits, cost_at
from hacrm.placement.sequence.occupancy import Occupancy

Moves = Mapping[PlacementUnit, tuple[int, Piece]]  # where each goes, and which of its members

_TRIES = 16


class CycleBreak(Struct):
    """One way to break a cycle."""

    unit: PlacementUnit  # can move once the others have stepped aside
    aside: dict[PlacementUnit, int]  # each to a spare node, or stopped

    def harm(self) -> tuple[list[int], int]:
        """Ranks this way by the priorities that it stops, and then by how many workloads step aside."""
        stopped = [workload.priority for unit, spare in self.aside.items() if not spare for workload in unit.workloads]
        return sorted(stopped, reverse=True), sum(len(unit.workloads) for unit in self.aside)


def find_cycles(occupancy: Occupancy, moves: Moves) -> list[list[PlacementUnit]]:
    """Returns the sets of moves that wait for each other, and for nothing else."""
    deadlock = _Deadlock(occupancy, moves)
    blockers = {unit: deadlock.blockers(unit) for unit in moves}
    blocked: dict[PlacementUnit, list[PlacementUnit]] = {unit: [] for unit in moves}
    for unit, others in blockers.items():
        for other in others:
            blocked[other].append(unit)
    cycles, done = [], set[PlacementUnit]()
    for unit in moves:
        while unit not in done:
            ahead, behind = _reachable(unit, blockers, done), _reachable(unit, blocked, done)
            if beyond := [other for other in ahead if other not in behind]:
                unit = beyond[-1]
            else:
                cycles.append(list(ahead))
                done.update(behind)
    return cycles


def break_cycle(occupancy: Occupancy, cycle: Moves) -> CycleBreak | None:
    """Returns the least harmful way found, or None if other units have come in the way since the cycle was found."""
    deadlock = _Deadlock(occupancy, cycle)
    best = None
    for unit in islice(cycle, _TRIES):
        if cycle_break := deadlock.break_for(unit):
            best = min(best, cycle_break, key=CycleBreak.harm) if best else cycle_break
            if best.harm() <= ([], 1):
                break
    return best


class _Deadlock:
    """Says which units are in the way of each blocked move. It holds only while the occupancy does not change."""

    def __init__(self, occupancy: Occupancy, moves: Moves) -> None:
        self._occupancy = occupancy
        self._moves = moves
        self._residents: dict[int, list[tuple[PlacementUnit, Piece]]] = {}
        for unit, (target, _) in moves.items():
            for stay in occupancy.stays(unit):
                if stay.node != target:
                    self._residents.setdefault(stay.node, []).append((unit, stay.piece))

    def _rivals(self, unit: PlacementUnit) -> list[PlacementUnit]:
        stays = (stay for _, stay in self._occupancy.rivals(unit, self._moves[unit][0]))
        return [stay.unit for stay in stays if stay.unit and stay.until is None]

    def blockers(self, unit: PlacementUnit) -> list[PlacementUnit]:
        node, piece = self._moves[unit]
        cpu, memory = self._occupancy.shortage(node, piece)
        residents = self._residents.get(node, ()) if cpu or memory else ()
        return self._rivals(unit) + [other for other, its in residents if (cpu and its.cpu) or (memory and its.memory)]

    def break_for(self, unit: PlacementUnit) -> CycleBreak | None:
        node, piece = self._moves[unit]
        aside: dict[PlacementUnit, int] = {}
        for rival in self._rivals(unit):
            if rival not in self._moves:
                return None
            if rival not in aside:
                aside[rival] = self._spare(rival, unit, aside)
        cpu, memory = self._occupancy.shortage(node, piece)
        residents = dict(self._residents.get(node, ()))
        for other in aside:
            if its := residents.pop(other, None):
                cpu, memory = cpu - its.cpu, memory - its.memory
        while cpu > 0 or memory > 0:
            offers = []
            for other, its in residents.items():
                if (cpu > 0 and its.cpu) or (memory > 0 and its.memory):
                    spare = self._spare(other, unit, aside)
                    left = (max(0, memory - its.memory), max(0, cpu - its.cpu))
                    offers.append(((not spare, left, other.priority, len(other.workloads)), other, spare))
            if not offers:
                return None
            _, other, aside[other] = min(offers, key=lambda offer: offer[0])
            its = residents.pop(other)
            cpu, memory = cpu - its.cpu, memory - its.memory
        return CycleBreak(unit, aside)

    def _spare(self, unit: PlacementUnit, passing: PlacementUnit, aside: Mapping[PlacementUnit, int]) -> int:
        """Returns a node on which the unit can wait out of the way, or REMAIN if there is none."""
        occupancy, target = self._occupancy, self._moves[passing][0]
        if not unit.current_node:
            return REMAIN
        here = occupancy.stays(unit)[0].node
        nodes = unit.allowed & ~(1 << here | 1 << target | 1 << self._moves[unit][0])
        for constraint, _ in unit.constraints:
            if constraint.strict and not constraint.apart:
                nodes &= constraint.zones[here]
            elif constraint.strict:
                for other, node in (*aside.items(), (passing, target)):
                    if node and any(each is constraint for each, _ in other.constraints):
                        nodes &= ~constraint.zones[node]
        avoided = avoided_by(occupancy.indexed, unit)
        for node in sorted(bits(nodes), key=lambda node: (avoided >> node & 1, cost_at(unit.tiers, node) or 0)):
            company = [workload for other, spare in aside.items() if spare == node for workload in other.workloads]
            if occupancy.is_clear(
                unit, node, occupancy.indexed.piece_of([*unit.workloads, *company]) if company else unit
            ):
                return node
        return REMAIN


def _reachable(
    first: PlacementUnit, edges: Mapping[PlacementUnit, Iterable[PlacementUnit]], skipped: Container[PlacementUnit]
) -> dict[PlacementUnit, None]:
    seen = {first: None}
    queue = [first]
    for unit in queue:
        for other in edges[unit]:
            if other not in seen and other not in skipped:
                seen[other] = None
                queue.append(other)
    return seen
