"""One line of the log, and of the cluster's history."""

from enum import StrEnum

from hacore.frozen import Frozen

INTERNAL_ERROR = "internal-error"  # An event of this kind reports a bug in hacrm.


class Level(StrEnum):
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


class Event(Frozen, frozen=True):
    """Something that happened, for the log. The manager also stores its own events as the cluster's history."""

    kind: str  # The journal shows this as HA_EVENT.
    text: str  # This is a whole sentence that says what happened, and why.
    node: str | None = None
    resource: str | None = None
    rule: str | None = None
    level: Level = Level.INFO


class EventBatch(Frozen, frozen=True):
    """The events of one commit, which the manager writes in that same commit."""

    time: float  # This is wall time, and is only for display.
    events: tuple[Event, ...]
