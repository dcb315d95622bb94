"""The words for each cause. No decision depends on them, so they can be edited freely."""

from time import gmtime, strftime

from hacore.config.quantities import format_duration
from hacore.records.cluster import Disarm
from hacore.records.orders import Action
from hacore.records.resources import Placement
from hacrm.decide.cluster.hold import why_held_back
from hacrm.decide.draft import Copy, Draft
from hacrm.decide.replicas.postgres.wording import why_several
from hacrm.decide.replicas.wording import why_no_winner
from hacrm.decide.resource.causes import Cause, Condition, DueStop, StopCause, WaitCause
from hacrm.decide.resource.condition import Outlook, obstacle_to_edit, obstacle_to_move
from hacrm.decide.resource.probes import unsure_nodes
from hacrm.decide.resource.retries import pause_of

_STOPS = {
    StopCause.REMOVED: "it was removed from the config",
    StopCause.CLUSTER_STOPPED: "the cluster is stopped",
    StopCause.INSTANCE_REMOVED: "its instance is being removed",
    StopCause.DISABLED: "the config says so",
    StopCause.OPERATOR: "an operator stopped it",
    StopCause.RESTARTED: "an operator restarts it",
    StopCause.REDEFINED: "its definition has changed",
    StopCause.FAILED: "it failed: {subject}",
    StopCause.UNFIT: "its node is unfit for it: {subject}",
    StopCause.NOT_RUNNING: "it turned out not to be running",
    StopCause.REQUIREMENT_DOWN: "it requires {subject}, which is stopped or stopping",
    StopCause.ANCHOR_DOWN: "it runs beside {subject}, which is stopped or stopping",
    StopCause.SPARE: "{subject}",
    StopCause.NEGATIVE_SCORE: "its agent gives its replica a negative promotion score",
    StopCause.NO_TARGET: "{reason}",
    StopCause.MOVING: "it moves to {target}: {reason}",
}
_WAITS = {
    WaitCause.HELD_BACK: "the cluster starts nothing for now",
    WaitCause.RIVAL: "{subject} has to stop first",
    WaitCause.REQUIREMENT: "it requires {subject}, which is not up",
    WaitCause.ANCHOR: "it runs beside {subject}, which is not up on {target}",
    WaitCause.ANCHOR_MOVES: "it follows {subject} to {target}",
    WaitCause.PROBES: "it moves to {target} once every node has probed {subject}",
    WaitCause.HANDOVER: "it moves to {target} once the replica there has caught up",
    WaitCause.ELECTION: "the election is not decided",
    WaitCause.PREDECESSOR: "it starts after {subject}",
    WaitCause.DEPENDENT_STOPS: "{subject}, which requires it, has to stop first",
    WaitCause.FOLLOWER_STOPS: "{subject} has to stop first",
    WaitCause.PARTNER_LEAVES: "{subject}, which is kept with it, has to leave its node first",
    WaitCause.PARTNER_MIGRATES: "it follows to {target} once {subject} has migrated",
    WaitCause.OTHER_COPIES: "it migrates once it is known to run here alone",
    WaitCause.MIGRATION_SLOT: "{subject} has as many migrations under way as max_migrations allows",
    WaitCause.HEARTBEAT: "it waits for {subject}, whose heartbeat is overdue",
    WaitCause.MOVE_NEEDS_NODE: "its move waits for {subject}, whose heartbeat is overdue",
    WaitCause.FIRST_FOLLOWER: "it leaves this node once another replica follows {subject}, and so can take it over",
    WaitCause.NOTIFICATION: "it waits for {subject}",
}
# These need no more than the condition. `why_in_state` has the rest.
_CAUSES = {
    Cause.KEPT_BY_NEWCOMER: "{subject} keeps watch over it, until every other node has written {subject} down",
    Cause.UNPROTECTED_COPY: (
        "it may be running on {node}, where no promise covers it; waiting for that node to report, "
        "or for `hactl node confirm-off {node}`"
    ),
    Cause.HARMLESS_COPY: "{node} is silent; it is not exclusive, so it is given up there after lock_timeout",
    Cause.HANDS_OVER: "it is handing over the primary role",
    Cause.AWAITS_TURN: "it restarts after {subject}",
    Cause.EDIT_HALTED: (
        "it runs under its old definition, since {subject} fails under the new one; "
        "mend the config, or run `hactl stop {subject}` to go on without it"
    ),
    Cause.MIGRATION_TARGET_LOST: "to {subject}, which is lost; waiting for the migration to end on {node}",
    Cause.MOVE_PLANNED: "its move to {subject} waits for other moves",
    Cause.STRAY_COPY: "another copy was found on {subject}",
    Cause.STOPPING: "what is left of it is cleaned up",
    Cause.FOUND: "it was found on {node}",
    Cause.MAYBE_FOUND: "{node} cannot tell whether it runs there: {subject}",
    Cause.STOPPED: "",
    Cause.CLUSTER_STOPPED: "the cluster is stopped; run `hactl cluster start`",
    Cause.REQUIREMENT_DOWN: "it requires {subject}, which is not running",
    Cause.RIVAL_RELEASED: "{subject} has just let go of it",
    Cause.PROBING: "waiting for every node to probe it",
    Cause.HEARTBEAT_OVERDUE: "a heartbeat of {subject} is overdue",
    Cause.NODE_WAVERS: "its node has just had a failed node check, or lacks its link",
    Cause.PLACING: "it is being placed",
}

