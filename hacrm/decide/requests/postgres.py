"""The commands that only PostgreSQL needs: the choice of a first primary, and `reinit`."""

from collections.abc import Mapping

from hacore.config.model import Resource, Wanted
from hacore.config.replicas import configured_name, is_postgres, node_of_replica
from hacore.records.requests import Answer, Promote, Reinit
from hacrm.decide.draft import Draft
from hacrm.decide.replicas.ballot import is_barred
from hacrm.decide.replicas.postgres import adoption, cover
from hacrm.decide.replicas.standings import replica_on, role_over
from hacrm.decide.requests.refusal import RequestRefused
from hacrm.decide.resource.anchors import is_up_on
from hacrm.decide.resource.failures import forgive
from hacrm.decide.resource.transitions.election import loss_accepted
from hacrm.decide.resource.transitions.lifetime import asked_by, restart_requested
from hacrm.decide.resource.transitions.placement import target_set
from hacrm.decide.resource.transitions.quorum import reinit_seen


def has_no_primary_yet(draft: Draft, role: Resource) -> bool:
    name = role.name
    unknown = is_postgres(role) and draft.election(name).primary is None
    return unknown and draft.main(name) is None and draft.wanted(name) is Wanted.STARTED


def choose(draft: Draft, role: Resource, command: Promote) -> Answer:
    """The other replicas keep data of another lineage until `reinit`, so choosing between lineages loses nothing."""
    node, replica = command.node, replica_on(role, command.node)
    if is_barred(draft, role, node):
        raise RequestRefused(f"{replica} cannot be promoted: a rule does not allow {role.name} on {node}")
    if not command.accept_loss and (why := _why_risky(draft, role, node)):
        raise RequestRefused(f"{replica} cannot be promoted: {why}. If you are sure, add --accept-loss")
    forgive(draft, role.name)
    draft.change_election(role.name, loss_accepted, node)
    draft.change_placement(role.name, target_set, node, "an operator has chosen its data")
    return Answer(True, f"{replica}: to be the primary", (role.name,))


def _why_risky(draft: Draft, role: Resource, node: str) -> str:
    if found := adoption.found_on(draft, role):
        return "" if node in found else f"it is not one of the primaries that run, on {', '.join(found)}"
    if unheard := cover.unheard(draft, role):
        return f"it is not known what data there is on {', '.join(unheard)}"
    if node not in cover.held(draft, role):
        return "it has no data"
    ahead = cover.ahead_of(draft, role, node)
    return f"there is newer data on {', '.join(ahead)}" if ahead else ""


def reinit(draft: Draft, command: Reinit, spare: Mapping[str, str]) -> Answer:
    """`spare` has the replicas that are not to run, each with why."""
    roles = {name: _role_of_standby(draft, name) for name in command.resources}
    if name := next((name for name in roles if name in spare), None):
        raise RequestRefused(f"{name} is not to run: {spare[name]}")
    for name, role in roles.items():
        asked = draft.election(role.name).quorum.reinit | {node_of_replica(name) or "": draft.next_serial()}
        draft.change_election(role.name, reinit_seen, asked)
        forgive(draft, name)
        if (main := draft.main(name)) is not None:
            draft.change_lifetime(name, restart_requested, main.order.id)
            draft.change_lifetime(name, asked_by, draft.author)
    return Answer(True, f"{', '.join(command.resources)}: to be cloned anew", command.resources)


def _role_of_standby(draft: Draft, name: str) -> Resource:
    node, role = node_of_replica(name), role_over(draft, name)
    if role is None or not is_postgres(role):
        raise RequestRefused(f"{name} is not PostgreSQL, and only that can be cloned anew")
    if node is None:
        raise RequestRefused(f"name one replica, as in {configured_name(name)}@NODE")
    election = draft.election(role.name)
    if not election.term or not is_up_on(draft, role.name, election.primary or ""):
        raise RequestRefused(f"there is no primary to clone {name} from: {draft.record(role.name).status.reason}")
    if node in (election.primary, draft.placement(role.name).target):
        raise RequestRefused(f"{name} is the primary, or is about to be; move the role first")
    if draft.wanted(name) is not Wanted.STARTED or not draft.responsive(node) or draft.node(node).maintenance:
        raise RequestRefused(f"{name} cannot be started now: {draft.record(name).status.reason or draft.wanted(name)}")
    return role
