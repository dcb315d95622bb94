"""Changes of where PostgreSQL's acknowledged commits are known to be. Each keeps the record true at every instant.

The role's record is committed before the primary's order, so the set may grow, or be emptied, together with a change
of the server's list. It shrinks, or stops being empty, only once the primary has proved the new list.
"""

from msgspec.structs import replace

from hacore.records.replication import Fork, Quorum
from hacore.records.resources import Election

KEPT_FORKS = 10


def quorum_begun(election: Election, before: Quorum, origin: tuple[int, ...], *, waits: bool) -> Election:
    """Nothing is known of a new primary's standbys. It `waits` if no commit could end without one since its start."""
    return replace(election, quorum=Quorum(lapsed=not waits, origin=origin, forks=before.forks))


def quorum_kept(election: Election, before: Quorum) -> Election:
    """The primary has run on under a new order, and with it its list."""
    return replace(election, quorum=before)


def relisted(election: Election, listed: tuple[str, ...], serial: int) -> Election:
    quorum = election.quorum
    members = tuple(sorted({*quorum.members, *listed})) if listed and quorum.members else ()
    return _with(election, members=members, listed=listed, serial=serial, lapsed=quorum.lapsed or not listed)


def list_proved(election: Election) -> Election:
    return _with(election, members=election.quorum.listed, lapsed=False)


def origin_seen(election: Election, origin: tuple[int, ...], fork: Fork) -> Election:
    forks = election.quorum.forks
    known = any((each.node, each.timeline) == (fork.node, fork.timeline) for each in forks[-1:])
    return _with(election, origin=origin, forks=forks if known else (*forks, fork)[-KEPT_FORKS:])


def near_seen(election: Election, near: tuple[str, ...]) -> Election:
    return _with(election, near=near)


def reinit_seen(election: Election, reinit: dict[str, int]) -> Election:
    return _with(election, reinit=reinit)


def _with(election: Election, **changes: object) -> Election:
    return replace(election, quorum=replace(election.quorum, **changes))
