"""Every manager, elected or not, follows the store's live keys, the config and the nodes' heartbeats."""

from collections.abc import Callable
from contextlib import suppress

from hacore.cluster.managers import may_manage
from hacore.cluster.state import State
from hacore.config.distribution.follower import ConfigFollower
from hacore.config.model import Config
from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.cluster import ConfigHead
from hacore.records.codec import Damaged, decode
from hacore.records.locks import Leader
from hacore.store.base import Entry
from hacore.store.mirror import Changes, Mirror
from hacore.waiting import Signal, first
from hacrm.leader.silence import LeaderSilence
from hacrm.liveness.failure_detector import FailureDetector

UNDECIDED = 1.0


class StoreView:
    """Holds a manager's copy of the store, and what it derives from that copy.

    The copy may lag behind the store, so a commit that rests on it must be guarded. The failure detector sees each
    change before the listeners do. Listeners are called for every change, and with no changes when the config is new.
    """

    def __init__(self, host: Host) -> None:
        self._clock = host.clock
        self._format = host.format
        self._leader_value: bytes | None = None
        self.mirror = Mirror(host.store, keys.LIVE, self._on_change)
        self._host = host
        self._head = Mirror(host.store, keys.CONFIG, self._on_head)
        self._own_attributes = Mirror(host.store, keys.NODE_ATTRIBUTES + host.config.name, self._on_own_attributes)
        self._selection = State()  # This has only the records that say which hosts `cluster.managers` selects.
        self.follower = ConfigFollower(host, self._on_config)
        self.detector = FailureDetector(host.clock.now())
        self.leader: Leader | None = None
        self.leader_silence = LeaderSilence(host.clock.now())
        self.candidacies: dict[str, Entry] = {}  # These are keyed by node.
        self.leader_seen = self.manager_state_seen = host.clock.now()  # when each key last moved
        self.changed = Signal()  # fires when the leader, the config or a lock changes, but not on a heartbeat
        self.listeners: list[Callable[[Changes], None]] = []

    @property
    def config(self) -> Config:
        return self.follower.config

    @property
    def readable(self) -> bool:
        return self.mirror.loaded and not self._format.too_new

    @property
    def ready(self) -> bool:
        return self.readable and self.follower.usable

    def may_manage(self, node: str) -> bool:
        self._selection.config = self.config
        return may_manage(self._selection, node)

    def revision(self, key: str) -> int:
        entry = self.mirror.entries.get(key)
        return 0 if entry is None else entry.revision

    async def run(self) -> None:
        await first(self._follow(), self.follower.run())

    async def _follow(self) -> None:
        """Mirrors the store, but only once this host may be elected or if it serves monitoring.

        In a large cluster most hosts may not be elected. They watch only the config and their own attributes, and
        so do not hear every heartbeat.
        """
        own = self._host.config
        if not (own.http or own.mqtt or own.notify or own.two_hosts):
            await first(self._head.run(), self._until_selected())
            self._selection = State()
        await self.mirror.run()

    async def _until_selected(self) -> None:
        """Waits until `cluster.managers` selects this host. A store without a config selects every host."""
        await self.changed.until(lambda: self.follower.head, UNDECIDED)
        name = self._host.config.name
        if not self.may_manage(name):
            await first(self._own_attributes.run(), self.changed.until(lambda: self.may_manage(name)))

    def _on_own_attributes(self, changes: Changes) -> None:
        for key, entry in changes:
            self._selection.apply(key, entry)
        self.changed.notify()

    def _on_head(self, changes: Changes) -> None:
        self._see_config(self._head.entries.get(keys.CONFIG))
        self.changed.notify()

    def _on_change(self, changes: Changes) -> None:
        now, news = self._clock.now(), not changes or not self.detector.primed
        if changes:
            lock_timeout = self.config.cluster.lock_timeout
            self.detector.see_commit(now, lock_timeout)
            self.leader_silence.see_commit(now, lock_timeout)
        for key, entry in changes:
            news |= self._format.see(key, entry)
            if key.startswith(keys.LOCKS):
                news |= self.detector.see_lock(key.removeprefix(keys.LOCKS), entry, now)
            elif key == keys.LEADER:
                news |= self._see_leader(entry, now)
            elif key == keys.MANAGER_STATE:
                self.manager_state_seen = now
            elif key == keys.CONFIG:
                self._see_config(entry)
            elif key.startswith(keys.CANDIDATES):
                self._see_candidacy(key.removeprefix(keys.CANDIDATES), entry)
                news = True
            elif key.startswith((keys.NODE_ATTRIBUTES, keys.ENROLMENTS)):
                self._selection.apply(key, entry)
                news |= bool(self.config.cluster.managers)
            elif key.startswith(keys.NODES):
                news = True
        self.detector.primed = True
        for listener in self.listeners:
            listener(changes)
        if news:
            self.changed.notify()

    def _see_leader(self, entry: Entry | None, now: float) -> bool:
        self.leader_seen, value = now, None if entry is None else entry.value
        self.leader_silence.see_heartbeat(now)
        if value == self._leader_value:
            return False
        self._leader_value, self.leader = value, None
        with suppress(Damaged):
            self.leader = None if value is None else decode(value, Leader)
        return True

    def _see_candidacy(self, node: str, entry: Entry | None) -> None:
        if entry is None:
            self.candidacies.pop(node, None)
        else:
            self.candidacies[node] = entry

    def _see_config(self, entry: Entry | None) -> None:
        with suppress(Damaged):
            self.follower.want(None if entry is None else decode(entry.value, ConfigHead))

    def _on_config(self) -> None:
        for listener in self.listeners:
            listener(())
        self.changed.notify()
