"""Whether a resource's main copy has to stop, and why. `orders.py` then orders the stop."""

from collections.abc import Iterable

from hacore.config.model import Resource, Wanted
from hacore.records.orders import Action, Status
from hacore.records.resources import Stop
from hacrm.decide.draft import Copy, Draft
from hacrm.decide.resource import dependencies
from hacrm.decide.resource.causes import DueStop, StopCause
from hacrm.decide.resource.migration import migrating_partner, moves_live
from hacrm.decide.resource.wording import why_stop


def review_stops(draft: Draft, names: Iterable[str]) -> list[str]:
    """A due stop passes on to what requires the resource. Returns the further resources that were looked at."""
    queue, reached = list(names), []
    while queue:
        name = queue.pop()
        was_due, stop = draft.record(name).stop.due, _due_stop(draft, name)
        draft.set_stop(name, Stop() if stop is None else Stop(why_stop(stop, draft.placement(name))))
        if was_due != (stop is not None):
            followers = draft.catalog.followers.get(name, [])
            queue += followers
            reached += followers
    return reached


def clear_ordered_stops(draft: Draft, names: Iterable[str]) -> None:
    """A stop that is ordered is no longer due. Left to the next round, that would cost a commit in every move."""
    for name in sorted(names):
        if draft.copy(name, Action.STOP) is not None and draft.main(name) is None:
            draft.set_stop(name, Stop())


def _due_stop(draft: Draft, name: str) -> DueStop | None:
    main, resource = draft.main(name), draft.resource(name)
    if main is None or draft.directive.disarmed or draft.wanted(name) is Wanted.IGNORED:
        return None
    if resource is None or resource.uid != main.order.resource.uid:
        return DueStop(StopCause.REMOVED)
    if draft.wanted(name) is Wanted.STOPPED:
        return DueStop(_who_stopped(draft, resource))
    if resource.run != main.order.resource.run:
        return DueStop(StopCause.REDEFINED)
    return _for_a_fault(draft, resource, main) or _for_a_move(draft, resource, main)


def _who_stopped(draft: Draft, resource: Resource) -> StopCause:
    if draft.own_wanted(resource.name) is Wanted.STARTED:
        return StopCause.CLUSTER_STOPPED
    if resource.is_leaving:
        return StopCause.INSTANCE_REMOVED
    return StopCause.DISABLED if resource.state is Wanted.STOPPED else StopCause.OPERATOR


def _for_a_fault(draft: Draft, resource: Resource, main: Copy) -> DueStop | None:
    if main.action is not Action.MIGRATE and main.has_failed:
        return DueStop(StopCause.FAILED, main.detail)
    if main.action is Action.ADOPT and main.status is Status.STOPPED:
        return DueStop(StopCause.NOT_RUNNING)
    for name in dependencies.requirements(draft, resource):
        if dependencies.is_down(draft, name):
            return DueStop(StopCause.REQUIREMENT_DOWN, name)
    return None


def _for_a_move(draft: Draft, resource: Resource, main: Copy) -> DueStop | None:
    target = draft.placement(resource.name).target
    if target == main.node or moves_live(draft, resource) or migrating_partner(draft, resource.name):
        return None
    return DueStop(StopCause.NO_TARGET if target is None else StopCause.MOVING)
