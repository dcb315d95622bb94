"""Judges a run by what the client was told and what the servers say themselves. It uses none of the product's code."""

import itertools
from typing import NamedTuple


class Spell(NamedTuple):
    """One connection on which a server said that it was writable. A server cannot become a standby and keep it open.

    An answer is true at some moment between its question and its arrival. So the server was writable no later than the
    first arrival, and still no earlier than the last question. After a single answer, `until` is before `since`.
    """

    node: str
    server: str  # when its postmaster started
    since: float
    until: float


def two_writable(spells):
    """Each began before the other ended, wherever in its bounds an answer fell. So a slow answer accuses nobody."""
    return [
        f"two servers were writable at once: {one} and {other}"
        for one, other in itertools.combinations(spells, 2)
        if one.node != other.node and one.since < other.until and other.since < one.until
    ]


def lost_rows(acknowledged, rows):
    """`rows` are sets of numbers, by node. A row that was never acknowledged may be there or not."""
    missing = {node: sorted(acknowledged - found) for node, found in rows.items()}
    return [f"{node} lacks {len(lost)} acknowledged rows: {lost[:20]}" for node, lost in missing.items() if lost]


def not_streaming(nodes, primary, streaming):
    return [f"{node} does not stream from {primary}" for node in nodes if node != primary and node not in streaming]
