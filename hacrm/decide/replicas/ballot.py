"""Who wins a role that is free: the furthest of the eligible replicas, once all that can answer have done so."""

from collections.abc import Container, Mapping
from typing import NamedTuple

from hacore.cluster.attributes import has_lasting_score, labels_of
from hacore.cluster.barred import barred_from
from hacore.config.model import Resource, Sync, Wanted
from hacore.config.replicas import configured_name, is_postgres
from hacore.records.orders import Past
from hacrm.decide.draft import Draft
from hacrm.decide.replicas.postgres.cover import least_safe_position
from hacrm.decide.replicas.standings import (
    Position,
    answer_on,
    eligible_nodes,
    goes_by_score,
    is_adopted_as_it_ran,
    is_kept_in_maintenance,
    is_replica_up,
    position_on,
    replica_on,
    run_on,
    sync_of,
)
from hacrm.decide.resource.anchors import anchors_under
from hacrm.placement.model import Access, NodeInfo


class PlannerView(NamedTuple):
    """What the planner knows of the nodes and the replicas."""

    nodes: Mapping[str, NodeInfo]
    misplaced: Container[str]  # The solver has no place for these.
    spare: Container[str]  # These replicas are not to run. Others that are misplaced may well stay.


class Ballot(NamedTuple):
    winners: tuple[str, ...] = ()
    awaited: tuple[str, ...] = ()
    pinned: bool = False
    answered: bool = False  # Some eligible replica has given its position.


def count(draft: Draft, role: Resource, view: PlannerView) -> Ballot:
    election, eligible = draft.election(role.name), eligible_nodes(draft, role)
    if election.accepted is not None:
        return _ballot(draft, role, view, [election.accepted])
    positions = {node: each for node in eligible if (each := position_on(draft, role, node)) is not None}
    standing = [node for node in eligible if _may_stand(draft, role, node)]
    if election.handed_by and election.primary and not goes_by_score(role):
        # PostgreSQL's synchronous standbys stand in for a final position: what they all lack was never acknowledged.
        covered = bool(election.quorum.members) and sync_of(role) is not Sync.OFF
        if election.primary not in positions and is_source_intact(draft, role) and not (covered or election.unseen):
            return _without_a_final_position(draft, role, view, election.primary)
        floor = positions.get(election.primary, () if covered else election.final)
    else:
        floor = ()
    awaited = tuple(node for node in standing if node not in positions and _will_answer(draft, role, node, view))
    if (answered := election.answered) is not None:
        awaited = tuple(node for node in awaited if draft.now < answered + patience_with(draft, role, node))
    if awaited or unheard_after_damage(draft, role):
        return Ballot(awaited=awaited, answered=bool(positions))
    if election.unseen is not None:
        # Nobody followed it, so only its own answer can show that another replica has all that it has.
        if election.unseen not in positions:
            return Ballot(answered=bool(positions))
        floor = max(floor, positions[election.unseen])
    if is_postgres(role):
        if (least := least_safe_position(draft, role)) is None:
            return Ballot(answered=bool(positions))
        floor = max(floor, least)
    able = {node: positions[node] for node in standing if node in positions and _can_hold(view.nodes.get(node))}
    if goes_by_score(role):
        able = _without_failed(draft, role, _without_restarted(draft, role, able))
    best = max(able.values(), default=floor)
    winners = [node for node, position in able.items() if position == best and best >= floor]
    ballot = _ballot(draft, role, view, winners)._replace(answered=bool(positions))
    blind = role.primary and role.primary.promote and not role.primary.position
    if election.unseen is not None and (blind or () < election.elected_at < positions[election.unseen]):
        # It has taken writes, or may have. A replica that is as far has other writes instead.
        return _ballot(draft, role, view, [election.unseen] if election.unseen in able else [])
    if blind and election.unconfirmed in ballot.winners and election.unconfirmed in _without_failed(draft, role, able):
        return ballot._replace(winners=(election.unconfirmed or "",))  # Nothing else can show that it has taken writes.
    if blind:
        winners = _without_restarted_followers(draft, role, winners)
        ballot = _ballot(draft, role, view, winners)._replace(answered=bool(positions))
    last = election.primary or ""
    if last in ballot.winners and not (election.handed_by or election.vetoes) and _has_led(draft, role, last):
        return ballot._replace(winners=(last,))  # Equal scores do not show that the others have its writes.
    return ballot


def unheard_after_damage(draft: Draft, role: Resource) -> list[str]:
    """Once the record is lost, any replica that has not answered may be the last primary. Returns their nodes."""
    nodes = (node for node in draft.node_names() if is_needed_after_damage(draft, role, node))
    return [node for node in nodes if answer_on(draft, role, node) is None]


def is_needed_after_damage(draft: Draft, role: Resource, node: str) -> bool:
    if not draft.election(role.name).damaged or goes_by_score(role):
        return False
    return replica_on(role, node) not in barred_from(draft.state, node, labels_of(draft.state, node))


def _has_led(draft: Draft, role: Resource, node: str) -> bool:
    main = draft.main(replica_on(role, node))
    return main is not None and main.report is not None and main.report.past is Past.LED


def patience_with(draft: Draft, role: Resource, node: str) -> float:
    """How long a replica is waited for. One that has failed its check may well do so again, for its whole start."""
    unhealthy = node in draft.election(role.name).unhealthy
    return min(role.start_timeout, draft.settings.lock_timeout) if unhealthy else role.start_timeout


def is_source_intact(draft: Draft, role: Resource) -> bool:
    """Whether the replica that was demoted by plan has run ever since, and so still has all the data."""
    election = draft.election(role.name)
    run = run_on(draft, role, election.primary) if election.primary else None
    return run is not None and run == election.handed_by


