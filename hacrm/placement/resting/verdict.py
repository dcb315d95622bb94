"""Solves the workloads that are awake, and finds out which of them may rest.

The first placement never moves one unit for the sake of another, so it comes out the same with ballast as with the
workloads that the ballast stands for. It is accepted only if no search could better it. Every search that may move
something is made on the whole problem.
"""

from collections.abc import Iterator, Mapping

from hacrm.placement.model import Access, Mobility, Problem
from hacrm.placement.resting.dead_end import DeadEnd
from hacrm.placement.resting.links import LinkedSet
from hacrm.placement.resting.queues import Queues
from hacrm.placement.search import greedy
from hacrm.placement.search.board import Board
from hacrm.placement.search.branch_and_bound import Budget, Search
from hacrm.placement.search.indexed_problem import IndexedProblem, PlacementUnit
from hacrm.placement.search.masks import bits
from hacrm.placement.solver import STEPS, Solution
from hacrm.placement.ties.anchors import RULE_PREFIX
from hacrm.placement.ties.passes import has_ties

PROOF_STEPS = 20_000
_ENDLESS = 1 << 80


class NeedsWhole(Exception):
    """The plan might be another if the workloads at rest took part."""


class Judged(Solution):
    """A solution that also says which workloads the next plan cannot do without. `sets` has those that are awake."""

    def __init__(self, problem: Problem, sets: Mapping[str, LinkedSet], steps: int = STEPS) -> None:
        self._sets = sets
        self.restless: set[str] = set()
        self.wishful: set[str] = set()  # These may gain by a change of some other node than their own.
        super().__init__(problem, steps)

    def _place(self, indexed: IndexedProblem) -> None:
        super()._place(indexed)
        self._note_unrest(self.board)
        self._judge(self.board, self._improvable(self.board))

    def _judge(self, board: Board, doubtful: dict[LinkedSet, list[PlacementUnit]]) -> None:
        quiet = {linked: units for linked, units in doubtful.items() if self.restless.isdisjoint(linked.names)}
        self.restless.update(linked.names[0] for linked in self._unproven(board, quiet))

    def dead_end(self) -> DeadEnd | None:
        board = self.board
        waiting = [unit for unit in self.indexed.units if unit.allowed and not board.choice_of(unit)]
        units = [*waiting, *(unit for unit in greedy.improvable(board) if self._is_cramped(unit))]
        return DeadEnd(board, units) if units else None

    def _is_cramped(self, unit: PlacementUnit) -> bool:
        linked = self._sets.get(unit.workloads[0].name)
        return linked is not None and unit not in self.board.changed and not self.restless.isdisjoint(linked.names)

    def _note_unrest(self, board: Board) -> None:
        indexed = board.indexed
        unwatched = any(node_info.unwatched for node_info in indexed.node_infos)
        for name in self._sets:
            workload, unit = indexed.workloads[name], indexed.unit_of.get(name)
            node = indexed.node_of(workload)
            if workload.leaving or workload.home or workload.insisted or (unwatched and not workload.exclusive):
                self.restless.add(name)
            elif not node:  # Only a spare replica rests without a node, and it is allowed none.
                if unit is None or unit.allowed:
                    self.restless.add(name)
            elif indexed.node_infos[node].access is not Access.OPEN:
                self.restless.add(name)
            elif unit is None:
                continue
            elif workload.mobility is not Mobility.RUNNING or unit in board.changed or indexed.is_pinned(workload):
                self.restless.add(name)
            elif unit.node_rules or unit.constraints:
                for rule in _unmet_rules(board, unit, node):
                    # What followers prefer depends on the room that other nodes have.
                    (self.restless if workload.wary or rule.startswith(RULE_PREFIX) else self.wishful).add(name)

    def _improvable(self, board: Board) -> dict[LinkedSet, list[PlacementUnit]]:
        found: dict[LinkedSet, list[PlacementUnit]] = {}
        for unit in greedy.improvable(board):
            if (linked := self._sets.get(unit.workloads[0].name)) is not None:
                found.setdefault(linked, []).append(unit)
        return found

    def _unproven(self, board: Board, doubtful: Mapping[LinkedSet, list[PlacementUnit]]) -> Iterator[LinkedSet]:
        """Yields the sets that might do better if every node had room without end."""
        roomy, budget = None, Budget(PROOF_STEPS)
        for linked, improvable in doubtful.items():
            hopeless = {unit for unit in improvable if _is_too_large(board, unit)}
            if len(hopeless) == len(improvable):
                continue
            if board.overfull or budget.left <= 0:
                yield linked
                continue
            roomy = roomy or _with_endless_room(board)
            cost, units = roomy.cost, [unit for unit in _units_of(board, linked) if unit not in hopeless]
            if not Search(roomy, units, budget).run() or roomy.cost < cost:
                yield linked


