"""Writes a resource's condition into its record for `hactl status`, and logs what has changed."""

from hacore.records.events import Level
from hacore.records.orders import Action
from hacore.records.resources import ResourceState as Is
from hacore.records.resources import ShownStatus
from hacrm.decide.draft import Draft
from hacrm.decide.resource.causes import Cause, Condition
from hacrm.decide.resource.condition import Outlook
from hacrm.decide.resource.wording import REFUSED, why_in_state

LEVELS = {Is.ERROR: Level.ERROR, Is.FENCE: Level.WARNING, Is.WAITING: Level.WARNING}
WORDS = {Is.ERROR: "in error", Is.FENCE: "waiting for a fence"}


def show_status(draft: Draft, name: str, condition: Condition, outlook: Outlook) -> None:
    before = draft.record(name).status
    if name in draft.refused:
        now = ShownStatus(condition.state, condition.node, REFUSED)
    elif _still_holds(draft, name, before, condition):
        now = ShownStatus(before.state, before.node if before.state is Is.MIGRATING else condition.node, before.reason)
    else:
        reason = why_in_state(draft, name, condition, outlook)
        now = ShownStatus(condition.state, condition.node, reason, condition.pending)
    draft.set_status(name, now)
    if _is_news(before, now):
        draft.tell(now.state, _sentence(name, now), LEVELS.get(now.state, Level.INFO), node=now.node, resource=name)


def _still_holds(draft: Draft, name: str, before: ShownStatus, condition: Condition) -> bool:
    """A stop goes on showing its cause, and a migration goes on until the guest has been seen where it ended up."""
    if before.reason == REFUSED:
        return False
    if condition.cause is Cause.STOPPING:
        return before.state is Is.STOPPING and not draft.record(name).stop.due
    if condition.cause in (Cause.STARTING, Cause.MIGRATING) and before.state is Is.MIGRATING:
        return (adopted := draft.copy(name, Action.ADOPT)) is not None and adopted.report is None
    return False


def _is_news(before: ShownStatus, now: ShownStatus) -> bool:
    """A wait that passes by itself is not worth a line in the log."""
    changed = (before.state, before.node) != (now.state, now.node)
    if now.state is Is.WAITING:
        return not now.pending and (changed or before.pending)
    return changed or (now.state is Is.STARTED and not now.pending and now.reason not in ("", before.reason))


def _sentence(name: str, now: ShownStatus) -> str:
    if now.state is Is.MIGRATING:
        return f"{name} is migrating from {now.node} {now.reason}"
    where = f" on {now.node}" if now.node else ""
    return f"{name} is {WORDS.get(now.state, now.state)}{where}{now.reason and ': '}{now.reason}"
