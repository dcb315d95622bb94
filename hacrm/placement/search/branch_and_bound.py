"""Searches the choices of some units by branch and bound, with all other units held where they are.

The search is depth first. It picks an undecided unit, tries each of its choices, and strikes from the other units'
domains what that choice rules out. It leaves a branch when `bounds` shows that it cannot beat the best placement so
far.

It runs in three stages, one for each part of the cost: needs, preferences, effort. A stage may not worsen an earlier
part. In the first two it does not matter which units move, so `symmetry` lets it try interchangeable nodes only once.
"""

from collections.abc import Callable, Iterator, Sequence

from hacrm.placement.search import levels
from hacrm.placement.search.board import Board
from hacrm.placement.search.bounds import CostPart, Domains
from hacrm.placement.search.indexed_problem import PlacementUnit
from hacrm.placement.search.masks import REMAIN, bits
from hacrm.placement.search.symmetry import Symmetry

Accept = Callable[[Board], bool]


class Budget:
    """Counts the steps of work that are left. One step is about what it takes to look at one unit once.

    Steps stand in for time, so that the result does not depend on the host's speed. A child spends its parent's too.
    """

    def __init__(self, steps: int, parent: "Budget | None" = None) -> None:
        self.left: int = min(steps, parent.left) if parent else steps
        self._parent = parent

    def spend(self, steps: int) -> bool:
        self.left -= steps
        if self._parent:
            self._parent.spend(steps)
        return self.left > 0


