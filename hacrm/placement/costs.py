"""What each choice costs a unit, other units aside."""

from collections import Counter
from collections.abc import Collection
from enum import Enum, auto

from hacrm.placement import levels
from hacrm.placement.cluster import UP, Cluster, Unit
from hacrm.placement.masks import REMAIN, Tiers, charged, cost_at, merged
from hacrm.placement.problem import Grip, Item


class Aim(Enum):
    BEST = auto()
    SPARE_HIGHER = auto()  # a move outweighs every start of a lower priority
    NEEDS_ONLY = auto()  # no preference moves what runs


class Costs:
    """`cornered` units have no free node but those they avoid. Those that are `held` stay as they are."""

    def __init__(self, cluster: Cluster, aim: Aim, cornered: Collection[Unit], held: Collection[Unit]) -> None:
        self._cluster = cluster
        self._aim = aim
        self._cornered = cornered
        self._held = held
        self._wait: dict[int, int] = {}
        self._move: dict[int, int] = {}
        weight = levels.WAIT
        items = cluster.problem.items
        waiting = Counter(item.priority for item in items if item.grip not in UP)
        running = Counter(item.priority for item in items if item.grip in UP and aim is Aim.SPARE_HIGHER)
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
        for unit in self._cluster.units:
            item = unit.items[0]
            if len(unit.items) > 1 or unit.node_rules or item.avoid or unit in self._held:
                unit.tiers = self._tiers(unit)
                continue
            key = (unit.allowed, item.grip, item.node, item.priority, item.failback, item.home)
            key_with_last = key if unit.seat else (*key, item.last)
            if key_with_last not in plain:
                plain[key_with_last] = self._tiers(unit)
            unit.tiers = plain[key_with_last]

    def _tiers(self, unit: Unit) -> Tiers:
        here = 1 << unit.seat
        choices = (0 if unit in self._held else unit.allowed) | (here if unit.seat else 0)
        tiers = self._preferences(unit, choices) if choices else []
        homes = self._cluster.mask_of(item.home for item in unit.items) & unit.allowed
        if homes and unit.seat and not all(item.failback for item in unit.items):
            # Without failback, a preference does not keep it from going back either.
            limit = cost_at(tiers, unit.seat) or 0
            tiers = [(min(cost, limit), mask & homes) for cost, mask in tiers if mask & homes] + [
                (cost, mask & ~homes) for cost, mask in tiers if mask & ~homes
            ]
        for item in unit.items:
            tiers = self._with_member(tiers, item, homes)
        if avoided := self._avoided(unit):
            tiers = charged(tiers, avoided, levels.SHUN if unit in self._cornered else levels.AVOID)
        if not unit.seat:
            tiers = [*tiers, (self._remaining(unit), 1 << REMAIN)]
        elif not unit.allowed & here and unit.allowed:
            tiers = charged(tiers, here, levels.BREACH * len(unit.items))
        return merged(tiers)

    def _preferences(self, unit: Unit, choices: int) -> Tiers:
        tiers = [(0, choices)]
        if not unit.node_rules:
            return tiers
        for rule in unit.node_rules:
            for score, mask in rule.scores.items():
                tiers = charged(tiers, mask, -score)
            tiers = merged(tiers)
        return [((cost - tiers[0][0]) * levels.PREFER, mask) for cost, mask in tiers]

    def _with_member(self, tiers: Tiers, item: Item, homes: int) -> Tiers:
        cluster = self._cluster
        if item.node:
            away = ~(1 << cluster.number[item.node])
            move = levels.MOVE + self._move.get(item.priority, 0) if item.grip in UP else levels.RESEAT
            tiers = charged(tiers, away, move)
            if self._aim is Aim.NEEDS_ONLY and item.grip in UP:
                tiers = charged(tiers, away, levels.STICKY)
            elif not item.failback:
                tiers = charged(tiers, away & ~homes, levels.STICKY)
        elif item.last and item.grip is Grip.NONE and not cluster.settings.rebalance_on_start:
            tiers = charged(tiers, ~cluster.mask_of((item.last,)), levels.LAST)
        if item.home and (home := cluster.mask_of((item.home,)) & homes):
            tiers = charged(tiers, ~home, levels.HOME)
        return tiers

    def _avoided(self, unit: Unit) -> int:
        avoided = avoided_by(self._cluster, unit)
        if avoided and len(nodes := {item.node for item in unit.items}) == 1:
            avoided &= ~self._cluster.mask_of(nodes)
        return avoided

    def _remaining(self, unit: Unit) -> int:
        cost = 0
        for item in unit.items:
            if item.grip not in UP:
                cost += self._wait[item.priority] * (1 if item.grip is Grip.NONE else self._loss)
        if len(unit.pieces) > 1 or any(not unit.allowed >> node & 1 for node, _ in unit.pieces):
            cost += levels.BREACH * sum(len(piece.items) for _, piece in unit.pieces)
        return cost


def avoided_by(cluster: Cluster, unit: Unit) -> int:
    return cluster.mask_of(name for item in unit.items for name in item.avoid)
