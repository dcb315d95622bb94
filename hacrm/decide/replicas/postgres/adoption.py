"""Which server that was found running as a primary may keep the role.

Debian starts an empty primary on every host that installs PostgreSQL, so being found proves little.
"""

from hacore.config.model import Resource
from hacore.records.orders import Action, Status
from hacrm.decide.cluster.hold import holding_back
from hacrm.decide.draft import Draft
from hacrm.decide.resource.probes import is_probed, round_finished_by_all, unsure_nodes


def may_adopt(draft: Draft, role: Resource, node: str) -> bool:
    election = draft.election(role.name)
    if election.accepted is not None:
        return node == election.accepted
    if election.primary is not None:
        return node == election.primary and not election.primary_removed
    return _have_all_looked(draft, role) and found_on(draft, role) == [node]


def _have_all_looked(draft: Draft, role: Resource) -> bool:
    """The first node to join completes a round of probes by itself, and its primary may be an empty one."""
    if holding_back(draft) or not is_probed(draft, role):
        return False
    return round_finished_by_all(draft) >= 0 and not unsure_nodes(draft, role.name)


def least_to_adopt(draft: Draft, role: Resource) -> tuple[int, ...]:
    """The last primary's host may have come back with a new database, and only its node can see that."""
    election = draft.election(role.name)
    return election.quorum.origin if election.accepted is None else ()


def is_undecided(draft: Draft, role: Resource) -> bool:
    """Whether nothing says which has the real data. No primary is demoted then, since it may be serving."""
    election = draft.election(role.name)
    return election.primary is None and election.accepted is None


def found_on(draft: Draft, role: Resource) -> list[str]:
    """Returns the nodes where a probe has found a primary, or may have."""
    copies = draft.copies(role.name)
    return sorted(copy.node for copy in copies if copy.action is Action.WATCH and copy.status is not Status.STOPPED)
