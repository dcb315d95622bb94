"""Solves a crowded cluster in two parts, so that what fits can start before the long search.

The first part finds some placement. The second keeps that one's prompt starts where they are, and takes only what is
better, so a start is never regretted.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from math import inf
from typing import NamedTuple

from hacrm.placement.crowded.packing import Packing
from hacrm.placement.crowded.room import is_start, is_within_reach, lacks_only_room, make_room, movable, needy, rank_of
from hacrm.placement.model import Access, Mobility
from hacrm.placement.search import greedy, levels
from hacrm.placement.search.board import Board
from hacrm.placement.search.branch_and_bound import Budget
from hacrm.placement.search.dependents import wrongly_stopped
from hacrm.placement.search.indexed_problem import PlacementUnit
from hacrm.placement.search.masks import REMAIN, cost_at
from hacrm.placement.search.optimise import optimise
from hacrm.placement.sequence.occupancy import InitialOccupancy
from hacrm.placement.sequence.order import Itinerary, Leg

_PATIENCE = 30_000  # steps without a gain, for each move that the best placement has
_ATTEMPT = 20_000  # steps in which a shaken packing must fit again
_DRIFT = 3  # moves by which it may then be worse than the best, and still be worked on


class _Grade(NamedTuple):
    """Lower is better. Neither a preference nor a saved move is worth a stop."""

    needs: int
    stops: int
    cost: int
    detours: int

    @property
    def leeway(self) -> float:
        """A packing may have a better grade only if it costs less than this much more."""
        return _DRIFT if self.stops else 0.01 if self.detours else -0.01


class Sketch:
    """Makes room on a board that the greedy pass has filled. `make_more_room` and then `polish` finish it.

    The solver's checks see only the first part. So the second leaves alone whatever they could object to.
    """

    def __init__(self, board: Board, steps: int) -> None:
        self._board = board
        self._steps = steps
        self._settled = self._make_room(steps // 12)
        self._settled &= not (is_within_reach(board) and needy(board))
        if not self._settled and not self._tied().isdisjoint(needy(board)):
            make_room(board, (), steps // 3)  # The second part could do nothing for these.
        if odd := [unit for unit in needy(board) if not lacks_only_room(board, unit)]:
            self._search_for(odd, set(), steps // 2)
        self._first: list[PlacementUnit] | None = None

    def opening(self) -> list[Leg]:
        """Returns the starts that can be made at once. They will be the first legs of the final itinerary."""
        count = len(self._prompt())
        # The manager stops what a plan leaves on a node that shuts down, so that must be the last word.
        if any(unit.current_node for unit in needy(self._board)):
            return []
        return self._itinerary().legs[:count]

    def make_more_room(self) -> None:
        """After this, it is decided what runs."""
        if self._settled:
            return
        board = self._board
        self._prompt()
        before, held = dict(board.changed), self._held()
        make_room(board, held, self._steps // 3)
        if wrongly_stopped(board) or any(board.choice_of(unit) != before.get(unit, unit.current_node) for unit in held):
            board.return_to(before)
        if left := needy(board):
            self._search_for(left, held, self._steps // (2 if is_within_reach(board) else 8))

    def polish(self) -> tuple[Itinerary, bool]:
        """Looks for fewer moves, with the same units running. Also returns whether the result is proven the best."""
        board = self._board
        self._prompt()
        self._lessen(self._held() | self._senior(), self._steps // 2)
        keeps = self._keeping(self._held() | self._senior().difference(greedy.improvable(board)))
        stops = len(self._itinerary().stopped)
        waiting, refused = self._waiting(), False

        def accept(_: Board) -> bool:
            nonlocal refused
            fine = keeps() and self._waiting() == waiting and len(self._itinerary().stopped) <= stops
            refused |= not fine
            return fine

        proven = optimise(board, Budget(self._steps // 8), accept)
        return self._itinerary(), proven and not refused

    def _make_room(self, steps: int) -> bool:
        """If a unit still waits, it tries again from the beginning, with the room that a drain has taken."""
        board = self._board
        filled = dict(board.changed)
        settled = make_room(board, (), steps)
        # What stays on a node that shuts down would be stopped, so that keeps its room.
        origins = ((unit, board.indexed.node_infos[unit.current_node]) for unit in filled)
        drained = [unit for unit, origin in origins if origin.access is Access.DRAINING and not origin.closing]
        if drained and any(not unit.current_node for unit in needy(board)):
            first, needs = dict(board.changed), board.cost & levels.NEEDS
            board.return_to(filled)
            settled &= make_room(board, (), steps, drained)
            if board.cost & levels.NEEDS >= needs:
                board.return_to(first)
        return settled

    def _prompt(self) -> list[PlacementUnit]:
        """Picks the first starts, when it is first asked, after a short search for good nodes for them."""
        if self._first is None:
            board = self._board
            self._first = self._may_go_first(board.changed)
            self._lessen(self._tied() | self._senior(), self._steps // 40, hurried=True)
            self._first = self._may_go_first(self._first)
            hasty, patient = self._itinerary(), Itinerary(self._initial, board.changed)
            if len(hasty.stopped) > len(patient.stopped):
                # One of them would take the spare room that a cycle needs.
                unhindered = {leg.unit for leg in patient.finish() if not leg.after}
                self._first = [unit for unit in self._first if unit in unhindered]
            self._first = self._itinerary().prompt
        return self._first

    def _may_go_first(self, units: Iterable[PlacementUnit]) -> list[PlacementUnit]:
        """Returns the starts that no later step may move or stop, and whose room no higher priority may yet get."""
        board = self._board
        highest = None if self._settled else max(map(rank_of, needy(board)), default=None)
        return [
            unit
            for unit in units
            if is_start(unit)
            and (cost_at(unit.tiers, board.choice_of(unit)) or 0) & ~levels.EFFORT == unit.tiers[0][0] & ~levels.EFFORT
            and not any(each in board.changed for each in self._beneath(unit))
            and (highest is None or highest <= rank_of(unit))
        ]

    def _lessen(self, held: set[PlacementUnit], steps: int, *, hurried: bool = False) -> None:
        board = self._board
        packing = Packing(board, [unit for unit in movable(board, held) if board.choice_of(unit)])
        prompt = set(self._itinerary().prompt)
        if hurried:
            packing.hurry(item for item, unit in enumerate(packing.units) if unit in prompt)
        best, best_at, best_cost = self._grade(), list(packing.at), packing.cost
        budget, since = Budget(steps), steps
        while budget.spend(8) and since - budget.left < _PATIENCE * self._moves() and packing.shake():
            if not packing.relieve(Budget(_ATTEMPT, budget)) or packing.cost > best_cost + _DRIFT:
                packing.restore(best_at)
            elif packing.cost < best_cost + best.leeway and packing.at != best_at:
                budget.spend(len(packing.units) // 4 + 10 * len(board.changed))
                before = dict(board.changed)
                if not board.try_rearrange(dict(zip(packing.units, packing.at, strict=True))):
                    continue
                if (grade := self._grade()) < best and not wrongly_stopped(board):
                    best, best_at, best_cost, since = grade, list(packing.at), packing.cost, budget.left
                else:
                    board.return_to(before)
        self._schedule([unit for unit in board.changed if unit not in held])

    def _schedule(self, units: list[PlacementUnit]) -> None:
        """Lets the scheduler pick among equal nodes, unless that makes a start wait or a cycle worse."""
        board = self._board
        before, grade, prompt = dict(board.changed), self._grade(), len(self._itinerary().prompt)
        for unit in units:
            greedy.settle(board, unit)
        if self._grade() > grade or len(self._itinerary().prompt) < prompt or wrongly_stopped(board):
            board.return_to(before)

    def _search_for(self, units: list[PlacementUnit], held: set[PlacementUnit], steps: int) -> None:
        """Gives branch and bound a turn at the needs, since it can also move what only a rule has in the way."""
        board, lowest = self._board, min(rank_of(unit)[1] for unit in units)
        keeps, needs = self._keeping(held | self._unmoved_above(lowest)), board.cost & levels.NEEDS
        optimise(board, Budget(steps), lambda _: board.cost & levels.NEEDS < needs and keeps())

    def _keeping(self, held: set[PlacementUnit]) -> Callable[[], bool]:
        board = self._board
        choices = {unit: board.choice_of(unit) for unit in held}
        return lambda: all(board.choice_of(unit) == at for unit, at in choices.items()) and not wrongly_stopped(board)

    def _held(self) -> set[PlacementUnit]:
        first = self._first or ()
        return self._tied().union(first, *map(self._beneath, first))

    def _beneath(self, unit: PlacementUnit) -> Iterator[PlacementUnit]:
        """Yields the other units that this one requires or runs beside, directly or not."""
        unit_of, seen = self._board.indexed.unit_of, {unit}
        for each in (queue := [unit]):
            for name in (name for workload in each.workloads for name in (*workload.requires, *workload.beside)):
                if (other := unit_of.get(name)) and other not in seen:
                    seen.add(other)
                    queue.append(other)
                    yield other

    def _tied(self) -> set[PlacementUnit]:
        """Returns the units on whose nodes the limits of others rest, and those that are on their way already."""
        indexed = self._board.indexed
        anchors = {name for workload in indexed.problem.workloads for name in workload.beside}
        return {
            indexed.unit_of[each.name]
            for each in indexed.problem.workloads
            if (each.name in anchors or each.replica or each.mobility is Mobility.RESERVED)
            and each.name in indexed.unit_of
        }

    def _senior(self) -> set[PlacementUnit]:
        """Returns the units that might be moved for a start of lower priority, if they were free to."""
        started = (rank_of(unit)[1] for unit in self._board.changed if is_start(unit))
        return self._unmoved_above(min(started, default=inf))

    def _unmoved_above(self, priority: float) -> set[PlacementUnit]:
        board = self._board
        return {
            unit
            for unit in board.indexed.units
            if unit.priority > priority and unit.current_node and unit not in board.changed
        }

    def _waiting(self) -> list[PlacementUnit]:
        return [unit for unit in self._board.indexed.units if self._board.choice_of(unit) == REMAIN]

    def _moves(self) -> int:
        return sum(bool(unit.current_node) for unit in self._board.changed)

    def _grade(self) -> _Grade:
        stops, detours = self._itinerary().disruption
        return _Grade(self._board.cost & levels.NEEDS, stops, self._board.cost // levels.REASSIGN, detours)

    @cached_property
    def _initial(self) -> InitialOccupancy:
        return InitialOccupancy(self._board.indexed)

    def _itinerary(self) -> Itinerary:
        return Itinerary(self._initial, self._board.changed, set(self._first or ()))
