"""The commands that need the solver's opinion first: `move`, `promote` and `node maintenance`."""

from msgspec.structs import replace

from hacore.config.model import Wanted
from hacore.config.replicas import node_of_replica
from hacore.records.nodes import Removal
from hacore.records.requests import Answer, Maintenance, Move, Promote
from hacrm.decide.cluster.hold import why_held_back
from hacrm.decide.draft import Draft
from hacrm.decide.node.transitions import maintenance_begun, maintenance_ended, removal_called_off
from hacrm.decide.planning.planner import Planner
from hacrm.decide.planning.problem import workload_of
from hacrm.decide.replicas.limits import limits_of
from hacrm.decide.replicas.standings import is_replica_up, is_role, replica_on
from hacrm.decide.requests import postgres
from hacrm.decide.requests.refusal import RequestRefused
from hacrm.decide.resource.edits import is_outdated
from hacrm.decide.resource.failures import forgive
from hacrm.decide.resource.migration import backs_off
from hacrm.decide.resource.phase import is_migrating
from hacrm.decide.resource.probes import is_probed
from hacrm.decide.resource.transitions.election import loss_accepted
from hacrm.decide.resource.transitions.placement import (
    backoff_cleared,
    hold_ended,
    home_forgotten,
    move_insisted_on,
    move_requested,
)
from hacrm.placement.model import Access, Limit, Mobility, MoveRefusal, Workload
from hacrm.placement.solver import solve
from hacrm.placement.ties.anchors import RULE_PREFIX

MAX_LISTED = 5


def move(draft: Draft, planner: Planner, command: Move, *, accept_loss: bool = False) -> Answer:
    name, record = command.resource, draft.record(command.resource)
    # A promotion that keeps failing on the furthest replica must not keep an operator from choosing another.
    pardoned = accept_loss and bool(record.failures.given_up)
    _require_movable(draft, name, pardoned=pardoned)
    if record.placement.target == command.node:
        draft.change_placement(name, home_forgotten)
        return Answer(True, f"{name} is on {command.node} already", (name,))
    supposed = _without_hesitation(draft, planner, name, pardoned=pardoned)
    if is_role(role := draft.catalog.resources[name]):
        chosen = (Limit((command.node,), "an operator has chosen another"),)
        # A frozen role has its election only once this move has ended the wait. That may call the move off.
        frozen = record.placement.held is not None
        limits = chosen if accept_loss else tuple(limits_of(draft, role, looks_ahead=frozen, asked=command.node))
        supposed[name] = replace(supposed[name], limits=limits)
    step = planner.check_move(draft, name, command.node, supposed)
    if insisted := isinstance(step, MoveRefusal) and (step.rule or "").startswith(RULE_PREFIX):
        # What runs beside it never holds it back.
        supposed[name] = replace(supposed[name], insisted=command.node)
        step = planner.check_move(draft, name, command.node, supposed)
    if isinstance(step, MoveRefusal):
        raise RequestRefused(f"{name} cannot move to {command.node}: {step.why.removeprefix(f'{command.node}: ')}")
    if pardoned:
        forgive(draft, name)
    for member in planner.begin(draft, step):
        draft.change_placement(member, move_requested, command.node, command.offline, draft.author)
    if insisted:
        draft.change_placement(name, move_insisted_on)
    planner.stale = True  # The steps that have not begun did not reckon with this.
    warning = ", where not all that runs beside it may be able to follow" if insisted else ""
    return Answer(True, f"{', '.join(step.resources)}: to move to {command.node}{warning}", step.resources)


def promote(draft: Draft, planner: Planner, command: Promote) -> Answer:
    """Without `accept_loss` this is a planned move. With it, the role still has to be free before the promotion."""
    name, node, role = command.resource, command.node, draft.catalog.resources[command.resource]
    if not is_role(role):
        raise RequestRefused(f"{name} has no primary role; use `hactl move` for it")
    if not is_replica_up(draft, role, node):
        status = draft.record(replica := replica_on(role, node)).status
        raise RequestRefused(
            f"{replica} cannot be promoted: it is {status.state}{status.reason and ': '}{status.reason}"
        )
    if postgres.has_no_primary_yet(draft, role):
        return postgres.choose(draft, role, command)
    election = draft.election(name)
    if not command.accept_loss and not draft.orders(name) and election.poll and node not in election.winners:
        raise RequestRefused(f"{replica_on(role, node)} cannot be promoted: {draft.record(name).status.reason}")
    answer = move(draft, planner, Move(name, node), accept_loss=command.accept_loss)
    if command.accept_loss and node not in draft.orders(name):
        draft.change_election(name, loss_accepted, node)
        return replace(answer, text=f"{replica_on(role, node)}: to be promoted, whatever data is lost")
    return answer


