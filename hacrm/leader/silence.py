"""Measures how long the elected manager has been silent while it could have spoken. It does no I/O."""


class LeaderSilence:
    """Adds up the time for which the store has been taking commits since the elected manager's last heartbeat.

    A long gap between two commits is an outage, and does not count. So when the store is back, the elected manager has
    nearly all of its usual time to be heard.
    """

    def __init__(self, now: float) -> None:
        self.last_commit = now
        self._counted = 0.0  # This is the silence up to `last_commit`.

    def see_commit(self, now: float, lock_timeout: float) -> None:
        self._counted, self.last_commit = self.length(now, lock_timeout), now

    def see_heartbeat(self, now: float) -> None:
        self._counted, self.last_commit = 0.0, now

    def length(self, now: float, lock_timeout: float) -> float:
        gap = now - self.last_commit
        return self._counted + (gap if gap <= lock_timeout / 4 else 0.0)
