"""What the manager knows that is not in the store."""

from collections.abc import Mapping

from hacore.frozen import Frozen


class Facts(Frozen, frozen=True):
    now: float  # cluster time
    wall: float
    silent: frozenset[str] = frozenset()  # nodes whose heartbeats have stopped
    fence_problems: Mapping[str, str] = {}  # by node, how its device last fared. Empty text: it worked
    fence_attempts: Mapping[str, int] = {}  # by node, the `fence_since` of the last attempt that is over
    metrics: Mapping[str, float] = {}  # the numbers last published for autoscaling
