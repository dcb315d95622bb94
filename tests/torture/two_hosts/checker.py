"""Finds what was disturbed on a host that stayed up. It uses none of the product's code.

`downs` has, by node, pairs of times: when it began to go down, and when it was off.
"""

import itertools

from tests.torture.checker import successions

ORDER_TIME = 2.0  # A stop may be carried out this long after it was ordered.


def disturbed(copies, homes, downs):
    """A copy may end with its host, or to go home. If its home goes down during that move, it may start anywhere."""

    def is_excused(old, new):
        home = homes[old.resource]
        going_home = new.node == home or _went_down(downs[home], old.last - ORDER_TIME, new.first)
        return _went_down(downs[old.node], old.first, new.first) or (old.node != home and going_home)

    return [
        f"{old.node} stayed up, but its copy was replaced: {old} by {new}"
        for old, new in successions(copies)
        if not is_excused(old, new)
    ]


def disturbed_primaries(spells, downs):
    """Nothing in this run asks the primary to move."""
    return [
        f"{old.node} stayed up, but its primary was replaced: {old} by {new}"
        for old, new in itertools.pairwise(sorted(spells, key=lambda spell: spell.since))
        if (old.node, old.server) != (new.node, new.server) and not _went_down(downs[old.node], old.until, new.since)
    ]


def _went_down(times, since, until):
    return any(first <= until and since <= last for first, last in times)