def _without_a_final_position(draft: Draft, role: Resource, view: PlannerView, source: str) -> Ballot:
    """Nobody can be shown to have caught up, so only the old primary may be promoted."""
    if answer_on(draft, role, source) is None and draft.election(role.name).handover is not None:
        return Ballot(awaited=(source,))
    return _ballot(draft, role, view, [source])


def _ballot(draft: Draft, role: Resource, view: PlannerView, nodes: list[str]) -> Ballot:
    """A winner on a node that is being drained, or that a rule has just barred, takes the role if no other can."""
    able = [node for node in nodes if is_replica_up(draft, role, node) and _can_hold(view.nodes.get(node))]
    welcome = [node for node in able if _is_welcome(draft, role, view, node)]
    return Ballot(tuple(welcome)) if welcome or not able else Ballot(tuple(able[:1]), pinned=True)


def _is_welcome(draft: Draft, role: Resource, view: PlannerView, node: str) -> bool:
    """The solver puts no role beside a replica that has to leave, because of a rule on it or with what is under it."""
    barred, replica = barred_from(draft.state, node, labels_of(draft.state, node)), replica_on(role, node)
    under = anchors_under(draft, role, node)
    # The replica's own number is no such cause, since the winner is given one of those places.
    leaves = replica in view.misplaced and any(
        each in barred or (each != replica and each in view.spare) for each in under
    )
    return view.nodes[node].access is Access.OPEN and role.name not in barred and not leaves


def is_barred(draft: Draft, role: Resource, node: str) -> bool:
    return role.name in barred_from(draft.state, node, labels_of(draft.state, node))


def _may_stand(draft: Draft, role: Resource, node: str) -> bool:
    """A strict rule keeps a replica out of the election, unless it is the old primary of a move that has failed."""
    election = draft.election(role.name)
    return (node == election.primary and bool(election.handed_by)) or not is_barred(draft, role, node)


def _can_hold(node: NodeInfo | None) -> bool:
    return node is not None and node.can_still_run


def _will_answer(draft: Draft, role: Resource, node: str, view: PlannerView) -> bool:
    """Whether the replica has yet to answer, or is on its way up. One that keeps failing is not waited for."""
    name = replica_on(role, node)
    if is_replica_up(draft, role, node):
        managed = draft.main(name) is not None
        return managed and not goes_by_score(role) and answer_on(draft, role, node) is None
    failures = draft.record(name).failures
    if not draft.responsive(node) or draft.wanted(name) is not Wanted.STARTED or draft.stuck(name):
        return False
    if failures.given_up or failures.retries:
        return False
    if is_kept_in_maintenance(draft, name) and draft.main(name) is not None and not draft.record(name).stop.due:
        return True
    return name not in view.misplaced or draft.finished_round(node) is None


def _without_restarted_followers(draft: Draft, role: Resource, winners: list[str]) -> list[str]:
    """A follower that has restarted since it followed may be empty, and without a `position` nothing shows that."""
    primary, failed = draft.election(role.name).primary, {each.node for each in draft.record(role.name).failures.nodes}
    ran_on = {node for node in winners if node != primary and (answer := answer_on(draft, role, node)) and answer.term}
    return [node for node in winners if node in ran_on or node == primary] if ran_on - failed else winners


def _without_restarted(draft: Draft, role: Resource, able: dict[str, Position]) -> dict[str, Position]:
    """A replica that has started since the primary was lost may have lost its data, whatever its score.

    The `redis` agent gives the last primary the highest score even if it is empty. An agent that knows better makes its
    scores last: `pgsqlms` recovers a crashed primary from its disk, and vetoes in favour of a replica that is further.
    """
    election = draft.election(role.name)

    def has_its_data(node: str) -> bool:
        main = draft.main(replica_on(role, node))
        if main is None or main.report is None:
            return False
        on_disk = has_lasting_score(draft.state, configured_name(role.name), node)
        older = main.order.id <= election.ended
        if node == election.primary:
            return on_disk or main.report.past is Past.LED or (older and not main.report.restarts)
        ran_on = older or is_adopted_as_it_ran(draft, role, node)
        return (node in election.following and ran_on) or (on_disk and election.vetoes > 0)

    intact = {node: score for node, score in able.items() if has_its_data(node)}
    failed = {each.node for each in draft.record(role.name).failures.nodes} if election.vetoes else set()
    return _without_latecomers(draft, role, intact) if intact.keys() - failed else able


def _without_latecomers(draft: Draft, role: Resource, able: dict[str, Position]) -> dict[str, Position]:
    """A follower that may have come up after the primary had died yields to one that surely came up before."""
    if is_source_intact(draft, role):
        return able  # The primary was demoted by plan and runs on, so it has outlived them all.
    election = draft.election(role.name)

    def was_in_time(node: str) -> bool:
        seen = election.arrivals.get(node)
        if seen is None or seen.until is not None:
            return False
        return seen.run == run_on(draft, role, node) or is_adopted_as_it_ran(draft, role, node)

    def is_on_disk(node: str) -> bool:
        return election.vetoes > 0 and has_lasting_score(draft.state, configured_name(role.name), node)

    sure = {node for node in able if node != election.primary and (was_in_time(node) or is_on_disk(node))}
    if not sure - {each.node for each in draft.record(role.name).failures.nodes}:
        return able
    return {node: score for node, score in able.items() if node in sure or node == election.primary}


def _without_failed(draft: Draft, role: Resource, able: dict[str, Position]) -> dict[str, Position]:
    """An agent's score says that a replica is fit to be promoted, so the next best may follow one that has failed."""
    failed = {each.node for each in draft.record(role.name).failures.nodes}
    return {node: score for node, score in able.items() if node not in failed} or able
