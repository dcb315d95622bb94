"""The store as a whole: its data, and who can reach it. Each host has a member, and a commit needs a majority."""

from collections.abc import Callable
from enum import Enum, StrEnum, auto
from random import Random
from typing import Protocol

from hacore.store.base import Batch, Entry, StoreSnapshot
from hacore.store.memory import Core
from hactl.sim.engine.scheduler import SimScheduler
from hactl.sim.scenario.model import Noise
from hactl.sim.world.network import SimNetwork


class StoreHealth(StrEnum):
    ON = "on"
    OFF = "off"
    FULL = "full"


class Reach(Enum):
    """How well a host can reach a majority of the store's members."""

    NONE = auto()
    DEAF = auto()  # The host's requests arrive, but the answers are lost.
    FULL = auto()


class Watcher(Protocol):
    host: str
    prefix: str

    def offer(self, batch: Batch) -> None: ...

    def sever(self) -> None: ...


class Etcd:
    """The simulated store. A host can use it only while its packets reach a majority of the members."""

    def __init__(self, scheduler: SimScheduler, network: SimNetwork, random: Random, noise: Noise) -> None:
        self.scheduler = scheduler
        self.random = random
        self.noise = noise
        self.health = StoreHealth.ON
        self.healings = 0  # A commit that was delayed before a healing never lands after it.
        self.core = Core()
        self.snapshot: StoreSnapshot | None = None
        self.core.listeners.append(self._publish)
        self._network = network
        self._reach: dict[str, Reach] = {}
        self._quorate: bool | None = None
        self._watchers: dict[str, dict[Watcher, None]] = {}  # The watchers are keyed by prefix.
        self._lengths: list[int] = []  # These are the lengths of those prefixes.
        self._stranded: list[tuple[str, Callable[[], object]]] = []
        self._review_due = False
        network.on_change = self._changed

    def set_health(self, health: StoreHealth) -> None:
        self.health = health
        self.core.full = health is StoreHealth.FULL
        self._changed()

    def restore(self, snapshot: StoreSnapshot) -> None:
        """Every member is restarted for it, which ends every watch and every commit that is still on its way."""
        self.core.restore(snapshot)
        self.healings += 1
        for watchers in self._watchers.values():
            for watcher in list(watchers):
                watcher.sever()

    def heal(self) -> None:
        self.noise = Noise.MILD
        self.healings += 1
        self.set_health(StoreHealth.ON)

    def reach(self, host: str) -> Reach:
        reach = self._reach.get(host)
        if reach is None:
            reach = self._reach[host] = self._work_out_reach(host)
        return reach

    @property
    def quorate(self) -> bool:
        """Returns whether any host can use the store."""
        if self._quorate is None:
            network = self._network
            self._quorate = self.health is not StoreHealth.OFF and any(
                self._majority(host, network.joins) for host in network.hosts if host in network.up
            )
        return self._quorate

    def refuses(self, host: str) -> bool:
        """Returns whether the host's connections are refused at once."""
        return self.health is StoreHealth.OFF

    def note_hanging(self, host: str, reset: Callable[[], None]) -> None:
        """Hears of a call that gets no answer. Where members are restarted, `reset` ends it before its time is up."""

    def strand(self, host: str, commit: Callable[[], object]) -> None:
        """Holds a commit as if it were stuck in a queue. It lands when its host can reach the store again."""
        self._stranded.append((host, commit))

    def add(self, watcher: Watcher) -> None:
        self._watchers.setdefault(watcher.prefix, {})[watcher] = None
        if len(watcher.prefix) not in self._lengths:
            self._lengths = sorted([*self._lengths, len(watcher.prefix)])

    def discard(self, watcher: Watcher) -> None:
        self._watchers[watcher.prefix].pop(watcher, None)

    def _work_out_reach(self, host: str) -> Reach:
        if not self.quorate or not self._majority(host, self._network.carries):
            return Reach.NONE
        return Reach.FULL if self._majority(host, self._network.joins) else Reach.DEAF

    def _majority(self, host: str, passes: Callable[[str, str], bool]) -> bool:
        members = self._network.hosts
        return 2 * sum(passes(host, member) for member in members) > len(members)

    def _changed(self) -> None:
        self._reach, self._quorate = {}, None
        if not self._review_due:  # One review covers all that happens at one moment.
            self._review_due = True
            self.scheduler.after(0, self._review)

    def _review(self) -> None:
        self._review_due = False
        for watchers in self._watchers.values():
            for watcher in [each for each in watchers if self.reach(each.host) is not Reach.FULL]:
                watcher.sever()
        stranded, self._stranded = self._stranded, []
        for host, commit in stranded:
            if self.reach(host) is Reach.NONE:
                self._stranded.append((host, commit))
            else:
                self.scheduler.after(self.random.uniform(0, 3), commit)

    def _publish(self, batch: Batch) -> None:
        matched: dict[str, list[tuple[str, Entry | None]]] = {}
        for change in batch.changes:
            key = change[0]
            for length in self._lengths:
                if length <= len(key) and (prefix := key[:length]) in self._watchers:
                    matched.setdefault(prefix, []).append(change)
        for prefix, changes in matched.items():
            part = Batch(batch.revision, changes)
            for watcher in tuple(self._watchers[prefix]):
                watcher.offer(part)