REFUSED = "it is left as it is, because a bug in hacrm led to an unsafe decision; `hactl status` has the warning"


def why_stop(stop: DueStop, placement: Placement) -> str:
    """Never empty, since the stored reason is also what says that a stop is due."""
    text = _STOPS[stop.cause].format(subject=stop.subject, target=placement.target, reason=placement.reason)
    return text or "it has no place here"


def why_in_state(draft: Draft, name: str, condition: Condition, outlook: Outlook) -> str:
    record, main, subject = draft.record(name), draft.main(name), condition.subject
    match condition.cause:
        case Cause.IGNORED if draft.directive.disarmed is Disarm.IGNORE:
            return "the cluster is disarmed; `hactl arm` takes it back"
        case Cause.IGNORED:
            return f"it is left alone; `hactl start {name}` takes it back"
        case Cause.STOP_FAILED if stuck := draft.stuck(name):
            return _why_stuck(name, stuck)
        case Cause.DISARMED | Cause.HELD_BACK:
            return why_held_back(draft)
        case Cause.NODE_SILENT if condition.node:
            return f"{condition.node} is silent; {draft.node(condition.node).reason}"
        case Cause.STARTING if main:
            restarting = main.report is not None and main.report.restarts
            return f"it failed: {main.detail}" if restarting else main.detail or record.placement.reason
        case Cause.UNSEEN if main:
            return main.detail
        case Cause.RUNNING | Cause.NO_NODE | Cause.SPARE:
            return outlook.misplaced or ""
        case Cause.KEPT_UP if (node := draft.placement(subject).target) in draft.overdue and not draft.orders(subject):
            return f"{outlook.misplaced}; it waits for {node}, whose heartbeat is overdue"
        case Cause.KEPT_UP if draft.election(subject).primary and condition.node not in draft.orders(subject):
            return f"{outlook.misplaced}; it may have the most data, so it runs on until {subject} is promoted"
        case Cause.KEPT_UP:
            return f"{outlook.misplaced}; it stops once {subject} has left"
        case Cause.ELECTING:
            awaited = record.election.awaited
            return f"the election waits for the replica{'s' * (len(awaited) > 1)} on {', '.join(awaited)}"
        case Cause.SEVERAL_PRIMARIES:
            return why_several(draft, draft.catalog.resources[name])
        case Cause.NO_WINNER:
            return why_no_winner(draft, draft.catalog.resources[name])
        case Cause.EDIT_WAITS:
            why = why_in_state(draft, name, obstacle_to_edit(draft, draft.catalog.resources[name], outlook), outlook)
            return _joined("it runs under its old definition until the new one may start", why)
        case Cause.MOVE_HELD | Cause.UNPROBED:
            why = why_in_state(draft, subject, obstacle_to_move(draft, subject), outlook)
            return _joined(_why_wait(outlook, record.placement) or "it can neither move nor fail over for now", why)
        case Cause.BACKING_OFF:
            return f"it stays for now: {record.placement.move_failure}"
        case Cause.FOLLOWS_PARTNER | Cause.START_WAITS:
            return _why_wait(outlook, record.placement)
        case Cause.MIGRATING:
            return _joined(f"to {subject}", _why_wait(outlook, record.placement))
        case Cause.STOP_DUE:
            return _joined(record.stop.reason, _why_wait(outlook, record.placement))
        case Cause.DEPENDENT_STUCK:
            return _joined(record.stop.reason, f"it cannot be stopped: {subject} requires it, and has failed to stop")
        case Cause.STOPPING if record.stop.due:
            return record.stop.reason
        case Cause.TOO_LARGE:
            return draft.catalog.oversized[name]
        case Cause.GAVE_UP:
            return _why_given_up(draft, name)
        case Cause.HELD:
            return _why_held(draft, record.placement, subject)
        case Cause.RIVAL_RUNS | Cause.RIVAL_IGNORED if outlook.rival:
            advice = ". It is ignored, so stop it by hand, or confirm that node off"
            text = f"{subject} has to stop on {', '.join(draft.orders(subject))} first: {outlook.rival.why}"
            return text + advice if condition.cause is Cause.RIVAL_IGNORED else text
        case Cause.PROBE_UNSURE:
            unsure = unsure_nodes(draft, name).items()
            return "; ".join(_CAUSES[Cause.MAYBE_FOUND].format(node=node, subject=detail) for node, detail in unsure)
        case Cause.PROBE_NODE_SILENT:
            return f"{subject} has not probed it, and is silent: {draft.node(subject).reason}"
    return _CAUSES[condition.cause].format(node=condition.node, subject=subject)


