"""What has been done to each host, so that a reset can be judged."""

import math
from collections import defaultdict
from enum import Enum, auto

from hactl.sim.engine.scheduler import SimScheduler


class Trouble(Enum):
    """A condition of a host that may justify a reset or a fence."""

    HALRM_HUNG = auto()  # halrm is paused, or is not running.
    WATCHDOG_HUNG = auto()
    HACRM_HUNG = auto()
    CUT_OFF = auto()  # The store failed this host while it served others.
    STORE_AWAY = auto()  # The store failed every host.
    PARTED = auto()  # Two hosts with no witness are both up, and cannot talk.
    UNSTOPPABLE = auto()  # A stop could not be confirmed.
    CONDEMNED = auto()  # The operator or the config asked for a fence.
    FILES_DELETED = auto()  # Files in run_dir were deleted.
    LEAVING = auto()
    DOWN = auto()  # The host is off, or is booting.


class Troubles:
    """Records when each host had each trouble. The spans are in order, and only the last may be open."""

    def __init__(self, scheduler: SimScheduler) -> None:
        self._scheduler = scheduler
        self._spans: defaultdict[tuple[str, Trouble], list[tuple[float, float]]] = defaultdict(list)

    def begin(self, host: str, trouble: Trouble) -> None:
        spans = self._spans[host, trouble]
        if not spans or spans[-1][1] != math.inf:
            spans.append((self._scheduler.now, math.inf))

    def end(self, host: str, trouble: Trouble) -> None:
        spans = self._spans[host, trouble]
        if spans and spans[-1][1] == math.inf:
            spans[-1] = spans[-1][0], self._scheduler.now

    def note(self, host: str, trouble: Trouble) -> None:
        spans = self._spans[host, trouble]
        if not spans or spans[-1][1] != math.inf:
            spans.append((self._scheduler.now, self._scheduler.now))

    def seen(self, host: str, trouble: Trouble, within: float) -> bool:
        spans = self._spans[host, trouble]
        return bool(spans) and spans[-1][1] >= self._scheduler.now - within

    def last(self, host: str) -> float:
        """Returns when the host last had any trouble, which is infinity if it has one now."""
        return max((spans[-1][1] for trouble in Trouble if (spans := self._spans[host, trouble])), default=-math.inf)

    def lasted(self, host: str, trouble: Trouble, within: float) -> float:
        now = self._scheduler.now
        return sum(max(0.0, min(end, now) - max(start, now - within)) for start, end in self._spans[host, trouble])
