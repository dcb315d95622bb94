"""Works out the cluster's status on the monitoring thread."""

import threading
from collections.abc import Callable

from hacore.cluster.state import State
from hacore.cluster.status import ClusterStatus, status_of
from hacore.config.model import Config
from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.cluster import ConfigHead
from hacore.store.base import Entry
from hacore.store.mirror import Changes
from hacrm.monitoring.event_feed import is_following
from hacrm.store_view import StoreView

REST = 10  # a status is reused for this many times as long as it took to work out
STALE = "This host does not follow the store, so this is what it last knew."


class StatusCache:
    """Keeps its own copy of the cluster's state, and the status that was last worked out from it.

    The manager's thread only calls `take`, which hands changes over under a lock. Changes to one key replace each
    other, so none pile up.
    """

    def __init__(self, host: Host, view: StoreView, elected: Callable[[], bool]) -> None:
        self._host = host
        self._view = view
        self._elected = elected
        self._lock = threading.Lock()
        self._changes: dict[str, Entry | None] = {}
        self._config: tuple[ConfigHead | None, Config] = (None, Config())
        self._values: dict[str, bytes | None] = {}
        self._state = State()
        self._status: ClusterStatus | None = None
        self._flags = (False, False)
        self._rest_until = 0.0

    def take(self, changes: Changes) -> None:
        with self._lock:
            self._changes.update(change for change in changes if not change[0].startswith(keys.USAGE))
            self._config = (self._view.follower.head, self._view.config)

    @property
    def following(self) -> bool:
        return is_following(self._host, self._view)

    @property
    def elected(self) -> bool:
        """Whether this manager is sure that it is elected. One that has lost the store may have been replaced."""
        leader = self._view.leader
        return self._elected() and self.following and leader is not None and leader.node == self._host.config.name

    def status(self) -> ClusterStatus:
        """Returns the same object for as long as nothing has changed, so callers can cache by its identity."""
        clock, view = self._host.clock, self._view
        began, stale = clock.now(), not self.following
        silent = not stale and view.detector.last_commit - view.leader_seen > view.config.cluster.lock_timeout / 2
        if self._status is not None and self._flags == (stale, silent) and began < self._rest_until:
            return self._status
        if self._catch_up() or self._status is None or self._flags != (stale, silent):
            self._flags = (stale, silent)
            self._status = status_of(self._state, name=self._host.config.cluster, silent=silent, now=clock.wall())
            self._status.stale = stale
            self._status.warnings[:0] = [STALE] * stale
            self._rest_until = clock.now() + REST * (clock.now() - began)
        return self._status

    def _catch_up(self) -> bool:
        with self._lock:
            changes, self._changes, (head, config) = self._changes, {}, self._config
        changed = head != self._state.config_head
        if changed:
            self._state.use_config(head, config)
        for key, entry in changes.items():
            if entry is None and self._values.pop(key, None) is None:
                continue
            if entry is None or self._values.get(key) != entry.value:
                self._state.apply(key, entry)
                changed = True
            if entry is not None:
                self._values[key] = entry.value
        return changed
