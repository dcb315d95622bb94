"""Makes room for the units that need a node, one priority after the other."""

from collections.abc import Container, Iterable, Sequence
from itertools import groupby
from math import inf

from hacrm.placement.crowded.packing import Packing
from hacrm.placement.model import Mobility
from hacrm.placement.search import greedy, levels
from hacrm.placement.search.board import Board
from hacrm.placement.search.branch_and_bound import Budget
from hacrm.placement.search.indexed_problem import PlacementUnit
from hacrm.placement.search.masks import bits, cost_at
from hacrm.placement.search.optimise import SMALL

Rank = tuple[bool, float]  # whether it waits rather than runs in breach, and the highest priority that may move for it


def is_crowded(board: Board) -> bool:
    """Whether the greedy pass has left a unit without room, among too many to search at once."""
    suits = [lacks_only_room(board, unit) for unit in needy(board)]
    return (
        any(suits)
        and (all(suits) or not is_within_reach(board))
        and sum(map(is_sized, board.indexed.units)) > SMALL
        and not board.overfull & board.indexed.open
        and not any(constraint.strict for constraint in board.breached)
    )


def is_within_reach(board: Board) -> bool:
    """Whether there are so few units that branch and bound often finishes, or finds what packing does not."""
    return sum(map(is_sized, board.indexed.units)) <= 3 * SMALL


def is_sized(unit: PlacementUnit) -> bool:
    return bool(unit.cpu or unit.memory) and not unit.pieces


def is_start(unit: PlacementUnit) -> bool:
    return all(workload.mobility is Mobility.NONE for workload in unit.workloads)


def needy(board: Board) -> list[PlacementUnit]:
    """Returns the units that wait, or run where they should not, and that are not plainly beyond help."""
    short = [
        unit
        for unit in board.indexed.units
        if not unit.tiers[0][1] >> (choice := board.choice_of(unit)) & 1
        and (cost_at(unit.tiers, choice) or 0) & levels.NEEDS > unit.tiers[0][0] & levels.NEEDS
    ]
    unmet = [needed for unit in short for needed in unit.requires if not board.choice_of(needed)]
    hopeless = _with_dependents(unit for unit in {*short, *unmet} if _is_hopeless(board, unit))
    return [unit for unit in short if unit not in hopeless]


def _with_dependents(units: Iterable[PlacementUnit]) -> set[PlacementUnit]:
    found = set(units)
    for unit in (queue := list(found)):
        queue += (fresh := [other for other in unit.required_by if other not in found])
        found.update(fresh)
    return found


def lacks_only_room(board: Board, unit: PlacementUnit) -> bool:
    return is_sized(unit) and bool(unit.allowed & ~board.barred(unit))


def _is_hopeless(board: Board, unit: PlacementUnit) -> bool:
    """Whether it is too large for every node, or a rule keeps it apart from a running unit in every zone."""
    indexed = board.indexed
    if not any(unit.memory <= indexed.memory[node] and unit.cpu <= indexed.cpu[node] for node in bits(unit.allowed)):
        return True
    return not unit.footprint(unit.current_node) and any(
        each.strict and each.apart and not indexed.open & ~_zones_in_use(each.units, each.zones)
        for each, _ in unit.constraints
    )


def _zones_in_use(units: Iterable[PlacementUnit], zones: Sequence[int]) -> int:
    return sum(
        {zones[unit.current_node] for unit in units if unit.current_node and unit.allowed >> unit.current_node & 1}
    )


def movable(board: Board, held: Container[PlacementUnit]) -> list[PlacementUnit]:
    return [
        unit
        for unit in board.indexed.units
        if is_sized(unit) and unit.allowed & ~(1 << unit.current_node) and unit not in held
    ]


def rank_of(unit: PlacementUnit) -> Rank:
    """A unit counts as much as any that requires it, and one that counts as running outranks all that do not."""
    if unit.current_node:
        return False, inf
    return True, max(each.priority if is_start(each) else inf for each in _with_dependents((unit,)))


def make_room(board: Board, held: Container[PlacementUnit], steps: int, recalled: Iterable[PlacementUnit] = ()) -> bool:
    """Takes back the starts and the `recalled` moves, and admits them by rank, with the units that lack room.

    Changes the board only if that lowers the needs. Returns False if a longer search might well do better.
    """
    before, cost = dict(board.changed), board.cost
    wanting = {unit for unit in needy(board) if lacks_only_room(board, unit)}
    wanting.update(filter(is_start, board.changed), recalled)
    packing = Packing(board, movable(board, held))
    ranks = {item: rank_of(unit) for item, unit in enumerate(packing.units) if unit in wanting}
    for item in ranks:
        packing.send(item, packing.units[item].current_node)
    packing.hurry(())
    settled, budget = True, Budget(steps)
    for (_, priority), items in groupby(sorted(ranks, key=ranks.__getitem__, reverse=True), ranks.__getitem__):
        packing.hold(
            item
            for item, unit in enumerate(packing.units)
            if unit.priority > priority and unit.current_node and packing.at[item] == unit.current_node
        )
        settled &= _admit(packing, list(items), budget)
    if board.try_rearrange(dict(zip(packing.units, packing.at, strict=True))):
        greedy.place_waiting(board, [unit for unit in board.indexed.units if unit not in held])
    if board.cost & levels.NEEDS >= cost & levels.NEEDS:
        board.return_to(before)
    return settled


def _admit(packing: Packing, items: list[int], budget: Budget) -> bool:
    """Finds nodes for as many as it can. Returns False if it failed although all would fit by the totals."""
    items.sort(key=lambda item: packing.size(item) / len(packing.units[item].workloads))
    chosen, before = _within_totals(packing, items), list(packing.at)
    overloaded = len(chosen) < len(items)
    largest_first = sorted(chosen, key=packing.size, reverse=True)
    late = [item for item in largest_first if packing.at[item] or not packing.insert_promptly(item)]
    inserted = [packing.insert(item) for item in late]
    if packing.relieve(Budget(budget.left // (8 if overloaded else 2), budget)):
        return all(inserted)
    # That more run counts for more than that some start soon.
    packing.restore(before)
    packing.hurry(())
    failed: list[PlacementUnit] = []
    for item in items:
        unit, before = packing.units[item], list(packing.at)
        if any(_is_no_easier(unit, other) for other in failed) or not _within_totals(packing, [item]):
            failed.append(unit)
        elif not (packing.insert(item) and packing.relieve(Budget(budget.left // (8 if overloaded else 2), budget))):
            packing.restore(before)
            failed.append(unit)
    return overloaded or not failed


def _within_totals(packing: Packing, items: list[int]) -> list[int]:
    (memory, cpu), chosen = packing.free(), []
    for item in items:
        unit = packing.units[item]
        if packing.is_on_open_node(item):
            chosen.append(item)
        elif unit.memory <= memory and unit.cpu <= cpu:
            memory, cpu = memory - unit.memory, cpu - unit.cpu
            chosen.append(item)
    return chosen


def _is_no_easier(unit: PlacementUnit, other: PlacementUnit) -> bool:
    return (
        unit.memory >= other.memory
        and unit.cpu >= other.cpu
        and not unit.allowed & ~other.allowed
        and not other.constraints
    )
