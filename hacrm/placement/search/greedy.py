"""Makes the first placement: each unit in turn takes its cheapest choice, with the others where they are.

That is most often the best placement there is. But it never moves one unit to make room for another, which is left to
`optimise`. Its cost is the one that the search has to beat.
"""

from collections.abc import Iterable, Iterator
from functools import partial

from hacrm.placement.model import Mobility
from hacrm.placement.search.board import Board
from hacrm.placement.search.indexed_problem import AffinityConstraint, PlacementUnit
from hacrm.placement.search.masks import REMAIN, bits, cost_at

_PASSES = 4


def fill(board: Board) -> None:
    """Places the units that have no node, most urgent first, and then moves any unit that gains by it."""
    keep_reservations(board)
    place_waiting(board, board.indexed.units)
    improve(board)


def place_waiting(board: Board, units: Iterable[PlacementUnit]) -> None:
    """Places those of the units that have no node, and takes back any whose requirements get none."""
    unplaced = sorted((unit for unit in units if not board.choice_of(unit)), key=_urgency)
    tried: set[PlacementUnit] = set()
    for unit in _requirements_first(unplaced):
        # Units may require each other, so one that has not had its turn is assumed to get a node.
        hopeful = all(board.choice_of(needed) or needed not in tried for needed in unit.requires)
        if hopeful and not (unit.requires and unit.pieces):
            settle(board, unit)
        tried.add(unit)
    _drop_unmet(board)


def improve(board: Board) -> None:
    for _ in range(_PASSES):
        before = board.cost
        for unit in _requirements_first(improvable(board)):
            if board.requirements_met(unit):
                settle(board, unit)
        if board.cost == before:
            break


def settle(board: Board, unit: PlacementUnit) -> None:
    """Gives the unit its cheapest choice. Among equals it stays where it runs, or else the scheduler picks."""
    choice, price = board.lift(unit)
    if (
        choice != unit.current_node
        and unit.current_node
        and (stay := board.price(unit, unit.current_node)) is not None
        and stay <= price
    ):
        choice, price = unit.current_node, stay
    for cost, mask in board.arrivals(unit):
        if cost > price or (cost == price and choice == unit.current_node):
            break
        if node := board.loads.best(unit, mask, partial(board.fits, unit)):
            choice, price = node, cost
            break
    board.put(unit, choice, price)


def improvable(board: Board) -> list[PlacementUnit]:
    """Returns the units that might do better, those with most to gain first."""
    crowding: dict[PlacementUnit, int] = {}
    for constraint in board.indexed.constraints:
        if not _is_content(board, constraint):
            # The last to come to the fullest zone is the first to leave.
            seen: dict[int, int] = {}
            for unit in constraint.units:
                zone = constraint.zones[board.choice_of(unit)]
                seen[zone] = seen.get(zone, 0) + 1
                crowding[unit] = seen[zone] if constraint.apart else -board.present[constraint].get(zone, 0)
    overfull = sum(1 << node for node in bits(board.overfull) if board.excess(node))
    found = []
    for unit in board.indexed.units:
        choice = board.changed.get(unit, unit.current_node)
        least, best = unit.tiers[0]
        if not best >> choice & 1 or unit in crowding or (overfull >> choice & 1 and (unit.cpu or unit.memory)):
            found.append((least - (cost_at(unit.tiers, choice) or 0), -crowding.get(unit, 0), unit))
    found.sort(key=lambda each: (each[0], each[1], -each[2].priority, -each[2].memory, -each[2].cpu))
    return [unit for _, _, unit in found]


def _is_content(board: Board, constraint: AffinityConstraint) -> bool:
    """Whether no single move could make the constraint cheaper."""
    present = board.present[constraint]
    if not constraint.apart or not present:
        return len(present) < 2
    most = max(present.values())
    if most == 1 or constraint.strict:
        return most == 1
    return not board.indexed.open & ~sum(zone for zone, members in present.items() if members >= most - 1)


def keep_reservations(board: Board) -> None:
    indexed = board.indexed
    reserved = [workload for workload in indexed.problem.workloads if workload.mobility is Mobility.RESERVED]
    for workload in sorted(reserved, key=lambda workload: (-workload.priority, workload.name)):
        unit, node = indexed.unit_of[workload.name], indexed.node_of(workload)
        if unit not in board.changed and not (unit.requires and any(at != node for at, _ in unit.pieces)):
            choice, price = board.lift(unit)
            if (offer := board.price(unit, node)) is not None:
                choice, price = node, offer
            board.put(unit, choice, price)


def _urgency(unit: PlacementUnit) -> tuple[int, ...]:
    """Sorts units by what their waiting costs, and then puts the hardest to place first."""
    waiting = (cost_at(unit.tiers, REMAIN) or 0) // len(unit.workloads)
    return -waiting, unit.tiers[0][1].bit_count(), -unit.memory, -unit.cpu, -unit.used_memory, -len(unit.workloads)


def _requirements_first(units: Iterable[PlacementUnit]) -> Iterator[PlacementUnit]:
    wanted = dict.fromkeys(units)
    seen: set[PlacementUnit] = set()
    for first in wanted:
        if first in seen:
            continue
        seen.add(first)
        path = [(first, iter(first.requires))]
        while path:
            needed = next(path[-1][1], None)
            if needed is None:
                yield path.pop()[0]
            elif needed in wanted and needed not in seen:
                seen.add(needed)
                path.append((needed, iter(needed.requires)))


def _drop_unmet(board: Board) -> None:
    """Takes back the units whose requirements got no node. They moved nothing that runs, so they can wait."""
    unmet = [unit for unit in board.changed if unit.requires and not board.requirements_met(unit)]
    while unmet:
        unit = unmet.pop()
        if unit in board.changed:
            board.rearrange({unit: REMAIN})
            unmet += unit.required_by
