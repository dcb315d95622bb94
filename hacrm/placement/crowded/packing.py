"""Packs units into nearly full nodes by local search.

A node may be overfull while it searches, for a fine. Each turn takes one such node, and makes the shift or swap that
lowers the sum of costs and fines most. If there is none, that node's fine is raised, so the excess is passed on from
node to node until it finds a gap. The costs only approximate the criteria, and the `Board` judges the result.
"""

from collections.abc import Iterable, Sequence
from math import gcd, inf
from random import Random

from hacrm.placement.search import levels
from hacrm.placement.search.board import Board
from hacrm.placement.search.branch_and_bound import Budget
from hacrm.placement.search.indexed_problem import PlacementUnit
from hacrm.placement.search.masks import REMAIN, bits

# Costs are counted in moves, and sizes in mean units.
_PREFERENCE = 6.0
_BREACH = 100.0
_FIRST_RATE = 4.0  # the fine for an excess of one
_TOP_RATE = 1e9
_FLAT = 0.02  # is added to any excess, so that ending the smallest is worth something
_RAISE = 1.3
_EASE = 0.8


class Packing:
    """Searches nodes for `units`, beginning where the board has them. An *item* is an index into `units`.

    All other units stay. No node on the board may be overfull, and the board itself is not changed.
    """

    def __init__(self, board: Board, units: Sequence[PlacementUnit]) -> None:
        self.units = units
        self.at = [board.choice_of(unit) for unit in units]
        self.cost = 0.0  # compared with the beginning, and without the constraints
        self._memory = [float(unit.memory) for unit in units]
        self._cpu = [float(unit.cpu) for unit in units]
        self._free_memory = _usable(board.free_memory, (unit.memory for unit in units))
        self._free_cpu = _usable(board.free_cpu, (unit.cpu for unit in units))
        self._per_byte = len(units) / (sum(self._memory) or 1)
        self._per_millicore = len(units) / (sum(self._cpu) or 1)
        self._present = {each: dict(zones) for each, zones in board.present.items()}
        self._nodes = list(bits(board.indexed.open))
        size = len(board.free_memory)
        tables = {key: _costs(unit, size) for key, unit in {id(unit.tiers): unit for unit in units}.items()}
        self._costs = [tables[id(unit.tiers)] for unit in units]
        self._rates = [_FIRST_RATE] * size
        self._fines = [0.0] * size
        self._residents: list[dict[int, None]] = [{} for _ in range(size)]
        self._loose: dict[int, None] = {}  # These are not where they run, so a change of node costs no further move.
        for item, node in enumerate(self.at):
            self._enter(item, node)
        self._rests_until = [0.0] * len(units)
        self._turn = 0
        self._random = Random(0).random  # Python promises that this sequence never changes.
        self._prompt: set[int] = set()
        self._gaps: list[tuple[float, float]] = []  # What is free before any move, less the prompt starts.

    def size(self, item: int) -> float:
        return self._memory[item] * self._per_byte + self._cpu[item] * self._per_millicore

    def free(self) -> tuple[float, float]:
        return sum(self._free_memory[node] for node in self._nodes), sum(self._free_cpu[node] for node in self._nodes)

    def is_on_open_node(self, item: int) -> bool:
        return self.at[item] in self._nodes

    def hold(self, items: Iterable[int]) -> None:
        """Until the next call, the search leaves these where they are."""
        self._rests_until = [0.0 if turn == inf else turn for turn in self._rests_until]
        for item in items:
            self._rests_until[item] = inf

    def send(self, item: int, node: int) -> None:
        for end, sign in ((self.at[item], -1), (node, 1)):
            if end:
                memory, cpu = sign * self._memory[item], sign * self._cpu[item]
                self._free_memory[end] -= memory
                self._free_cpu[end] -= cpu
                self._fines[end] = self._fine(end, self._free_memory[end], self._free_cpu[end])
                self.cost += sign * self._costs[item][end]
                if item in self._prompt:
                    self._gaps[end] = self._gaps[end][0] - memory, self._gaps[end][1] - cpu
                for constraint, count in self.units[item].constraints:
                    zones, zone = self._present[constraint], constraint.zones[end]
                    zones[zone] = zones.get(zone, 0) + sign * count
        del self._residents[self.at[item]][item]
        self._loose.pop(item, None)
        self._enter(item, node)

    def restore(self, at: Sequence[int]) -> None:
        for item, node in enumerate(at):
            if node != self.at[item]:
                self.send(item, node)
        self._rates = [_FIRST_RATE] * len(self._rates)

    def insert(self, item: int) -> bool:
        """Puts it where it fits most tightly, or else lacks least. Returns False if the rules leave it no node."""
        offers = []
        for node in self._nodes:
            if node != self.at[item] and (cost := self._costs[item][node] + self._clashes(item, node)) < inf:
                memory, cpu = self._free_memory[node] - self._memory[item], self._free_cpu[node] - self._cpu[item]
                fine = self._fine(node, memory, cpu) - self._fines[node]
                offers.append((cost + fine, memory * self._per_byte + cpu * self._per_millicore, node))
        if offers:
            self.send(item, min(offers)[2])
        return bool(offers)

    def hurry(self, items: Iterable[int]) -> None:
        """From now on, these may be only where they need not wait for a move. They must be so now."""
        self._prompt = set(items)
        memory, cpu = list(self._free_memory), list(self._free_cpu)
        for item in self._loose:
            unit, node = self.units[item], self.at[item]
            if item not in self._prompt and not any(workload.node for workload in unit.workloads):
                memory[node] += unit.memory
                cpu[node] += unit.cpu
            elif unit.current_node:
                memory[node] += unit.memory
                cpu[node] += unit.cpu
                memory[unit.current_node] -= unit.memory
                cpu[unit.current_node] -= unit.cpu
        self._gaps = list(zip(memory, cpu, strict=True))

    def insert_promptly(self, item: int) -> bool:
        """Gives it one of its cheapest nodes that has room before any move, if there is one. Call `hurry` first."""
        self._prompt.add(item)
        if self.insert(item) and self._costs[item][self.at[item]] < min(self._costs[item]) + 1:
            return True
        self.send(item, REMAIN)
        self._prompt.remove(item)
        return False

    def relieve(self, budget: Budget) -> bool:
        """Searches until no node is overfull. Returns False if the budget ran out first."""
        while overfull := [node for node in self._nodes if self._fines[node]]:
            if budget.left <= 0:
                return False
            self._turn += 1
            node = overfull[int(self._random() * len(overfull))]
            if change := self._best_change(node, budget):
                for item, target in change:
                    self.send(item, target)
                    self._rests_until[item] = self._turn + 1
            elif self._rates[node] < _TOP_RATE:
                self._rates[node] *= _RAISE
                self._fines[node] *= _RAISE
            else:
                self._ease(_TOP_RATE**-0.5)
        return True

    def shake(self) -> bool:
        """Gives a random unit its cheapest node, fit or not, and eases the fines. Returns False if all have theirs."""
        dear = [
            item
            for item in self._loose
            if self._costs[item][self.at[item]] >= min(self._costs[item]) + 1 and self._rests_until[item] < inf
        ]
        if not dear:
            return False
        item = dear[int(self._random() * len(dear))]
        node = min(self._nodes, key=self._costs[item].__getitem__)
        if self._clashes(item, node) < inf:
            self.send(item, node)
            self._rests_until[item] = self._turn + 10
        self._ease(_EASE)
        return True

    def _enter(self, item: int, node: int) -> None:
        self.at[item] = node
        self._residents[node][item] = None
        if node not in (REMAIN, self.units[item].current_node):
            self._loose[item] = None

    def _ease(self, factor: float) -> None:
        self._rates = [max(rate * factor, 0.1) for rate in self._rates]
        for node in self._nodes:
            if self._fines[node]:
                self._fines[node] = self._fine(node, self._free_memory[node], self._free_cpu[node])

    def _fine(self, node: int, memory: float, cpu: float) -> float:
        excess = (-memory * self._per_byte if memory < 0 else 0) + (-cpu * self._per_millicore if cpu < 0 else 0)
        return self._rates[node] * (excess + _FLAT) if excess else 0.0

    def _clashes(self, item: int, node: int, partner: int | None = None) -> float:
        """Returns what the constraints add if the unit goes to that node, while its partner comes from there."""
        cost, here = 0.0, self.at[item]
        if item in self._prompt:
            memory, cpu = self._gaps[node]
            if partner is not None and partner in self._prompt:
                memory, cpu = memory + self._memory[partner], cpu + self._cpu[partner]
            if self._memory[item] > memory or self._cpu[item] > cpu:
                return inf
        theirs = dict(self.units[partner].constraints) if partner is not None else {}
        for constraint, count in self.units[item].constraints:
            zones, old, new = self._present[constraint], constraint.zones[here], constraint.zones[node]
            if here and (old == new or (constraint.apart and theirs.get(constraint) == count)):
                continue
            near = zones.get(new, 0) - theirs.get(constraint, 0)
            before = zones[old] - count if here else 0
            if not constraint.apart:
                others = sum(zones.values()) - (count if here else 0)
                near, before = others - near, others - before if here else 0
            if constraint.strict and near:
                return inf
            cost += (near - before) * count * _PREFERENCE
        return cost

    def _partners(self, node: int) -> list[tuple[float, int, int, float, float]]:
        """Lists what could come to the node in a swap, by the least that this would cost."""
        at, costs, fines, rests, turn = self.at, self._costs, self._fines, self._rests_until, self._turn
        memories, cpus = self._memory, self._cpu
        # Small fines cannot pay for a further move.
        others = range(len(at)) if fines[node] + max(fines) > 1 else self._loose
        return sorted(
            (costs[other][node] - costs[other][there] - fines[there], other, there, memories[other], cpus[other])
            for other in others
            if (there := at[other]) and there != node and rests[other] < turn
        )

    def _best_change(self, node: int, budget: Budget) -> Sequence[tuple[int, int]]:
        """This is where the time goes, so it makes no call for a change that is not the best so far."""
        free_memory, free_cpu, rates, fines = self._free_memory, self._free_cpu, self._rates, self._fines
        per_byte, per_millicore = self._per_byte, self._per_millicore
        partners = self._partners(node)
        best, looks = -1e-9, len(partners)
        change: Sequence[tuple[int, int]] = ()
        for item in sorted(self._residents[node], key=lambda item: item not in self._loose):
            if self._rests_until[item] >= self._turn:
                continue
            memory, cpu, prices = self._memory[item], self._cpu[item], self._costs[item]
            memory_here, cpu_here = free_memory[node] + memory, free_cpu[node] + cpu
            saved = prices[node] + fines[node]
            base = self._fine(node, memory_here, cpu_here) - saved
            looks += len(self._nodes)
            for there in self._nodes:
                if (delta := base + prices[there] - fines[there]) < best and there != node:
                    left, cores = free_memory[there] - memory, free_cpu[there] - cpu
                    if excess := (-left * per_byte if left < 0 else 0) - (cores * per_millicore if cores < 0 else 0):
                        delta += rates[there] * (excess + _FLAT)
                    if delta < best and (delta := delta + self._clashes(item, there)) < best:
                        best, change = delta, ((item, there),)
            least = base + (item not in self._loose)
            for price, other, there, its_memory, its_cpu in partners:
                if least + price >= best:
                    break
                looks += 1
                if its_memory >= memory and its_cpu >= cpu:
                    continue
                delta = price + prices[there] - saved
                left, cores = free_memory[there] + its_memory - memory, free_cpu[there] + its_cpu - cpu
                if excess := (-left * per_byte if left < 0 else 0) - (cores * per_millicore if cores < 0 else 0):
                    delta += rates[there] * (excess + _FLAT)
                if delta >= best:
                    continue
                left, cores = memory_here - its_memory, cpu_here - its_cpu
                if excess := (-left * per_byte if left < 0 else 0) - (cores * per_millicore if cores < 0 else 0):
                    delta += rates[node] * (excess + _FLAT)
                if delta < best:
                    delta += self._clashes(item, there, other) + self._clashes(other, node, item)
                    if delta < best:
                        best, change = delta, ((item, there), (other, node))
        budget.spend(looks // 16 + 8)
        return change


def _usable(free: Sequence[int], sizes: Iterable[int]) -> list[float]:
    """Rounds each amount down to what these sizes could add up to."""
    grain = gcd(*sizes) or 1
    return [float(amount // grain * grain) for amount in free]


def _costs(unit: PlacementUnit, size: int) -> list[float]:
    """Returns about how many moves each node is worth. It may not go to one that adds to the needs."""
    costs, least = [inf] * size, unit.tiers[0][0] & levels.NEEDS
    grades = sorted({cost & levels.PREFERENCES for cost, _ in unit.tiers})
    for cost, mask in unit.tiers:
        if cost & levels.NEEDS == least:
            effort = (cost & levels.EFFORT) // levels.MOVE + 0.1 * bool(cost & (levels.MOVE - 1))
            price = effort + _PREFERENCE * grades.index(cost & levels.PREFERENCES)
            for node in bits(mask):
                costs[node] = price
        elif unit.current_node and mask >> unit.current_node & 1:
            costs[unit.current_node] = _BREACH
    costs[REMAIN] = inf
    return costs
