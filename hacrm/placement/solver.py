"""Decides where everything goes, and how it gets there."""

from collections.abc import Collection, Iterable, Mapping

from hacrm.placement.crowded.room import is_crowded, is_within_reach
from hacrm.placement.crowded.sketch import Sketch
from hacrm.placement.explain.obstacles import Obstacles
from hacrm.placement.explain.reasons import Reasons
from hacrm.placement.model import UP, Mobility, Plan, Problem, Purpose
from hacrm.placement.search import greedy
from hacrm.placement.search.board import Board
from hacrm.placement.search.branch_and_bound import Accept, Budget
from hacrm.placement.search.costs import Aim, Costs, avoided_by, is_in_breach
from hacrm.placement.search.dependents import with_pinned, wrongly_stopped
from hacrm.placement.search.indexed_problem import IndexedProblem, PlacementUnit
from hacrm.placement.search.levels import NEEDS
from hacrm.placement.search.masks import bits
from hacrm.placement.search.optimise import break_tie, optimise
from hacrm.placement.search.reservations import LapsedReservations
from hacrm.placement.search.restraints import is_retried, ranked_below
from hacrm.placement.sequence.occupancy import InitialOccupancy
from hacrm.placement.sequence.order import Itinerary, Leg
from hacrm.placement.ties.passes import Passes, has_ties

STEPS = 600_000


def solve(problem: Problem, steps: int = STEPS) -> Plan:
    return Solution(problem, steps).plan()


