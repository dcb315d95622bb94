"""Whether a resource's main copy has to stop, and why. `orders.py` then orders the stop."""

from collections.abc import Iterable
from itertools import chain

from hacore.cluster import layers
from hacore.config.model import Resource, Wanted
from hacore.records.orders import Action, Status
from hacore.records.resources import Stop
from hacrm.decide.draft import Copy, Draft
from hacrm.decide.planning.node_infos import must_empty
from hacrm.decide.replicas import handover
from hacrm.decide.replicas.standings import goes_by_score, is_role, replica_on, score_on
from hacrm.decide.replicas.turns import hands_over_first, kept_by, sibling_before
from hacrm.decide.resource import dependencies
from hacrm.decide.resource.anchors import anchor_about_to_move, anchor_down, anchors_on, is_sound_on
from hacrm.decide.resource.causes import DueStop, StopCause, Wait, WaitCause
from hacrm.decide.resource.edits import Prospects
from hacrm.decide.resource.held_moves import move_held_by
from hacrm.decide.resource.migration import migrating_partner, moves_live
from hacrm.decide.resource.wording import why_stop


def review_stops(draft: Draft, names: Iterable[str], prospects: Prospects | None = None) -> list[str]:
    """A due stop passes on to what requires the resource. Returns the further resources that were looked at.

    A dry run gives no `prospects`, since it supposes that every new definition may start.
    """
    queue, reached = list(names), list[str]()
    later: dict[tuple[str, ...], None] = {}  # A stack's layer is looked at once, and not for each one below it.
    while queue or later:
        if not queue:
            queue, later = list(dict.fromkeys(chain.from_iterable(later))), {}
            reached += queue
        name = queue.pop()
        was_due, stop = draft.record(name).stop.due, _due_stop(draft, name, prospects)
        draft.set_stop(name, Stop() if stop is None else Stop(why_stop(stop, draft.placement(name))))
        if was_due != (stop is not None):
            followers = draft.catalog.followers.get(name, ())
            if len(followers) >= layers.MANY and any(each.shared for each in draft.catalog.layers.split(followers)):
                later[followers] = None
            else:
                queue += followers
                reached += followers
    return reached


def clear_ordered_stops(draft: Draft, names: Iterable[str]) -> None:
    """A stop that is ordered is no longer due. Left to the next round, that would cost a commit in every move."""
    for name in sorted(names):
        if draft.copy(name, Action.STOP) is not None and draft.main(name) is None:
            draft.set_stop(name, Stop())


def _due_stop(draft: Draft, name: str, prospects: Prospects | None) -> DueStop | None:
    main, resource = draft.main(name), draft.resource(name)
    if main is None or draft.directive.disarmed or draft.wanted(name) is Wanted.IGNORED:
        return None
    if resource is None or resource.uid != main.order.resource.uid:
        return DueStop(StopCause.REMOVED)
    if asked := _as_asked(draft, resource, main, prospects) or _with_its_anchor(draft, resource, main):
        return None if prospects and resource.replicas and hands_over_first(draft, name, main) else asked
    if fault := _for_a_fault(draft, resource, main):
        return fault
    if prospects and is_role(resource) and _replica_is_to_stop(draft, resource, main.node, prospects):
        return DueStop(StopCause.ANCHOR_DOWN, replica_on(resource, main.node))
    if prospects and name in prospects.spare and draft.reachable(main):
        kept = kept_by(draft, name, main.node, prospects.misplaced, prospects.spare)
        return None if kept else DueStop(StopCause.SPARE, prospects.misplaced[name])
    return _for_a_move(draft, resource, main)


def _as_asked(draft: Draft, resource: Resource, main: Copy, prospects: Prospects | None) -> DueStop | None:
    """An operator has stopped, edited or restarted it."""
    if draft.wanted(resource.name) is Wanted.STOPPED:
        return DueStop(_who_stopped(draft, resource))
    if resource.run != main.order.resource.run and not (prospects and prospects.edit_waits(draft, resource, main)):
        return DueStop(StopCause.REDEFINED)
    restarted = draft.record(resource.name).lifetime.restart == main.order.id
    return DueStop(StopCause.RESTARTED) if restarted and not sibling_before(draft, resource, edited=False) else None


