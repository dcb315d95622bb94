"""The life of a primary role: a term while it is held, and an election once it is free.

Orders, the promise and fencing make the role free as they do any resource. This module only says where it may go next.
"""

from collections.abc import Iterable

from hacore.config.model import Resource, Wanted
from hacore.config.replicas import configured_name, is_postgres
from hacore.records.orders import Action, Status
from hacore.records.resources import Arrival
from hacrm.decide.cluster.hold import holding_back
from hacrm.decide.draft import Copy, Draft
from hacrm.decide.replicas import handover
from hacrm.decide.replicas.ballot import PlannerView, count, patience_with
from hacrm.decide.replicas.postgres import listing
from hacrm.decide.replicas.standings import (
    goes_by_score,
    is_adopted_as_it_ran,
    is_replica_up,
    replica_on,
    role_over,
    run_on,
    standing_on,
)
from hacrm.decide.resource import targets
from hacrm.decide.resource.anchors import is_sound_on, is_up_on
from hacrm.decide.resource.probes import is_probed
from hacrm.decide.resource.transitions.election import (
    acceptance_ended,
    arrivals_seen,
    ballot_counted,
    election_suspended,
    first_answered,
    following_seen,
    health_seen,
    poll_begun,
    poll_ended,
    term_begun,
    term_ended,
)
from hacrm.decide.resource.transitions.placement import target_set
from hacrm.decide.resource.transitions.quorum import quorum_begun


def review_roles(draft: Draft, names: Iterable[str], view: PlannerView) -> list[str]:
    """Reviews the roles that these resources are or lie under. Returns those roles, and all their replicas."""
    if not draft.catalog.replicas:
        return []
    roles = {role.name: role for name in names if (role := role_over(draft, name))}
    for name in sorted(roles):
        if draft.record(name).lifetime.uid == roles[name].uid:
            _review(draft, roles[name], view)
    return [part for name in sorted(roles) for part in draft.catalog.parts(configured_name(name))]


def next_change(draft: Draft, role: Resource) -> float | None:
    """Returns when time alone next changes something."""
    election = draft.election(role.name)
    times = [*election.straying.values(), *(each.until for each in election.behind)]
    times += [each.until for each in election.arrivals.values() if each.until is not None]
    if election.handover is not None:
        times += [handover.answers_due(election.handover), election.handover.until]
    if election.awaited and election.answered is not None:
        times += [election.answered + patience_with(draft, role, node) for node in election.awaited]
    return min((time for time in times if time > draft.now), default=None)


def _review(draft: Draft, role: Resource, view: PlannerView) -> None:
    name, main = role.name, draft.main(role.name)
    _review_term(draft, role, main)
    _review_health(draft, role)
    accepted = draft.election(name).accepted
    if accepted is not None and (not is_replica_up(draft, role, accepted) or draft.placement(name).target != accepted):
        draft.change_election(name, acceptance_ended)  # It must not take effect hours later.
    if draft.orders(name):
        handover.review_while_held(draft, role, main)
        if (moving := draft.election(name).handover) is None or moving.cleared:
            draft.change_election(name, poll_ended)
    elif _may_elect(draft, role):
        _elect(draft, role, view)
    elif not handover.is_winding_up(draft, role):
        draft.change_election(name, election_suspended)


def _review_term(draft: Draft, role: Resource, main: Copy | None) -> None:
    name, election = role.name, draft.election(role.name)
    if draft.wanted(name) is Wanted.IGNORED:
        _watch(draft, role)
    elif main is None or main.order.id != election.term:
        draft.change_election(name, term_ended, draft.manager_state.serial)
        if main is not None and _is_known_to_run(draft, main):
            up = [node for node in election.following if is_replica_up(draft, role, node)]
            draft.change_election(name, term_begun, main.node, main.order.id, up)
            if is_postgres(role):
                listing.begin_term(draft, role, main, election)
    # Once the primary is in doubt, the list stays as it was when that was lost.
    if (
        main
        and draft.election(name).term
        and is_up_on(draft, name, main.node)
        and is_replica_up(draft, role, main.node)
    ):
        _review_following(draft, role)
        if goes_by_score(role):
            _review_arrivals(draft, role)
        elif is_postgres(role):
            listing.review(draft, role)
    elif main and draft.election(name).term and is_postgres(role) and is_sound_on(draft, name, main.node):
        listing.review_before_stop(draft, role)


def _is_known_to_run(draft: Draft, copy: Copy) -> bool:
    """A restored store has old reports, which may name a primary that was replaced long ago."""
    return copy.status is Status.RUNNING and copy.node not in draft.manager_state.awaited


