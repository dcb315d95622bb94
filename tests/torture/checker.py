"""Judges a run by the services' own timestamps and the hosts' resets. It uses none of the product's code."""

import itertools
from typing import NamedTuple

from tests.torture.cluster import APART, CONFINED, TIMINGS

SLACK = 0.5


class Hang(NamedTuple):
    """A time in which a host was frozen, or its halrm or watchdog daemon was paused or dead."""

    node: str
    first: float
    last: float


def verdicts(copies, resets, hangs):
    """Everything that is wrong, as sentences. `copies` are in the order of their starts; `resets` are by node."""
    return [*ran_twice(copies), *stale_tokens(copies), *_broken_rules(copies), *_needless_resets(resets, hangs)]


def takeovers(copies):
    """For each copy that followed one on another node that had not stopped cleanly, the time between the two."""
    return [new.first - old.last for old, new in successions(copies) if old.word == "alive" and old.node != new.node]


def successions(copies):
    for name in sorted({copy.resource for copy in copies}):
        yield from itertools.pairwise(copy for copy in copies if copy.resource == name)


def ran_twice(copies):
    return [f"two copies ran at once: {old} and {new}" for old, new in successions(copies) if new.first <= old.last]


def stale_tokens(copies):
    """A guest keeps its token in a migration, and the first release gave it none."""
    fresh = [(old, new) for old, new in successions(copies) if new.token and old.word != "migrated"]
    return [f"HA_TOKEN did not grow: {old} and {new}" for old, new in fresh if new.token <= old.token]


def _broken_rules(copies):
    for copy in copies:
        if copy.node not in CONFINED.get(copy.resource, [copy.node]):
            yield f"started where a strict rule forbids it: {copy}"
    for names in APART:
        for one, other in itertools.combinations([copy for copy in copies if copy.resource in names], 2):
            if one.node == other.node and other.first <= one.last:
                yield f"shared a node, against a strict rule: {one} and {other}"


def _needless_resets(resets, hangs):
    """A host that is only cut off must stop its resources in time. So it must have hung when that was due."""
    due = TIMINGS.stop_grace + TIMINGS.watchdog + SLACK
    for node, times in resets.items():
        for when in times:
            if not any(hang.node == node and hang.first <= when <= hang.last + due for hang in hangs):
                yield f"{node} was healthy, and was reset at {when:.3f}"
