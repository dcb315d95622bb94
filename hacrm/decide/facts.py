"""What the manager knows that is not in the store."""

from collections.abc import Mapping
from typing import NamedTuple

from hacore.frozen import Frozen


class StoreMark(NamedTuple):
    """At this cluster time, the store was not past this revision."""

    time: float
    revision: int


class Facts(Frozen, frozen=True):
    now: float  # This is cluster time.
    wall: float
    silent: frozenset[str] = frozenset()  # The heartbeats of these nodes have stopped.
    fence_problems: Mapping[str, str] = {}  # This says why each node's device last failed. It is empty if it worked.
    fence_attempts: Mapping[str, int] = {}  # This has the `fence_since` of each node's last finished attempt.
    metrics: Mapping[str, float] = {}  # These numbers were last published for autoscaling.
    store_marks: tuple[StoreMark, ...] = ()
    lapsed: frozenset[str] = frozenset()  # These nodes have been silent for their whole `lock_timeout`.
    overdue: frozenset[str] = frozenset()  # These nodes have missed heartbeats, and are sent nothing new.
    back_at: float = 0.0  # The store's last outage ended at this cluster time, and no silence counts from before it.
