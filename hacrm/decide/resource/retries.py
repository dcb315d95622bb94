"""`error` is only a pause. It is followed by one more try, and each pause in a row is twice as long as the last."""

from hacore.config.model import Resource
from hacore.records.orders import Status
from hacore.records.resources import Failures
from hacrm.decide.draft import Draft
from hacrm.decide.resource import dependencies, shunning
from hacrm.decide.resource.transitions.failures import retries_ended, retry_begun, retry_is_up
from hacrm.decide.resource.transitions.placement import target_set

LONGEST_PAUSE = 300.0
STEADY = 60.0  # A try has succeeded once it has run this long without a failure.
LONGEST_TRY = 900.0  # A try that has neither failed nor succeeded by then, as for want of a node, is over too.


def review_retries(draft: Draft, resource: Resource) -> None:
    name, failures = resource.name, draft.record(resource.name).failures
    if (due := next_change(resource, failures)) is None or draft.directive.disarmed:
        return
    if not failures.given_up:
        if draft.now >= due:
            draft.change_failures(name, retries_ended)
        elif failures.up_since is None and (main := draft.main(name)) and main.status is Status.RUNNING:
            draft.change_failures(name, retry_is_up, draft.now)
    elif draft.now >= due and draft.main(name) is None:
        draft.change_failures(name, retry_begun)
        node = failures.nodes[-1].node
        stays = not resource.max_relocate and not _would_harm_a_partner(draft, resource, node)
        if stays or dependencies.holds_in_place(draft, name):
            # If that node cannot take it now, the planner picks another.
            draft.change_placement(name, target_set, node, "it is tried again where it failed")


def _would_harm_a_partner(draft: Draft, resource: Resource, node: str) -> bool:
    """The planner brings partners to a retry's target, even one that has a higher priority, or has failed there."""
    for name in dependencies.unit_of(draft, resource.name)[1:]:
        if (main := draft.main(name)) is not None and main.node != node:
            has_failed_there = node in shunning.avoided(draft.record(name).failures, draft.now)
            if has_failed_there or main.order.resource.priority > resource.priority:
                return True
    return False


def pause_of(resource: Resource, failures: Failures) -> float:
    """Returns how long the resource stays in error, counted from its last failure."""
    return min(resource.retry_delay * 2.0 ** min(failures.retries, 32), max(resource.retry_delay, LONGEST_PAUSE))


def next_change(resource: Resource, failures: Failures) -> float | None:
    """Returns when the next try begins, or when the present one ends."""
    if not failures.nodes or not (failures.given_up or failures.retries):
        return None
    if failures.up_since is not None and not failures.given_up:
        return failures.up_since + STEADY
    return failures.nodes[-1].time + pause_of(resource, failures) + (0.0 if failures.given_up else LONGEST_TRY)
