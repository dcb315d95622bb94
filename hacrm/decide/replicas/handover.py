"""A planned move of the primary role, which loses no data.

The target first has to reach the furthest position that a replica had when asked, so one that lags costs no outage.
Only then is the primary demoted. The target is promoted once it has the old primary's final position too. If it does
not get there in time, an ordinary election follows, which the old primary wins.
"""

from hacore.config.model import Resource, Wanted
from hacore.config.quantities import format_duration
from hacore.records.events import Level
from hacore.records.resources import Counted, Handover
from hacrm.decide.draft import Copy, Draft
from hacrm.decide.planning.node_infos import must_empty
from hacrm.decide.replicas.ballot import Ballot, PlannerView, count, is_source_intact
from hacrm.decide.replicas.standings import Position, answer_on, goes_by_score, is_replica_up, position_on, replica_on
from hacrm.decide.resource import targets
from hacrm.decide.resource.anchors import anchor_down
from hacrm.decide.resource.held_moves import move_held_by
from hacrm.decide.resource.transitions.election import (
    acceptance_ended,
    fell_behind,
    final_seen,
    handover_begun,
    handover_cleared,
    handover_dropped,
    mark_seen,
    poll_begun,
)
from hacrm.placement.model import Access

CATCH_UP = 5.0  # The target has this long to catch up, before the demotion and again after it.
FIRST_FOLLOW = 20.0  # A shutdown waits so long for a replica to follow a primary that has no follower.
ANSWER = 2.0  # Of the first time, this much may pass in waiting for the positions of the other followers.


def is_cleared(draft: Draft, main: Copy) -> bool:
    """Whether the running role may be demoted for its move."""
    name = main.order.resource.name
    election, target = draft.election(name), draft.placement(name).target
    if target is None:
        return True
    handover = election.handover
    return election.term == main.order.id and handover is not None and handover.cleared and handover.node == target


def awaits_a_follower(draft: Draft, role: Resource, node: str) -> bool:
    """Whether the primary of a node that leaves runs on for now. If nobody had followed it, nobody could succeed it."""
    election = draft.election(role.name)
    if goes_by_score(role) or not election.term or election.following or draft.record(role.name).stop.due:
        return False
    if not must_empty(draft, node) or (election.handover is not None and draft.now >= election.handover.until):
        return False
    up = [each for each in draft.node_names() if is_replica_up(draft, role, each)]
    return node in up and len(up) > 1


def review_while_held(draft: Draft, role: Resource, main: Copy | None) -> None:
    name, election = role.name, draft.election(role.name)
    handover, target = election.handover, draft.placement(name).target
    if main is None or main.order.id != election.term:
        if main is not None and main.has_failed:
            draft.change_election(name, acceptance_ended)
        if handover is not None and main is not None and main.has_failed:
            draft.change_election(name, fell_behind, main.node, draft.now, costly=True)
        elif handover is not None and not handover.cleared:
            draft.change_election(name, handover_dropped)
        return
    works = not main.has_failed and draft.reachable(main) and is_replica_up(draft, role, main.node)
    # A role that is stopped has a final position too, unless its agent keeps track of that.
    planned = draft.wanted(name) is Wanted.STARTED or (draft.wanted(name) is Wanted.STOPPED and not goes_by_score(role))
    if not works or not planned or draft.directive.disarmed:
        if handover is not None and not handover.cleared:
            draft.change_election(name, handover_dropped)
    elif not draft.record(name).stop.due and (target == main.node or (target and move_held_by(draft, name, main.node))):
        draft.change_election(name, handover_dropped)  # A target that has caught up now may lag when the wait ends.
    else:
        if target == main.node or (draft.record(name).stop.due and not is_cleared(draft, main)):
            target = None  # It is demoted in any case, so there is nothing to check beforehand.
        if target is None and awaits_a_follower(draft, role, main.node):
            if handover is None or handover.node is not None:  # A poll would keep a new follower from being confirmed.
                draft.change_election(name, handover_begun, Handover(None, draft.now + FIRST_FOLLOW), 0)
            return
        if handover is None or handover.node != target:
            poll = draft.next_serial()
            draft.change_election(name, handover_begun, Handover(target, draft.now + CATCH_UP), poll)
        _check(draft, role, main.node)


def _check(draft: Draft, role: Resource, source: str) -> None:
    name, election = role.name, draft.election(role.name)
    if (handover := election.handover) is None or handover.cleared:
        return
    if handover.node is None or handover.node == election.accepted or goes_by_score(role):
        _clear(draft, role, source)
        return
    if (mark := handover.mark) is None and (mark := _mark(draft, role, handover, source)) is not None:
        draft.change_election(name, mark_seen, mark)
    position = position_on(draft, role, handover.node) if handover.node in election.following else None
    if mark is not None and position is not None and position >= mark:
        _clear(draft, role, source)
    elif draft.now >= handover.until:
        _give_up(draft, role, handover.node, _why_late(draft, role, handover.node, source), costly=False)


def answers_due(handover: Handover) -> float:
    return handover.until - CATCH_UP + ANSWER


