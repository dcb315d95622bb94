"""Works out what each choice costs a unit by itself. `Board` adds what depends on where the other units are."""

from collections import Counter
from collections.abc import Collection, Mapping
from enum import Enum, auto

from hacrm.placement.model import UP, Mobility, Workload
from hacrm.placement.search import levels
from hacrm.placement.search.indexed_problem import IndexedProblem, PlacementUnit
from hacrm.placement.search.masks import REMAIN, Tiers, charged, cost_at, merged


class Aim(Enum):
    """Says what a search optimises. The solver uses the last two to check the result of the first."""

    BEST = auto()
    SPARE_HIGHER = auto()  # a move outweighs every start of a lower priority
    NEEDS_ONLY = auto()  # no preference moves what runs


class Costs:
    """Weighs the priorities, and writes each unit's `tiers`.

    Leaving one workload without a node costs more than leaving all those of lower priorities, and one that counts as
    running outweighs all that do not. `cornered` units have no free node but those they avoid, and each is given with
    the one where it failed longest ago. Units that are `held` stay as they are.
    """

    def __init__(
        self, indexed: IndexedProblem, aim: Aim, cornered: Mapping[PlacementUnit, int], held: Collection[PlacementUnit]
    ) -> None:
        self._indexed = indexed
        self._aim = aim
        self._cornered = cornered
        self._held = held
        self._wait: dict[int, int] = {}
        self._move: dict[int, int] = {}
        weight = levels.WAIT
        workloads = indexed.problem.workloads
        waiting = Counter(workload.priority for workload in workloads if workload.mobility not in UP)
        running = Counter(
            workload.priority for workload in workloads if workload.mobility in UP and aim is Aim.SPARE_HIGHER
        )
        for priority in sorted(waiting | running):
            if running[priority] and self._wait:
                self._move[priority] = weight
                weight *= running[priority] + 1
            if waiting[priority]:
                self._wait[priority] = weight
                weight *= waiting[priority] + 1
        self._loss = weight // levels.WAIT  # what counts as running outweighs all that does not

    def assign(self) -> None:
        plain: dict[tuple[object, ...], Tiers] = {}
        troubled = self._indexed.troubled
        for unit in self._indexed.units:
            workload = unit.workloads[0]
            special = workload.avoid or workload.wary or workload.name in troubled
            if len(unit.workloads) > 1 or special or unit in self._held:
                unit.tiers = self._tiers(unit)
                continue
            key: tuple[object, ...]
            key = (unit.allowed, workload.mobility, workload.node, workload.priority, workload.failback, workload.home)
            if not unit.current_node:
                key += (workload.last,)
            if unit.node_rules:
                key += tuple(frozenset(rule.scores.items()) for rule in unit.node_rules)
            if (tiers := plain.get(key)) is None:
                tiers = plain[key] = self._tiers(unit)
            unit.tiers = tiers

    def _tiers(self, unit: PlacementUnit) -> Tiers:
        here = 1 << unit.current_node
        choices = (0 if unit in self._held else unit.allowed) | (here if unit.current_node else 0)
        tiers = self._preferences(unit, choices) if choices else []
        homes = self._indexed.mask_of(workload.home for workload in unit.workloads) & unit.allowed
        if homes and unit.current_node and not all(workload.failback for workload in unit.workloads):
            # Without failback, a preference does not keep it from going back either.
            limit = cost_at(tiers, unit.current_node) or 0
            tiers = [(min(cost, limit), mask & homes) for cost, mask in tiers if mask & homes] + [
                (cost, mask & ~homes) for cost, mask in tiers if mask & ~homes
            ]
        for workload in unit.workloads:
            tiers = self._with_member(tiers, workload, homes)
        if avoided := self._avoided(unit):
            forced = avoided & self._cornered.get(unit, 0)
            tiers = charged(charged(tiers, forced, levels.FORCED_AVOID), avoided & ~forced, levels.AVOID)
        if not unit.current_node:
            # Members start beside a partner on a node that is unfit for it only as a last resort.
            tiers = charged(tiers, self._indexed.unfit_under(unit), levels.BREACH)
            tiers = [*tiers, (self._remaining(unit), 1 << REMAIN)]
        elif not unit.allowed & here and unit.allowed:
            tiers = charged(tiers, here, levels.BREACH * len(unit.workloads))
        return merged(tiers)

    def _preferences(self, unit: PlacementUnit, choices: int) -> Tiers:
        tiers = [(0, choices)]
        if not unit.node_rules:
            return tiers
        for rule in unit.node_rules:
            for score, mask in rule.scores.items():
                tiers = charged(tiers, mask, -score)
            tiers = merged(tiers)
        return [((cost - tiers[0][0]) * levels.PREFER, mask) for cost, mask in tiers]

    def _with_member(self, tiers: Tiers, workload: Workload, homes: int) -> Tiers:
        indexed = self._indexed
        if workload.node:
            away = ~(1 << indexed.number[workload.node])
            move = levels.MOVE + self._move.get(workload.priority, 0) if workload.mobility in UP else levels.REASSIGN
            tiers = charged(tiers, away, move)
            if self._aim is Aim.NEEDS_ONLY and workload.mobility in UP:
                tiers = charged(tiers, away, levels.STICKY)
            elif not workload.failback:
                tiers = charged(tiers, away & ~homes, levels.STICKY)
        elif workload.last and workload.mobility is Mobility.NONE and not indexed.settings.rebalance_on_start:
            tiers = charged(tiers, ~indexed.mask_of((workload.last,)), levels.LAST)
        if (workload.wary or workload.name in indexed.troubled) and (reluctant := indexed.reluctant(workload)):
            tiers = charged(tiers, reluctant, levels.STICKY)
        if workload.home and (home := indexed.mask_of((workload.home,)) & homes):
            tiers = charged(tiers, ~home, levels.HOME)
        return tiers

    def _avoided(self, unit: PlacementUnit) -> int:
        avoided = avoided_by(self._indexed, unit)
        if avoided and len(nodes := {workload.node for workload in unit.workloads}) == 1:
            avoided &= ~self._indexed.mask_of(nodes)
        return avoided

    def _remaining(self, unit: PlacementUnit) -> int:
        """Returns the cost of REMAIN: the members that wait, and the running ones that stay in breach."""
        cost = 0
        for workload in unit.workloads:
            if workload.mobility not in UP:
                cost += self._wait[workload.priority] * (1 if workload.mobility is Mobility.NONE else self._loss)
        if is_in_breach(self._indexed, unit):
            cost += levels.BREACH * sum(len(piece.workloads) for _, piece in unit.pieces)
        return cost


def avoided_by(indexed: IndexedProblem, unit: PlacementUnit) -> int:
    return indexed.mask_of(name for workload in unit.workloads for name in workload.avoid)


def is_in_breach(indexed: IndexedProblem, unit: PlacementUnit) -> bool:
    """Whether what runs of a unit that is not whole is scattered, or on a node where it should not stay."""
    welcome = unit.allowed & ~indexed.unfit_under(unit)
    return len(unit.pieces) > 1 or any(not welcome >> node & 1 for node, _ in unit.pieces)
