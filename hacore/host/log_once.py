"""Logging a lasting problem once, and its end once."""

from hacore.host.seams import Host
from hacore.records.events import Event, Level

REMINDER = 600.0


class LogOnce:
    """Tracks one recurring problem, so that retries do not flood the log.

    `note` logs the problem once, and again every `REMINDER` seconds while it lasts. `clear` ends it.
    """

    def __init__(self, host: Host, kind: str, patience: float = 0.0) -> None:
        """A problem that passes within `patience` seconds is not logged at all."""
        self._host = host
        self._kind = kind
        self._patience = patience
        self._since: float | None = None
        self._logged_at: float | None = None
        self.text = ""  # This describes the problem once it has been logged, and is empty before that.

    def note(self, text: str, level: Level = Level.WARNING) -> None:
        now = self._host.clock.now()
        if self._since is None:
            self._since = now
        if now - self._since < self._patience:
            return
        self.text = text
        if self._logged_at is None or now - self._logged_at > REMINDER:
            self._logged_at = now
            self._host.log(Event(self._kind, text, node=self._host.config.name, level=level))

    def clear(self, text: str | None = None) -> None:
        """Ends the problem. `text` is logged only if the problem itself was."""
        if self._logged_at is not None and text is not None:
            self._host.log(Event(self._kind, text, node=self._host.config.name))
        self._since, self._logged_at, self.text = None, None, ""
