"""A resource's state, and the reason for it that a person can act on."""

from collections.abc import Mapping
from typing import NamedTuple

from hacore.config.model import Resource, Vm, Wanted
from hacore.config.quantities import format_duration
from hacore.records.cluster import Disarm
from hacore.records.events import Level
from hacore.records.orders import Action, Status
from hacore.records.resources import ResourceState as Is
from hacrm.decide import dependencies
from hacrm.decide.claims import Rival
from hacrm.decide.cluster import holding_back
from hacrm.decide.draft import Copy, Draft
from hacrm.decide.newcomers import absent_writers
from hacrm.decide.probes import awaited_probes, is_probed
from hacrm.decide.problem import backs_off

LEVELS = {Is.ERROR: Level.ERROR, Is.FENCE: Level.WARNING, Is.WAITING: Level.WARNING}
WORDS = {Is.ERROR: "in error", Is.FENCE: "waiting for a fence"}


class Outlook(NamedTuple):
    """What the rest of the decision has to say about one resource."""

    waits_for: str  # what holds its next order back
    planned: str  # what holds its next step back
    unplaced: str  # why it has no node, or a wrong one
    rival: Rival | None  # another resource that may still be running its service


class Description(NamedTuple):
    state: Is
    node: str | None = None
    reason: str = ""
    pending: bool = False


def describe(draft: Draft, name: str, outlook: Outlook) -> None:
    before, now = draft.record(name), _description(draft, name, outlook)
    draft.update(name, state=now.state, node=now.node, reason=now.reason, pending=now.pending)
    moved = (before.state, before.node) != (now.state, now.node)
    news = (
        before.pending if now.state is Is.WAITING else now.state is Is.STARTED and now.reason not in ("", before.reason)
    )
    if (moved or (news and not now.pending)) and not (now.state is Is.WAITING and now.pending):
        draft.tell(now.state, _sentence(name, now), LEVELS.get(now.state, Level.INFO), node=now.node, resource=name)


def _sentence(name: str, now: Description) -> str:
    if now.state is Is.MIGRATING:
        return f"{name} is migrating from {now.node} {now.reason}"
    where = f" on {now.node}" if now.node else ""
    return f"{name} is {WORDS.get(now.state, now.state)}{where}{now.reason and ': '}{now.reason}"


def _description(draft: Draft, name: str, outlook: Outlook) -> Description:
    copies, main = draft.copies(name), draft.main(name)
    node = main.node if main else copies[0].node if copies else None
    if draft.wanted(name) is Wanted.IGNORED and not draft.copy(name, Action.RECEIVE, Action.MIGRATE):
        if kept := next((c.node for c in copies if c.action is not Action.WATCH), None):
            why = f"{kept} keeps watch over it, until every other node has written {kept} down"
            return Description(Is.IGNORED, node, why, pending=not absent_writers(draft, kept))
        by_disarming = draft.directive.disarmed is Disarm.IGNORE
        back = "the cluster is disarmed; `hactl arm`" if by_disarming else f"it is left alone; `hactl start {name}`"
        return Description(
            Is.IGNORED, node, f"{back} takes it back", any(c.report is None and draft.reachable(c) for c in copies)
        )
    if stuck := draft.stuck(name):
        return Description(Is.ERROR, stuck.node, _why_stuck(name, stuck))
    if draft.directive.disarmed and (copies or draft.wanted(name) is Wanted.STARTED):
        return Description(Is.FROZEN, node, holding_back(draft))
    lost = [copy for copy in copies if not draft.reachable(copy)]
    if lost and main is not None and main.action is Action.MIGRATE and main not in lost:
        reason = f"to {lost[0].node}, which is lost; waiting for the migration to end on {main.node}"
        return Description(Is.MIGRATING, main.node, reason)
    if lost and (main is None or main in lost):
        return _lost(draft, main if main in lost and main else lost[0])
    if main is not None:
        return _running(draft, name, main, outlook)
    if copies and not (outlook.rival and all(copy.status is Status.STOPPED for copy in copies)):
        return _remains(draft, name, copies)
    if name in draft.catalog.oversized and draft.own_wanted(name) is Wanted.STARTED:
        return Description(Is.ERROR, None, draft.catalog.oversized[name])
    resource = draft.resource(name)
    if resource is None or draft.wanted(name) is Wanted.STOPPED:
        stopped_by_all = draft.own_wanted(name) is Wanted.STARTED
        return Description(
            Is.STOPPED, None, "the cluster is stopped; run `hactl cluster start`" if stopped_by_all else ""
        )
    return _absent(draft, resource, outlook)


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


def _lost(draft: Draft, copy: Copy) -> Description:
    lock = draft.live_lock(copy.node)
    if copy.order.loose or (lock is None and copy.node not in draft.state.locks):
        reason = (
            f"it may be running on {copy.node}, where no promise covers it; waiting for that node to report, "
            f"or for `hactl node confirm-off {copy.node}`"
        )
        return Description(Is.FENCE, copy.node, reason)
    passes = lock is not None and lock.terms.promise is not None
    return Description(Is.FENCE, copy.node, f"{copy.node} is silent; {draft.node(copy.node).reason}", passes)


