"""While there is no primary: whether the replicas that have answered hold every acknowledged commit between them."""

from hacore.cluster.attributes import labels_of
from hacore.cluster.barred import barred_from
from hacore.config.model import Resource, Sync
from hacore.records.replication import NO_DATA, NOT_INSTALLED
from hacrm.decide.draft import Draft
from hacrm.decide.replicas.standings import Position, answer_on, position_on, replica_on, sync_of


def least_safe_position(draft: Draft, role: Resource) -> Position | None:
    """Returns the position that a winner must have, or None while no promotion is known to be safe."""
    election = draft.election(role.name)
    quorum = election.quorum
    if election.primary is None:
        return (
            None if unheard(draft, role) or data_differs(draft, role) else max(held(draft, role).values(), default=None)
        )
    if sync_of(role) is Sync.OFF:
        return quorum.origin
    members = [position_on(draft, role, node) for node in quorum.members]
    answered = [each for each in members if each is not None]
    last = None if election.primary_removed else position_on(draft, role, election.primary)
    covers = [last, max(answered) if 0 < len(answered) == len(members) else None]
    return min((each for each in covers if each is not None and each >= quorum.origin), default=None)


def unheard(draft: Draft, role: Resource) -> list[str]:
    """Returns the nodes that may have data, and have not said what. With no primary known, any may have the newest."""

    def may_have_data(node: str) -> bool:
        name, probed = replica_on(role, node), draft.state.probe_rounds.get(node)
        if draft.responsive(node) and probed is not None and probed.unfit.get(name, "").startswith(NOT_INSTALLED):
            return False
        return name not in barred_from(draft.state, node, labels_of(draft.state, node))

    silent = (
        node for node in draft.node_names() if (each := answer_on(draft, role, node)) is None or each.position_problem
    )
    return list(filter(may_have_data, silent))


def held(draft: Draft, role: Resource) -> dict[str, Position]:
    """Returns the position of each replica that has data, whatever its lineage."""
    answers = {node: answer_on(draft, role, node) for node in draft.node_names()}
    return {node: each.position for node, each in answers.items() if each and each.position not in ((), NO_DATA)}


def data_differs(draft: Draft, role: Resource) -> bool:
    """Whether several replicas have data that is not known to come from one primary."""
    lineages = [position[0] for position in held(draft, role).values()]
    return len(lineages) > 1 and (len(set(lineages)) > 1 or 0 in lineages)


def ahead_of(draft: Draft, role: Resource, node: str) -> list[str]:
    """Returns the replicas that would be rewound if this one were promoted. Those of another lineage are left alone."""
    positions = held(draft, role)
    own = positions.get(node, NO_DATA)
    related = {other: each for other, each in positions.items() if 0 in (own[0], each[0]) or own[0] == each[0]}
    return [other for other, each in related.items() if each[-2:] > own[-2:] or (each[0] == own[0] and each > own)]