def _why_wait(outlook: Outlook, placement: Placement) -> str:
    wait = outlook.wait
    return "" if wait is None else _WAITS[wait.cause].format(subject=wait.subject, target=placement.target)


def _why_stuck(name: str, stuck: Copy) -> str:
    if stuck.action is Action.MIGRATE:
        return (
            f"its migration to {stuck.order.target} cannot be ended, so it may run at either end: {stuck.detail}. "
            f"That is tried again; get libvirt on {stuck.node} to answer, or fence that node"
        )
    return (
        f"it may still run, and so starts nowhere: {stuck.detail}. The stop is tried again; "
        f"stop it on {stuck.node} by hand and run `hactl clear {name}`, or fence that node"
    )


def _why_given_up(draft: Draft, name: str) -> str:
    failures = draft.record(name).failures
    nodes, last = dict.fromkeys(failure.node for failure in failures.nodes), failures.nodes[-1]
    pause = pause_of(draft.catalog.resources[name], failures)
    at = strftime(", at %H:%M:%S UTC", gmtime(last.wall + pause)) if last.wall else ""
    return (
        f"it has failed too often, on {', '.join(nodes)}; last: {last.detail}. It is tried again after "
        f"{format_duration(pause)}{at}, or at once after `hactl clear {name}`"
    )


def _why_held(draft: Draft, placement: Placement, node: str) -> str:
    limited = placement.held is not None and placement.held.until is not None
    patience = f", for at most {format_duration(draft.settings.reboot_wait)}" if limited else ""
    return f"it waits for {node} to return{patience}; `hactl move` ends that"


def _joined(*parts: str) -> str:
    return "; ".join(part for part in parts if part)
