"""Queues events on their way from the manager's thread to the monitoring thread."""

from collections import deque

from msgspec import Struct

from hacore.records.events import Event, Level

LENGTH = 1000


class Notice(Struct, frozen=True):
    """An event as MQTT and the notify command receive it. Every field's name is public."""

    time: float
    cluster: str
    host: str  # the node whose manager tells it
    level: Level
    kind: str
    text: str
    node: str | None
    resource: str | None
    rule: str | None

    @classmethod
    def of(cls, event: Event, time: float, cluster: str, host: str) -> "Notice":
        return cls(
            time, cluster, host, event.level, str(event.kind), event.text, event.node, event.resource, event.rule
        )


class Backlog:
    """A bounded queue to which one thread adds and from which one takes. When full, it drops and counts the oldest."""

    def __init__(self) -> None:
        self._notices: deque[Notice] = deque(maxlen=LENGTH)
        self.dropped = 0

    def add(self, notice: Notice) -> None:
        self.dropped += len(self._notices) == LENGTH
        self._notices.append(notice)

    def take(self, most: int) -> list[Notice]:
        return [self._notices.popleft() for _ in range(min(most, len(self._notices)))]
