"""Asks the solver what would happen if a node were lost or drained."""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from hacrm.placement.model import Access, Mobility, Plan, Problem, Purpose, Workload
from hacrm.placement.solver import STEPS, Solution


def with_lost(problem: Problem, nodes: Collection[str]) -> Problem:
    node_infos = (
        replace(node_info, access=Access.CLOSED, why="is lost", unwatched=False)
        if node_info.name in nodes
        else node_info
        for node_info in problem.node_infos
    )
    kept = (
        workload
        for workload in problem.workloads
        if workload.node not in nodes or workload.mobility is not Mobility.LINGERING
    )
    workloads = (
        _after_loss(workload, nodes) if workload.leaving or workload.node in nodes else workload for workload in kept
    )
    return replace(problem, node_infos=tuple(node_infos), workloads=tuple(workloads))


def with_drained(problem: Problem, nodes: Collection[str]) -> Problem:
    node_infos = (
        replace(node_info, access=Access.DRAINING, why="is being drained", unwatched=False, faulty=False)
        if node_info.name in nodes and node_info.takes(exclusive=False)
        else node_info
        for node_info in problem.node_infos
    )
    return replace(problem, node_infos=tuple(node_infos))


def outcome(problem: Problem, steps: int = STEPS, *, who_runs: bool = False) -> Plan:
    """Like `solve`, but what requires something that stays down is stopped, as the manager would do."""
    while True:
        plan = Solution(problem, steps, who_runs=who_runs).plan()
        doomed = _doomed(problem, plan)
        if not doomed:
            return plan
        workloads = (
            _without_node(workload, Purpose.START) if workload.name in doomed else workload
            for workload in problem.workloads
        )
        problem = replace(problem, workloads=tuple(workloads))


def left_down(problem: Problem) -> Iterator[tuple[str, dict[str, str]]]:
    """Yields each node that runs something, with the resources that its loss would leave down, and why."""
    running = [
        workload for workload in problem.workloads if workload.node and workload.mobility is not Mobility.LINGERING
    ]
    busy = {workload.node for workload in running}
    for node_info in problem.node_infos:
        if node_info.name in busy:
            plan = outcome(with_lost(problem, (node_info.name,)), who_runs=True)
            yield (
                node_info.name,
                {
                    workload.name: plan.reasons[workload.name]
                    for workload in running
                    if not plan.placement[workload.name] and workload.name not in plan.spare
                },
            )


def _doomed(problem: Problem, plan: Plan) -> set[str]:
    dependents: dict[str, list[str]] = {}
    for workload in problem.workloads:
        if workload.requires and workload.mobility is Mobility.RUNNING:
            for name in workload.requires:
                dependents.setdefault(name, []).append(workload.name)
    down = [name for name in dependents if not plan.placement.get(name)]
    doomed: set[str] = set()
    for name in down:
        fresh = [each for each in dependents.get(name, ()) if each not in doomed]
        doomed.update(fresh)
        down += fresh
    return doomed


def _after_loss(workload: Workload, nodes: Collection[str]) -> Workload:
    workload = replace(workload, leaving=tuple(node for node in workload.leaving if node not in nodes))
    return _without_node(workload, Purpose.RECOVER) if workload.node in nodes else workload


def _without_node(workload: Workload, purpose: Purpose) -> Workload:
    return replace(workload, node=None, mobility=Mobility.NONE, purpose=purpose, last=workload.node)