class Partial(Judged):
    """Solves a problem that has ballast, or raises `NeedsWhole`. `still_dead` is the dead end, if it still holds."""

    def __init__(
        self, problem: Problem, sets: Mapping[str, LinkedSet], dead_end: DeadEnd | None, queues: Queues
    ) -> None:
        self.still_dead = dead_end
        self._queues = queues
        if any(len(linked.names) > 1 for name, linked in sets.items() if name in queues.behind):
            raise NeedsWhole
        # An operator's insistence counts only in a problem that has ties, and those may all be at rest.
        if any(workload.insisted for workload in problem.workloads) and not has_ties(problem):
            raise NeedsWhole
        super().__init__(problem, sets, steps=0)

    def _needs_a_sketch(self) -> bool:
        """Room is made only in the whole problem, and a sketch would go on moving things after the verdict."""
        return False

    def _judge(self, board: Board, doubtful: dict[LinkedSet, list[PlacementUnit]]) -> None:
        # The solver has a second thought about moves that wait for each other, or that serve a lower priority.
        if board.overfull or self._held or (self._itinerary and any(self._itinerary.disruption)):
            raise NeedsWhole
        starts = (each.mobility is Mobility.NONE for unit in board.changed for each in unit.workloads)
        if self._queues.behind and any(starts):  # One that is in a queue might have had its turn first.
            raise NeedsWhole
        if self.still_dead and not self.still_dead.holds_on(board):
            self.still_dead = None
        for linked, units in list(doubtful.items()):
            if self.still_dead and self.still_dead.covers(board, _units_of(board, linked), units):
                self.restless.add(linked.names[0])
                del doubtful[linked]
        if next(self._unproven(board, doubtful), None):
            raise NeedsWhole


def _units_of(board: Board, linked: LinkedSet) -> list[PlacementUnit]:
    return list(dict.fromkeys(filter(None, map(board.indexed.unit_of.get, sorted(linked.names)))))


def _unmet_rules(board: Board, unit: PlacementUnit, node: int) -> Iterator[str]:
    for rule in unit.node_rules:
        if rule.scores and not rule.scores[max(rule.scores)] >> node & 1:
            yield rule.name
    yield from (constraint.name for constraint, _ in unit.constraints if constraint in board.breached)


def _is_too_large(board: Board, unit: PlacementUnit) -> bool:
    """Whether a unit that waits is larger than every node that allows it, or than all the room that is free."""
    if board.choice_of(unit) or unit.pieces:
        return False
    indexed = board.indexed
    if not any(
        (not unit.cpu or unit.cpu <= indexed.cpu[node] + indexed.ballast[node].cpu)
        and (not unit.memory or unit.memory <= indexed.memory[node] + indexed.ballast[node].memory)
        for node in bits(unit.allowed)
    ):
        return True
    # What has not begun to run might yield its place.
    yielding = [other for other in board.changed if not other.current_node]
    cpu = sum(board.free_cpu) + sum(other.cpu for other in yielding)
    memory = sum(board.free_memory) + sum(other.memory for other in yielding)
    return not board.overfull and (unit.cpu > cpu or unit.memory > memory)


def _with_endless_room(board: Board) -> Board:
    roomy = Board(board.indexed)
    roomy.free_cpu, roomy.free_memory = [_ENDLESS] * len(roomy.free_cpu), [_ENDLESS] * len(roomy.free_memory)
    roomy.rearrange(board.changed)
    return roomy
