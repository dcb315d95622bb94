"""How one copy of the data relates to another. Pure.

PostgreSQL's own identifiers do not suffice. Hosts that were made from one image share a system identifier, and two
standbys that are promoted apart take the same timeline number. So each copy also carries a lineage, and the term of
each timeline.
"""

from enum import StrEnum

from msgspec.structs import replace

from hacore.frozen import Frozen

Ancestors = dict[int, int]  # Each earlier timeline was left at this place in the WAL.


class Descent(Frozen, frozen=True):
    """This is kept in the data directory, so a clone and a rewind carry it along."""

    lineage: int = 0
    # A timeline is entered only once the store has recorded its primary, and before any standby can receive it.
    terms: dict[int, int] = {}
    promoted: bool = False  # This copy may have begun a timeline that was never entered.


class Copy(Frozen, frozen=True):
    system: int
    descent: Descent
    timeline: int
    end: int  # It has replayed, or written, the WAL up to this place.
    histories: dict[int, Ancestors]  # A standby may also have the history of a timeline that it has not reached.
    # A primary still has the WAL from this place on. A standby needs it from here.
    start: int = 0

    @property
    def ancestors(self) -> Ancestors:
        return self.histories.get(self.timeline, {})

    @property
    def timelines(self) -> set[int]:
        return {*self.ancestors, self.timeline}


class Step(StrEnum):
    """What a copy needs in order to follow a primary."""

    STREAM = "stream"
    REWIND = "rewind"
    CLONE = "clone"
    OTHER_DATA = "other-data"
    NEWER_DATA = "newer-data"


def position_of(copy: Copy) -> tuple[int, int, int, int]:
    """A timeline that was never entered holds no acknowledged commit, so the copy counts up to where that began."""
    lineage, terms = copy.descent.lineage, copy.descent.terms
    if copy.timeline not in terms and (entered := terms.keys() & copy.ancestors):
        return lineage, terms[max(entered)], max(entered), copy.ancestors[max(entered)]
    return lineage, terms.get(copy.timeline, 0), copy.timeline, copy.end


def before_promotion(copy: Copy, lineage: int) -> Descent:
    """The promotion may take the number of a timeline that this copy was to follow, and never reached."""
    terms = {timeline: term for timeline, term in copy.descent.terms.items() if timeline in copy.timelines}
    return Descent(copy.descent.lineage or lineage, terms, promoted=True)


def as_primary(copy: Copy, term: int, lineage: int) -> Descent:
    """Terms grow even if the store has gone back. `lineage` is for a copy that has none."""
    terms = copy.descent.terms
    term = max(term, max(terms.values(), default=0) + 1)
    new = [each for each in copy.timelines if each > max(terms)] if terms else [copy.timeline]
    return replace(
        copy.descent, lineage=copy.descent.lineage or lineage, terms=terms | dict.fromkeys(new, term), promoted=False
    )


def step_to_follow(own: Copy, primary: Copy) -> Step:
    if own.system != primary.system or own.descent.lineage not in (0, primary.descent.lineage):
        return Step.OTHER_DATA
    if position_of(own)[1] > position_of(primary)[1]:
        return Step.NEWER_DATA
    if _has_a_namesake(own, primary):
        return Step.CLONE
    if own.timeline == primary.timeline:
        return Step.STREAM if own.end <= primary.end else Step.NEWER_DATA
    if own.timeline in primary.ancestors and own.end <= primary.ancestors[own.timeline]:
        return Step.STREAM
    # Without a lineage, nothing shows that what it has beyond the fork may be thrown away.
    return Step.REWIND if own.descent.lineage else Step.OTHER_DATA


def _has_a_namesake(own: Copy, primary: Copy) -> bool:
    """Whether one number stands for different timelines in the two. `pg_rewind` would take them for the same."""
    for timeline in primary.timelines & own.histories.keys():
        if own.histories[timeline] != {each: end for each, end in primary.ancestors.items() if each < timeline}:
            return True
    terms = own.descent.terms
    return any(
        terms.get(timeline) != primary.descent.terms.get(timeline)
        for timeline in own.timelines & primary.timelines
        if timeline in terms or (own.descent.promoted and timeline > max(terms, default=0))
    )


def read_history(text: str) -> Ancestors:
    lines = (line.split() for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#"))
    return {int(timeline): place_of(end) for timeline, end, *_ in lines}


def place_of(text: str) -> int:
    """Reads a place in the WAL as PostgreSQL prints it, such as 16/B374D848."""
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)
