"""Changes of who may take a primary role."""

from collections.abc import Container

from msgspec.structs import replace

from hacore.records.resources import Arrival, Counted, Election, Handover, Shun

FIRST_PAUSE = 5.0
LONGEST_PAUSE = 300.0
COSTLY = 4  # A move that fails after the demotion counts as so many, since it has cost an outage.
LONGEST_COSTLY_PAUSE = 3600.0


def term_begun(election: Election, node: str, order: int, up: Container[str] = ()) -> Election:
    """Those that followed another primary have yet to follow this one. A failed move is remembered by its source.

    If the same primary is promoted again, its followers count on, as far as they are `up`.
    """
    arrivals = {name: each for name, each in election.arrivals.items() if each.until is None}
    if node != election.primary:
        return Election(node, order, arrivals=arrivals)
    following = tuple(each for each in election.following if each in up)
    return Election(node, order, following=following, arrivals=arrivals, behind=election.behind)


def term_ended(election: Election, serial: int) -> Election:
    """A `reinit` that has not happened is dropped, since that replica's data may be needed now."""
    quorum = replace(election.quorum, reinit={}) if election.quorum.reinit else election.quorum
    ended = serial if election.term else election.ended
    return replace(election, term=0, ended=ended, straying={}, joining={}, quorum=quorum)


def following_seen(
    election: Election, following: tuple[str, ...], straying: dict[str, float], joining: dict[str, int]
) -> Election:
    return replace(election, following=following, straying=straying, joining=joining)


def arrivals_seen(election: Election, arrivals: dict[str, Arrival]) -> Election:
    return replace(election, arrivals=arrivals)


def node_removed(election: Election, node: str) -> Election:
    """A host that takes the name may have been reinstalled, so it inherits no claim to the data."""
    if node == election.unseen:
        election = Election(node)  # It was the last primary, and nobody followed it.
    following = tuple(each for each in election.following if each != node)
    quorum = replace(election.quorum, near=tuple(each for each in election.quorum.near if each != node))
    if node in quorum.members:  # It may have been the only one with a commit. A serial of 0 asks for a new proof.
        quorum = replace(quorum, members=(), serial=0)
    removed = election.primary_removed or node == election.primary
    unconfirmed = None if node == election.unconfirmed else election.unconfirmed
    return replace(election, following=following, primary_removed=removed, quorum=quorum, unconfirmed=unconfirmed)


def promotion_unconfirmed(election: Election, node: str) -> Election:
    return replace(election, unconfirmed=node)


def lead_reported(election: Election, node: str, elected_at: tuple[int, ...]) -> Election:
    """During a term this is no news. Nor is it of the last primary, whose followers count on if nobody led between."""
    if election.term or (node == election.primary and election.unseen is None):
        return election
    known = (elected_at, election.elected_at if node == election.unseen else ())  # Not every order has a position.
    return replace(election, unseen=node, elected_at=min(filter(None, known), default=()))


def health_seen(election: Election, unhealthy: tuple[str, ...]) -> Election:
    return replace(election, unhealthy=unhealthy)


def history_lost(_: Election) -> Election:
    """A restored store may name a primary that was replaced long ago, so every replica is eligible."""
    return Election()


def history_damaged(_: Election) -> Election:
    return Election(damaged=True)


def poll_begun(election: Election, poll: int, catch_up_until: float) -> Election:
    handover = election.handover and replace(election.handover, until=catch_up_until)
    return replace(poll_ended(election), poll=poll, handover=handover)


def first_answered(election: Election, now: float) -> Election:
    return replace(election, answered=now)


def ballot_counted(election: Election, winners: tuple[str, ...], awaited: tuple[str, ...], pinned: bool) -> Election:
    return replace(election, winners=winners, awaited=awaited, pinned=pinned)


def poll_ended(election: Election) -> Election:
    """No answer outlives its poll."""
    return replace(election, poll=0, answered=None, awaited=(), winners=(), pinned=False)


def election_suspended(election: Election) -> Election:
    return replace(poll_ended(election), handover=None, accepted=None)


def handover_begun(election: Election, handover: Handover, poll: int) -> Election:
    return replace(election, handover=handover, poll=poll, handed_by=None, final=())


def mark_seen(election: Election, mark: tuple[int, ...]) -> Election:
    return replace(election, handover=election.handover and replace(election.handover, mark=mark))


def handover_cleared(election: Election, spell: Counted) -> Election:
    if election.handover is None:
        return election
    handover = replace(election.handover, cleared=True)
    return replace(poll_ended(election), handover=handover, handed_by=spell, final=handover.mark or ())


def final_seen(election: Election, final: tuple[int, ...]) -> Election:
    return replace(election, final=final)


def handover_dropped(election: Election) -> Election:
    """What a demoted primary had still counts. A poll that began while it ran does not."""
    if election.handover is None:
        return election
    if election.handover.cleared and not election.term:
        return replace(election, handover=None)
    return replace(poll_ended(election), handover=None, handed_by=None, final=())


def fell_behind(election: Election, node: str, now: float, *, costly: bool) -> Election:
    """The move is off, and each such failure in a row doubles the pause before that node is tried again."""
    count = next((each.returns for each in election.behind if each.node == node), 0) + (COSTLY if costly else 1)
    pause = min(FIRST_PAUSE * 2.0 ** min(count - 1, 32), LONGEST_COSTLY_PAUSE if costly else LONGEST_PAUSE)
    others = (each for each in election.behind if each.node != node)
    return replace(handover_dropped(election), behind=(*others, Shun(node, now + pause, count)))


def loss_accepted(election: Election, node: str) -> Election:
    return replace(election, accepted=node)


def acceptance_ended(election: Election) -> Election:
    return replace(election, accepted=None)


def promotion_vetoed(election: Election) -> Election:
    return replace(election, vetoes=election.vetoes + 1)
