"""Tracks what is on each node while a plan is carried out. A unit that is on its way counts at both ends."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from hacrm.placement.model import UP, Mobility
from hacrm.placement.search.indexed_problem import AffinityConstraint, IndexedProblem, Piece, PlacementUnit

EARLIER = -1  # stands for the moves that were under way before this plan


class Stay(Struct, eq=False):
    """The presence of some members of a unit on one node."""

    unit: PlacementUnit | None  # None for a workload that is in no unit
    node: int
    piece: Piece
    until: int | None = None  # the leg that ends it


class InitialOccupancy:
    """Holds what is on the nodes before any plan, without reservations. It never changes, so plans can share it."""

    def __init__(self, indexed: IndexedProblem) -> None:
        self.indexed = indexed
        self.free_cpu = list(indexed.cpu)
        self.free_memory = list(indexed.memory)
        self.leavers = [
            (indexed.unit_of.get(workload.name), indexed.number[name], indexed.piece_of((workload,)))
            for workload in indexed.problem.workloads
            if workload.mobility is not Mobility.LINGERING
            for name in workload.leaving
            if name in indexed.number and (name != workload.node or workload.mobility is Mobility.RESERVED)
        ]
        pieces = [
            each for unit in indexed.units if unit.cpu or unit.memory for each in unit.footprint(unit.current_node)
        ]
        for node, piece in [*pieces, *indexed.lingering_pieces()]:
            self.free_cpu[node] -= piece.cpu
            self.free_memory[node] -= piece.memory


class Occupancy:
    """Holds what is on the nodes once every leg so far is finished.

    It also remembers the stays that those legs end, because an arrival that needs their place must wait for them.
    `targets` says where units will end up. A reservation holds only if it is for that node.
    """

    def __init__(self, initial: InitialOccupancy, targets: Mapping[PlacementUnit, int]) -> None:
        self.indexed = indexed = initial.indexed
        self._free_cpu = list(initial.free_cpu)  # once every leg so far is finished
        self._free_memory = list(initial.free_memory)
        self._ended: dict[int, list[Stay]] = {}  # by node
        self._stays: dict[PlacementUnit, list[Stay]] = {}
        self._past: dict[PlacementUnit, list[Stay]] = {}
        for unit, node, piece in initial.leavers:
            stay = Stay(unit, node, piece, EARLIER)
            self._ended.setdefault(node, []).append(stay)
            if unit:
                self._past.setdefault(unit, []).append(stay)
        for unit, node in targets.items():
            if not unit.current_node and node:
                name = indexed.node_infos[node].name
                if kept := [
                    workload
                    for workload in unit.workloads
                    if workload.mobility is Mobility.RESERVED and workload.node == name
                ]:
                    self.enter(unit, node, indexed.piece_of(kept))

    def stays(self, unit: PlacementUnit) -> list[Stay]:
        """Returns where the unit is once every leg so far is finished."""
        if unit not in self._stays:
            self._stays[unit] = [Stay(unit, node, piece) for node, piece in unit.footprint(unit.current_node)]
        return self._stays[unit]

    def enter(self, unit: PlacementUnit, node: int, piece: Piece) -> None:
        self.stays(unit).append(Stay(unit, node, piece))
        self._free_cpu[node] -= piece.cpu
        self._free_memory[node] -= piece.memory
        for stay in self._own_leavers(unit, node):
            self._ended[node].remove(stay)
            self._past[unit].remove(stay)

    def leave(self, unit: PlacementUnit, keep: int, leg: int) -> None:
        """Ends the unit's stays, except for that on the node `keep`."""
        stays = self.stays(unit)
        self._stays[unit] = [stay for stay in stays if stay.node == keep]
        for stay in stays:
            if stay.node != keep:
                stay.until = leg
                self._free_cpu[stay.node] += stay.piece.cpu
                self._free_memory[stay.node] += stay.piece.memory
                self._past.setdefault(unit, []).append(stay)
                if stay.piece.cpu or stay.piece.memory:
                    self._ended.setdefault(stay.node, []).append(stay)

    def shortage(self, node: int, piece: Piece) -> tuple[int, int]:
        """Returns the cpu and the memory that the piece lacks there, once every leg so far is finished."""
        return (
            max(0, piece.cpu - self._free_cpu[node]) if piece.cpu else 0,
            max(0, piece.memory - self._free_memory[node]) if piece.memory else 0,
        )

    def rivals(self, unit: PlacementUnit, node: int) -> Iterator[tuple[AffinityConstraint, Stay]]:
        """Yields the stays, ended or not, that conflict by a strict rule with the unit's arrival on that node."""
        for constraint, _ in unit.constraints:
            # A set that is kept in one zone changes zones together, so only its starts wait.
            if constraint.strict and (
                constraint.apart or not any(workload.mobility in UP for workload in unit.workloads)
            ):
                for other in constraint.units:
                    if other is not unit:
                        for stay in (*self.stays(other), *self._past.get(other, ())):
                            near = constraint.zones[stay.node] == constraint.zones[node]
                            if near == constraint.apart and any(
                                each is constraint for each, _ in stay.piece.constraints
                            ):
                                yield constraint, stay

    def is_clear(self, unit: PlacementUnit, node: int, piece: Piece) -> bool:
        """Whether the piece can arrive once every leg so far is finished."""
        if any(self.shortage(node, piece)):
            return False
        return all(stay.until is not None for _, stay in self.rivals(unit, node))

    def must_wait_for(self, unit: PlacementUnit, node: int, piece: Piece, late: Mapping[int, bool]) -> Iterator[Stay]:
        """Yields the ended stays whose room the piece needs.

        Those whose legs are `late`, because they wait for an earlier plan, are taken last.
        """
        if not (piece.cpu or piece.memory) or not self._ended.get(node):
            return
        own = self._own_leavers(unit, node)
        ended = [stay for stay in self._ended[node] if stay not in own]
        cpu = piece.cpu and piece.cpu + sum(stay.piece.cpu for stay in ended) - self._free_cpu[node]
        memory = piece.memory and piece.memory + sum(stay.piece.memory for stay in ended) - self._free_memory[node]
        if cpu > 0 or memory > 0:
            for stay in sorted(ended, key=lambda stay: late[stay.until or 0]):
                if (cpu > 0 and stay.piece.cpu) or (memory > 0 and stay.piece.memory):
                    cpu -= stay.piece.cpu
                    memory -= stay.piece.memory
                    yield stay

    def _own_leavers(self, unit: PlacementUnit, node: int) -> list[Stay]:
        return [stay for stay in self._past.get(unit, ()) if stay.node == node and stay.until == EARLIER]
