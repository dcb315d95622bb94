"""What every manager, elected or not, follows: the store's live keys, the config, and each lock's silence."""

from collections.abc import Callable
from contextlib import suppress

from hacore.config.follower import ConfigFollower
from hacore.config.model import Config
from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.cluster import ConfigHead
from hacore.records.codec import Damaged, decode
from hacore.records.locks import Leader
from hacore.store.base import Entry
from hacore.store.mirror import Changes, Mirror
from hacore.waiting import Signal, first
from hacrm.silence import Silence


class View:
    def __init__(self, host: Host) -> None:
        self._clock = host.clock
        self._leader_value: bytes | None = None
        self.mirror = Mirror(host.store, keys.LIVE, self._on_change)
        self.follower = ConfigFollower(host, self._on_config)
        self.silence = Silence(host.clock.now())
        self.leader: Leader | None = None
        self.leader_seen = self.ledger_seen = host.clock.now()  # when each key last moved
        self.changed = Signal()  # the leader, the config or a lock; not a mere heartbeat
        self.listeners: list[Callable[[Changes], None]] = []

    @property
    def config(self) -> Config:
        return self.follower.config

    @property
    def ready(self) -> bool:
        return self.mirror.loaded and self.follower.usable

    def revision(self, key: str) -> int:
        entry = self.mirror.entries.get(key)
        return 0 if entry is None else entry.revision

    async def run(self) -> None:
        await first(self.mirror.run(), self.follower.run())

    def _on_change(self, changes: Changes) -> None:
        now, news = self._clock.now(), not changes or not self.silence.primed
        if changes:
            self.silence.see_commit(now, self.config.cluster.lock_timeout)
        for key, entry in changes:
            if key.startswith(keys.LOCKS):
                news |= self.silence.see_lock(key.removeprefix(keys.LOCKS), entry, now)
            elif key == keys.LEADER:
                news |= self._see_leader(entry, now)
            elif key == keys.LEDGER:
                self.ledger_seen = now
            elif key == keys.CONFIG:
                self._see_config(entry)
            news |= key.startswith((keys.NODES, keys.CANDIDATES))
        self.silence.primed = True
        for listener in self.listeners:
            listener(changes)
        if news:
            self.changed.notify()

    def _see_leader(self, entry: Entry | None, now: float) -> bool:
        self.leader_seen, value = now, None if entry is None else entry.value
        if value == self._leader_value:
            return False
        self._leader_value, self.leader = value, None
        with suppress(Damaged):
            self.leader = None if value is None else decode(value, Leader)
        return True

    def _see_config(self, entry: Entry | None) -> None:
        with suppress(Damaged):
            self.follower.want(None if entry is None else decode(entry.value, ConfigHead))

    def _on_config(self) -> None:
        for listener in self.listeners:
            listener(())
        self.changed.notify()