class Search:
    """Runs one search over `units`, starting from the placement on the board.

    `_best` always holds a valid placement that costs no more than the first, so the search can stop at any step. If
    `accept` is given, it can veto each placement that would be an improvement.
    """

    def __init__(
        self, board: Board, units: Sequence[PlacementUnit], budget: Budget, accept: Accept | None = None
    ) -> None:
        self._board = board
        self._units = units
        self._budget = budget
        self._accept = accept
        self._best = {unit: board.choice_of(unit) for unit in units}
        self._best_cost = board.cost
        impossible = (board.cost + levels.WAIT) * 2
        self._parts = [
            CostPart(board, units, part, impossible) for part in (levels.NEEDS, levels.PREFERENCES, levels.EFFORT)
        ]
        self._sized = any(unit.cpu or unit.memory for unit in units)
        self._failures = dict.fromkeys(units, 1)
        self._lightness = _lightness(units)
        self._trail: list[tuple[PlacementUnit, int, int]] = []  # what is on the board: unit, choice, price
        self._capacity_bound = False
        self._first_stage = self._stage = int(board.cost & levels.NEEDS <= board.least_needs)
        self._symmetry: Symmetry | None = None

    @property
    def capacity_bound(self) -> bool:
        """Whether capacity played a part. If not, moving units outside the search cannot give a better result."""
        return self._capacity_bound or any(part.capacity_bound for part in self._parts)

    def run_for_a_tie(self) -> None:
        """Looks for a placement that `accept` passes, and that is as good as the board's with no more moves."""
        self._best_cost |= levels.MOVE - 1
        self._first_stage = len(self._parts) - 1
        self.run()

    def run(self) -> bool:
        """Leaves the best placement found on the board. Returns whether it is proven that there is none better."""
        board = self._board
        self._budget.spend(len(self._units) * 10)
        for unit in self._units:
            board.lift(unit)
        domains = self._first_domains()
        exact = True
        for stage, part in enumerate(self._parts):
            least = (board.cost & part.mask) + part.least_cost(domains)
            if stage < self._first_stage or self._best_cost & part.mask <= least:
                continue
            self._stage = stage
            last = part.mask == levels.EFFORT
            self._symmetry = None if last or self._accept else Symmetry(board, domains, self._parts[: self._stage + 1])
            exact &= self._explore(domains, self._budget if last else Budget(self._budget.left * 3 // 4, self._budget))
        board.put_all(self._best)
        return exact

    def _first_domains(self) -> Domains:
        board = self._board
        domains = {}
        rooms: dict[tuple[int, int], int] = {}
        for unit in self._units:
            domain = sum(mask for _, mask in unit.tiers) & ~board.barred(unit)
            if unit.cpu or unit.memory:
                if (unit.cpu, unit.memory) not in rooms:
                    self._budget.spend(len(board.free_cpu) // 4)
                    full = (node for node in bits(board.indexed.everywhere) if not board.fits(unit, node))
                    rooms[unit.cpu, unit.memory] = sum(1 << node for node in full)
                if short := domain & rooms[unit.cpu, unit.memory]:
                    self._capacity_bound = True
                    stays = unit.current_node and board.may_stay(unit, unit.current_node)
                    domain &= ~short | (1 << unit.current_node if stays else 0)
            if any(needed not in self._best and not board.choice_of(needed) for needed in unit.requires):
                domain &= 1 << REMAIN
            if any(other not in self._best and board.choice_of(other) for other in unit.required_by):
                domain &= ~(1 << REMAIN)
            domains[unit] = domain
        return domains

    def _explore(self, domains: Domains, budget: Budget) -> bool:
        """Walks the tree for one stage. Returns False if the budget ran out.

        Each branch is a generator, which keeps its choice on the board for as long as it is on the path.
        """
        path = [self._branch(domains)]
        while path:
            rest = next(path[-1], None)
            if rest is None:
                path.pop()
            elif not rest:
                self._record()
            elif budget.spend(len(rest) + 8):
                path.append(self._branch(rest))
            else:
                for unit, choice, price in reversed(self._trail):
                    self._board.drop(unit, choice, price)
                self._trail.clear()
                return False
        return True

    def _record(self) -> None:
        board = self._board
        if board.cost >= self._best_cost:
            return
        if self._accept:
            self._budget.spend(60 * len(board.changed) + 100)
            if not self._accept(board):
                return
        self._best = {unit: board.choice_of(unit) for unit in self._units}
        self._best_cost = board.cost

    def _branch(self, domains: Domains) -> Iterator[Domains]:
        """Yields what is left to decide after each promising choice of one unit, or nothing if the branch is cut."""
        board, part = self._board, self._parts[self._stage]
        rooms = []  # how far each part may grow beyond every unit's cheapest choice
        for each in self._parts[: self._stage + 1]:
            least = (board.cost & each.mask) + each.least_cost(domains)
            rooms.append((self._best_cost & each.mask) - least - (each is part))
            if rooms[-1] < 0:
                return
            domains = each.within(domains, rooms[-1])
        if self._symmetry and self._symmetry.seen(domains, self._trail, part.mask):
            return
        extra = self._extra(domains, rooms)
        if extra is None:
            self._count_failure()
            return
        if part.mask == levels.EFFORT:
            unit = self._most_contested(domains)
            choices = self._choices(unit, domains[unit], board.loads.score)
        else:
            unit = self._hardest(domains)
            choices = self._choices(unit, domains[unit], self._free_room)
        others = least - part.least[unit]
        for choice in choices:
            if max(least + extra, others + part.cost_of(unit, choice)) < self._best_cost & part.mask:
                yield from self._try(unit, choice, domains)

    def _extra(self, domains: Domains, rooms: list[int]) -> int | None:
        """Returns how much clashes must add to this stage's part, or None if a part so far outgrows its room."""
        extras, leeway = [], 0
        for part, room in zip(self._parts, rooms, strict=False):
            extras.append(part.clash_cost(domains, rooms[0], leeway))
            if extras[-1] > room:
                return None
            leeway = room - part.inevitable
        needs = self._parts[0]
        extras[0] = max(extras[0], needs.pigeonhole_cost(domains))
        if self._sized and extras[0] <= rooms[0]:
            self._budget.spend(len(domains) * len(self._board.free_cpu) // 16)
            extras[0] = max(extras[0], needs.capacity_cost(domains))
        return None if extras[0] > rooms[0] else extras[-1]

    def _hardest(self, domains: Domains) -> PlacementUnit:
        """Picks the unit to decide next. Few choices, many dead ends so far and a large size all bring it forward."""
        return min(domains, key=lambda unit: domains[unit].bit_count() / self._failures[unit] * self._lightness[unit])

    def _most_contested(self, domains: Domains) -> PlacementUnit:
        """Picks the next unit in the last stage. Those that can stay where they are come last, as most will."""
        contested = {unit for part in self._parts for unit in part.contested}

        def rank(unit: PlacementUnit) -> tuple[bool, float]:
            domain = domains[unit]
            best = next(mask & domain for _, mask in unit.tiers if mask & domain)
            content = best == 1 << unit.current_node and unit not in contested and domain != best
            return content, (best.bit_count() + domain.bit_count()) / self._failures[unit] * self._lightness[unit]

        return min(domains, key=rank)

    def _choices(
        self, unit: PlacementUnit, domain: int, score: Callable[[int, PlacementUnit], tuple[float, ...]]
    ) -> Iterator[int]:
        for _, mask in unit.tiers:
            if mask & domain:
                self._budget.spend((mask & domain).bit_count() // 2)
                yield from sorted(bits(mask & domain), key=lambda node: score(node, unit))

    def _free_room(self, node: int, unit: PlacementUnit) -> tuple[int, int]:
        return self._board.free_memory[node], self._board.free_cpu[node]

    def _count_failure(self) -> None:
        if self._trail:
            self._failures[self._trail[-1][0]] += 1

    def _try(self, unit: PlacementUnit, choice: int, domains: Domains) -> Iterator[Domains]:
        board = self._board
        price = board.price(unit, choice)
        if price is None:
            self._capacity_bound |= self._sized
            return
        self._budget.spend(4)
        board.put(unit, choice, price)
        self._trail.append((unit, choice, price))
        if (rest := self._narrow(unit, choice, domains)) is not None:
            yield rest
        self._trail.pop()
        board.drop(unit, choice, price)

    def _narrow(self, unit: PlacementUnit, choice: int, domains: Domains) -> Domains | None:
        """Returns what the other units may still choose, or None if one of them has nothing left."""
        board = self._board
        rest = dict(domains)
        del rest[unit]
        if unit.cpu or unit.memory:
            for node, _ in unit.footprint(choice):
                cpu, memory, bit = board.free_cpu[node], board.free_memory[node], 1 << node
                for other, domain in rest.items():
                    if (other.memory > memory or other.cpu > cpu) and domain & bit and not board.fits(other, node):
                        self._capacity_bound = True
                        if other.current_node != node or not board.may_stay(other, node):
                            rest[other] = domain & ~bit
        for constraint, _ in unit.constraints:
            if constraint.strict:
                for other in constraint.units:
                    if other in rest:
                        rest[other] &= ~board.barred(other)
        for other in unit.requires if choice else unit.required_by:
            if other in rest:
                rest[other] &= ~(1 << REMAIN) if choice else 1 << REMAIN
        if all(rest.values()):
            return rest
        for other, domain in rest.items():
            if not domain:
                self._failures[other] += 1
        return None


def _lightness(units: Sequence[PlacementUnit]) -> dict[PlacementUnit, float]:
    """Returns a weight for each unit that is low for the large ones, which are the hardest to place."""
    cpu = max(unit.cpu for unit in units) or 1
    memory = max(unit.memory for unit in units) or 1
    return {unit: 1 / (0.1 + unit.cpu / cpu + unit.memory / memory) for unit in units}