def _running(draft: Draft, name: str, main: Copy, outlook: Outlook) -> Description:
    record = draft.record(name)
    if record.halt and main.action is not Action.MIGRATE:
        if stuck := dependencies.stuck_dependent(draft, name):
            blocked = f"it cannot be stopped: {stuck} requires it, and has failed to stop"
            return Description(Is.ERROR, main.node, _joined(record.halt, blocked))
        return Description(Is.STOPPING, main.node, _joined(record.halt, outlook.waits_for))
    if main.action is Action.ADOPT and main.report is None and record.state is Is.MIGRATING:
        return Description(Is.MIGRATING, record.node, record.reason)  # until the guest has been seen at this end
    if record.target != main.node and not isinstance(main.order.resource.run, Vm):
        return Description(Is.STARTED, main.node, outlook.waits_for, pending=True)
    if main.action is Action.MIGRATE or record.target != main.node:
        return Description(
            Is.MIGRATING, main.node, _joined(f"to {main.order.target or record.target}", outlook.waits_for)
        )
    if main.status not in (Status.RUNNING, Status.UNKNOWN):
        restarting = main.report is not None and main.report.restarts
        return Description(
            Is.STARTING, main.node, f"it failed: {main.detail}" if restarting else main.detail or record.why
        )
    if main.status is Status.UNKNOWN:
        return Description(Is.STARTED, main.node, main.detail)
    if backs_off(draft, name):
        retried = not draft.node(main.node).maintenance
        return Description(Is.STARTED, main.node, f"it stays for now: {record.move_failure}", not retried)
    others = [copy.node for copy in draft.copies(name) if copy.node != main.node and copy.order.loose]
    stray = f"another copy was found on {others[0]}" if others else ""
    return Description(Is.STARTED, main.node, outlook.planned or stray or outlook.unplaced, bool(outlook.planned))


def _remains(draft: Draft, name: str, copies: list[Copy]) -> Description:
    record = draft.record(name)
    if stopping := draft.copy(name, Action.STOP):
        reason = record.halt or (record.reason if record.state is Is.STOPPING else "what is left of it is cleaned up")
        return Description(Is.STOPPING, stopping.node, reason)
    if doubt := next((copy for copy in copies if copy.status is Status.UNKNOWN), None):
        return Description(Is.WAITING, doubt.node, f"{doubt.node} cannot tell whether it runs there: {doubt.detail}")
    return Description(Is.WAITING, copies[0].node, f"it was found on {copies[0].node}", pending=True)


def _absent(draft: Draft, resource: Resource, outlook: Outlook) -> Description:
    name, record = resource.name, draft.record(resource.name)
    if record.given_up:
        return Description(Is.ERROR, None, _why_given_up(draft, resource))
    if record.held is not None:
        patience = "" if record.held.until is None else f", for at most {format_duration(draft.settings.reboot_wait)}"
        return Description(
            Is.FROZEN, None, f"it waits for {record.held.node} to return{patience}; `hactl move` ends that"
        )
    if hopeless := dependencies.hopeless_requirement(draft, resource):
        return Description(Is.WAITING, None, f"it requires {hopeless}, which is not running")
    if held_back := holding_back(draft):
        return Description(Is.WAITING, None, held_back, pending=not draft.ledger.awaited)
    if outlook.rival is not None:
        return _contested(draft, outlook.rival)
    if not is_probed(draft, resource) and not outlook.waits_for:
        return Description(Is.WAITING, None, *awaited_probes(draft, name))
    if record.target is not None:
        return Description(Is.WAITING, None, outlook.waits_for, pending=True)
    return Description(
        Is.WAITING, None, outlook.planned or outlook.unplaced or "it is being placed", not outlook.unplaced
    )


def _contested(draft: Draft, rival: Rival) -> Description:
    if not draft.orders(rival.name):
        return Description(Is.WAITING, None, f"{rival.name} has just let go of it", pending=True)
    stays = draft.stuck(rival.name) or (draft.main(rival.name) and not draft.record(rival.name).halt)
    reason = f"{rival.name} has to stop on {', '.join(draft.orders(rival.name))} first: {rival.why}"
    if draft.wanted(rival.name) is Wanted.IGNORED:
        return Description(Is.WAITING, None, f"{reason}. It is ignored, so stop it by hand, or confirm that node off")
    return Description(Is.WAITING, None, reason, pending=not stays)


def _why_given_up(draft: Draft, resource: Resource) -> str:
    failures = draft.record(resource.name).failures
    nodes: Mapping[str, None] = dict.fromkeys(failure.node for failure in failures)
    return (
        f"it has failed too often, on {', '.join(nodes)}; last: {failures[-1].detail}. It is tried again after "
        f"{format_duration(resource.failure_window)}, or at once after `hactl clear {resource.name}`"
    )


def _joined(*parts: str) -> str:
    return "; ".join(part for part in parts if part)
