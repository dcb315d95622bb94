"""From a resource's phase to its condition: the state that `hactl status` shows, and the cause as a value."""

from typing import NamedTuple

from hacore.config.model import Resource, Wanted
from hacore.config.replicas import configured_name, is_postgres, role_name
from hacore.records.orders import Action, Status
from hacore.records.resources import ResourceState as Is
from hacrm.decide.cluster.hold import holding_back
from hacrm.decide.draft import Copy, Draft
from hacrm.decide.node.newcomers import absent_writers
from hacrm.decide.replicas.postgres import adoption
from hacrm.decide.replicas.standings import is_role
from hacrm.decide.replicas.turns import halted_by, hands_over_first, sibling_before
from hacrm.decide.resource import dependencies, probes
from hacrm.decide.resource.causes import Cause, Condition, Wait, WaitCause
from hacrm.decide.resource.claims import Rival
from hacrm.decide.resource.edits import is_outdated, waits_for_a_replica
from hacrm.decide.resource.migration import backs_off, moves_live
from hacrm.decide.resource.phase import ResourcePhase, phase_of


class Outlook(NamedTuple):
    """What the rest of the round has found out about one resource."""

    wait: Wait | None  # This holds back its next order.
    planned: str | None  # The plan moves it to this node, once other moves are done.
    misplaced: str | None  # The solver found no node for it, or leaves it on a wrong one, for this reason.
    rival: Rival | None  # This other resource may still be running its service.
    spare: bool = False  # It is a replica that is not to run, for the reason in `misplaced`.
    kept_by: str | None = None  # It still runs for the sake of this follower.
    kept_for_good: bool = False  # That follower has nowhere to go.
    anchor_coming: bool = False  # What it runs beside waits for something that passes by itself.


def condition_of(draft: Draft, name: str, outlook: Outlook) -> Condition:
    phase, copies, main = phase_of(draft, name), draft.copies(name), draft.main(name)
    if phase is ResourcePhase.IGNORED:
        return _ignored(draft, name, copies, main)
    if trouble := _interrupted(draft, name, copies, main):
        return trouble
    if main is not None:
        return _with_main_copy(draft, name, phase, main, outlook)
    # An order that looks for a rival's copy, and has not seen it, is no copy of this resource.
    if copies and not (outlook.rival and all(copy.status is Status.STOPPED for copy in copies)):
        return _left_over(draft, name, copies)
    return _not_running(draft, name, phase, outlook)


def _ignored(draft: Draft, name: str, copies: list[Copy], main: Copy | None) -> Condition:
    node = _node_of(copies, main)
    if kept := next((copy.node for copy in copies if copy.action is not Action.WATCH), None):
        return Condition(Is.IGNORED, Cause.KEPT_BY_NEWCOMER, node, kept, pending=not absent_writers(draft, kept))
    unanswered = any(copy.report is None and draft.reachable(copy) for copy in copies)
    sought = draft.record(name).probes.round is not None and all(map(draft.responsive, probes.late_nodes(draft, name)))
    return Condition(Is.IGNORED, Cause.IGNORED, node, pending=unanswered or sought)


def _interrupted(draft: Draft, name: str, copies: list[Copy], main: Copy | None) -> Condition | None:
    """A failed stop, disarming or a silent node can interrupt any phase, and matters more to an operator."""
    if stuck := draft.stuck(name):
        return Condition(Is.ERROR, Cause.STOP_FAILED, stuck.node)
    if draft.directive.disarmed and (copies or draft.wanted(name) is Wanted.STARTED):
        return Condition(Is.FROZEN, Cause.DISARMED, _node_of(copies, main))
    lost = [copy for copy in copies if not draft.reachable(copy)]
    if not lost:
        return None
    if main is None or main in lost:
        return _on_silent_node(draft, main or lost[0])
    if main.action is Action.MIGRATE:
        return Condition(Is.MIGRATING, Cause.MIGRATION_TARGET_LOST, main.node, lost[0].node)
    return None


def _on_silent_node(draft: Draft, copy: Copy) -> Condition:
    if draft.is_harmless(copy.order) and copy.node in draft.state.locks:
        return Condition(Is.WAITING, Cause.HARMLESS_COPY, copy.node, pending=True)
    if copy.order.unprotected or copy.node not in draft.state.locks:
        return Condition(Is.FENCE, Cause.UNPROTECTED_COPY, copy.node)
    return Condition(Is.FENCE, Cause.NODE_SILENT, copy.node, pending=draft.has_promised(copy.node))


