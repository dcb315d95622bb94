"""Holds a placement while it is being worked out, together with its cost."""

from collections.abc import Mapping

from hacrm.placement.search import levels
from hacrm.placement.search.indexed_problem import AffinityConstraint, IndexedProblem, Piece, PlacementUnit
from hacrm.placement.search.loads import Loads
from hacrm.placement.search.masks import REMAIN, Tiers, charged, cost_at, merged


class Board:
    """Tracks each unit's choice, the free capacity, the members of each constraint by zone, and the total cost.

    It begins with every unit as it is now, and is always valid: no unit arrives against a strict rule or without room.
    Only units that have not moved may be in breach, at a cost. To try another choice for a unit, `lift` it, ask for the
    `price`, and `put` it. Prices and barred nodes are right only for a unit that has been lifted.
    """

    def __init__(self, indexed: IndexedProblem) -> None:
        self.indexed = indexed
        self.loads = Loads(indexed)
        self.free_cpu = list(indexed.cpu)
        self.free_memory = list(indexed.memory)
        self.cpu_arrivals = [0] * len(indexed.node_infos)
        self.memory_arrivals = [0] * len(indexed.node_infos)
        # These count the members in each zone: all of them, and those that have moved there.
        self.present: dict[AffinityConstraint, dict[int, int]] = {each: {} for each in indexed.constraints}
        self.arrived: dict[AffinityConstraint, dict[int, int]] = {each: {} for each in indexed.constraints}
        self.changed: dict[PlacementUnit, int] = {}  # every other unit is at its `current_node`
        self.breached: set[AffinityConstraint] = set()  # those that were violated at the beginning
        self.cost = 0
        self.least_needs = 0  # the lowest that the NEEDS part of the cost can go, if an earlier search found that
        for node, piece in indexed.lingering_pieces():
            self.free_cpu[node] -= piece.cpu
            self.free_memory[node] -= piece.memory
            self.loads.add(node, piece, 1)
        self._add_all()
        # These nodes were overfull at the beginning.
        self.overfull = sum(1 << node for node in range(len(indexed.node_infos)) if self.excess(node))

    def _add_all(self) -> None:
        nodes = range(len(self.free_cpu))
        cost = -sum(map(self.excess, nodes)) * levels.OVERFULL
        for unit in self.indexed.units:
            cost += cost_at(unit.tiers, unit.current_node) or 0
            if (node := unit.current_node) and not unit.constraints:  # Most units are like this, and `_add` is slow.
                self.free_cpu[node] -= unit.cpu
                self.free_memory[node] -= unit.memory
                self.loads.add(node, unit, 1)
                continue
            if unit.constraints:
                for node, piece in unit.footprint(unit.current_node):
                    for constraint, count in piece.constraints:
                        if clashes := self._clashes(self.present[constraint], constraint, node):
                            cost += clashes * count * (levels.BREACH if constraint.strict else levels.PREFER)
                            self.breached.add(constraint)
            self._add(unit, unit.current_node, 1)
        self.cost = cost + sum(map(self.excess, nodes)) * levels.OVERFULL

    def choice_of(self, unit: PlacementUnit) -> int:
        return self.changed.get(unit, unit.current_node)

    def excess(self, node: int, cpu: int = 0, memory: int = 0) -> int:
        return max(0, cpu - self.free_cpu[node]) * levels.MILLICORE + max(0, memory - self.free_memory[node])

    def fits(self, piece: Piece, node: int) -> bool:
        """Whether the node has room for the piece to arrive."""
        return (piece.cpu <= self.free_cpu[node] or not piece.cpu) and (
            piece.memory <= self.free_memory[node] or not piece.memory
        )

    def may_stay(self, piece: Piece, node: int) -> bool:
        """Whether the piece may stay where it is. A node may be overfull only while nothing arrives on it."""
        return (piece.cpu <= self.free_cpu[node] or not self.cpu_arrivals[node]) and (
            piece.memory <= self.free_memory[node] or not self.memory_arrivals[node]
        )

    def barred_by(self, constraint: AffinityConstraint) -> int:
        """Returns the nodes on which a strict constraint lets no member arrive."""
        zones = self.present[constraint]
        if constraint.apart:
            return sum(zones)
        return self.indexed.everywhere & ~(sum(zones) if len(zones) == 1 else 0) if zones else 0

    def barred(self, unit: PlacementUnit) -> int:
        """Returns the choices that strict constraints rule out for the unit."""
        mask = 0
        for constraint, _ in unit.constraints:
            if constraint.strict:
                mask |= self.barred_by(constraint)
        if mask and unit.current_node:
            mask &= ~(1 << unit.current_node)
            if any(
                constraint.strict and self._clashes(self.arrived[constraint], constraint, unit.current_node)
                for constraint, _ in unit.constraints
            ):
                mask |= 1 << unit.current_node
        return mask

    def price(self, unit: PlacementUnit, choice: int) -> int | None:
        """Returns what that choice adds to the cost, or None if it is not valid."""
        cost = cost_at(unit.tiers, choice)
        if cost is None:
            return None
        arriving = choice != unit.current_node
        for node, piece in unit.footprint(choice):
            if not self.fits(piece, node):
                if arriving or not self.may_stay(piece, node):
                    return None
                cost += (self.excess(node, piece.cpu, piece.memory) - self.excess(node)) * levels.OVERFULL
            for constraint, count in piece.constraints:
                if clashes := self._clashes(self.present[constraint], constraint, node):
                    if constraint.strict and (arriving or self._clashes(self.arrived[constraint], constraint, node)):
                        return None
                    cost += clashes * count * (levels.BREACH if constraint.strict else levels.PREFER)
        return cost

    def arrivals(self, unit: PlacementUnit) -> Tiers:
        """Returns the prices of the nodes that the unit could move to, without regard to capacity."""
        closed = self.barred(unit) | 1 << unit.current_node
        tiers = [(cost, mask & ~closed) for cost, mask in unit.tiers if mask & ~closed]
        for constraint, count in unit.constraints:
            if not constraint.strict:
                present = self.present[constraint]
                masks = {0: ~sum(present)}
                for zone, members in present.items():
                    masks[members] = masks.get(members, 0) | zone
                total = sum(present.values())
                for members, mask in masks.items():
                    tiers = charged(
                        tiers, mask, (members if constraint.apart else total - members) * count * levels.PREFER
                    )
                tiers = merged(tiers)
        return tiers

    def requirements_met(self, unit: PlacementUnit) -> bool:
        return all(self.choice_of(needed) != REMAIN for needed in unit.requires)

    def put(self, unit: PlacementUnit, choice: int, price: int) -> None:
        self._add(unit, choice, 1)
        self.cost += price
        if choice != unit.current_node:
            self.changed[unit] = choice

    def drop(self, unit: PlacementUnit, choice: int, price: int) -> None:
        """Undo the last `put`."""
        self._add(unit, choice, -1)
        self.cost -= price
        self.changed.pop(unit, None)

    def lift(self, unit: PlacementUnit) -> tuple[int, int]:
        """Takes the unit off the board. Returns the choice and the price with which `put` undoes that."""
        choice = self.changed.pop(unit, unit.current_node)
        self._add(unit, choice, -1)
        price = self.price(unit, choice) or 0
        self.cost -= price
        return choice, price

    def put_all(self, choices: Mapping[PlacementUnit, int]) -> None:
        """Puts lifted units back. The caller must know that the choices are valid together."""
        for unit, choice in choices.items():
            self.put(unit, choice, self.price(unit, choice) or 0)

    def rearrange(self, choices: Mapping[PlacementUnit, int]) -> None:
        for unit in choices:
            self.lift(unit)
        self.put_all(choices)

    def try_rearrange(self, choices: Mapping[PlacementUnit, int]) -> bool:
        """Makes these choices if they are valid together. Otherwise it returns False, and changes nothing."""
        before = {unit: self.lift(unit)[0] for unit, choice in choices.items() if choice != self.choice_of(unit)}
        done: list[PlacementUnit] = []
        for unit in before:
            if (price := self.price(unit, choices[unit])) is None:
                for each in done:
                    self.lift(each)
                self.put_all(before)
                return False
            self.put(unit, choices[unit], price)
            done.append(unit)
        return True

    def return_to(self, changed: Mapping[PlacementUnit, int]) -> None:
        """Goes back to the placement at which `changed` was copied."""
        self.rearrange({unit: unit.current_node for unit in self.changed} | dict(changed))

    def _add(self, unit: PlacementUnit, choice: int, sign: int) -> None:
        arriving = choice != unit.current_node
        for node, piece in unit.footprint(choice):
            self.free_cpu[node] -= sign * piece.cpu
            self.free_memory[node] -= sign * piece.memory
            self.loads.add(node, piece, sign)
            if arriving:
                self.cpu_arrivals[node] += sign * piece.cpu
                self.memory_arrivals[node] += sign * piece.memory
            for constraint, count in piece.constraints:
                _count(self.present[constraint], constraint.zones[node], sign * count)
                if arriving:
                    _count(self.arrived[constraint], constraint.zones[node], sign * count)

    @staticmethod
    def _clashes(members: dict[int, int], constraint: AffinityConstraint, node: int) -> int:
        near = members.get(constraint.zones[node], 0)
        return near if constraint.apart else sum(members.values()) - near


def _count(counts: dict[int, int], key: int, change: int) -> None:
    if total := counts.get(key, 0) + change:
        counts[key] = total
    else:
        del counts[key]
