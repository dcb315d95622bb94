"""What the solver is told about replicas and roles."""

from collections.abc import Iterator

from hacore.config.model import Resource, Wanted
from hacore.config.replicas import configured_name, is_postgres, node_of_replica
from hacore.records.orders import Action
from hacore.records.resources import Failures
from hacrm.decide.draft import Draft
from hacrm.decide.planning.node_infos import must_empty
from hacrm.decide.replicas.ballot import is_barred
from hacrm.decide.replicas.standings import Position, eligible_nodes, goes_by_score, position_on, role_over
from hacrm.decide.resource.anchors import is_up_on
from hacrm.decide.resource.retries import STEADY
from hacrm.placement.model import Limit, Readiness, Replica


def replica_facts(draft: Draft, resource: Resource) -> Replica | None:
    """What matters to nothing is left out, since every change of it would cost a search."""
    name, node = resource.name, node_of_replica(resource.name)
    if node is None or name not in draft.catalog.resources:
        return None
    count = resource.replicas if isinstance(resource.replicas, int) and not _all_must_answer(draft, name) else None
    followed, main = name in draft.catalog.followers, draft.main(name)
    steady = steady_from(draft.record(name).failures)
    return Replica(
        configured_name(name),
        node,
        count,
        _readiness(draft, name, node) if followed else Readiness.COMING,
        shaky=followed and (steady is None or draft.now < steady),
        needed=count is not None and _has_the_data(draft, name, node),
        seniority=main.order.id if count is not None and main is not None else 0,
        elected=count is not None and _is_elected(draft, name, node),
    )


def _all_must_answer(draft: Draft, name: str) -> bool:
    """Until PostgreSQL has a primary, a spare may have the newest data, and only one that runs can tell."""
    if (role := role_over(draft, name)) is None or not is_postgres(role):
        return False
    election = draft.election(role.name)
    return election.primary is None and bool(election.poll or draft.copy(role.name, Action.START))


def steady_from(failures: Failures) -> float | None:
    """Returns from when a replica has run long enough since its last failure, or None while it is being retried."""
    if failures.given_up or failures.retries:
        return None
    return failures.restarts[-1] + STEADY if failures.restarts else float("-inf")


def _readiness(draft: Draft, name: str, node: str) -> Readiness:
    if is_up_on(draft, name, node) and draft.wanted(name) is not Wanted.STOPPED:
        return Readiness.UP
    record, order = draft.record(name), draft.orders(name).get(node)
    if record.stop.due or draft.wanted(name) is not Wanted.STARTED:
        return Readiness.DOWN
    if order is not None and order.action is not Action.START:
        return Readiness.DOWN if order.action is Action.STOP else Readiness.COMING
    # What runs beside it does not wait for a start that is likely to fail again.
    return Readiness.DOWN if record.failures.retries else Readiness.COMING


def _has_the_data(draft: Draft, name: str, node: str) -> bool:
    if (role := role_over(draft, name)) is None:
        return False
    election = draft.election(role.name)
    return node in (election.primary, *election.following, *election.quorum.members)


def _is_elected(draft: Draft, name: str, node: str) -> bool:
    """The role can go nowhere else, and not beside a spare."""
    if (role := role_over(draft, name)) is None or (election := draft.election(role.name)).term:
        return False
    promotion = draft.copy(role.name, Action.START)
    return node in (*election.winners, election.unseen) or (promotion is not None and promotion.node == node)


def limits_of(draft: Draft, role: Resource, *, looks_ahead: bool, asked: str | None = None) -> Iterator[Limit]:
    """Yields where the role may go. An operator has `asked` for a node, which is then tried even if it has lagged."""
    name, main = role.name, draft.main(role.name)
    election, record = draft.election(name), draft.record(name)
    if election.accepted is not None:
        yield Limit((election.accepted,), f"an operator has chosen {election.accepted}")
    elif main is not None and (not record.stop.due or election.handover is not None):
        yield from _while_held(draft, role, main.node, asked)
    elif looks_ahead and not election.winners:
        yield Limit(tuple(eligible_nodes(draft, role)), "its replica did not follow the last primary")
    elif election.winners:
        why = "has not the highest promotion score" if goes_by_score(role) else "is not the furthest that is eligible"
        yield Limit(election.winners, f"its replica {why}")
    else:
        yield Limit((record.placement.target,) if record.placement.target else (), "the election is not decided")


def _best_scored(draft: Draft, role: Resource, holder: str, scores: dict[str, Position]) -> list[str]:
    """No preference outranks a score, among the replicas to which the role could go."""
    record = draft.record(role.name)
    passed_over = {holder, *(each.node for each in record.failures.nodes)}
    passed_over.update(each.node for each in record.election.behind if each.until > draft.now)
    able = {
        node: score
        for node, score in scores.items()
        if node not in passed_over and not draft.node(node).maintenance and not is_barred(draft, role, node)
    }
    return [node for node, score in scores.items() if score >= max(able.values(), default=score)]


def _while_held(draft: Draft, role: Resource, holder: str, asked: str | None) -> Iterator[Limit]:
    election, staying = draft.election(role.name), (holder, draft.placement(role.name).target or holder)
    if goes_by_score(role):
        scores = {node: score for node in draft.node_names() if (score := position_on(draft, role, node)) is not None}
        yield Limit((holder, *scores), "its agent gives its replica no promotion score")
        if asked is None and election.term:
            best = (*staying, *_best_scored(draft, role, holder, scores))
            yield Limit(tuple(sorted(set(best))), "another replica has a higher score")
    else:
        following = [node for node in election.following if node not in election.straying]
        yield Limit((holder, *following), "its replica does not follow the primary")
    if asked is None and not election.term and (goes_by_score(role) or not must_empty(draft, holder)):
        # The followers are still those of the old primary, and a replica that has just vetoed itself still has a score.
        # With no target, a node that leaves would cut the promotion short, and a replica with less data would win.
        yield Limit(tuple(sorted(set(staying))), "the promotion has not ended")
    if behind := {each.node for each in election.behind if each.until > draft.now} - {asked, holder}:
        rest = tuple(node for node in draft.node_names() if node not in behind)
        yield Limit(rest, "its replica has not kept up lately, and is tried again later")
