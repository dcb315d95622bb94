"""Finds the reservations that no longer hold, because a size or a rule has changed since they were made.

A reservation is a workload that has been given a node, but has not started there yet.
"""

from msgspec.structs import replace

from hacrm.placement.model import Mobility, Plan, Step
from hacrm.placement.search.indexed_problem import IndexedProblem
from hacrm.placement.sequence.occupancy import InitialOccupancy, Occupancy


class LapsedReservations:
    """Takes the node from each lapsed reservation, so that none starts before there is room for it.

    `indexed` is the problem to solve, in which they count as displaced. The plan must then pass through `amend`.
    """

    def __init__(self, indexed: IndexedProblem) -> None:
        self.indexed = indexed
        self._nodes = _lapsed(indexed)
        self.any = bool(self._nodes)
        if self._nodes:
            workloads = (
                replace(workload, node=None, mobility=Mobility.DISPLACED) if workload.name in self._nodes else workload
                for workload in indexed.problem.workloads
            )
            self.indexed = IndexedProblem(replace(indexed.problem, workloads=tuple(workloads)))

    def amend(self, plan: Plan) -> Plan:
        """Leaves a lapsed reservation without a node if the plan puts it back on the same one.

        A plan has no way to tell a reservation to wait, so the workload is placed again by the next plan.
        """
        same = {name for name, node in self._nodes.items() if plan.placement[name] == node}
        if not same:
            return plan
        units = {self.indexed.unit_of[name] for name in same}
        waiting = {workload.name for unit in units for workload in unit.workloads if workload.node is None}
        numbers: dict[int, int] = {}
        steps: list[Step] = []
        for index, step in enumerate(plan.steps):
            if waiting.isdisjoint(step.resources) and all(each in numbers for each in step.after):
                numbers[index] = len(steps)
                steps.append(replace(step, after=tuple(numbers[each] for each in step.after)))
        reasons = {name: f"it waits until there is room for it on {plan.placement[name]}" for name in sorted(waiting)}
        placement = {**plan.placement, **dict.fromkeys(reasons)}
        return replace(plan, placement=placement, steps=tuple(steps), reasons={**plan.reasons, **reasons})


def _lapsed(indexed: IndexedProblem) -> dict[str, str | None]:
    reserved = [workload for workload in indexed.problem.workloads if workload.mobility is Mobility.RESERVED]
    if not reserved:
        return {}
    occupancy = Occupancy(InitialOccupancy(indexed), {})
    lapsed = {}
    for workload in sorted(reserved, key=lambda workload: (-workload.priority, workload.name)):
        unit, node, piece = indexed.unit_of[workload.name], indexed.node_of(workload), indexed.piece_of((workload,))
        rivals = (stay for constraint, stay in occupancy.rivals(unit, node) if constraint.apart and stay.until is None)
        if any(occupancy.shortage(node, piece)) or any(rivals):
            lapsed[workload.name] = workload.node
        else:
            occupancy.enter(unit, node, piece)
    return lapsed
