"""What the manager knows that is not in the store."""

from collections.abc import Mapping

from hacore.frozen import Frozen


class Facts(Frozen, frozen=True):
    now: float  # This is cluster time.
    wall: float
    silent: frozenset[str] = frozenset()  # The heartbeats of these nodes have stopped.
    fence_problems: Mapping[str, str] = {}  # This says why each node's device last failed. It is empty if it worked.
    fence_attempts: Mapping[str, int] = {}  # This has the `fence_since` of each node's last finished attempt.
    metrics: Mapping[str, float] = {}  # These numbers were last published for autoscaling.
