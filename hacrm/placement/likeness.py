"""Recognises a state of the search for needs that has been explored before, up to a renaming of nodes."""

from collections.abc import Sequence

from hacrm.placement.board import Board
from hacrm.placement.bounds import Domains, View
from hacrm.placement.cluster import Unit
from hacrm.placement.masks import bits


class Likeness:
    def __init__(self, board: Board, domains: Domains, needs: View) -> None:
        self._board = board
        self._bit = {unit: 1 << index for index, unit in enumerate(domains)}
        self._nodes = list(bits(board.cluster.everywhere))
        self._spent: dict[tuple[object, ...], int] = {}
        # Nodes on which it matters who ran there before are like no other.
        self._unique = board.overfull
        labelled = {}
        self._zoned = 0
        for unit in domains:
            bonds = [bond for bond, _ in unit.bonds if bond.strict]
            if sum(mask > 1 for _, mask in needs.tiers[unit]) > 1 or unit.pieces or board.breached.intersection(bonds):
                self._unique |= sum(1 << node for node, _ in unit.footprint(unit.seat))
            for bond in bonds:
                if bond.topology:
                    labelled[bond.topology] = bond.zones
                    self._zoned |= self._bit[unit]
        self._kind = [
            (node if self._unique >> node & 1 else 0, *(zones[node] for zones in labelled.values()))
            for node in range(len(board.free_cpu))
        ]

    def seen(self, domains: Domains, trail: Sequence[tuple[Unit, int, int]], spent: int) -> bool:
        """Whether as good a state was met already. If not, this one is remembered."""
        board, everywhere = self._board, self._board.cluster.open
        if not trail:
            return False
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
        key = (sum(by_domain.values()), odd[0], held[0], *nodes)
        if self._spent.get(key, spent + 1) <= spent:
            return True
        self._spent[key] = spent
        return False
