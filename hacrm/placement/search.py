"""Branch and bound over some units, with all others held where they are.

The needs are settled first. There it does not matter who moves, so nodes that look alike are tried once. Then the
comforts are improved without letting the needs grow.
"""

from collections.abc import Callable, Iterator, Sequence

from hacrm.placement import levels
from hacrm.placement.board import Board
from hacrm.placement.bounds import Domains, View
from hacrm.placement.cluster import Unit
from hacrm.placement.likeness import Likeness
from hacrm.placement.masks import REMAIN, bits

Accept = Callable[[Board], bool]


class Budget:
    """Steps of work. One is about what it takes to look at one unit once."""

    def __init__(self, steps: int, parent: "Budget | None" = None) -> None:
        self.left: int = min(steps, parent.left) if parent else steps
        self._parent = parent

    def spend(self, steps: int) -> bool:
        self.left -= steps
        if self._parent:
            self._parent.spend(steps)
        return self.left > 0


class Search:
    """`accept` has the last word on each placement that would be an improvement."""

    def __init__(self, board: Board, units: Sequence[Unit], budget: Budget, accept: Accept | None = None) -> None:
        self._board = board
        self._units = units
        self._budget = budget
        self._accept = accept
        self._best = {unit: board.choice_of(unit) for unit in units}
        self._best_cost = board.cost
        self._needs = View(board, units, levels.NEEDS, (board.cost + levels.WAIT) * 2)
        self._comforts = View(board, units, levels.COMFORTS, levels.OVERFULL)
        self._sized = any(unit.cpu or unit.memory for unit in units)
        self._failures = dict.fromkeys(units, 1)
        self._lightness = _lightness(units)
        self._trail: list[tuple[Unit, int, int]] = []  # what is on the board: unit, choice, price
        self._pinched = False

    @property
    def pinched(self) -> bool:
        """Whether capacity played a part. If not, moving units outside the search cannot give a better result."""
        return self._pinched or self._needs.pinched or self._comforts.pinched

    def run(self) -> bool:
        """Leaves the best placement found on the board. Returns whether there is none better."""
        board = self._board
        self._budget.spend(len(self._units) * 6)
        for unit in self._units:
            board.lift(unit)
        domains = self._first_domains()
        exact = True
        if self._best_cost & levels.NEEDS > (board.cost & levels.NEEDS) + self._needs.apart(domains):
            likeness = Likeness(board, domains, self._needs)
            share = Budget(self._budget.left * 2 // 3, self._budget)
            exact = self._explore(domains, lambda rest: self._branch_for_needs(rest, likeness), share)
        exact &= self._explore(domains, self._branch_for_comforts, self._budget)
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
                    full = (node for node in bits(board.cluster.everywhere) if not board.fits(unit, node))
                    rooms[unit.cpu, unit.memory] = sum(1 << node for node in full)
                if short := domain & rooms[unit.cpu, unit.memory]:
                    self._pinched = True
                    stays = unit.seat and board.may_stay(unit, unit.seat)
                    domain &= ~short | (1 << unit.seat if stays else 0)
            if any(needed not in self._best and not board.choice_of(needed) for needed in unit.needs):
                domain &= 1 << REMAIN
            if any(other not in self._best and board.choice_of(other) for other in unit.needed_by):
                domain &= ~(1 << REMAIN)
            domains[unit] = domain
        return domains

    def _explore(self, domains: Domains, branch: Callable[[Domains], Iterator[Domains]], budget: Budget) -> bool:
        """Each branch holds its choice on the board for as long as it is on the path."""
        path = [branch(domains)]
        while path:
            rest = next(path[-1], None)
            if rest is None:
                path.pop()
            elif not rest:
                self._record()
            elif budget.spend(len(rest) + 8):
                path.append(branch(rest))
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
            self._budget.spend(20 * len(board.changed) + 40)
            if not self._accept(board):
                return
        self._best = {unit: board.choice_of(unit) for unit in self._units}
        self._best_cost = board.cost

    def _branch_for_needs(self, domains: Domains, likeness: Likeness) -> Iterator[Domains]:
        board, view = self._board, self._needs
        spent = board.cost & levels.NEEDS
        base = spent + view.apart(domains)
        slack = (self._best_cost & levels.NEEDS) - base
        if slack <= 0 or (not self._accept and likeness.seen(domains, self._trail, spent)):
            return
        domains = self._within(domains, slack - 1)
        bound = base + self._unmet(domains, slack)
        if bound >= self._best_cost & levels.NEEDS:
            self._blame()
            return
        failures = self._failures
        unit = min(domains, key=lambda each: domains[each].bit_count() / failures[each] * self._lightness[each])
        others = base - view.least[unit]
        for choice in self._choices(unit, domains[unit], self._snugness):
            if max(bound, others + view.cost_of(unit, choice)) < self._best_cost & levels.NEEDS:
                yield from self._try(unit, choice, domains)

    def _branch_for_comforts(self, domains: Domains) -> Iterator[Domains]:
        board, view = self._board, self._comforts
        slack = (self._best_cost & levels.NEEDS) - (board.cost & levels.NEEDS) - self._needs.apart(domains)
        if slack < 0:
            return
        domains = self._within(domains, slack)
        base = (board.cost & levels.COMFORTS) + view.apart(domains)
        if base >= self._best_cost & levels.COMFORTS:
            return
        bound = base + view.clashes(domains, slack)
        if bound >= self._best_cost & levels.COMFORTS or self._unmet(domains, slack) > slack:
            self._blame()
            return
        unit = self._most_troubled(domains)
        others = base - view.least[unit]
        for choice in self._choices(unit, domains[unit], board.loads.score):
            if max(bound, others + view.cost_of(unit, choice)) < self._best_cost & levels.COMFORTS:
                yield from self._try(unit, choice, domains)

    def _unmet(self, domains: Domains, slack: int) -> int:
        """How much the needs must grow beyond each unit's cheapest choice."""
        view = self._needs
        view.apart(domains)
        extra = max(view.clashes(domains, slack), view.pigeonholes(domains))
        if self._sized and extra <= slack:
            self._budget.spend(len(domains) * len(self._board.free_cpu) // 16)
            extra = max(extra, view.shortfall(domains))
        return extra

    def _within(self, domains: Domains, slack: int) -> Domains:
        """Without the choices that would make the needs grow by more than `slack`."""
        view = self._needs
        narrowed = dict(domains)
        for unit in domains:
            tiers = view.tiers[unit]
            if len(tiers) > 1:
                limit = view.least[unit] + slack
                for cost, mask in tiers:
                    if cost > limit:
                        narrowed[unit] &= ~mask
        return narrowed

    def _most_troubled(self, domains: Domains) -> Unit:
        """Units that are content where they are come last: most often they need no search at all."""
        contested = set(self._comforts.contested)

        def trouble(unit: Unit) -> tuple[bool, float]:
            domain = domains[unit]
            best = next(mask & domain for _, mask in unit.tiers if mask & domain)
            content = best == 1 << unit.seat and unit not in contested and domain != best
            return content, (best.bit_count() + domain.bit_count()) / self._failures[unit] * self._lightness[unit]

        return min(domains, key=trouble)

    def _choices(self, unit: Unit, domain: int, score: Callable[[int, Unit], tuple[float, ...]]) -> Iterator[int]:
        for _, mask in unit.tiers:
            if mask & domain:
                self._budget.spend((mask & domain).bit_count() // 2)
                yield from sorted(bits(mask & domain), key=lambda node: score(node, unit))

    def _snugness(self, node: int, unit: Unit) -> tuple[int, int]:
        return self._board.free_memory[node], self._board.free_cpu[node]

    def _blame(self) -> None:
        if self._trail:
            self._failures[self._trail[-1][0]] += 1

    def _try(self, unit: Unit, choice: int, domains: Domains) -> Iterator[Domains]:
        board = self._board
        price = board.price(unit, choice)
        if price is None:
            self._pinched |= self._sized
            return
        self._budget.spend(4)
        board.put(unit, choice, price)
        self._trail.append((unit, choice, price))
        if (rest := self._narrow(unit, choice, domains)) is not None:
            yield rest
        self._trail.pop()
        board.drop(unit, choice, price)

    def _narrow(self, unit: Unit, choice: int, domains: Domains) -> Domains | None:
        """What the other units may still choose, or None if one of them has nothing left."""
        board = self._board
        rest = dict(domains)
        del rest[unit]
        if unit.cpu or unit.memory:
            for node, _ in unit.footprint(choice):
                cpu, memory, bit = board.free_cpu[node], board.free_memory[node], 1 << node
                for other, domain in rest.items():
                    if (other.memory > memory or other.cpu > cpu) and domain & bit and not board.fits(other, node):
                        self._pinched = True
                        if other.seat != node or not board.may_stay(other, node):
                            rest[other] = domain & ~bit
        for bond, _ in unit.bonds:
            if bond.strict:
                for other in bond.units:
                    if other in rest:
                        rest[other] &= ~board.barred(other)
        for other in unit.needs if choice else unit.needed_by:
            if other in rest:
                rest[other] &= ~(1 << REMAIN) if choice else 1 << REMAIN
        if all(rest.values()):
            return rest
        for other, domain in rest.items():
            if not domain:
                self._failures[other] += 1
        return None


def _lightness(units: Sequence[Unit]) -> dict[Unit, float]:
    """Low for the large units, which are the hardest to place."""
    cpu = max(unit.cpu for unit in units) or 1
    memory = max(unit.memory for unit in units) or 1
    return {unit: 1 / (0.1 + unit.cpu / cpu + unit.memory / memory) for unit in units}
