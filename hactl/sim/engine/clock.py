"""A host's own idea of time."""

from hactl.sim.engine.scheduler import SimScheduler

WALL_AT_START = 1_767_225_600.0  # 2026-01-01


class HostClock:
    """Offset from the true clock and drifting against it, as one boot's CLOCK_BOOTTIME is."""

    def __init__(self, scheduler: SimScheduler, uptime: float = 0.0, rate: float = 1.0) -> None:
        self._scheduler = scheduler
        self._offset = uptime - scheduler.now * rate
        self.rate = rate

    def now(self) -> float:
        return self._offset + self._scheduler.now * self.rate

    def wall(self) -> float:
        return WALL_AT_START + self._scheduler.now
