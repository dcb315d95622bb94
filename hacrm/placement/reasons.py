"""Says why each step is taken, and why a resource waits or stays where it should not."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from hacrm.placement.board import Board
from hacrm.placement.cluster import UP, Cluster, Unit
from hacrm.placement.masks import bits
from hacrm.placement.obstacles import Obstacles, listed
from hacrm.placement.order import Kind, Leg
from hacrm.placement.problem import Grip, Purpose, Step

Cause = tuple[str, str | None]  # in words, and the rule

_STARTS = {
    Purpose.RECOVER: "its node was lost",
    Purpose.RETRY: "it failed where it was",
    Purpose.REBALANCE: "to even out the load",
}


class Reasons:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._cluster = board.cluster

    @cached_property
    def obstacles(self) -> Obstacles:
        return Obstacles(self._board)

    @cached_property
    def _comers(self) -> dict[int, list[Unit]]:
        comers: dict[int, list[Unit]] = {}
        for unit, node in self._board.changed.items():
            comers.setdefault(node, []).append(unit)
        return comers

    def tally(self, unit: Unit, node: int = 0) -> str:
        feasible = (self.obstacles.feasible(unit) | 1 << node) >> 1
        count = len(self._cluster.problem.sites)
        return f"{count} {'node' if count == 1 else 'nodes'} evaluated, {feasible.bit_count()} feasible"

    def step(self, leg: Leg) -> Step:
        unit = leg.unit
        purposes = [item.purpose for item in leg.piece.items if item.grip not in UP]
        purpose = next((each for each in purposes if each in _STARTS), Purpose.START if purposes else Purpose.STAY)
        if leg.makes_way_for:
            passing = leg.makes_way_for.items[0].name
            how = "it is stopped, as no node is spare," if leg.kind is Kind.STOP else "it waits on a spare node"
            why, rule = f"{how} so that {passing} can take its place", _shared_rule(unit, leg.makes_way_for)
        else:
            why, rule = self._cause(unit, leg.node, purpose)
        names = tuple(item.name for item in leg.piece.items)
        node = self._cluster.sites[leg.node].name or None
        return Step(names, node, purpose, f"{why} ({self.tally(unit, leg.node)})", rule, tuple(sorted(leg.after)))

    def _cause(self, unit: Unit, node: int, purpose: Purpose) -> Cause:
        cluster = self._cluster
        origins = [at for at, _ in unit.footprint(unit.seat) if at != node]
        if purpose in _STARTS:
            return _STARTS[purpose], None
        if not origins:
            if any(item.grip is Grip.DISPLACED for item in unit.items):
                return "it was stopped to let a move through", None
            return "it should run", None
        for origin in origins:
            if not unit.allowed >> origin & 1 and (obstacle := self.obstacles.at(unit, origin)):
                return self._leaves(origin, obstacle.why), obstacle.rule
        if len(unit.pieces) > 1:
            rule = joining_rule(cluster, unit)
            return f"rule {rule} keeps it together with {_others(unit, node, cluster)}", rule
        origin = origins[0]
        for bond, _ in unit.bonds:
            if bond.strict and bond in self._board.breached:
                return f"it broke rule {bond.name} on {cluster.sites[origin].name}", bond.name
        if self._board.overfull >> origin & 1 and (unit.cpu or unit.memory):
            return f"{cluster.sites[origin].name} is overfull", None
        if preferred := preferring_rule(self._board, unit, node, origin):
            return f"rule {preferred} prefers {cluster.sites[node].name}", preferred
        if any(item.home == cluster.sites[node].name for item in unit.items):
            return f"it returns to {cluster.sites[node].name}", None
        return self._makes_room(unit, origin)

    def _leaves(self, node: int, why: str) -> str:
        site = self._cluster.sites[node]
        if self._cluster.open >> node & 1:
            return f"it may not stay on {site.name}: {why}"
        return f"{site.name} {site.why or 'is being drained'}"

    def _makes_room(self, unit: Unit, origin: int) -> Cause:
        for bond, _ in unit.bonds:
            for other in bond.units:
                node = self._board.changed.get(other)
                if node and other is not unit and (bond.zones[node] == bond.zones[origin]) == bond.apart:
                    return f"to make way for {other.items[0].name}, by rule {bond.name}", bond.name
        if comers := [other.items[0].name for other in self._comers.get(origin, ())]:
            return f"to make room for {listed(comers, len(comers))}", None
        return "so that all of its unit can run", joining_rule(self._cluster, unit)

    def of_items(self) -> dict[str, str]:
        board, cluster = self._board, self._cluster
        overfull = sum(1 << node for node in bits(board.overfull) if board.excess(node))
        suspects = {unit for bond in board.breached if bond.strict for unit in bond.units}
        reasons: dict[str, str] = {}
        for unit in cluster.units:
            choice = board.choice_of(unit)
            if choice == unit.seat and (not (unit.allowed & ~overfull) >> choice & 1 or unit in suspects):
                reasons.update(self._of_unit(unit))
        return reasons

    def _of_unit(self, unit: Unit) -> Iterator[tuple[str, str]]:
        if waiting := [item for item in unit.items if item.grip not in UP]:
            why = self._why_waiting(unit)
            yield from ((item.name, why) for item in waiting)
        for node, piece in unit.footprint(unit.seat):
            movable = [item for item in piece.items if not self._cluster.is_pinned(item)]
            if movable and (wrong := self._wrong(unit, node)):
                elsewhere = self.obstacles.summary(unit, ~(1 << node))
                if self.obstacles.feasible(unit) & ~(1 << node):
                    elsewhere = "it cannot be moved now"
                why = f"{wrong}, but it has nowhere to go" + (f" ({elsewhere})" if elsewhere else "")
                yield from ((item.name, why) for item in movable)

    def _wrong(self, unit: Unit, node: int) -> str | None:
        if len(unit.pieces) > 1:
            return f"rule {joining_rule(self._cluster, unit)} wants its unit on one node"
        if not unit.seat and unit.allowed >> node & 1:
            return None  # the obstacle is that of the members that wait
        obstacle = self.obstacles.at(unit, node)
        return self._leaves(node, obstacle.why) if obstacle else None

    def _why_waiting(self, unit: Unit) -> str:
        cluster = self._cluster
        if required := cluster.blocked.get(unit.items[0].name):
            return f"it requires {required}, which is not running"
        for item in unit.items:
            for name in item.requires:
                needed = cluster.unit_of.get(name)
                down = needed in unit.needs and cluster.items[name].grip not in UP
                if needed and down and not self._board.choice_of(needed) and self.obstacles.feasible(unit):
                    return f"{'it' if len(unit.items) == 1 else item.name} requires {name}, which is not running"
        if not cluster.problem.sites:
            return "the cluster has no nodes"
        whole = "" if len(unit.items) == 1 else f" all of {listed((item.name for item in unit.items), len(unit.items))}"
        return f"no node fits{whole} ({self.obstacles.summary(unit) or 'the search ran out of steps'})"


def preferring_rule(board: Board, unit: Unit, better: int, worse: int) -> str | None:
    """A rule that would rather have the unit on one node than on the other, with all others as on the board."""
    for rule in unit.node_rules:
        if sum(score * ((mask >> better & 1) - (mask >> worse & 1)) for score, mask in rule.scores.items()) > 0:
            return rule.name
    own = board.choice_of(unit)
    for bond, count in unit.bonds:
        if not bond.strict:
            others = dict(board.present[bond])
            if own:
                others[bond.zones[own]] -= count
            gain = others.get(bond.zones[better], 0) - others.get(bond.zones[worse], 0)
            if gain < 0 if bond.apart else gain > 0:
                return bond.name
    return None


def joining_rule(cluster: Cluster, unit: Unit) -> str | None:
    """A rule that makes these members one unit. One that is broken now comes first."""
    names = [name for item in unit.items for name in cluster.joining.get(item.name, ())]
    for name in dict.fromkeys(names):
        members = (cluster.items.get(each) for each in cluster.problem.rules[name].resources)
        if len({item.node for item in members if item and item.grip in UP}) > 1:
            return name
    return names[0] if names else None


def _others(unit: Unit, node: int, cluster: Cluster) -> str:
    names: Sequence[str] = [item.name for item in unit.items if cluster.node_of(item) == node]
    return listed(names, len(names)) if names else "the rest of its unit"


def _shared_rule(unit: Unit, other: Unit) -> str | None:
    theirs = [bond for bond, _ in other.bonds]
    return next((bond.name for bond, _ in unit.bonds if bond.strict and bond in theirs), None)
