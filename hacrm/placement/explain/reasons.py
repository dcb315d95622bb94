"""Says why each step is taken, and why a resource waits or stays where it should not."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from hacrm.placement.explain.obstacles import Obstacles, listed
from hacrm.placement.model import UP, Mobility, Purpose, Step
from hacrm.placement.search.board import Board
from hacrm.placement.search.indexed_problem import IndexedProblem, PlacementUnit
from hacrm.placement.search.masks import REMAIN, bits
from hacrm.placement.sequence.order import Leg, LegKind

Cause = tuple[str, str | None]  # in words, and the rule

_STARTS = {
    Purpose.RECOVER: "its node was lost",
    Purpose.RETRY: "it failed where it was",
    Purpose.REBALANCE: "to even out the load",
}


class Reasons:
    """Derives the reasons from a finished board, which must no longer change. The search itself records none."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._indexed = board.indexed

    @cached_property
    def obstacles(self) -> Obstacles:
        return Obstacles(self._board)

    @cached_property
    def _arriving(self) -> dict[int, list[PlacementUnit]]:
        arriving: dict[int, list[PlacementUnit]] = {}
        for unit, node in self._board.changed.items():
            arriving.setdefault(node, []).append(unit)
        return arriving

    def tally(self, unit: PlacementUnit, node: int = 0) -> str:
        feasible = (self.obstacles.feasible(unit) | 1 << node) >> 1
        count = len(self._indexed.problem.node_infos)
        return f"{count} {'node' if count == 1 else 'nodes'} evaluated, {feasible.bit_count()} feasible"

    def step(self, leg: Leg) -> Step:
        unit = leg.unit
        purposes = [workload.purpose for workload in leg.piece.workloads if workload.mobility not in UP]
        purpose = next((each for each in purposes if each in _STARTS), Purpose.START if purposes else Purpose.STAY)
        if leg.makes_way_for:
            passing = leg.makes_way_for.workloads[0].name
            how = "it is stopped, as no node is spare," if leg.kind is LegKind.STOP else "it waits on a spare node"
            why, rule = f"{how} so that {passing} can take its place", _shared_rule(unit, leg.makes_way_for)
        else:
            why, rule = self._cause(unit, leg.node, purpose)
        names = tuple(workload.name for workload in leg.piece.workloads)
        node = self._indexed.node_infos[leg.node].name or None
        return Step(names, node, purpose, f"{why} ({self.tally(unit, leg.node)})", rule, tuple(sorted(leg.after)))

    def _cause(self, unit: PlacementUnit, node: int, purpose: Purpose) -> Cause:
        indexed = self._indexed
        origins = [at for at, _ in unit.footprint(unit.current_node) if at != node]
        if purpose in _STARTS:
            return _STARTS[purpose], None
        if not origins:
            if any(workload.mobility is Mobility.DISPLACED for workload in unit.workloads):
                return "it was stopped to let a move through", None
            return "it should run", None
        for origin in origins:
            if not unit.allowed >> origin & 1 and (obstacle := self.obstacles.at(unit, origin)):
                return self._leaves(origin, obstacle.why), obstacle.rule
            for workload in unit.workloads:
                if (why := indexed.node_infos[origin].unfit.get(workload.name)) and workload.name not in unit.outranked:
                    return self._leaves(origin, f"{workload.name} cannot run there: {why}"), None
        if len(unit.pieces) > 1:
            rule = joining_rule(indexed, unit)
            return f"rule {rule} keeps it together with {_others(unit, node, indexed)}", rule
        origin = origins[0]
        for constraint, _ in unit.constraints:
            if constraint.strict and constraint in self._board.breached:
                return f"it broke rule {constraint.name} on {indexed.node_infos[origin].name}", constraint.name
        if self._board.overfull >> origin & 1 and (unit.cpu or unit.memory):
            return f"{indexed.node_infos[origin].name} is overfull", None
        if preferred := preferring_rule(self._board, unit, node, origin):
            return f"rule {preferred} prefers {indexed.node_infos[node].name}", preferred
        if any(workload.home == indexed.node_infos[node].name for workload in unit.workloads):
            return f"it returns to {indexed.node_infos[node].name}", None
        return self._makes_room(unit, origin)

    def _leaves(self, node: int, why: str) -> str:
        node_info = self._indexed.node_infos[node]
        if self._indexed.open >> node & 1:
            return f"it may not stay on {node_info.name}: {why}"
        return f"{node_info.name} {node_info.why or 'is being drained'}"

    def _makes_room(self, unit: PlacementUnit, origin: int) -> Cause:
        for constraint, _ in unit.constraints:
            for other in constraint.units:
                node = self._board.changed.get(other)
                if (
                    node
                    and other is not unit
                    and (constraint.zones[node] == constraint.zones[origin]) == constraint.apart
                ):
                    return f"to make way for {other.workloads[0].name}, by rule {constraint.name}", constraint.name
        if arriving := [other.workloads[0].name for other in self._arriving.get(origin, ())]:
            return f"to make room for {listed(arriving, len(arriving))}", None
        return "so that all its partners can run", joining_rule(self._indexed, unit)

    def of_workloads(self) -> dict[str, str]:
        """Returns a reason for each workload that gets no node, or that stays where it should not."""
        board, indexed = self._board, self._indexed
        overfull = sum(1 << node for node in bits(board.overfull) if board.excess(node))
        suspects = {unit for constraint in board.breached if constraint.strict for unit in constraint.units}
        reasons: dict[str, str] = {}
        for unit in indexed.units:
            choice = board.choice_of(unit)
            if choice == unit.current_node and (not (unit.allowed & ~overfull) >> choice & 1 or unit in suspects):
                reasons.update(self._of_unit(unit))
        return reasons

    def of_unfit(self) -> Iterator[tuple[str, str]]:
        """Yields the running workloads that stay on a node that is unfit for them, each with a reason."""
        indexed = self._indexed
        for name, nodes in indexed.unfit.items():
            unit, workload = indexed.unit_of.get(name), indexed.workloads.get(name)
            if unit is None or workload is None or workload.mobility is not Mobility.RUNNING:
                continue
            node = indexed.node_of(workload)
            if not nodes >> node & 1 or self._board.choice_of(unit) not in (node, REMAIN):
                continue
            if name in unit.outranked:
                but = "it moves no partner of higher priority"
            elif name in indexed.under_ignored:
                but = f"{indexed.under_ignored[name]} requires it, and runs ignored"
            else:
                but = f"it has nowhere to go ({self.obstacles.summary(unit, ~(1 << node)) or 'no other node is free'})"
            yield name, f"{workload.node} is unfit for it: {indexed.node_infos[node].unfit[name]}; but {but}"

    def _of_unit(self, unit: PlacementUnit) -> Iterator[tuple[str, str]]:
        if waiting := [workload for workload in unit.workloads if workload.mobility not in UP]:
            why = self._why_waiting(unit)
            yield from ((workload.name, why) for workload in waiting)
        for node, piece in unit.footprint(unit.current_node):
            movable = [workload for workload in piece.workloads if not self._indexed.is_pinned(workload)]
            if movable and (wrong := self._wrong(unit, node)):
                elsewhere = self.obstacles.summary(unit, ~(1 << node))
                if self.obstacles.feasible(unit) & ~(1 << node):
                    elsewhere = "it cannot be moved now"
                why = f"{wrong}, but it has nowhere to go" + (f" ({elsewhere})" if elsewhere else "")
                yield from ((workload.name, why) for workload in movable)
            for workload in piece.workloads:
                if (ignored := self._indexed.under_ignored.get(workload.name)) and (wrong := self._wrong(unit, node)):
                    yield workload.name, f"{wrong}, but {ignored} requires it, and runs ignored"

    def _wrong(self, unit: PlacementUnit, node: int) -> str | None:
        if len(unit.pieces) > 1:
            return f"rule {joining_rule(self._indexed, unit)} wants it on one node with its partners"
        if not unit.current_node and unit.allowed >> node & 1:
            return None  # the obstacle is that of the members that wait
        obstacle = self.obstacles.at(unit, node)
        return self._leaves(node, obstacle.why) if obstacle else None

    def _why_waiting(self, unit: PlacementUnit) -> str:
        indexed = self._indexed
        if required := indexed.blocked.get(unit.workloads[0].name):
            return f"it requires {required}, which is not running"
        for workload in unit.workloads:
            for name in workload.requires:
                needed = indexed.unit_of.get(name)
                down = needed in unit.requires and indexed.workloads[name].mobility not in UP
                if needed and down and not self._board.choice_of(needed) and self.obstacles.feasible(unit):
                    return (
                        f"{'it' if len(unit.workloads) == 1 else workload.name} requires {name}, which is not running"
                    )
        if not indexed.problem.node_infos:
            return "the cluster has no nodes"
        if replica := unit.workloads[0].replica:
            own = self.obstacles.summary(unit, indexed.mask_of((replica.node,)))
            return f"it cannot start on {own or f'{replica.node}: the search ran out of steps'}"
        whole = (
            ""
            if len(unit.workloads) == 1
            else f" all of {listed((workload.name for workload in unit.workloads), len(unit.workloads))}"
        )
        return f"no node fits{whole} ({self.obstacles.summary(unit) or 'the search ran out of steps'})"


