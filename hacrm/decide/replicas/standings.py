"""What is known of each replica under a primary role."""

from hacore.cluster.attributes import promotion_score
from hacore.config.model import Resource, Role, Sync
from hacore.config.replicas import configured_name, is_postgres, node_of_replica, replica_name, role_name
from hacore.records.orders import Action, Past, Standing
from hacore.records.replication import NO_DATA
from hacore.records.resources import Counted
from hacrm.decide.draft import Draft
from hacrm.decide.resource.anchors import is_up_on

Position = tuple[int, ...]


def role_over(draft: Draft, name: str) -> Resource | None:
    """Returns the role of the replicated resource that `name` is a part of, if it has one."""
    return draft.resource(role_name(configured_name(name)))


def is_role(resource: Resource | None) -> bool:
    return resource is not None and isinstance(resource.run, Role)


def goes_by_score(role: Resource) -> bool:
    """Whether an OCF agent's promotion scores stand in for positions and for following."""
    return role.primary is None or role.primary.by_agent


def sync_of(role: Resource) -> Sync | None:
    return role.primary.sync if role.primary else None


def replica_on(role: Resource, node: str) -> str:
    return replica_name(configured_name(role.name), node)


def is_replica_up(draft: Draft, role: Resource, node: str) -> bool:
    return is_up_on(draft, replica_on(role, node), node)


def run_on(draft: Draft, role: Resource, node: str) -> Counted | None:
    """Returns what tells the replica's present run from its others, or None if it is not up."""
    main = draft.main(replica_on(role, node))
    if main is None or main.report is None or not is_replica_up(draft, role, node):
        return None
    return Counted(main.order.id, main.report.restarts)


def is_adopted_as_it_ran(draft: Draft, role: Resource, node: str) -> bool:
    """Whether the replica has a new order though its node has not restarted it, as after a spell of being cut off."""
    main = draft.main(replica_on(role, node))
    if main is None or main.report is None:
        return False
    return main.action is Action.ADOPT and main.report.past is not Past.RESTARTED


def is_kept_in_maintenance(draft: Draft, name: str) -> bool:
    """Whether this is the last primary's replica, on a node in maintenance. Once stopped, it gets no new start."""
    node = node_of_replica(name)
    if node is None or not draft.node(node).maintenance or (role := role_over(draft, name)) is None:
        return False
    election = draft.election(role.name)
    return not goes_by_score(role) and node in (election.primary, election.unseen)


def standing_on(draft: Draft, role: Resource, node: str) -> Standing | None:
    """Only a replica that is up has a standing."""
    main = draft.main(replica_on(role, node))
    return main.report.standing if main and main.report and is_replica_up(draft, role, node) else None


def answer_on(draft: Draft, role: Resource, node: str) -> Standing | None:
    """Returns the replica's standing if it answers the present poll."""
    standing, poll = standing_on(draft, role, node), draft.election(role.name).poll
    return standing if poll and standing is not None and standing.poll == poll else None


def score_on(draft: Draft, role: Resource, node: str) -> int | None:
    return promotion_score(draft.state, configured_name(role.name), node)


def position_on(draft: Draft, role: Resource, node: str) -> Position | None:
    """Returns how far the replica's data goes, or None if it has not said so since it was asked."""
    if goes_by_score(role):
        score = score_on(draft, role, node)
        return (score,) if score is not None and score >= 0 and is_replica_up(draft, role, node) else None
    answer = answer_on(draft, role, node)
    if answer is None or answer.position_problem:
        return None
    if is_postgres(role):
        origin = draft.election(role.name).quorum.origin
        if answer.position == NO_DATA or (origin and origin[0] not in (0, answer.position[0])):
            return None  # Positions can be compared only within one lineage.
    return answer.position


def eligible_nodes(draft: Draft, role: Resource) -> list[str]:
    """Until there has been a primary, any replica may become one."""
    election = draft.election(role.name)
    if election.primary is None or goes_by_score(role):
        return draft.node_names()
    standbys = (*election.following, election.unseen) if election.unseen else election.following
    if is_postgres(role):
        quorum = election.quorum
        standbys = quorum.near if sync_of(role) is Sync.OFF else (*standbys, *quorum.members)
    return sorted({*standbys} if election.primary_removed else {election.primary, *standbys})
