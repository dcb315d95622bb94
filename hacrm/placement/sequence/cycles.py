"""When every move that is left waits for another: who steps aside, and where to."""

from collections.abc import Container, Iterable, Mapping
from itertools import islice

from msgspec import Struct

from hacrm.placement.search.costs import avoided_by
from hacrm.placement.search.indexed_problem import Piece, PlacementUnit
from hacrm.placement.search.masks import REMAIN, bits, cost_at
from hacrm.placement.sequence.occupancy import Occupancy

Moves = Mapping[PlacementUnit, tuple[int, Piece]]  # where each goes, and which of its members

_TRIES = 16


class Opening(Struct):
    unit: PlacementUnit  # can move once the others have stepped aside
    aside: dict[PlacementUnit, int]  # each to a spare node, or stopped

    def harm(self) -> tuple[list[int], int]:
        stopped = [workload.priority for unit, spare in self.aside.items() if not spare for workload in unit.workloads]
        return sorted(stopped, reverse=True), sum(len(unit.workloads) for unit in self.aside)


def find_rings(traffic: Occupancy, moves: Moves) -> list[list[PlacementUnit]]:
    """Sets of moves that wait for each other, and for nothing else."""
    jam = _Jam(traffic, moves)
    blockers = {unit: jam.blockers(unit) for unit in moves}
    blocked: dict[PlacementUnit, list[PlacementUnit]] = {unit: [] for unit in moves}
    for unit, others in blockers.items():
        for other in others:
            blocked[other].append(unit)
    rings, done = [], set[PlacementUnit]()
    for unit in moves:
        while unit not in done:
            ahead, behind = _reachable(unit, blockers, done), _reachable(unit, blocked, done)
            if beyond := [other for other in ahead if other not in behind]:
                unit = beyond[-1]
            else:
                rings.append(list(ahead))
                done.update(behind)
    return rings


def open_ring(traffic: Occupancy, ring: Moves) -> Opening | None:
    """None if others have come in its way since it was found."""
    jam = _Jam(traffic, ring)
    best = None
    for unit in islice(ring, _TRIES):
        if opening := jam.opening_for(unit):
            best = min(best, opening, key=Opening.harm) if best else opening
            if best.harm() <= ([], 1):
                break
    return best


class _Jam:
    def __init__(self, traffic: Occupancy, moves: Moves) -> None:
        self._traffic = traffic
        self._moves = moves
        self._residents: dict[int, list[tuple[PlacementUnit, Piece]]] = {}
        for unit, (target, _) in moves.items():
            for stay in traffic.stays(unit):
                if stay.node != target:
                    self._residents.setdefault(stay.node, []).append((unit, stay.piece))

    def _rivals(self, unit: PlacementUnit) -> list[PlacementUnit]:
        stays = (stay for _, stay in self._traffic.rivals(unit, self._moves[unit][0]))
        return [stay.unit for stay in stays if stay.unit and stay.until is None]

    def blockers(self, unit: PlacementUnit) -> list[PlacementUnit]:
        node, piece = self._moves[unit]
        cpu, memory = self._traffic.shortage(node, piece)
        residents = self._residents.get(node, ()) if cpu or memory else ()
        return self._rivals(unit) + [other for other, its in residents if (cpu and its.cpu) or (memory and its.memory)]

    def opening_for(self, unit: PlacementUnit) -> Opening | None:
        node, piece = self._moves[unit]
        aside: dict[PlacementUnit, int] = {}
        for rival in self._rivals(unit):
            if rival not in self._moves:
                return None
            if rival not in aside:
                aside[rival] = self._spare(rival, unit, aside)
        cpu, memory = self._traffic.shortage(node, piece)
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
        return Opening(unit, aside)

    def _spare(self, unit: PlacementUnit, passing: PlacementUnit, aside: Mapping[PlacementUnit, int]) -> int:
        """A node on which it can wait, out of the way, or REMAIN if there is none."""
        traffic, target = self._traffic, self._moves[passing][0]
        if not unit.seat:
            return REMAIN
        here = traffic.stays(unit)[0].node
        nodes = unit.allowed & ~(1 << here | 1 << target | 1 << self._moves[unit][0])
        for bond, _ in unit.bonds:
            if bond.strict and not bond.apart:
                nodes &= bond.zones[here]
            elif bond.strict:
                for other, node in (*aside.items(), (passing, target)):
                    if node and any(each is bond for each, _ in other.bonds):
                        nodes &= ~bond.zones[node]
        avoided = avoided_by(traffic.cluster, unit)
        for node in sorted(bits(nodes), key=lambda node: (avoided >> node & 1, cost_at(unit.tiers, node) or 0)):
            company = [workload for other, spare in aside.items() if spare == node for workload in other.workloads]
            if traffic.is_clear(unit, node, traffic.cluster.piece_of([*unit.workloads, *company]) if company else unit):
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
