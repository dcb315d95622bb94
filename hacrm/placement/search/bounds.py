"""Works out lower bounds: the least that the undecided units of a search can still cost.

The first bound gives every unit its cheapest choice. The others add to it where that is impossible, because units
compete for a node's capacity or a constraint's zones. They count in regrets: a unit's regret is how much more it pays
if it gives way. A bound that is too low only costs time, but one that is too high would cut off the best placement.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate

from hacrm.placement.search import levels
from hacrm.placement.search.board import Board
from hacrm.placement.search.indexed_problem import AffinityConstraint, PlacementUnit
from hacrm.placement.search.masks import Tiers, bits, cost_at, merged

Domains = dict[PlacementUnit, int]  # the choices that each undecided unit still has

_FRONTIER = 64


class CostPart:
    """Bounds one part of the cost, such as `levels.NEEDS`, for the units of one search.

    Call `least_cost` first for each state of the search, since the other methods use what it leaves behind.
    `impossible` is a cost above that of any placement worth finding.
    """

    def __init__(self, board: Board, units: Sequence[PlacementUnit], part: int, impossible: int) -> None:
        self._board = board
        self.mask = part
        self._impossible = impossible
        self.tiers: Mapping[PlacementUnit, Tiers] = {
            unit: merged([(cost & part, mask) for cost, mask in unit.tiers]) for unit in units
        }
        self._varied = [unit for unit in units if len(self.tiers[unit]) > 1]
        constraints = dict.fromkeys(constraint for unit in units for constraint, _ in unit.constraints)
        self.constraints = [constraint for constraint in constraints if constraint.strict or part != levels.NEEDS]
        self.least: dict[PlacementUnit, int] = {}
        self.contested: list[PlacementUnit] = []  # units that cannot all have their cheapest choice
        self.inevitable = 0  # the part of `clash_cost` that no choice could avoid
        self.capacity_bound = False  # capacity has raised a bound
        # For each unit that has only one cheapest node, this holds that node and the regret.
        self._sole: dict[PlacementUnit, tuple[int, int]] = {}

    def least_cost(self, domains: Domains) -> int:
        """Returns the cost if each unit could have its cheapest choice. This prepares the other bounds."""
        least, sole = {}, {}
        for unit, domain in domains.items():
            tiers = iter(self.tiers[unit])
            for cost, mask in tiers:
                if best := mask & domain:
                    least[unit] = cost
                    if best > 1 and not best & best - 1:
                        regret = self._impossible
                        for dearer, others in tiers:
                            if others & domain:
                                regret = dearer - cost
                                break
                        sole[unit] = (best.bit_length() - 1, regret)
                    break
        self.least, self._sole, self.contested = least, sole, []
        return sum(least.values())

    def within(self, domains: Domains, room: int) -> Domains:
        """Returns the domains without the choices that cost more than `room` above a unit's cheapest."""
        narrowed = dict(domains)
        for unit in self._varied:
            if unit in domains:
                limit = self.least[unit] + room
                for cost, mask in self.tiers[unit]:
                    if cost > limit:
                        narrowed[unit] &= ~mask
        return narrowed

    def clash_cost(self, domains: Domains, slack: int, leeway: int) -> int:
        """Returns what must be added because the units' cheapest choices conflict with each other.

        The needs may still grow by `slack`, and the preferences by `leeway`. No unit's regret is counted twice.
        """
        self.inevitable = 0
        extra = self._on_nodes(slack) if self._sole else 0
        for constraint in self.constraints:
            if constraint.strict:
                tolerated = constraint in self._board.breached and slack >= levels.BREACH
                penalty = levels.BREACH & self.mask if tolerated else self._impossible
            elif levels.PREFER & self.mask:
                penalty = levels.PREFER
            elif leeway < levels.PREFER:
                penalty = self._impossible
            else:
                continue
            if constraint.apart:
                extra += self._spread(constraint, domains, penalty)
            else:
                extra += self._gather(constraint, penalty)
        return extra

    def _on_nodes(self, slack: int) -> int:
        """Bounds the regret of units that have the same cheapest node, and do not all fit on it."""
        board = self._board
        claims: dict[int, list[PlacementUnit]] = {}
        for unit, (node, _) in self._sole.items():
            if unit.cpu or unit.memory:
                claims.setdefault(node, []).append(unit)
        extra = 0
        for node, units in claims.items():
            cpu, memory = -max(0, board.free_cpu[node]), -max(0, board.free_memory[node])
            for unit in units:
                cpu += unit.cpu
                memory += unit.memory
            if cpu > 0 or memory > 0:
                self.capacity_bound = True
                self.contested += units
                regrets = [self._sole.pop(unit)[1] for unit in units]
                cost = self._relief(units, regrets, cpu, memory)
                tolerated = board.overfull >> node & 1 and slack
                extra += min(cost, levels.OVERFULL & self.mask) if tolerated else cost
        return extra

    def _spread(self, constraint: AffinityConstraint, domains: Domains, penalty: int) -> int:
        """Bounds what an apart constraint adds, where its members want the same zones."""
        present = self._board.present[constraint]
        placed = [unit for unit in constraint.units if not domains.get(unit, 1) & 1]
        if not placed:
            return 0
        pairs, level, spare = 0, 0, len(placed)
        if not constraint.strict:
            reach = 0
            for unit in placed:
                reach |= domains[unit]
            zones = {constraint.zones[node] for node in bits(reach)}
            pairs, level, spare = _fill_evenly([present.get(zone, 0) for zone in zones], len(placed))
        claims: dict[int, list[PlacementUnit]] = {}
        for unit in placed:
            if unit in self._sole:
                claims.setdefault(constraint.zones[self._sole[unit][0]], []).append(unit)
        extra, brims = pairs * levels.PREFER & self.mask, []
        self.inevitable += extra
        for zone, units in claims.items():
            over = present.get(zone, 0) + len(units) - level
            if over > 1 or (over == 1 and level):
                self.contested += units
                regrets = sorted(min(penalty, self._sole.pop(unit)[1]) for unit in units)
                extra += sum(regrets[: over - 1])
                brims += regrets[over - 1 : over]
        return extra + sum(sorted(brims)[: max(0, len(brims) - spare)])

    def _gather(self, constraint: AffinityConstraint, penalty: int) -> int:
        """Bounds what a together constraint adds, where its members want different zones."""
        present = self._board.present[constraint]
        claims = {unit: constraint.zones[self._sole[unit][0]] for unit in constraint.units if unit in self._sole}
        if len({*present, *claims.values()}) < 2:
            return 0
        regrets: dict[int, int] = {}
        for unit, zone in claims.items():
            if not present or len(present) > 1 or zone not in present:
                self.contested.append(unit)
                regrets[zone] = regrets.get(zone, 0) + min(penalty, self._sole.pop(unit)[1])
        if present:
            return sum(regrets.values())
        return min(sum(regrets.values()) - max(regrets.values()), penalty * (len(regrets) - 1))

    def capacity_cost(self, domains: Domains) -> int:
        """Returns what must be added because the units do not all fit, however they are packed."""
        board = self._board
        units = [unit for unit in domains if (unit.cpu or unit.memory) and not unit.pieces]
        usable = board.indexed.open & ~board.overfull
        elsewhere = {unit: domains[unit] & ~usable for unit in units}
        regrets = [self._cheapest(unit, elsewhere[unit]) - self.least[unit] for unit in units]
        cpu, memory = sum(unit.cpu for unit in units), sum(unit.memory for unit in units)
        for node in bits(usable):
            arriving = [unit for unit in units if domains[unit] >> node & 1]
            if cpu > 0:
                cpu -= _usable(board.free_cpu[node], [unit.cpu for unit in arriving])
            if memory > 0:
                memory -= _usable(board.free_memory[node], [unit.memory for unit in arriving])
            if cpu <= 0 and memory <= 0:
                return 0
        self.capacity_bound = True
        return self._relief(units, regrets, cpu, memory)

    def pigeonhole_cost(self, domains: Domains) -> int:
        """Returns what must be added because a strict apart rule has more members than zones."""
        extra = 0
        counted: set[PlacementUnit] = set()
        for constraint in self.constraints:
            if not (constraint.apart and constraint.strict):
                continue
            units = [unit for unit in constraint.units if domains.get(unit, 0) > 1 and unit not in counted]
            reach = 0
            for unit in units:
                reach |= domains[unit]
            reach &= ~1
            zones = len({constraint.zones[node] for node in bits(reach)}) if constraint.topology else reach.bit_count()
            if len(units) > zones:
                counted.update(units)
                penalty = levels.BREACH if constraint in self._board.breached else self._impossible
                regrets = (self._cheapest(unit, domains[unit] & 1) - self.least[unit] for unit in units)
                extra += sum(sorted(min(penalty, regret) for regret in regrets)[: len(units) - zones])
        return extra

    def _cheapest(self, unit: PlacementUnit, domain: int) -> int:
        if domain:
            for cost, mask in self.tiers[unit]:
                if mask & domain:
                    return cost
        return self._impossible + self.least[unit]

    def cost_of(self, unit: PlacementUnit, choice: int) -> int:
        return cost_at(self.tiers[unit], choice) or 0

    def _relief(self, units: list[PlacementUnit], regrets: list[int], cpu: int, memory: int) -> int:
        """Bounds the regret of any set of these units that frees so much cpu and memory by giving way."""
        by_cpu = self._cover([unit.cpu for unit in units], regrets, cpu) if cpu > 0 else 0
        by_memory = self._cover([unit.memory for unit in units], regrets, memory) if memory > 0 else 0
        return max(by_cpu, by_memory)

    def _cover(self, sizes: list[int], regrets: list[int], amount: int) -> int:
        """Bounds the least total regret of units whose sizes add up to `amount`, which is a knapsack problem."""
        classes: dict[int, list[int]] = {}
        for size, regret in zip(sizes, regrets, strict=True):
            if size and regret < self._impossible:
                classes.setdefault(regret, []).append(size)
        best = self._impossible
        frontier = [(0, 0)]  # (cost, freed), both rising
        for regret in sorted(classes):
            sums = [0, *accumulate(sorted(classes[regret], reverse=True))]
            reached = []
            for cost, freed in frontier:
                for count, more in enumerate(sums):
                    if freed + more >= amount:
                        best = min(best, cost + count * regret)
                        break
                    reached.append((cost + count * regret, -freed - more))
            frontier = _frontier(reached, best)
        return best