def _review_health(draft: Draft, role: Resource) -> None:
    """A replica's report of its failure is gone once it has been stopped."""

    def is_unhealthy(node: str) -> bool:
        main = draft.main(replica_on(role, node))
        if main is not None and main.report is not None and (main.has_failed or main.report.unhealthy):
            return main.report.unhealthy
        return node in draft.election(role.name).unhealthy and not is_replica_up(draft, role, node)

    draft.change_election(role.name, health_seen, tuple(filter(is_unhealthy, draft.node_names())))


def _watch(draft: Draft, role: Resource) -> None:
    """An operator may promote another replica while the role is ignored. Nothing is known to follow that one."""
    name, before = role.name, draft.election(role.name)
    seen = [each.node for each in draft.copies(name) if each.action is Action.WATCH and _is_known_to_run(draft, each)]
    # Any host that installs PostgreSQL runs an empty primary, so one of those must stand out, and have the right data.
    unclear = is_postgres(role) and (before.primary is None or len(seen) > 1)
    if seen and before.primary not in seen and not unclear:
        draft.change_election(name, term_begun, seen[0], 0)
        if is_postgres(role):
            draft.change_election(name, quorum_begun, before.quorum, before.quorum.origin, waits=False)
    draft.change_election(name, term_ended, draft.manager_state.serial)


def _review_following(draft: Draft, role: Resource) -> None:
    """A `follow` command may succeed though the primary has just died, so that has to answer a later poll."""
    election, following, straying, joining = draft.election(role.name), [], {}, {}
    primary = standing_on(draft, role, election.primary or "")
    for node in draft.node_names():
        if node == election.primary:
            continue
        if _follows(draft, role, node):
            known = node in election.following or goes_by_score(role) or is_postgres(role)
            poll = 0 if known else election.joining.get(node) or draft.next_serial()
            if poll <= (primary.poll if primary else 0):
                following.append(node)
            else:
                joining[node] = poll
        elif node in election.following and _may_be_a_symptom(draft, role, node):
            until = election.straying.get(node, _when_a_death_shows(draft, draft.now))
            if draft.now < until:
                following.append(node)
                straying[node] = until
    draft.change_election(role.name, following_seen, tuple(following), straying, joining)


def _review_arrivals(draft: Draft, role: Resource) -> None:
    """A replica that comes up may be empty, and the primary that it would copy may be dead already."""
    election, arrivals = draft.election(role.name), {}
    for node in draft.node_names():
        seen, run = election.arrivals.get(node), run_on(draft, role, node)
        if run is None:
            if seen is not None:
                arrivals[node] = seen
        elif node == election.primary:
            arrivals[node] = Arrival(run, None)
        elif seen is None or (seen.run != run and not is_adopted_as_it_ran(draft, role, node)):
            arrivals[node] = Arrival(run, _when_a_death_shows(draft, draft.now))
        else:
            until = seen.until and max(seen.until, _when_a_death_shows(draft, draft.back_at))
            arrivals[node] = Arrival(run, until if until and until > draft.now else None)
    draft.change_election(role.name, arrivals_seen, arrivals)


def _when_a_death_shows(draft: Draft, since: float) -> float:
    """A host that has been dead since then is called silent well before this time."""
    return since + draft.settings.lock_timeout * 0.75


def _follows(draft: Draft, role: Resource, node: str) -> bool:
    if goes_by_score(role):
        return is_replica_up(draft, role, node)
    standing = standing_on(draft, role, node)
    return standing is not None and standing.term == draft.election(role.name).term


def _may_be_a_symptom(draft: Draft, role: Resource, node: str) -> bool:
    """Whether the replica may have stopped following only because the primary has died, which is not noticed yet."""
    return draft.wanted(replica_on(role, node)) is not Wanted.STOPPED


def _may_elect(draft: Draft, role: Resource) -> bool:
    """No position is asked for while a probe may yet find a primary."""
    record = draft.record(role.name)
    if draft.wanted(role.name) is not Wanted.STARTED or record.failures.given_up or record.placement.held:
        return False
    return is_probed(draft, role) and not holding_back(draft)


def _elect(draft: Draft, role: Resource, view: PlannerView) -> None:
    name = role.name
    handover.review_once_free(draft, role)
    if not draft.election(name).poll:
        draft.change_election(name, poll_begun, draft.next_serial(), draft.now + handover.CATCH_UP)
    ballot = handover.steer(draft, role, view) or count(draft, role, view)
    draft.change_election(name, ballot_counted, ballot.winners, ballot.awaited, ballot.pinned)
    if ballot.answered and draft.election(name).answered is None:
        draft.change_election(name, first_answered, draft.now)
    target = draft.placement(name).target
    if ballot.pinned and target != ballot.winners[0]:
        draft.change_placement(name, target_set, ballot.winners[0], "no replica on another node has all its data")
    elif target is not None and target not in ballot.winners and not ballot.awaited:
        targets.call_off(draft, name, f"the replica on {target} has not won the election")
