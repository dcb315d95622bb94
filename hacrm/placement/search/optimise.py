"""Improves the greedy placement to the best one, or as near to it as the budget allows.

If every unit already has its cheapest choice, there is nothing to do. Otherwise the units that might do better are
split into sets that rules and requirements connect, and `Search` takes each set in turn. The sets can affect each other
only through capacity, so they are searched together only if capacity got in the way. A large set is first improved in
small neighbourhoods, because a search of all of it may not finish.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

from hacrm.placement.search import greedy
from hacrm.placement.search.board import Board
from hacrm.placement.search.branch_and_bound import Accept, Budget, Search
from hacrm.placement.search.indexed_problem import AffinityConstraint, PlacementUnit
from hacrm.placement.search.masks import bits

T = TypeVar("T")

_NEIGHBOURHOOD = 16  # units that are searched together when there are too many to search at once
SMALL = 32
_LOCAL_STEPS = 6_000


def optimise(board: Board, budget: Budget, accept: Accept | None = None) -> bool:
    """Improves the board in place. Returns whether the result is proven to be the best."""
    if board.cost == sum(unit.tiers[0][0] for unit in board.indexed.units):
        return True
    before = dict(board.changed)
    exact = _search_all(board, budget, accept)
    _polish(board, [unit for unit, choice in board.changed.items() if before.get(unit) != choice], accept)
    return exact


def break_tie(board: Board, suspects: list[PlacementUnit], budget: Budget, accept: Accept) -> bool:
    """Looks for an equally good placement that `accept` passes. Returns whether the board has changed."""
    units = board.indexed.units
    if len(units) > SMALL:
        near = (other for unit in suspects for other in islice(_reach(unit, set()), _NEIGHBOURHOOD))
        units = list(dict.fromkeys([*suspects, *near]))[:SMALL]
    before = dict(board.changed)
    Search(board, units, budget, accept).run_for_a_tie()
    return board.changed != before


def _search_all(board: Board, budget: Budget, accept: Accept | None) -> bool:
    """Searches each connected set by itself, and then all of them together if capacity got in the way."""
    exact, capacity_bound = True, bool(board.overfull)
    improvable = greedy.improvable(board)
    uneven = [constraint.units[0] for constraint in board.indexed.constraints if not constraint.strict]
    sets = sorted(_connected([*improvable, *(unit for unit in uneven if _clashes(board, unit))]), key=len)
    for done, units in enumerate(sets):
        if len(units) == 1 and not units[0].constraints and not accept:
            capacity_bound = True  # nothing else keeps a lone unit from its best choice
            continue
        share = Budget(budget.left // min(len(sets) - done + 1, 4), budget)
        proven, tight = _search(board, units, share, accept)
        exact &= proven
        capacity_bound |= tight
    if not capacity_bound and not (accept and len(sets) > 1):
        return exact
    sized = (unit for unit in board.indexed.units if unit.cpu or unit.memory)
    together = [unit for units in _connected([*improvable, *sized, *uneven]) for unit in units]
    return not together or _search(board, together, budget, accept)[0]


def _clashes(board: Board, unit: PlacementUnit) -> bool:
    return any(
        constraint.apart and max(board.present[constraint].values(), default=0) > 1
        for constraint, _ in unit.constraints
    )


def _search(board: Board, units: list[PlacementUnit], budget: Budget, accept: Accept | None) -> tuple[bool, bool]:
    """Returns whether the result is the best for these units, and whether capacity played a part."""
    if budget.left <= 0:
        return False, False
    if len(units) > SMALL:
        glance = Search(board, units, Budget(len(units), budget), accept)
        if glance.run():
            return True, glance.capacity_bound
        _search_locally(board, units, Budget(budget.left * 3 // 4, budget), accept)
        if budget.left < len(units) ** 2:
            return False, glance.capacity_bound
    search = Search(board, units, budget, accept)
    return search.run(), search.capacity_bound


def _search_locally(board: Board, units: list[PlacementUnit], budget: Budget, accept: Accept | None) -> None:
    """Searches a few units around each unit that might do better. Each round takes different ones."""
    members = set(units)
    idle = 0
    for turn in range(len(units)):
        before = board.cost
        residents: dict[int, list[PlacementUnit]] = {}
        for unit in units:
            residents.setdefault(board.choice_of(unit), []).append(unit)
        budget.spend(len(board.indexed.units) // 2)
        for index, unit in enumerate(each for each in greedy.improvable(board) if each in members):
            if budget.left <= 0:
                return
            near = dict.fromkeys(_neighbours(board, unit, residents, turn, turn + index))
            Search(board, list(near), Budget(_LOCAL_STEPS, budget), accept).run()
        idle = idle + 1 if board.cost == before else 0
        if idle == 4:
            return


def _neighbours(
    board: Board, unit: PlacementUnit, residents: dict[int, list[PlacementUnit]], turn: int, shift: int
) -> Iterator[PlacementUnit]:
    """Yields the units that are connected to this one, and some on the nodes that come closest to having room."""
    bound = list(islice(_reach(unit, set()), _NEIGHBOURHOOD // 2))
    yield from bound
    wanted = next((mask for _, mask in unit.tiers if mask > 1), 0)
    room = (lambda node: -board.free_memory[node]) if unit.memory else (lambda node: -board.free_cpu[node])
    nodes = _rotated(sorted(bits(wanted), key=room), turn)[:2]
    nodes += _rotated(sorted(bits(unit.allowed & ~wanted), key=room), turn)[: 2 - len(nodes)]
    for node in nodes:
        # The smallest are the easiest to put elsewhere, and those that do not run yet cost no move.
        here = sorted(residents.get(node, ()), key=lambda each: (each not in board.changed, each.memory, each.cpu))
        count = (_NEIGHBOURHOOD - len(bound)) // len(nodes)
        yield from here[: count // 2]
        rest = here[count // 2 :]
        yield from _rotated(rest, shift)[:: len(rest) // (count - count // 2) + 1]


def _rotated(values: list[T], by: int) -> list[T]:
    by %= len(values) or 1
    return values[by:] + values[:by]


def _connected(seeds: Iterable[PlacementUnit]) -> Iterator[list[PlacementUnit]]:
    seen: set[PlacementUnit | AffinityConstraint] = set()
    for seed in seeds:
        if seed not in seen:
            yield list(_reach(seed, seen))


def _reach(first: PlacementUnit, seen: set[PlacementUnit | AffinityConstraint]) -> Iterator[PlacementUnit]:
    """Yields the unit, and all that constraints and requirements connect it to, nearest first."""
    seen.add(first)
    queue = [first]
    for unit in queue:
        yield unit
        linked = [*unit.requires, *unit.required_by]
        for constraint, _ in unit.constraints:
            if constraint not in seen:
                seen.add(constraint)
                linked += constraint.units
        for other in linked:
            if other not in seen:
                seen.add(other)
                queue.append(other)


def _polish(board: Board, units: list[PlacementUnit], accept: Accept | None) -> None:
    """Lets the scheduler pick among equal choices, since its score is not part of the cost that was searched."""
    found = {unit: board.choice_of(unit) for unit in units}
    for unit in units:
        greedy.settle(board, unit)
    if accept and not accept(board):
        board.rearrange(found)
