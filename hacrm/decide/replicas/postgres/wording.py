"""The words for a PostgreSQL role that waits. No decision depends on them."""

from collections.abc import Callable

from hacore.config.model import Resource, Sync
from hacore.config.replicas import configured_name
from hacore.records.replication import NO_DATA
from hacrm.decide.draft import Draft
from hacrm.decide.replicas.postgres import cover
from hacrm.decide.replicas.postgres.adoption import found_on
from hacrm.decide.replicas.standings import answer_on, position_on, replica_on, sync_of


def why_several(draft: Draft, role: Resource) -> str:
    return f"a primary runs on each of {', '.join(found_on(draft, role))}, and is left alone; {_choose(role)}"


def why_uncovered(draft: Draft, role: Resource, objection: Callable[[str], str]) -> str:
    """Returns why no promotion is known to be safe, or an empty string if one is."""
    name, election = configured_name(role.name), draft.election(role.name)
    if cover.least_safe_position(draft, role) is not None:
        return ""
    override = f"To promote another, which may lose commits, run `hactl promote {name} NODE --accept-loss`"

    def reasons(nodes: list[str]) -> str:
        return "; ".join(f"{replica_on(role, node)} {objection(node)}" for node in nodes)

    if election.primary is None:
        if unheard := cover.unheard(draft, role):
            return f"no primary is known, so any replica may have the newest data: {reasons(unheard)}. {override}"
        if holders := cover.held(draft, role):
            return f"{', '.join(holders)} have different data; {_choose(role)}"
        return "no replica has data; create a database on one host, with pg_createcluster or initdb"
    members = election.quorum.members
    missing = [node for node in members if position_on(draft, role, node) is None]
    who = f"the last primary, on {election.primary}, " + (
        f"or all of its synchronous standbys ({', '.join(members)})" if members else "which had no synchronous standby"
    )
    return f"it waits for {who}: {reasons([election.primary, *missing])}. {override}"


def objection_to_data(draft: Draft, role: Resource, node: str) -> str:
    """Returns what is wrong with the data of a replica that has given its position, or an empty string."""
    answer, election = answer_on(draft, role, node), draft.election(role.name)
    if answer is None or answer.position_problem:
        return ""
    if answer.position == NO_DATA:
        return "has no data"
    if position_on(draft, role, node) is None:
        return "has other data than the last primary had"
    least = cover.least_safe_position(draft, role) or election.quorum.origin
    lacks = "lacks data of the last primary" if sync_of(role) is Sync.OFF else "may lack acknowledged commits"
    return lacks if answer.position < least else ""


def beyond_max_lag(draft: Draft, role: Resource) -> list[str]:
    """Names the standbys that followed the last primary, and still cannot be promoted while `sync` is off."""
    election = draft.election(role.name)
    far = [node for node in election.following if node not in election.quorum.near and sync_of(role) is Sync.OFF]
    return [f"{replica_on(role, node)} was not seen within max_lag of the primary" for node in far]


def _choose(role: Resource) -> str:
    return f"choose the data to keep with `hactl promote {configured_name(role.name)} NODE`"
