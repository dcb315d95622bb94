"""One line of the log, and of the cluster's history."""

from enum import StrEnum

from hacore.frozen import Frozen

INTERNAL_ERROR = "internal-error"  # An event of this kind reports a bug in hacrm.


class Level(StrEnum):
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


class Event(Frozen, frozen=True):
    kind: str  # HA_EVENT in the journal
    text: str  # a whole sentence that says why
    node: str | None = None
    resource: str | None = None
    rule: str | None = None
    level: Level = Level.INFO


class EventBatch(Frozen, frozen=True):
    """The events of one commit of the manager's."""

    time: float  # wall time, for people only
    events: tuple[Event, ...]
