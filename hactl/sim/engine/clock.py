"""A host's own idea of time."""

from hactl.sim.engine.scheduler import SimScheduler

WALL_AT_START = 1_767_225_600.0  # This is the start of 2026, in UTC.


class HostClock:
    """One boot's CLOCK_BOOTTIME. It is offset from the true clock, and drifts against it."""

    def __init__(self, scheduler: SimScheduler, uptime: float = 0.0, rate: float = 1.0) -> None:
        self._scheduler = scheduler
        self._offset = uptime - scheduler.now * rate
        self.rate = rate

    def now(self) -> float:
        return self._offset + self._scheduler.now * self.rate

    def wall(self) -> float:
        return WALL_AT_START + self._scheduler.now
