"""Recognises a state of the search that has been explored before, up to a renaming of nodes.

With ten identical empty nodes, putting a unit on the second leaves the same problem as putting it on the first. So each
state is reduced to a sorted list of what matters about each node, without the nodes' numbers.
"""

from collections.abc import Iterable, Sequence

from hacrm.placement.search.board import Board
from hacrm.placement.search.bounds import CostPart, Domains
from hacrm.placement.search.indexed_problem import PlacementUnit
from hacrm.placement.search.masks import bits


class Symmetry:
    """Remembers the states that one stage of a search has met, each with the lowest cost at which it was met.

    Two nodes are of one kind only if no cost in `parts` and no constraint can tell them apart.
    """

    def __init__(self, board: Board, domains: Domains, parts: Sequence[CostPart]) -> None:
        self._board = board
        self._bit = {unit: 1 << index for index, unit in enumerate(domains)}
        self._nodes = list(bits(board.indexed.everywhere))
        self._spent: dict[tuple[object, ...], int] = {}
        self._unique = board.overfull  # nodes that are like no other, as it matters who ran there before
        self._zoned = 0  # units whose node affects the cost of others, and not only their domains
        kinds = [board.indexed.everywhere]
        constraints = set(parts[-1].constraints)
        for unit in domains:
            for part in parts:
                if sum(mask > 1 for _, mask in part.tiers[unit]) > 1:
                    kinds = _split(kinds, [mask for _, mask in part.tiers[unit]])
            if unit.pieces or any(
                constraint.strict and constraint in board.breached for constraint, _ in unit.constraints
            ):
                self._unique |= sum(1 << node for node, _ in unit.footprint(unit.current_node))
            if any(
                constraint in constraints and (constraint.topology or not constraint.strict)
                for constraint, _ in unit.constraints
            ):
                self._zoned |= self._bit[unit]
        for constraint in parts[-1].constraints:
            if constraint.topology:
                kinds = _split(kinds, constraint.zones)
            if not constraint.strict:
                kinds = _split(kinds, board.present[constraint])
        self._kind = [0] * len(board.free_cpu)
        for mask in _split(kinds, [1 << node for node in bits(self._unique)]):
            for node in bits(mask):
                self._kind[node] = mask

    def seen(self, domains: Domains, trail: Sequence[tuple[PlacementUnit, int, int]], part: int) -> bool:
        """Whether a state like this one was met at no higher cost in `part`. If not, this one is remembered."""
        board, everywhere = self._board, self._board.indexed.open
        if not trail:
            return False
        spent, above = board.cost & part, board.cost & ~part & ~((part & -part) - 1)
        held = [0] * len(self._kind)
        for unit, choice, _ in trail:
            if self._unique or self._zoned:
                for node, _ in unit.footprint(choice):
                    if self._unique >> node & 1 or self._bit[unit] & self._zoned:
                        held[node] |= self._bit[unit]
                if not choice and unit.pieces:
                    held[0] |= self._bit[unit]
        by_domain: dict[int, int] = {}
        for unit, domain in domains.items():
            by_domain[domain] = by_domain.get(domain, 0) | self._bit[unit]
        odd = [0] * len(self._kind)  # by node, the units that may not take it though it is open, or the reverse
        for domain, units in by_domain.items():
            for node in bits(domain ^ everywhere):
                odd[node] |= units
        nodes = sorted(
            (
                self._kind[node],
                everywhere >> node & 1,
                held[node],
                odd[node],
                board.free_cpu[node],
                board.free_memory[node],
            )
            for node in self._nodes
        )
        key = (above, sum(by_domain.values()), odd[0], held[0], *nodes)
        if self._spent.get(key, spent + 1) <= spent:
            return True
        self._spent[key] = spent
        return False


def _split(kinds: list[int], masks: Iterable[int]) -> list[int]:
    for mask in dict.fromkeys(masks):
        kinds = [part for kind in kinds for part in (kind & mask, kind & ~mask) if part]
    return kinds
