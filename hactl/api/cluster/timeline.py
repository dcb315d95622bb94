"""The service's copy of the cluster's events."""

from collections import deque
from collections.abc import Callable

from hacore.records import keys
from hacore.store.base import Store
from hacore.store.mirror import Changes, Mirror
from hactl.commands.events import Events, PastEvent, events_of

RECENT = 200


class Timeline:
    """Keeps the batches that the store has, decoded, and the events that have not been taken yet."""

    def __init__(self, store: Store, on_event: Callable[[], None]) -> None:
        self.mirror = Mirror(store, keys.EVENTS, self._take)
        self._on_event = on_event
        self._batches: dict[str, list[PastEvent]] = {}
        self._new: deque[PastEvent] = deque(maxlen=RECENT)
        self._whole: Events | None = None

    def past(self) -> Events:
        """Returns the same object while nothing has changed."""
        self._whole = self._whole or Events([event for key in sorted(self._batches) for event in self._batches[key]])
        return self._whole

    @property
    def has_news(self) -> bool:
        return bool(self._new)

    def take_news(self) -> list[PastEvent]:
        news = list(self._new)
        self._new.clear()
        return news

    def _take(self, changes: Changes) -> None:
        self._whole = None
        for key, entry in changes:
            if entry is None:
                self._batches.pop(key, None)
            else:
                self._batches[key] = list(events_of(key, entry))
                self._new += self._batches[key]
        self._on_event()
