"""The words for an election that has no winner. No decision depends on them."""

from hacore.config.model import Resource
from hacore.config.replicas import configured_name, is_postgres
from hacrm.decide.draft import Draft
from hacrm.decide.replicas.ballot import is_barred, unheard_after_damage
from hacrm.decide.replicas.postgres.wording import beyond_max_lag, objection_to_data, why_uncovered
from hacrm.decide.replicas.standings import (
    answer_on,
    eligible_nodes,
    goes_by_score,
    is_replica_up,
    position_on,
    replica_on,
    score_on,
)


def why_no_winner(draft: Draft, role: Resource) -> str:
    name, election = configured_name(role.name), draft.election(role.name)
    if is_postgres(role) and (why := why_uncovered(draft, role, lambda node: _objection(draft, role, node))):
        return why
    unheard = unheard_after_damage(draft, role)
    eligible = unheard or ([election.unseen] if election.unseen else eligible_nodes(draft, role))
    objections = [f"{replica_on(role, node)} {_objection(draft, role, node)}" for node in eligible]
    reasons = "; ".join(objections + (beyond_max_lag(draft, role) if is_postgres(role) else []))
    if goes_by_score(role) or (election.primary is None and not unheard and not election.unseen):
        return f"no replica can be promoted: {reasons or 'the cluster has no nodes'}"
    who = f"the last primary, on {election.primary}" + (", or a replica that followed it" if election.following else "")
    if unheard:
        who = "every replica, since its record was damaged and nobody knows which has the data"
    elif election.unseen:
        who = f"the last primary, on {election.unseen}"
    elif election.primary_removed:
        who = f"a replica that followed the last primary, since {election.primary} was removed from the cluster"
    return (
        f"it waits for {who}: {reasons or 'there is none'}. To promote another, which may lose data, run "
        f"`hactl promote {name} NODE --accept-loss`"
    )


def _objection(draft: Draft, role: Resource, node: str) -> str:
    if not draft.responsive(node):
        return "is on a node that is silent or offline"
    if not is_replica_up(draft, role, node):
        return "is not up"
    if is_postgres(role) and (flaw := objection_to_data(draft, role, node)):
        return flaw
    if is_barred(draft, role, node):
        return "is on a node where a rule does not allow the role"
    if position_on(draft, role, node) is None:
        if goes_by_score(role):
            return f"has {'no' if score_on(draft, role, node) is None else 'a negative'} promotion score"
        answer = answer_on(draft, role, node)
        return "has not given its position" if answer is None else f"has no position ({answer.position_problem})"
    if (position_on(draft, role, node) or ()) < draft.election(role.name).final:
        return "lacks data that the last primary had when it was demoted"
    return f"is on a node that takes no role now ({draft.node(node).reason or 'it is not open'})"