def _with_its_anchor(draft: Draft, resource: Resource, main: Copy) -> DueStop | None:
    """A replica that works, and stops because something under it does so by plan, has time to hand its role over."""
    anchor = anchor_down(draft, resource, main.node) if resource.replicas else None
    return DueStop(StopCause.ANCHOR_DOWN, anchor) if anchor and is_sound_on(draft, resource.name, main.node) else None


def _replica_is_to_stop(draft: Draft, role: Resource, node: str, prospects: Prospects) -> bool:
    name = replica_on(role, node)
    replica, main = draft.resource(name), draft.main(name)
    if replica is None or main is None or draft.wanted(name) is Wanted.IGNORED:
        return False
    return bool(_as_asked(draft, replica, main, prospects) or _with_its_anchor(draft, replica, main))


def _who_stopped(draft: Draft, resource: Resource) -> StopCause:
    if draft.own_wanted(resource.name) is Wanted.STARTED:
        return StopCause.CLUSTER_STOPPED
    if resource.is_leaving:
        return StopCause.INSTANCE_REMOVED
    return StopCause.DISABLED if resource.state is Wanted.STOPPED else StopCause.OPERATOR


def _for_a_fault(draft: Draft, resource: Resource, main: Copy) -> DueStop | None:
    if main.action is not Action.MIGRATE and main.has_failed:
        return DueStop(StopCause.UNFIT if main.report and main.report.unfit else StopCause.FAILED, main.detail)
    if main.action is Action.ADOPT and main.status is Status.STOPPED:
        return DueStop(StopCause.NOT_RUNNING)
    for name in dependencies.requirements_down(draft, resource) if resource.requires else ():
        # An ignored resource keeps what it requires running, unless an operator stops something below that.
        if not (
            any(dependencies.has_failed(draft, each) for each in dependencies.any_of(draft, name))
            and dependencies.ignored_dependent(draft, resource.name)
        ):
            return DueStop(StopCause.REQUIREMENT_DOWN, name)
    if not resource.beside or not draft.reachable(main):
        return None
    if main.action is not Action.MIGRATE and (anchor := anchor_down(draft, resource, main.node)):
        return DueStop(StopCause.ANCHOR_DOWN, anchor)
    scored = is_role(resource) and goes_by_score(resource) and main.status is Status.RUNNING
    return DueStop(StopCause.NEGATIVE_SCORE) if scored and (score_on(draft, resource, main.node) or 0) < 0 else None


def _for_a_move(draft: Draft, resource: Resource, main: Copy) -> DueStop | None:
    target = draft.placement(resource.name).target
    if target == main.node or moves_live(draft, resource) or migrating_partner(draft, resource.name):
        return None
    if target is None:
        return None if _unfollowed_role(draft, resource, main.node) else DueStop(StopCause.NO_TARGET)
    return None if move_waits_for(draft, resource, main) else DueStop(StopCause.MOVING)


def _unfollowed_role(draft: Draft, resource: Resource, node: str) -> str | None:
    """Returns the role that stays on a leaving node for now, if the resource is that or has to run where it does."""
    if not must_empty(draft, node):
        return None
    seen = {resource.name}
    for each in (tied := [resource]):
        new = {*anchors_on(draft, each, node), *draft.catalog.layers.unit(each.name)} - seen
        seen |= new
        tied += filter(None, map(draft.resource, sorted(new)))
    roles = filter(is_role, tied)
    return next((role.name for role in roles if handover.awaits_a_follower(draft, role, node)), None)


def move_waits_for(draft: Draft, resource: Resource, main: Copy) -> Wait | None:
    """A copy that has another target runs on while it could not start there, or what it goes with may not move."""
    if draft.placement(resource.name).target is None and (role := _unfollowed_role(draft, resource, main.node)):
        return Wait(WaitCause.FIRST_FOLLOWER, role)
    if wait := move_held_by(draft, resource.name, main.node):
        return wait
    if is_role(resource) and not handover.is_cleared(draft, main):
        return Wait(WaitCause.HANDOVER)
    if anchor := anchor_about_to_move(draft, resource, main.node):
        return Wait(WaitCause.ANCHOR_MOVES, anchor)
    return None
