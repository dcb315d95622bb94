"""What the orders of a role and of its replicas say beyond the action."""

from hacore.cluster.addresses import address_for
from hacore.config.model import Resource
from hacore.config.replicas import is_postgres, node_of_replica
from hacore.records.orders import Duty
from hacrm.decide.draft import Draft
from hacrm.decide.replicas.postgres.listing import lead_of
from hacrm.decide.replicas.standings import Position, goes_by_score, position_on, role_over


def duty_of(draft: Draft, resource: Resource) -> Duty | None:
    role = role_over(draft, resource.name) if resource.primary and node_of_replica(resource.name) else None
    if role is None or goes_by_score(role):
        return None
    election = draft.election(role.name)
    if not election.term or election.primary is None:
        return Duty(poll=election.poll)
    node = node_of_replica(resource.name) or ""
    roll_call = max(election.joining.values(), default=0) if node == election.primary else 0
    address = address_for(draft.state, election.primary, node) or election.primary
    lead = lead_of(draft, role) if node == election.primary and is_postgres(role) else None
    poll, reinit = election.poll or roll_call, node in election.quorum.reinit
    return Duty(election.term, election.primary, address, poll, bool(roll_call), lead, reinit)


def least_position(draft: Draft, role: Resource, node: str) -> Position:
    """The replica may restart, and lose its data, between its answer and the promotion."""
    if goes_by_score(role) or draft.election(role.name).accepted is not None:
        return ()
    return position_on(draft, role, node) or ()
