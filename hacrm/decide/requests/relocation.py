"""The commands that need the solver's opinion first: `move` and `node maintenance`."""

from msgspec.structs import replace

from hacore.config.model import Wanted
from hacore.records.nodes import Removal
from hacore.records.requests import Answer, Maintenance, Move
from hacrm.decide.cluster.hold import why_held_back
from hacrm.decide.draft import Draft
from hacrm.decide.node.transitions import maintenance_begun, maintenance_ended, removal_called_off
from hacrm.decide.planning.planner import Planner
from hacrm.decide.planning.problem import workload_of
from hacrm.decide.requests.refusal import RequestRefused
from hacrm.decide.resource.migration import backs_off
from hacrm.decide.resource.phase import is_migrating
from hacrm.decide.resource.transitions.placement import hold_ended, home_forgotten, move_requested
from hacrm.placement.model import Access, Mobility, MoveRefusal, Problem, Workload
from hacrm.placement.moves import check_move
from hacrm.placement.solver import solve

MAX_LISTED = 5


def move(draft: Draft, planner: Planner, command: Move) -> Answer:
    name, record = command.resource, draft.record(command.resource)
    _require_movable(draft, name)
    if record.placement.target == command.node:
        draft.change_placement(name, home_forgotten)
        return Answer(True, f"{name} is on {command.node} already", (name,))
    problem = _without_hesitation(draft, planner, name)
    step = check_move(problem, name, command.node)
    if isinstance(step, MoveRefusal):
        raise RequestRefused(f"{name} cannot move to {command.node}: {step.why.removeprefix(f'{command.node}: ')}")
    for member in planner.begin(draft, step):
        draft.change_placement(member, move_requested, command.node, command.offline)
    planner.stale = True  # The steps that have not begun did not reckon with this.
    return Answer(True, f"{', '.join(step.resources)}: to move to {command.node}", step.resources)


def _require_movable(draft: Draft, name: str) -> None:
    record, wanted = draft.record(name), draft.wanted(name)
    if wanted is not Wanted.STARTED:
        start = "hactl cluster start" if draft.own_wanted(name) is Wanted.STARTED else f"hactl start {name}"
        raise RequestRefused(f"{name} is {wanted}, so there is nothing to move; run `{start}` first")
    if record.placement.requested is not None or is_migrating(draft, name):
        raise RequestRefused(f"{name} is moving to {record.placement.target} already; ask again when that is done")
    if record.failures.given_up or draft.stuck(name) or not all(map(draft.reachable, draft.copies(name))):
        raise RequestRefused(f"{name} cannot move now: {record.status.reason}")
    if draft.main(name) is None and (waits := why_held_back(draft)):
        raise RequestRefused(f"{name} cannot move now: {waits}")


def _without_hesitation(draft: Draft, planner: Planner, name: str) -> Problem:
    """An operator's word outranks a back-off, and the wait for a node to return."""
    workloads = {each: _unpinned(draft, workload) for each, workload in planner.workloads.items()}
    if (held := draft.record(name).placement.held) is not None:
        trial = Draft(draft.state, draft.now)
        freed = [
            each
            for each, record in draft.state.resources.items()
            if record.placement.held and record.placement.held.node == held.node
        ]
        for each in freed:
            trial.change_placement(each, hold_ended)
        workloads |= {
            each: workload for each in freed if (workload := workload_of(trial, each, planner.node_infos)) is not None
        }
    if name not in workloads:
        raise RequestRefused(f"{name} cannot move now: {draft.record(name).status.reason}")
    return replace(planner.problem(draft), workloads=tuple(workloads[each] for each in sorted(workloads)))


def _unpinned(draft: Draft, workload: Workload) -> Workload:
    settled = (
        workload.mobility is Mobility.PINNED
        and not workload.leaving
        and workload.node is not None
        and draft.responsive(workload.node)
    )
    return replace(workload, mobility=Mobility.RUNNING) if settled and backs_off(draft, workload.name) else workload


def maintain(draft: Draft, planner: Planner, command: Maintenance) -> Answer:
    node = command.node
    if not command.on:
        draft.change_node(node, maintenance_ended)
        if draft.node(node).removal is Removal.DRAINING:
            draft.change_node(node, removal_called_off)
        away = tuple(sorted(name for name, record in draft.state.resources.items() if record.placement.home == node))
        return Answer(True, f"{node} leaves maintenance", away)
    there = tuple(
        sorted(
            name
            for name, workload in planner.workloads.items()
            if workload.node == node and workload.mobility is not Mobility.LINGERING
        )
    )
    if there and not command.force and draft.responsive(node):
        require_room(draft, planner, node)
    draft.change_node(node, maintenance_begun)
    later = "; it is drained once the cluster is armed" if draft.directive.disarmed else ""
    return Answer(True, f"{node} goes into maintenance{later}", there)


def require_room(draft: Draft, planner: Planner, node: str, forced: str = "leave them running there") -> None:
    if draft.directive.disarmed:
        raise RequestRefused(
            f"the cluster is disarmed, so nothing can leave {node}; run `hactl arm` first, or use --force"
        )
    problem = planner.problem(draft)
    node_infos = tuple(
        replace(node_info, access=Access.DRAINING, why="is in maintenance") if node_info.name == node else node_info
        for node_info in problem.node_infos
    )
    # What is on the move, or about to stop, is judged by where it will be.
    workloads = tuple(
        replace(workload, mobility=Mobility.RUNNING)
        if workload.mobility is Mobility.PINNED and _only_in_passing(draft, workload)
        else workload
        for workload in problem.workloads
        if draft.wanted(workload.name) is not Wanted.STOPPED or draft.stuck(workload.name)
    )
    plan = solve(replace(problem, node_infos=node_infos, workloads=workloads))
    left = [
        workload.name
        for workload in workloads
        if workload.node == node
        and workload.mobility is not Mobility.LINGERING
        and plan.placement[workload.name] in (node, None)
    ]
    if left:
        reasons = [
            f"{name}: {plan.reasons.get(name) or draft.record(name).status.reason}" for name in left[:MAX_LISTED]
        ]
        more = f"; and {len(left) - MAX_LISTED} more" if len(left) > MAX_LISTED else ""
        raise RequestRefused(
            f"not everything on {node} has a place to go ({'; '.join(reasons)}{more}). "
            f"Stop those, make room, or use --force to {forced}"
        )


def _only_in_passing(draft: Draft, workload: Workload) -> bool:
    return workload.node is not None and draft.responsive(workload.node) and not draft.stuck(workload.name)