def _with_main_copy(draft: Draft, name: str, phase: ResourcePhase, main: Copy, outlook: Outlook) -> Condition:
    if main.order.resource.replicas and _hands_over(draft, name, main):
        return Condition(Is.STARTED, Cause.HANDS_OVER, main.node, pending=True)
    match phase:
        case ResourcePhase.STOP_DUE:
            if outlook.wait and (stuck := dependencies.stuck_dependent(draft, name)):
                return Condition(Is.ERROR, Cause.DEPENDENT_STUCK, main.node, stuck)
            return Condition(Is.STOPPING, Cause.STOP_DUE, main.node)
        case ResourcePhase.MOVE_DUE if (held := _held_for(name, outlook)) or not moves_live(draft, main.order.resource):
            if main.status is Status.BUSY:
                return Condition(Is.STARTING, Cause.STARTING, main.node)
            if held:
                return Condition(Is.STARTED, Cause.MOVE_HELD, main.node, held, obstacle_to_move(draft, held).pending)
            return Condition(Is.STARTED, Cause.FOLLOWS_PARTNER, main.node, pending=True)
        case ResourcePhase.MOVE_DUE | ResourcePhase.MIGRATING:
            target = main.order.target or draft.placement(name).target
            return Condition(Is.MIGRATING, Cause.MIGRATING, main.node, target or "another node")
        case ResourcePhase.STARTING:
            return Condition(Is.STARTING, Cause.STARTING, main.node)
    return _running(draft, name, main, outlook)


def _held_for(name: str, outlook: Outlook) -> str | None:
    """Returns the resource that could not start again, if that is what the move waits for."""
    wait = outlook.wait
    return (wait.subject or name) if wait and wait.cause in (WaitCause.HELD_BACK, WaitCause.PROBES) else None


def _hands_over(draft: Draft, name: str, main: Copy) -> bool:
    return hands_over_first(draft, name, main) and draft.election(role_name(configured_name(name))).handover is not None


def _running(draft: Draft, name: str, main: Copy, outlook: Outlook) -> Condition:
    if main.status is Status.UNKNOWN:
        return Condition(Is.STARTED, Cause.UNSEEN, main.node)
    resource = draft.resource(name)
    if outlook.kept_by:
        passes = not outlook.kept_for_good
        return Condition(Is.STARTED, Cause.KEPT_UP, main.node, outlook.kept_by, pending=passes)
    if resource is not None and (turn := _awaiting_its_turn(draft, resource, main)):
        return turn
    if resource is not None and resource.run != main.order.resource.run:
        obstacle = obstacle_to_edit(draft, resource, outlook)
        return Condition(Is.STARTED, Cause.EDIT_WAITS, main.node, pending=obstacle.pending)
    if backs_off(draft, name):
        return Condition(Is.STARTED, Cause.BACKING_OFF, main.node, pending=draft.node(main.node).maintenance)
    if outlook.planned:
        return Condition(Is.STARTED, Cause.MOVE_PLANNED, main.node, outlook.planned, pending=True)
    if strays := [copy.node for copy in draft.copies(name) if copy.node != main.node and copy.order.unprotected]:
        return Condition(Is.STARTED, Cause.STRAY_COPY, main.node, strays[0])
    unprobed = resource is not None and not resource.replicas and not probes.is_probed(draft, resource)
    if unprobed and not holding_back(draft) and not _unprobed(draft, name).pending:
        return Condition(Is.STARTED, Cause.UNPROBED, main.node, name)
    return Condition(Is.STARTED, Cause.RUNNING, main.node)


def _awaiting_its_turn(draft: Draft, resource: Resource, main: Copy) -> Condition | None:
    if resource.run != main.order.resource.run:
        sibling = waits_for_a_replica(draft, resource, main)
    elif draft.record(resource.name).lifetime.restart == main.order.id:
        sibling = sibling_before(draft, resource, edited=False)
    else:
        return None
    if sibling is None:
        return None
    if failing := halted_by(draft, resource):
        return Condition(Is.STARTED, Cause.EDIT_HALTED, main.node, failing)
    return Condition(Is.STARTED, Cause.AWAITS_TURN, main.node, sibling, pending=True)


def _left_over(draft: Draft, name: str, copies: list[Copy]) -> Condition:
    if stopping := draft.copy(name, Action.STOP):
        return Condition(Is.STOPPING, Cause.STOPPING, stopping.node)
    if unsure := next((copy for copy in copies if copy.status is Status.UNKNOWN), None):
        return Condition(Is.WAITING, Cause.MAYBE_FOUND, unsure.node, unsure.detail)
    if not copies[0].order.unprotected:
        return _waiting(Cause.PROBING, pending=True)
    role = draft.resource(name)
    if role and is_role(role) and is_postgres(role) and len(copies) > 1 and adoption.is_undecided(draft, role):
        return _waiting(Cause.SEVERAL_PRIMARIES) if probes.is_probed(draft, role) else _unprobed(draft, name)
    return Condition(Is.WAITING, Cause.FOUND, copies[0].node, pending=True)


