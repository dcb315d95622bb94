"""When a healthy replica may stop: after what is beside it has left, and not together with all its siblings."""

from collections.abc import Container

from hacore.cluster.catalog import digest_of
from hacore.config.model import Resource, Wanted
from hacore.config.replicas import configured_name, node_of_replica
from hacore.records.orders import Action, Status
from hacrm.decide.draft import Copy, Draft
from hacrm.decide.planning.node_infos import must_empty
from hacrm.decide.replicas.ballot import is_needed_after_damage
from hacrm.decide.replicas.standings import goes_by_score, is_replica_up, is_role, role_over, standing_on
from hacrm.decide.resource.anchors import followers_on, is_up_on, stack_from


def kept_by(draft: Draft, name: str, node: str, misplaced: Container[str], spare: Container[str]) -> str | None:
    """Returns what keeps a spare replica running.

    On a node that is being drained, that is anything beside it. Otherwise what has nowhere to go stops with it, unless
    that is the role. A successor that waits for an overdue node keeps it too.
    """
    drained = must_empty(draft, node) or draft.node(node).maintenance or draft.node(node).removal is not None
    for follower in followers_on(draft, name, node):
        holds = drained or follower in spare or follower not in misplaced or is_role(draft.resource(follower))
        if holds and not draft.record(follower).stop.due:
            return follower
    if draft.overdue and not must_empty(draft, node) and not draft.record(name).stop.due:
        for sibling in draft.catalog.replicas.get(configured_name(name), ()):
            if draft.placement(sibling).target in draft.overdue and not draft.orders(sibling):
                return sibling
    role = role_over(draft, name)
    if role is None:
        return None
    election = draft.election(role.name)
    if node not in (election.primary, election.unseen):
        return role.name if _may_yet_win(draft, role, node) and not must_empty(draft, node) else None
    # The election needs the last primary's position, and may have to promote it again.
    electing = bool(election.poll or draft.orders(role.name)) and not election.term and not must_empty(draft, node)
    return role.name if election.handover is not None or electing else None


def _may_yet_win(draft: Draft, role: Resource, node: str) -> bool:
    """Whether the primary is lost, and this follower may turn out to have the most data."""
    election = draft.election(role.name)
    if is_needed_after_damage(draft, role, node):
        return draft.wanted(role.name) is Wanted.STARTED
    if node not in election.following or election.handover or draft.wanted(role.name) is not Wanted.STARTED:
        return False
    if election.term:
        return not is_up_on(draft, role.name, election.primary or "")
    undecided = election.answered is None or bool(election.awaited) or node in election.winners
    return bool(draft.orders(role.name)) or (bool(election.poll) and undecided)


def hands_over_first(draft: Draft, name: str, main: Copy) -> bool:
    """Whether a replica that an operator stops, edits or restarts runs on until another has the primary's data."""
    role = role_over(draft, name)
    if role is None or main.status is not Status.RUNNING or draft.wanted(role.name) is not Wanted.STARTED:
        return False
    election, holder = draft.election(role.name), draft.main(role.name)
    if election.primary != main.node or not election.following or draft.record(name).stop.due:
        return False
    if holder is not None and holder.order.id == election.term:
        return not holder.has_failed and draft.reachable(holder)
    return election.handover is not None and election.handover.cleared and not draft.stuck(role.name)


def sibling_before(draft: Draft, resource: Resource, *, edited: bool) -> str | None:
    """Returns the replica that this one's restart waits for: a sibling, or one that runs beside a sibling.

    An edit also waits for a sibling that has failed under the new definition, so that a bad one stops only one replica.
    """
    if node_of_replica(resource.name) is None or draft.record(resource.name).stop.due:
        return None
    burden = _burden(draft, resource.name)
    for name in draft.catalog.replicas.get(configured_name(resource.name), ()):
        if name == resource.name or draft.wanted(name) is not Wanted.STARTED or draft.stuck(name):
            continue
        if not draft.responsive(node_of_replica(name) or ""):
            continue
        if edited and _fails_as_edited(draft, name):
            return name
        if coming := next((each for each in stack_from(draft, name) if _is_on_its_way_back(draft, each)), None):
            return coming
        if burden and _has_a_restart_ahead(draft, name, resource) and _burden(draft, name) < burden:
            return name
    return None


def _burden(draft: Draft, replica: str) -> int:
    """A replica with followers restarts after those without, so that they move once. One under a role goes last."""
    stack, node = stack_from(draft, replica), node_of_replica(replica) or ""
    followers = [each for name in stack for each in followers_on(draft, name, node) if each not in stack]
    return 2 if any(is_role(draft.resource(each)) for each in followers) else min(len(followers), 1)


def _is_on_its_way_back(draft: Draft, name: str) -> bool:
    managed = draft.wanted(name) is Wanted.STARTED and not draft.stuck(name)
    return managed and (_is_restarting(draft, name) or _has_yet_to_follow(draft, name))


def _has_yet_to_follow(draft: Draft, name: str) -> bool:
    """Until it follows, it may lack the data, and cannot take over. One whose `follow` fails is not waited for."""
    role, node = role_over(draft, name), node_of_replica(name) or ""
    if role is None or goes_by_score(role) or not is_replica_up(draft, role, node):
        return False
    election, standing = draft.election(role.name), standing_on(draft, role, node)
    if not election.term or election.primary is None or election.primary == node:
        return False
    leads = is_up_on(draft, role.name, election.primary) and standing_on(draft, role, election.primary) is not None
    fails = standing is not None and bool(standing.follow_problem)
    return leads and not fails and (node not in election.following or node in election.straying)


def halted_by(draft: Draft, resource: Resource) -> str | None:
    """Returns a replica that fails under the present definition, and so keeps the others from taking it."""
    for name in draft.catalog.replicas.get(configured_name(resource.name), ()):
        if draft.responsive(node_of_replica(name) or "") and _fails_as_edited(draft, name):
            return name
    return None


def _is_restarting(draft: Draft, name: str) -> bool:
    record, main = draft.record(name), draft.main(name)
    if record.failures.retries or record.failures.given_up:
        return False
    if main is None:
        return record.placement.target is not None or draft.copy(name, Action.WATCH) is not None
    return record.stop.due or main.status is Status.BUSY


def _fails_as_edited(draft: Draft, name: str) -> bool:
    resource, failures, main = draft.catalog.resources[name], draft.record(name).failures, draft.main(name)
    is_up = main is not None and main.status is Status.RUNNING
    return bool(failures.given_up or failures.retries) and failures.definition == digest_of(resource) and not is_up


def _has_a_restart_ahead(draft: Draft, name: str, resource: Resource) -> bool:
    main = draft.main(name)
    return main is not None and (
        main.order.resource.run != resource.run or draft.record(name).lifetime.restart == main.order.id
    )