def _frontier(reached: list[tuple[int, int]], limit: int) -> list[tuple[int, int]]:
    frontier: list[tuple[int, int]] = []
    for cost, unfreed in sorted(reached):
        if cost < limit and (not frontier or -unfreed > frontier[-1][1]):
            frontier.append((cost, -unfreed))
    # Merging neighbours into their lowest cost and highest yield keeps it short, and still a lower bound.
    stride = len(frontier) // _FRONTIER + 1
    return [(frontier[at][0], frontier[at : at + stride][-1][1]) for at in range(0, len(frontier), stride)]


def _usable(free: int, sizes: list[int]) -> int:
    """Returns an upper bound on how much of a node's free capacity units of these sizes can fill."""
    total = sum(sizes)
    if total <= free:
        return total
    if len(sizes) > 24:
        smallest = min(sizes)
        return free // smallest * smallest if smallest and smallest == max(sizes) else free
    sums = {0}
    for size in sizes:
        sums.update([each + size for each in sums if each + size <= free])
        if free in sums or len(sums) > _FRONTIER:
            return free
    return max(sums)


def _fill_evenly(counts: list[int], members: int) -> tuple[int, int, int]:
    """Adds members to the emptiest zones, one at a time.

    Returns how many new pairs share a zone, how full the zones were that got the last members, and how many those are.
    """
    pairs, level = 0, min(counts)
    while members > (width := sum(count <= level for count in counts)):
        pairs += width * level
        members -= width
        level += 1
    return pairs + members * level, level, members
