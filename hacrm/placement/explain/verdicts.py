"""Says, for one resource, what decided for or against each node."""

from msgspec import Struct

from hacrm.placement.explain.reasons import Reasons, preferring_rule
from hacrm.placement.model import Mobility, Plan, Problem
from hacrm.placement.search.board import Board
from hacrm.placement.search.costs import avoided_by
from hacrm.placement.search.indexed_problem import IndexedProblem, PlacementUnit
from hacrm.placement.solver import Solution


class NodeVerdict(Struct):
    feasible: bool
    reason: str
    rule: str | None  # the one that decided, if one did


class Explanation(Struct):
    resource: str
    node: str | None  # where the solver puts it
    reason: str
    unit: list[str]  # the resources that go wherever it goes, itself included
    evaluated: int
    feasible: int
    nodes: dict[str, NodeVerdict]
    exact: bool  # false if the search ran out of steps


def explain(problem: Problem, resource: str) -> Explanation:
    """Judges each node with all other units where the solver puts them. The resource must be a workload to place."""
    solution = Solution(problem)
    solution.finish()
    board, indexed, plan = solution.board, solution.indexed, solution.plan()
    unit = indexed.unit_of[resource]
    chosen = indexed.number.get(plan.placement[resource] or "", 0)
    reason, rule = _why_there(board, plan, resource)
    obstacles = Reasons(board).obstacles
    nodes = {}
    for name in sorted(node_info.name for node_info in problem.node_infos):
        node = indexed.number[name]
        if obstacle := obstacles.at(unit, node):
            nodes[name] = NodeVerdict(False, obstacle.why, obstacle.rule)
        elif node == chosen or not chosen:
            nodes[name] = NodeVerdict(True, reason if chosen else f"it would fit, but {reason}", rule)
        else:
            nodes[name] = NodeVerdict(True, *_why_not(board, unit, node, chosen))
    feasible = sum(verdict.feasible for verdict in nodes.values())
    members = [workload.name for workload in unit.workloads]
    return Explanation(resource, plan.placement[resource], reason, members, len(nodes), feasible, nodes, plan.exact)


def _why_there(board: Board, plan: Plan, resource: str) -> tuple[str, str | None]:
    if resource in plan.reasons:
        return plan.reasons[resource], None
    workload = board.indexed.workloads[resource]
    if steps := [step for step in plan.steps if resource in step.resources]:
        return steps[-1].why.rpartition(" (")[0], steps[-1].rule
    if plan.placement[resource] != workload.node:
        return "it goes there once the moves under way have made room", None
    if board.indexed.is_pinned(workload):
        if ignored := board.indexed.under_ignored.get(resource):
            return f"it stays there while {ignored}, which requires it, runs ignored", None
        return "it is there, and cannot be moved now", None
    return "it is starting there" if workload.mobility is Mobility.RESERVED else "it runs there", None


def _why_not(board: Board, unit: PlacementUnit, node: int, chosen: int) -> tuple[str, str | None]:
    """Returns the first criterion by which a feasible node loses to the chosen one."""
    indexed = board.indexed
    name, better = indexed.node_infos[node].name, indexed.node_infos[chosen].name
    stays = any(workload.node == better for workload in unit.workloads)
    if avoided_by(indexed, unit) >> node & 1:
        return "it failed there lately", None
    if why := _why_reluctant(indexed, unit, node):
        return why, None
    if (
        stays
        and not all(workload.failback for workload in unit.workloads)
        and (rule := preferring_rule(board, unit, node, chosen))
    ):
        return f"rule {rule} prefers {name}, but failback is off", rule
    if rule := preferring_rule(board, unit, chosen, node):
        return f"rule {rule} prefers {better}", rule
    if any(workload.home == better for workload in unit.workloads):
        return f"it belongs on {better}, which it left for planned work", None
    if stays:
        return "a move would gain nothing", None
    if not indexed.settings.rebalance_on_start and any(workload.last == better for workload in unit.workloads):
        return f"it last ran on {better}", None
    return _by_scheduler(board, unit, node, chosen), None


def _why_reluctant(indexed: IndexedProblem, unit: PlacementUnit, node: int) -> str:
    for workload in unit.workloads:
        if not indexed.reluctant(workload) >> node & 1:
            continue
        if indexed.wavering.get(workload.name, 0) >> node & 1:
            return "it has just had a failed node check, or lost its link"
        if indexed.newly_fit.get(workload.name, 0) >> node & 1:
            return f"it has been fit for less than the failback_delay of {workload.name}"
        return "a partner, an instance of its group, or what it runs beside, failed there lately"
    return ""


def _by_scheduler(board: Board, unit: PlacementUnit, node: int, chosen: int) -> str:
    indexed = board.indexed
    here, there = board.loads.of(chosen), board.loads.of(node) + board.loads.share(node, unit)
    scheduler, better = indexed.settings.scheduler, indexed.node_infos[chosen].name
    if there > here:
        return f"the {scheduler} scheduler scores it {there:.3g}, against {here:.3g} for {better}"
    return f"{better} was as good or better by the {scheduler} scheduler when its turn came"
