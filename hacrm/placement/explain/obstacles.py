"""Says in words what keeps a unit off each node."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice

from msgspec import Struct

from hacore.config.quantities import format_size
from hacrm.placement.search.board import Board
from hacrm.placement.search.indexed_problem import AffinityConstraint, PlacementUnit
from hacrm.placement.search.masks import bits

_SHOWN = 3


class Obstacle(Struct):
    nodes: int
    why: str  # reads after a node's name and a colon
    rule: str | None = None


class Obstacles:
    """Answers for a board that must no longer change. A unit never counts as being in its own way."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._indexed = board.indexed
        self._cpu = _Shortages(board.free_cpu)
        self._memory = _Shortages(board.free_memory)

    def feasible(self, unit: PlacementUnit) -> int:
        """Returns the nodes that could take the unit, with all others where they are on the board."""
        cpu, memory = self._short(unit)
        nodes = unit.allowed & ~cpu & ~memory
        for constraint, _ in unit.constraints:
            if constraint.strict:
                nodes &= ~self._barred(unit, constraint)
        return nodes

    def of(self, unit: PlacementUnit) -> Iterator[Obstacle]:
        """Yields the unit's obstacles. Each node that is not feasible appears under the first that rules it out."""
        left = self._indexed.everywhere
        for obstacle in self._all(unit):
            if obstacle.nodes & left:
                yield Obstacle(obstacle.nodes & left, obstacle.why, obstacle.rule)
                left &= ~obstacle.nodes

    def at(self, unit: PlacementUnit, node: int) -> Obstacle | None:
        return next((obstacle for obstacle in self._all(unit, 1 << node) if obstacle.nodes >> node & 1), None)

    def summary(self, unit: PlacementUnit, nodes: int = -1) -> str:
        found = [(each.nodes & nodes, each.why) for each in self.of(unit) if each.nodes & nodes]
        parts = [f"{self.names(mask)}: {why}" for mask, why in found[: 2 * _SHOWN]]
        return "; ".join(parts) + ("; and more (see hactl explain)" if found[2 * _SHOWN :] else "")

    def names(self, nodes: int) -> str:
        return listed((self._indexed.node_infos[node].name for node in bits(nodes)), nodes.bit_count())

    def _all(self, unit: PlacementUnit, nodes: int = -1) -> Iterator[Obstacle]:
        indexed = self._indexed
        for workload in unit.workloads:
            if workload.replica:
                yield Obstacle(~indexed.mask_of((workload.replica.node,)), "a replica runs only on its own node")
        closed: dict[str, int] = {}
        for node in bits(indexed.everywhere & ~indexed.open_for(unit.workloads) & nodes):
            why = f"it {indexed.node_infos[node].why or 'takes no resources'}"
            closed[why] = closed.get(why, 0) | 1 << node
        yield from (Obstacle(mask, why) for why, mask in closed.items())
        for rule in unit.node_rules:
            if rule.strict:
                yield Obstacle(~rule.listed, f"rule {rule.name} does not allow it", rule.name)
        for workload in unit.workloads:
            for node in bits(indexed.unfit.get(workload.name, 0) & nodes & ~unit.allowed):
                yield Obstacle(
                    1 << node, f"{workload.name} cannot run there: {indexed.node_infos[node].unfit[workload.name]}"
                )
        for constraint, count in unit.constraints:
            if constraint.strict and constraint.apart and count > 1:
                yield Obstacle(
                    -1, f"rule {constraint.name} keeps apart resources that must be together", constraint.name
                )
            elif constraint.strict:
                yield from self._of_constraint(unit, constraint, nodes)
        cpu, memory = self._short(unit)
        if memory:
            yield Obstacle(memory, f"not enough memory for {format_size(unit.memory)}")
        if cpu:
            yield Obstacle(cpu, f"not enough cpu for {unit.cpu / 1000:g} cores")
        for workload in unit.workloads:
            if indexed.is_pinned(workload):
                ignored = indexed.under_ignored.get(workload.name)
                until = f"while {ignored}, which requires it, runs ignored" if ignored else "now"
                yield Obstacle(
                    ~(1 << indexed.node_of(workload)), f"{workload.name} cannot be moved from {workload.node} {until}"
                )
        yield from (Obstacle(mask, why) for mask, why in unit.bars)

    def _of_constraint(self, unit: PlacementUnit, constraint: AffinityConstraint, nodes: int) -> Iterator[Obstacle]:
        barred = self._barred(unit, constraint) & nodes
        if not barred:
            return
        named = set(self._indexed.problem.rules[constraint.name].resources)
        others: dict[int, list[str]] = {}
        for other in constraint.units:
            if other is not unit:
                for node, piece in other.footprint(self._board.choice_of(other)):
                    zone = constraint.zones[node] if constraint.apart else barred
                    others.setdefault(zone, []).extend(
                        workload.name for workload in piece.workloads if workload.name in named
                    )
        for zone, names in others.items():
            if constraint.apart:
                how = f"out of the {constraint.topology} of" if constraint.topology else "apart from"
            else:
                how = f"in the {constraint.topology} of"
            if names:
                yield Obstacle(
                    zone & barred, f"rule {constraint.name} keeps it {how} {listed(names, len(names))}", constraint.name
                )

    def _barred(self, unit: PlacementUnit, constraint: AffinityConstraint) -> int:
        others = dict(self._board.present[constraint])
        for node, piece in unit.footprint(self._board.choice_of(unit)):
            for each, count in piece.constraints:
                if each is constraint:
                    others[constraint.zones[node]] -= count
        zones = [zone for zone, count in others.items() if count]
        if constraint.apart or not zones:
            return sum(zones)
        return self._indexed.everywhere & ~(zones[0] if len(zones) == 1 else 0)

    def _short(self, unit: PlacementUnit) -> tuple[int, int]:
        """Returns the nodes with too little cpu for the unit, and those with too little memory."""
        board = self._board
        cpu, memory = self._cpu.below(unit.cpu), self._memory.below(unit.memory)
        if cpu or memory:
            for node, piece in unit.footprint(board.choice_of(unit)):
                if unit.cpu <= board.free_cpu[node] + piece.cpu:
                    cpu &= ~(1 << node)
                if unit.memory <= board.free_memory[node] + piece.memory:
                    memory &= ~(1 << node)
        return cpu, memory


class _Shortages:
    """Keeps the nodes sorted by free capacity, so that a binary search finds those with less than some amount."""

    def __init__(self, free: Sequence[int]) -> None:
        nodes = sorted(range(1, len(free)), key=free.__getitem__)
        self._amounts = [free[node] for node in nodes]
        self._masks = [0, *accumulate(1 << node for node in nodes)]

    def below(self, amount: int) -> int:
        return self._masks[bisect_left(self._amounts, amount)] if amount else 0


def listed(names: Iterable[str], count: int) -> str:
    shown = ", ".join(islice(names, _SHOWN))
    return f"{shown} and {count - _SHOWN} more" if count > _SHOWN else shown
