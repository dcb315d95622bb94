"""Recognises a state of the search that has been explored before, up to a renaming of nodes."""

from collections.abc import Iterable, Sequence

from hacrm.placement.search.board import Board
from hacrm.placement.search.bounds import CostPart, Domains
from hacrm.placement.search.indexed_problem import PlacementUnit
from hacrm.placement.search.masks import bits


class Symmetry:
    def __init__(self, board: Board, domains: Domains, views: Sequence[CostPart]) -> None:
        self._board = board
        self._bit = {unit: 1 << index for index, unit in enumerate(domains)}
        self._nodes = list(bits(board.cluster.everywhere))
        self._spent: dict[tuple[object, ...], int] = {}
        self._unique = board.overfull  # nodes that are like no other, as it matters who ran there before
        self._zoned = 0  # units whose place shows in more than the domains of others
        kinds = [board.cluster.everywhere]
        bonds = set(views[-1].bonds)
        for unit in domains:
            for view in views:
                if sum(mask > 1 for _, mask in view.tiers[unit]) > 1:
                    kinds = _split(kinds, [mask for _, mask in view.tiers[unit]])
            if unit.pieces or any(bond.strict and bond in board.breached for bond, _ in unit.bonds):
                self._unique |= sum(1 << node for node, _ in unit.footprint(unit.seat))
            if any(bond in bonds and (bond.topology or not bond.strict) for bond, _ in unit.bonds):
                self._zoned |= self._bit[unit]
        for bond in views[-1].bonds:
            if bond.topology:
                kinds = _split(kinds, bond.zones)
            if not bond.strict:
                kinds = _split(kinds, board.present[bond])
        self._kind = [0] * len(board.free_cpu)
        for mask in _split(kinds, [1 << node for node in bits(self._unique)]):
            for node in bits(mask):
                self._kind[node] = mask

    def seen(self, domains: Domains, trail: Sequence[tuple[PlacementUnit, int, int]], part: int) -> bool:
        """Whether a state like this one was met at no higher cost in `part`. If not, this one is remembered."""
        board, everywhere = self._board, self._board.cluster.open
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
        odd = [0] * len(self._kind)  # by node, the units for which it is not as open as usual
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