def _not_running(draft: Draft, name: str, phase: ResourcePhase, outlook: Outlook) -> Condition:
    resource, meant_to_run = draft.resource(name), draft.own_wanted(name) is Wanted.STARTED
    if meant_to_run and name in draft.catalog.oversized:
        return Condition(Is.ERROR, Cause.TOO_LARGE)
    if resource is None or draft.wanted(name) is Wanted.STOPPED:
        return Condition(Is.STOPPED, Cause.CLUSTER_STOPPED if meant_to_run else Cause.STOPPED)
    if phase is ResourcePhase.GAVE_UP:
        return Condition(Is.ERROR, Cause.GAVE_UP)
    if (held := draft.placement(name).held) is not None:
        return Condition(Is.FROZEN, Cause.HELD, subject=held.node)
    if outlook.spare:
        return Condition(Is.STOPPED, Cause.SPARE)
    if blocked := _blocked(draft, resource, outlook):
        return blocked
    if (election := draft.election(name)).poll and not election.winners:
        return _waiting(Cause.ELECTING, pending=True) if election.awaited else _waiting(Cause.NO_WINNER)
    if phase is ResourcePhase.PLACED:
        return _waiting(Cause.START_WAITS, pending=not _anchor_needs_an_operator(draft, outlook.wait))
    if outlook.planned:
        return _waiting(Cause.MOVE_PLANNED, outlook.planned, pending=outlook.misplaced is None)
    if outlook.misplaced is None:
        return _waiting(Cause.PLACING, pending=True)
    return _waiting(Cause.NO_NODE, pending=outlook.anchor_coming)


def _anchor_needs_an_operator(draft: Draft, wait: Wait | None) -> bool:
    """The solver places a resource beside a found copy, which may never be adopted."""
    if wait is None or wait.cause is not WaitCause.ANCHOR or phase_of(draft, wait.subject) is not ResourcePhase.FOUND:
        return False
    return not _left_over(draft, wait.subject, draft.copies(wait.subject)).pending


def obstacle_to_edit(draft: Draft, resource: Resource, outlook: Outlook) -> Condition:
    """Returns the condition that the new definition would be in, if the old copy were stopped now."""
    if blocked := _blocked(draft, resource, outlook):
        rival = draft.resource(blocked.subject) if blocked.cause is Cause.RIVAL_RUNS else None
        if rival and is_outdated(draft, rival):  # In a swap, each would only name the other.
            if silent := probes.silent_nodes(draft):
                return _behind_silent(draft, silent)
            if draft.overdue:
                return _waiting(Cause.HEARTBEAT_OVERDUE, min(draft.overdue), pending=True)
        return blocked
    return _waiting(Cause.NO_NODE) if outlook.misplaced else _waiting(Cause.NODE_WAVERS, pending=True)


def obstacle_to_move(draft: Draft, name: str) -> Condition:
    """Returns the condition that it would be in, if it were stopped for a move that is held."""
    return _held_back(draft) or _unprobed(draft, name)


def _held_back(draft: Draft) -> Condition | None:
    hold = holding_back(draft)
    return None if hold is None else _waiting(Cause.HELD_BACK, pending=not hold.awaited)


def _blocked(draft: Draft, resource: Resource, outlook: Outlook) -> Condition | None:
    """What keeps it from starting on any node."""
    if hopeless := dependencies.hopeless_requirement(draft, resource):
        return _waiting(Cause.REQUIREMENT_DOWN, hopeless)
    if held_back := _held_back(draft):
        return held_back
    if outlook.rival is not None:
        return _behind_rival(draft, outlook.rival.name)
    return None if probes.is_probed(draft, resource) else _unprobed(draft, resource.name)


def _behind_rival(draft: Draft, rival: str) -> Condition:
    if not draft.orders(rival):
        return _waiting(Cause.RIVAL_RELEASED, rival, pending=True)
    if draft.wanted(rival) is Wanted.IGNORED:
        return _waiting(Cause.RIVAL_IGNORED, rival)
    stays = draft.stuck(rival) or (draft.main(rival) and not draft.record(rival).stop.due)
    return _waiting(Cause.RIVAL_RUNS, rival, pending=not stays)


def _unprobed(draft: Draft, name: str) -> Condition:
    if probes.unsure_nodes(draft, name):
        return _waiting(Cause.PROBE_UNSURE)
    if silent := [node for node in probes.late_nodes(draft, name) if not draft.responsive(node)]:
        return _behind_silent(draft, silent)
    return _waiting(Cause.PROBING, pending=True)


def _behind_silent(draft: Draft, silent: list[str]) -> Condition:
    return _waiting(Cause.PROBE_NODE_SILENT, silent[0], pending=all(map(draft.has_promised, silent)))


def _waiting(cause: Cause, subject: str = "", *, pending: bool = False) -> Condition:
    return Condition(Is.WAITING, cause, None, subject, pending)


def _node_of(copies: list[Copy], main: Copy | None) -> str | None:
    return main.node if main else copies[0].node if copies else None