def preferring_rule(board: Board, unit: PlacementUnit, better: int, worse: int) -> str | None:
    """Returns a rule that would rather have the unit on `better` than on `worse`, with all others as they are."""
    for rule in unit.node_rules:
        if sum(score * ((mask >> better & 1) - (mask >> worse & 1)) for score, mask in rule.scores.items()) > 0:
            return rule.name
    own = board.choice_of(unit)
    for constraint, count in unit.constraints:
        if not constraint.strict:
            others = dict(board.present[constraint])
            if own:
                others[constraint.zones[own]] -= count
            gain = others.get(constraint.zones[better], 0) - others.get(constraint.zones[worse], 0)
            if gain < 0 if constraint.apart else gain > 0:
                return constraint.name
    return None


def joining_rule(indexed: IndexedProblem, unit: PlacementUnit) -> str | None:
    """Returns a rule that makes these members one unit. One that is broken now comes first."""
    names = [name for workload in unit.workloads for name in indexed.joining.get(workload.name, ())]
    for name in dict.fromkeys(names):
        members = (indexed.workloads.get(each) for each in indexed.problem.rules[name].resources)
        if len({workload.node for workload in members if workload and workload.mobility in UP}) > 1:
            return name
    return names[0] if names else None


def _others(unit: PlacementUnit, node: int, indexed: IndexedProblem) -> str:
    names: Sequence[str] = [workload.name for workload in unit.workloads if indexed.node_of(workload) == node]
    return listed(names, len(names)) if names else "its partners"


def _shared_rule(unit: PlacementUnit, other: PlacementUnit) -> str | None:
    theirs = [constraint for constraint, _ in other.constraints]
    return next(
        (constraint.name for constraint, _ in unit.constraints if constraint.strict and constraint in theirs), None
    )