class Solution:
    """Solves a problem when it is created, and leaves the best placement that can be reached on `board`.

    One search finds the cheapest placement. Some criteria cannot be put as a cost, so they are checked afterwards, and
    the search is repeated under a restriction if one is violated. `exact` is False if a search for the placement ran
    out of steps. Costs are stored on the units, so only the board that was made last is valid.

    A crowded cluster gets only a sketch at first, which `opening` gives, and `finish` improves.
    """

    def __init__(self, problem: Problem, steps: int = STEPS, *, who_runs: bool = False) -> None:
        """With `who_runs`, it may skip any search that can change only where things run."""
        self._steps = steps
        self._who_runs = who_runs
        self._untied = not has_ties(problem)
        self._spare: Mapping[str, str] = {}
        if self._untied:
            self._pass(problem)
            return
        passes = Passes(problem)
        self._pass(passes.problem)
        while passes.revise(self._placement()):
            self._pass(passes.problem)
        self._spare = passes.spare

    def _pass(self, problem: Problem) -> None:
        self._kept: dict[str, str] = {}
        self._solve(problem)
        while stopped := wrongly_stopped(self.board):
            self._kept |= {name: f"it cannot be moved: {why}" for name, why in stopped.items()}
            self._solve(with_pinned(problem, self._kept))

    def _solve(self, problem: Problem) -> None:
        """Places everything, and then once more without the members that keep the rest of their unit from a node."""
        self._left_out: dict[str, str] = {}
        self._lapsed = LapsedReservations(IndexedProblem(problem))
        self._place(self._lapsed.indexed)
        # Failed members of lower priority go first, since the others may do without them.
        for find in (self._retried_minors, self._holding_back):
            if holding_back := find():
                reasons = Reasons(self.board).of_workloads()
                self._left_out |= {name: reasons[name] for name in holding_back}
                self._place(IndexedProblem(self.indexed.problem, self._left_out))

    def _place(self, indexed: IndexedProblem) -> None:
        """Searches, undoes what a lower priority or a mere preference may not cause, and orders the moves."""
        self.indexed = indexed
        self.exact = True
        self._cornered = _cornered(indexed)
        self._held: set[PlacementUnit] = set()
        self._itinerary: Itinerary | None = None
        self._sketch: Sketch | None = None
        self.board = self._board(Aim.BEST, self._held)
        greedy.fill(self.board)
        if self._needs_a_sketch():
            self._sketch = Sketch(self.board, self._steps)
            return
        if self._who_runs and self._untied and _all_fits_unmoved(self.board):
            return
        self.exact = optimise(self.board, Budget(self._steps))
        if self._moves_higher_for_lower():
            self._spare_higher()
        if not self.board.changed:
            return
        self._initial = InitialOccupancy(indexed)
        self._itinerary = Itinerary(self._initial, self.board.changed)
        if self._itinerary.stopped and _has_preferences(indexed):
            self._stop_only_for_needs(self._itinerary.stopped)
            self._itinerary = Itinerary(self._initial, self.board.changed)
        self._itinerary = self._least_disruptive(self._itinerary)

    def _needs_a_sketch(self) -> bool:
        return is_crowded(self.board) and not self._is_soon_proven()

    def _is_soon_proven(self) -> bool:
        """Gives the exact search a short try, and leaves the board as it was."""
        if not is_within_reach(self.board):
            return False
        before = dict(self.board.changed)
        proven = optimise(self.board, Budget(self._steps // 20))
        self.board.return_to(before)
        return proven

    def _least_disruptive(self, itinerary: Itinerary) -> Itinerary:
        """Picks, among equally good placements, the one with the fewest stops and detours.

        This also lets a cycle of moves finish: once a unit waits on a spare node, no new plan sends another after it.
        """

        def is_less_disruptive(board: Board) -> bool:
            other = Itinerary(self._initial, board.changed)
            return other.disruption < itinerary.disruption and set(other.stopped) <= set(itinerary.stopped)

        budget = Budget(self._steps // 8)
        while any(itinerary.disruption) and break_tie(self.board, itinerary.cycle_members, budget, is_less_disruptive):
            itinerary = Itinerary(self._initial, self.board.changed)
        return itinerary

    def _retried_minors(self) -> list[str]:
        """Returns the failed members that may not move their running partners, if others wait with them in vain."""
        names = []
        for unit in self.indexed.units:
            if unit.outranked and not unit.allowed:
                waiting = [each for each in unit.workloads if each.mobility is Mobility.NONE]
                minor = [each.name for each in waiting if is_retried(each) and each.name in unit.outranked]
                names += minor if len(minor) < len(waiting) else []
        return names

    def _holding_back(self) -> list[str]:
        """Returns the members that cannot start, in units whose other members have run and now need a node."""
        names = []
        for unit in self.indexed.units:
            if not unit.current_node and len(unit.workloads) > 1 and unit not in self.board.changed:
                has_run = any(each.mobility in (Mobility.RESERVED, Mobility.DISPLACED) for each in unit.workloads)
                if has_run or is_in_breach(self.indexed, unit):
                    names += [workload.name for workload in unit.workloads if workload.mobility is Mobility.NONE]
                elif any(each.last or each.purpose is Purpose.RECOVER for each in unit.workloads):
                    names += _unfit_minors(self.indexed, unit)
        return names

    def _placement(self) -> dict[str, str | None]:
        indexed = self.indexed
        placement = {
            workload.name: workload.node if workload.mobility in UP or workload.mobility is Mobility.LINGERING else None
            for workload in indexed.problem.workloads
        }
        for unit, node in self.board.changed.items():
            for workload in unit.workloads:
                placement[workload.name] = indexed.node_infos[node].name
        return placement

    def opening(self) -> Plan | None:
        """Returns a plan with only the starts that need not wait for a long search, if there are any and one is due.

        They are also the first steps of `plan`. Call it at most once, and before anything else.
        """
        if self._sketch is None or self._lapsed.any or not (legs := self._sketch.opening()):
            return None
        self.exact = False
        return self._plan(legs)

    def finish(self) -> None:
        if self._sketch is not None:
            self._sketch.make_more_room()
            if not self._who_runs:
                self._itinerary, self.exact = self._sketch.polish()
            self._sketch = None

    def plan(self) -> Plan:
        self.finish()
        return self._plan(self._itinerary.finish() if self._itinerary else ())

    def _plan(self, legs: Iterable[Leg]) -> Plan:
        placement = self._placement() | dict.fromkeys(self._spare)
        reasons = Reasons(self.board)
        steps = tuple(map(reasons.step, legs))
        said = reasons.of_workloads() | dict(reasons.of_unfit()) | self._left_out | self._kept | dict(self._spare)
        return self._lapsed.amend(Plan(placement, steps, said, self.exact, frozenset(self._spare)))

    def _board(self, aim: Aim, held: Collection[PlacementUnit], start: Board | None = None) -> Board:
        Costs(self.indexed, aim, self._cornered, held).assign()
        board = Board(self.indexed)
        if start:
            board.rearrange(start.changed)
        return board

    def _search(self, aim: Aim, steps: int) -> Board:
        board = self._board(aim, self._held)
        greedy.fill(board)
        self.exact &= optimise(board, Budget(steps))
        return board

    def _improved(self, start: Board, steps: int, accept: Accept | None = None) -> Board:
        board = self._board(Aim.BEST, self._held, start)
        greedy.improve(board)
        if accept:
            if not accept(board):
                board = self._board(Aim.BEST, self._held, start)
            board.least_needs = start.least_needs
        self.exact &= optimise(board, Budget(steps), accept)
        return board

    def _moves_higher_for_lower(self) -> bool:
        changed = self.board.changed
        started = [
            workload.priority for unit in changed for workload in unit.workloads if workload.mobility is Mobility.NONE
        ]
        if not started:
            return False
        lowest = min(started)
        return any(
            workload.priority > lowest
            and workload.mobility is Mobility.RUNNING
            and self.indexed.node_of(workload) != node
            for unit, node in changed.items()
            for workload in unit.workloads
        )

    def _spare_higher(self) -> None:
        """Finds out what runs if nothing is moved for a lower priority, and then places that as well as it can."""
        best = self.board
        sparing = self._search(Aim.SPARE_HIGHER, self._steps // 2)
        self._held = {
            unit
            for unit in self.indexed.units
            if unit not in sparing.changed and any(workload.mobility is Mobility.NONE for workload in unit.workloads)
        }
        if self._held.isdisjoint(best.changed):
            self.board = self._board(Aim.BEST, self._held, best)
            return
        self.board = self._improved(sparing, self._steps // 2)
        # What has moved for reasons of its own may have left room.
        held = [unit for unit in self.indexed.units if unit in self._held]
        self.board = self._board(Aim.BEST, (), self.board)
        for unit in sorted(held, key=lambda unit: -unit.priority):
            if self.board.requirements_met(unit) and not unit.pieces:
                greedy.settle(self.board, unit)
        self._held.difference_update(self.board.changed)
        self.board = self._board(Aim.BEST, self._held, self.board)

    def _stop_only_for_needs(self, stopped: list[PlacementUnit]) -> None:
        """Keeps only the stops that the needs alone would cause, since no preference is worth downtime.

        It is called when the best placement has a cycle of moves with no spare node.
        """
        best = self.board
        needs_only = self._board(Aim.NEEDS_ONLY, self._held)
        greedy.fill(needs_only)
        if needs_only.cost & NEEDS > best.cost & NEEDS:
            needs_only = self._board(Aim.NEEDS_ONLY, self._held, best)
        needs_only.least_needs = best.cost & NEEDS
        optimise(needs_only, Budget(self._steps // 4))
        needed = set(self._stopped(needs_only))
        if needed.issuperset(stopped):
            self.board = self._board(Aim.BEST, self._held, best)
        else:
            self.board = self._improved(
                needs_only, self._steps // 4, lambda board: needed.issuperset(self._stopped(board))
            )

    def _stopped(self, board: Board) -> list[PlacementUnit]:
        return Itinerary(self._initial, board.changed).stopped


def _all_fits_unmoved(board: Board) -> bool:
    return not board.cost & NEEDS and not any(unit.footprint(unit.current_node) for unit in board.changed)


def _has_preferences(indexed: IndexedProblem) -> bool:
    return (
        any(not rule.strict or len(rule.scores) > 1 for unit in indexed.units for rule in unit.node_rules)
        or any(not constraint.strict for constraint in indexed.constraints)
        or any(workload.home or workload.avoid for workload in indexed.problem.workloads)
    )


def _unfit_minors(indexed: IndexedProblem, unit: PlacementUnit) -> list[str]:
    """If no node is fit for the whole unit, returns the fewest waiting members of lower priority to do without."""
    if unit.allowed:
        return []
    minor, nodes = ranked_below(unit.workloads, unit.priority), indexed.open_for(unit.workloads)
    waiting = [each.name for each in unit.workloads if each.name in minor and each.mobility is Mobility.NONE]
    for rule in unit.node_rules:
        if rule.strict:
            nodes &= rule.listed
    for workload in unit.workloads:
        if workload.name not in waiting:
            nodes &= ~indexed.unfit.get(workload.name, 0)
    unfit = ([name for name in waiting if indexed.unfit.get(name, 0) >> node & 1] for node in bits(nodes))
    return min(unfit, key=len, default=[])


def _cornered(indexed: IndexedProblem) -> dict[PlacementUnit, int]:
    """Returns the units that fit only on nodes that they avoid. Nothing else is moved to spare them that.

    Each comes with the nodes to take then: the one where it failed longest ago, or all if it fits nowhere as yet.
    """
    avoiding = [
        indexed.unit_of[workload.name]
        for workload in indexed.problem.workloads
        if workload.avoid and workload.name in indexed.unit_of
    ]
    if not avoiding:
        return {}
    obstacles = Obstacles(current_board(indexed))
    return {
        unit: _failed_longest_ago(indexed, unit, feasible)
        for unit in avoiding
        if not (feasible := obstacles.feasible(unit)) & (~avoided_by(indexed, unit) | 1 << unit.current_node)
    }


def _failed_longest_ago(indexed: IndexedProblem, unit: PlacementUnit, nodes: int) -> int:
    def recency(node: int) -> int:
        name = indexed.node_infos[node].name
        return max(each.avoid.index(name) - len(each.avoid) for each in unit.workloads if name in each.avoid)

    return 1 << min(bits(nodes), key=recency) if nodes else indexed.everywhere


def current_board(indexed: IndexedProblem) -> Board:
    """Returns a board with everything where it is now, reservations included."""
    Costs(indexed, Aim.BEST, {}, ()).assign()
    board = Board(indexed)
    greedy.keep_reservations(board)
    return board