def _mark(draft: Draft, role: Resource, handover: Handover, source: str) -> Position | None:
    """Returns the furthest position, once it is known. The primary may have lost its data since its last monitor."""
    followers = [node for node in draft.election(role.name).following if is_replica_up(draft, role, node)]
    if draft.now < answers_due(handover) and any(answer_on(draft, role, node) is None for node in followers):
        return None
    return _furthest(draft, role, source)


def _furthest(draft: Draft, role: Resource, source: str) -> Position | None:
    """Returns the furthest position that has been given so far, or None while the source has given none."""
    own, following = position_on(draft, role, source), draft.election(role.name).following
    return None if own is None else max([own, *(position_on(draft, role, node) or () for node in following)])


def _clear(draft: Draft, role: Resource, source: str) -> None:
    replica = draft.main(replica_on(role, source))
    spell = Counted(replica.order.id, replica.report.restarts) if replica and replica.report else Counted(0, 0)
    draft.change_election(role.name, handover_cleared, spell)


def review_once_free(draft: Draft, role: Resource) -> None:
    """A primary that was lost before its move was cleared is replaced by an ordinary election."""
    election = draft.election(role.name)
    if election.handover is not None and not election.handover.cleared:
        draft.change_election(role.name, handover_dropped)
    elif election.handed_by and election.primary and not goes_by_score(role) and is_source_intact(draft, role):
        final = position_on(draft, role, election.primary)
        draft.change_election(role.name, final_seen, election.final if final is None else final)


def is_winding_up(draft: Draft, role: Resource) -> bool:
    """A role that is stopped or frozen has no election now. A later one must know the final position all the same.

    So the replicas are asked, and the old primary's runs on, until one has caught up or the time is over.
    """
    handover = draft.election(role.name).handover
    if handover is None or not handover.cleared or goes_by_score(role) or not is_source_intact(draft, role):
        return False
    review_once_free(draft, role)
    if not draft.election(role.name).poll:
        draft.change_election(role.name, poll_begun, draft.next_serial(), draft.now + CATCH_UP)
        return True
    election = draft.election(role.name)
    source = election.primary or ""
    if election.following:
        done = any(_has_caught_up(draft, role, node, source) for node in election.following)
    else:
        done = answer_on(draft, role, source) is not None
    return not done and draft.now < handover.until


def steer(draft: Draft, role: Resource, view: PlannerView) -> Ballot | None:
    """Returns the ballot while a planned move decides it. The role is free, and the replicas have been asked."""
    election = draft.election(role.name)
    if (handover := election.handover) is None or election.primary is None or election.accepted is not None:
        return None
    node, source = handover.node, election.primary
    if node is None or not (goes_by_score(role) or is_source_intact(draft, role)):
        ballot = count(draft, role, view)
        if draft.now >= handover.until:
            draft.change_election(role.name, handover_dropped)
            return ballot
        if _is_to_stop(draft, role, source):
            ballot = ballot._replace(winners=tuple(each for each in ballot.winners if each != source))
        return ballot if ballot.winners and not ballot.pinned else Ballot(awaited=ballot.awaited or election.following)
    usable = is_replica_up(draft, role, node) and view.nodes[node].access is Access.OPEN
    if usable and draft.placement(role.name).target == node and _has_caught_up(draft, role, node, source):
        return Ballot((node,))
    if not usable or draft.placement(role.name).target != node:
        _give_up(draft, role, node, f"the replica on {node} can no longer take it", costly=True)
    elif draft.now >= handover.until:
        _give_up(draft, role, node, _why_late(draft, role, node, source), costly=True)
    else:
        return Ballot(awaited=(node,))
    return None


def _is_to_stop(draft: Draft, role: Resource, node: str) -> bool:
    name = replica_on(role, node)
    main, replica = draft.main(name), draft.resource(name)
    if main is None or replica is None or draft.wanted(name) is Wanted.STOPPED:
        return True
    if anchor_down(draft, replica, node):
        return True
    return draft.record(name).lifetime.restart == main.order.id or replica.run != main.order.resource.run


def _has_caught_up(draft: Draft, role: Resource, node: str, source: str) -> bool:
    position, final = position_on(draft, role, node), _furthest(draft, role, source)
    if goes_by_score(role):
        return position is not None
    return (
        node in draft.election(role.name).following and position is not None and final is not None and position >= final
    )


def _why_late(draft: Draft, role: Resource, node: str, source: str) -> str:
    if goes_by_score(role):
        return f"its agent gives the replica on {node} no promotion score"
    for each in (source, node):
        if (answer := answer_on(draft, role, each)) is None:
            return f"the replica on {each} has not given its position within {format_duration(CATCH_UP)}"
        if answer.position_problem:
            return f"the replica on {each} has no position: {answer.position_problem}"
    others = (source, *(each for each in draft.election(role.name).following if each != node))
    furthest = max(others, key=lambda each: position_on(draft, role, each) or ())
    return f"the replica on {node} has not caught up with {furthest} within {format_duration(CATCH_UP)}"


def _give_up(draft: Draft, role: Resource, node: str, why: str, *, costly: bool) -> None:
    draft.change_election(role.name, fell_behind, node, draft.now, costly=costly)
    text = f"{role.name} does not move to {node}: {why}"
    draft.tell("handover-failed", text, Level.WARNING, node=node, resource=role.name)
    if draft.placement(role.name).target == node:
        targets.call_off(draft, role.name, why)
