"""Reservations that no longer hold, because a size or a rule has changed since they were made."""

from msgspec.structs import replace

from hacrm.placement.cluster import Cluster
from hacrm.placement.problem import Grip, Plan, Step
from hacrm.placement.traffic import Present, Traffic


class Lapsed:
    """In `cluster` they are displaced, so that none starts before there is room for it."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._nodes = _lapsed(cluster)
        if self._nodes:
            items = (
                replace(item, node=None, grip=Grip.DISPLACED) if item.name in self._nodes else item
                for item in cluster.problem.items
            )
            self.cluster = Cluster(replace(cluster.problem, items=tuple(items)))

    def amend(self, plan: Plan) -> Plan:
        """A plan cannot tell a reservation to wait. One that ends on its own node is given up, until the next plan."""
        same = {name for name, node in self._nodes.items() if plan.placement[name] == node}
        if not same:
            return plan
        units = {self.cluster.unit_of[name] for name in same}
        waiting = {item.name for unit in units for item in unit.items if item.node is None}
        numbers: dict[int, int] = {}
        steps: list[Step] = []
        for index, step in enumerate(plan.steps):
            if waiting.isdisjoint(step.resources) and all(each in numbers for each in step.after):
                numbers[index] = len(steps)
                steps.append(replace(step, after=tuple(numbers[each] for each in step.after)))
        reasons = {name: f"it waits until there is room for it on {plan.placement[name]}" for name in sorted(waiting)}
        return Plan({**plan.placement, **dict.fromkeys(reasons)}, tuple(steps), {**plan.reasons, **reasons}, plan.exact)


def _lapsed(cluster: Cluster) -> dict[str, str | None]:
    reserved = [item for item in cluster.problem.items if item.grip is Grip.RESERVED]
    if not reserved:
        return {}
    traffic = Traffic(Present(cluster), {})
    lapsed = {}
    for item in sorted(reserved, key=lambda item: (-item.priority, item.name)):
        unit, node, piece = cluster.unit_of[item.name], cluster.node_of(item), cluster.piece_of((item,))
        rivals = (stay for bond, stay in traffic.rivals(unit, node) if bond.apart and stay.until is None)
        if any(traffic.shortage(node, piece)) or any(rivals):
            lapsed[item.name] = item.node
        else:
            traffic.enter(unit, node, piece)
    return lapsed
