"""Measures how uneven the load is, and finds the one move that evens it out most."""

from collections.abc import Iterator
from heapq import heapify, heappop, heappush
from itertools import islice
from math import sqrt

from hacrm.placement.explain.reasons import Reasons
from hacrm.placement.model import Problem, Purpose, Step
from hacrm.placement.moves import refusal_later, refusal_now
from hacrm.placement.search import levels
from hacrm.placement.search.board import Board
from hacrm.placement.search.costs import avoided_by
from hacrm.placement.search.indexed_problem import IndexedProblem, PlacementUnit
from hacrm.placement.search.loads import Loads
from hacrm.placement.search.masks import bits
from hacrm.placement.solver import current_board
from hacrm.placement.ties.passes import tied

_TRIES = 8  # each costs a solve
_NOISE = 1e-6


def imbalance(problem: Problem) -> float:
    """Returns the standard deviation of the open nodes' loads, over their mean."""
    indexed = IndexedProblem(problem)
    loads = Loads(indexed)
    for node, piece in indexed.pieces_of(problem.workloads):
        loads.add(node, piece, 1)
    return _Spread(indexed, loads).now


def rebalance(problem: Problem) -> Step | None:
    board = current_board(IndexedProblem(tied(problem)))
    spread = _Spread(board.indexed, board.loads)
    limit = min(spread.now * (1 - problem.settings.rebalance.margin) + _NOISE / 2, spread.now - _NOISE)
    for after, unit, node in islice(_best_moves(board, spread, limit), _TRIES):
        if not refusal_now(board, unit, node) and not refusal_later(board, unit, node):
            why = f"to lower the imbalance from {spread.now:.2f} to {after:.2f} ({Reasons(board).tally(unit, node)})"
            names = tuple(workload.name for workload in unit.workloads)
            return Step(names, board.indexed.node_infos[node].name, Purpose.REBALANCE, why)
    return None


class _Spread:
    """Keeps the sum and the sum of squares of the loads, so that a move's effect takes constant time to work out."""

    def __init__(self, indexed: IndexedProblem, loads: Loads) -> None:
        self._loads = loads
        self._of = {node: loads.of(node) for node in bits(indexed.open)}
        self._sum = sum(self._of.values())
        self._squares = sum(load * load for load in self._of.values())
        self.now = self._ratio(self._sum, self._squares)
        # Among nodes of one size, the least loaded is the best target.
        sizes: dict[tuple[float, int], list[int]] = {}
        for node in sorted(self._of, key=self._of.__getitem__):
            sizes.setdefault((indexed.node_infos[node].cpu, indexed.node_infos[node].memory), []).append(node)
        self.by_size = list(sizes.values())

    def after(self, unit: PlacementUnit, node: int) -> float:
        less, more = self._loads.share(unit.current_node, unit), self._loads.share(node, unit)
        squares = self._squares + less * (less - 2 * self._of[unit.current_node]) + more * (more + 2 * self._of[node])
        return self._ratio(self._sum - less + more, squares)

    def _ratio(self, total: float, squares: float) -> float:
        return round(sqrt(max(0.0, len(self._of) * squares / total**2 - 1)), 7) if total > 0 else 0.0


def _best_moves(board: Board, spread: _Spread, limit: float) -> Iterator[tuple[float, PlacementUnit, int]]:
    """Yields the moves that lower the imbalance to `limit` or less and harm no rule, best first."""
    units = [
        unit
        for unit in board.indexed.units
        if unit.allowed >> unit.current_node & 1
        and all(workload.rebalance and not workload.leaving for workload in unit.workloads)
    ]
    heap = [
        (after, len(unit.workloads), index, size, 0)
        for index, unit in enumerate(units)
        for size, nodes in enumerate(spread.by_size)
        if (after := spread.after(unit, nodes[0])) <= limit
    ]
    heapify(heap)
    while heap:
        after, count, index, size, rank = heappop(heap)
        unit, nodes = units[index], spread.by_size[size]
        if _is_harmless(board, unit, nodes[rank]):
            yield after, unit, nodes[rank]
        if rank + 1 < len(nodes) and (after := spread.after(unit, nodes[rank + 1])) <= limit:
            heappush(heap, (after, count, index, size, rank + 1))


def _is_harmless(board: Board, unit: PlacementUnit, node: int) -> bool:
    if node == unit.current_node or not (unit.allowed & ~avoided_by(board.indexed, unit)) >> node & 1:
        return False
    if any(board.indexed.reluctant(workload) >> node & 1 for workload in unit.workloads):
        return False
    current_node, here = board.lift(unit)
    there = board.price(unit, node)
    board.put(unit, current_node, here)
    return there is not None and there % levels.STICKY // levels.HOME <= here % levels.STICKY // levels.HOME