def _require_movable(draft: Draft, name: str, *, pardoned: bool) -> None:
    if node_of_replica(name):
        raise RequestRefused(f"{name} is a replica, and never moves; stop it, or change where its rules allow it")
    record, wanted = draft.record(name), draft.wanted(name)
    if wanted is not Wanted.STARTED:
        start = "hactl cluster start" if draft.own_wanted(name) is Wanted.STARTED else f"hactl start {name}"
        raise RequestRefused(f"{name} is {wanted}, so there is nothing to move; run `{start}` first")
    if record.placement.requested is not None or is_migrating(draft, name):
        raise RequestRefused(f"{name} is moving to {record.placement.target} already; ask again when that is done")
    if (
        (record.failures.given_up and not pardoned)
        or draft.stuck(name)
        or not all(map(draft.reachable, draft.copies(name)))
    ):
        raise RequestRefused(f"{name} cannot move now: {record.status.reason}")
    if draft.main(name) is None and (waits := why_held_back(draft)):
        raise RequestRefused(f"{name} cannot move now: {waits}")


def _without_hesitation(draft: Draft, planner: Planner, name: str, *, pardoned: bool) -> dict[str, Workload]:
    """An operator's word outranks a back-off, and the wait for a node to return. Returns the workloads to suppose."""
    own = [planner.workloads[name]] if name in planner.workloads else []
    workloads = {workload.name: _unpinned(draft, workload) for workload in (*own, *planner.awake())}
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
    if pardoned:
        trial = Draft(draft.state, draft.now)
        forgive(trial, name)
        workloads |= {name: workload} if (workload := workload_of(trial, name, planner.node_infos)) else {}
    if name not in workloads:
        raise RequestRefused(f"{name} cannot move now: {draft.record(name).status.reason}")
    return workloads


def _unpinned(draft: Draft, workload: Workload) -> Workload:
    settled = (
        workload.mobility is Mobility.PINNED
        and not workload.leaving
        and workload.node is not None
        and draft.responsive(workload.node)
    )
    passing = settled and (backs_off(draft, workload.name) or _waits_for_probes(draft, workload.name))
    return replace(workload, mobility=Mobility.RUNNING) if passing else workload


def _waits_for_probes(draft: Draft, name: str) -> bool:
    """The move is taken on, and the copy runs on until they are complete."""
    resource = draft.resource(name)
    return resource is not None and not is_probed(draft, resource) and not is_outdated(draft, resource)


def maintain(draft: Draft, planner: Planner, command: Maintenance) -> Answer:
    node = command.node
    if not command.on:
        draft.change_node(node, maintenance_ended)
        if draft.node(node).removal is Removal.DRAINING:
            draft.change_node(node, removal_called_off)
        away = tuple(sorted(name for name, record in draft.state.resources.items() if record.placement.home == node))
        _end_backoffs(draft, away)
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
    _end_backoffs(draft, there)
    later = "; it is drained once the cluster is armed" if draft.directive.disarmed else ""
    return Answer(True, f"{node} goes into maintenance{later}", there)


def _end_backoffs(draft: Draft, names: tuple[str, ...]) -> None:
    """Each guest gets a try at once, so that the command does not wait for, or report, an earlier failure."""
    for name in names:
        draft.change_placement(name, backoff_cleared)


def require_room(draft: Draft, planner: Planner, node: str, forced: str = "leave them running there") -> None:
    if draft.directive.disarmed:
        raise RequestRefused(
            f"the cluster is disarmed, so nothing can leave {node}; run `hactl arm` first, or use --force"
        )
    problem = planner.problem(draft)
    node_infos = tuple(
        replace(node_info, access=Access.DRAINING, why="is in maintenance", unwatched=False, faulty=False)
        if node_info.name == node
        else node_info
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
        and workload.name not in plan.spare
    ]
    if left:
        reasons = [f"{name}: {plan.reasons.get(name) or _why_left(draft, name, left)}" for name in left[:MAX_LISTED]]
        more = f"; and {len(left) - MAX_LISTED} more" if len(left) > MAX_LISTED else ""
        raise RequestRefused(
            f"not everything on {node} has a place to go ({'; '.join(reasons)}{more}). "
            f"Stop those, make room, or use --force to {forced}"
        )


def _why_left(draft: Draft, name: str, left: list[str]) -> str:
    """The solver gives no reason for what it never tried to move."""
    resource = draft.resource(name)
    if resource is not None and (anchors := [each for each in resource.beside if each in left]):
        return f"it runs beside {anchors[0]}"
    return draft.record(name).status.reason or "it cannot move now"


def _only_in_passing(draft: Draft, workload: Workload) -> bool:
    return workload.node is not None and draft.responsive(workload.node) and not draft.stuck(workload.name)
