"""The data of the replicas that have a primary role: a client writes to each primary, and followers receive."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from hacore.config.model import Resource, Role
from hactl.sim.engine.scheduler import SimScheduler
from hactl.sim.history import RunHistory, Voice
from hactl.sim.scenario.names import stem_of
from hactl.sim.world.copies import Copies, RunningCopy
from hactl.sim.world.network import SimNetwork
from hactl.sim.world.postgres.databases import SimPostgres, is_postgres
from hactl.sim.world.writes import NO_WRITES, TICK, Writes

FIRST_WRITES = Writes(((0, 100),))


@dataclass
class ReplicaData:
    """One host's share of a replicated resource. It outlasts the replica's stops."""

    writes: Writes = NO_WRITES
    replica: RunningCopy | None = None
    role: RunningCopy | None = None
    source: str | None = None  # It receives from this host. A stop or a promotion makes it forget that.
    went_down_as_primary: bool = False
    lagging: bool = False
    garbled: bool = False  # Its `position` command prints garbage.
    unstoppable: bool = False  # It runs on after a stop has failed.
    score: int | None = None  # Its OCF agent has last given it this promotion score.
    up_since: float = 0.0
    reinstalled: float = -math.inf  # Its host was last reinstalled at this time.
    upset: float = -math.inf  # The replica or its role last misbehaved at this time.

    @property
    def serves(self) -> bool:
        return self.role is not None and not self.role.remembered


class SimData:
    """Holds replicas' data by resource and then by host, and PostgreSQL's apart. It draws no random numbers."""

    def __init__(self, scheduler: SimScheduler, history: RunHistory, copies: Copies, network: SimNetwork) -> None:
        self._scheduler = scheduler
        self._history = history
        self._network = network
        self._lineages = 0
        self._ticking = False
        self._newest: dict[str, ReplicaData] = {}  # Each resource's latest primary has this data.
        self._written: dict[str, Writes] = {}  # It has taken these writes, whatever has become of them.
        self.sets: defaultdict[str, defaultdict[str, ReplicaData]] = defaultdict(lambda: defaultdict(ReplicaData))
        self.postgres = SimPostgres(scheduler, copies, network)
        self.lost = 0  # Promotions have lost this many writes so far.
        self.accepted: set[tuple[str, str]] = set()  # An operator accepts the loss from promoting these replicas.
        self.replaced: set[str] = set()  # These hosts were reinstalled or removed.
        self.on_promotion: Callable[[str, str], None] = lambda name, host: None
        self.on_role_end: Callable[[str, str], None] = lambda name, host: None
        self.on_duty: Callable[[str, str], None] = lambda name, host: None  # A replica is told to follow, or polled.
        self.on_leave: Callable[[str, str, str], None] = lambda name, host, source: None  # A follower has ended.
        self.on_tick: Callable[[], None] = lambda: None
        copies.on_come, copies.on_go = self._came, self._went

    def of(self, name: str, host: str) -> ReplicaData:
        """The name may be the resource's, a replica's or the role's."""
        return self.sets[stem_of(name)][host]

    def begin_equal(self) -> None:
        """Has the replicas that run at time 0 follow the primary that does."""
        self.postgres.begin_equal()
        for replicas in self.sets.values():
            primary = next((host for host, each in replicas.items() if each.role), None)
            for host, each in replicas.items():
                if primary is not None and primary != host:
                    each.source, each.writes = primary, replicas[primary].writes

    def serve(self, role: RunningCopy) -> None:
        """Begins a lineage, and sends the client there."""
        name, data = stem_of(role.resource.name), self.of(role.resource.name, role.host)
        self.on_promotion(name, role.host)
        if lost := data.writes.lacks(self._written.get(name, NO_WRITES)):
            self.lost += lost
            self._history.say(Voice.WARNING, role.host, f"{name} lacks {lost} of the writes that its last primary took")
        self._lineages += 1
        role.remembered, data.source, data.writes = False, None, Writes((*data.writes.lineages, (self._lineages, 0)))
        self._newest[name], self._written[name] = data, data.writes

    def flush(self, replica: RunningCopy) -> None:
        """A replica that stops cleanly first sends what it has."""
        if is_postgres(replica.resource):
            self.postgres.flush(replica)
        elif replica.resource.primary is not None:
            self._replicate(self.sets[stem_of(replica.resource.name)])

    def upset(self, copy: RunningCopy) -> None:
        if copy.resource.primary is not None:
            self.of(copy.resource.name, copy.host).upset = self._scheduler.now

    def resist(self, copy: RunningCopy) -> None:
        """The copy's stop has failed. The cluster no longer counts on such a replica, though it may still receive."""
        self.upset(copy)
        if copy.resource.primary is not None and copy is (data := self.of(copy.resource.name, copy.host)).replica:
            data.unstoppable = True

    def wipe(self, host: str) -> None:
        self.replaced.add(host)
        self.postgres.wipe(host)
        for replicas in self.sets.values():
            replicas[host].writes, replicas[host].went_down_as_primary = NO_WRITES, False
            replicas[host].reinstalled = self._scheduler.now

    def heal(self) -> None:
        self.postgres.heal()
        for replicas in self.sets.values():
            for each in replicas.values():
                each.lagging = each.garbled = False

    def _came(self, copy: RunningCopy) -> None:
        if is_postgres(copy.resource):
            self.postgres.came(copy)
        if copy.resource.primary is None or is_postgres(copy.resource):
            return
        data = self.of(copy.resource.name, copy.host)
        if not isinstance(copy.resource.run, Role):
            data.replica, data.up_since = copy, self._scheduler.now
            if not self._scheduler.now:
                data.writes = FIRST_WRITES
        else:
            data.role, data.source = copy, None
            if not copy.remembered:
                self.serve(copy)
        if not self._ticking:
            self._ticking = True
            self._scheduler.after(TICK, self._tick)

    def _went(self, copy: RunningCopy) -> None:
        if is_postgres(copy.resource):
            self.postgres.went(copy)
        if copy.resource.primary is None or is_postgres(copy.resource):
            return
        data = self.of(copy.resource.name, copy.host)
        if copy is data.role:
            data.role, data.went_down_as_primary = None, data.replica is None
            self.on_role_end(stem_of(copy.resource.name), copy.host)
        elif copy is data.replica:
            if data.source is not None:
                self.on_leave(stem_of(copy.resource.name), copy.host, data.source)
            data.replica, data.source, data.unstoppable = None, None, False

    def _tick(self) -> None:
        self._scheduler.after(TICK, self._tick)
        for name, replicas in self.sets.items():
            self._replicate(replicas)
            for each in replicas.values():
                if each.garbled or each.unstoppable or (each.replica and each.replica.hung):
                    each.upset = self._scheduler.now
                if each.serves:
                    each.writes = each.writes.with_one_more()
                    if each is self._newest[name]:
                        self._written[name] = each.writes
        self.on_tick()

    def _replicate(self, replicas: dict[str, ReplicaData]) -> None:
        primaries = [host for host, each in replicas.items() if each.serves]
        for host, each in replicas.items():
            if each.replica is None or each.role is not None:
                continue
            if len(primaries) == 1 and _finds_the_primary(each.replica.resource):
                each.source = primaries[0]
            source = replicas.get(each.source or "")
            if each.lagging or source is None or source.replica is None:
                continue
            # A primary overwrites whatever its follower has. Any other replica only adds to it.
            ahead = source.serves or (source.writes is not each.writes and not source.writes.lacks(each.writes))
            if ahead and self._network.joins(host, source.replica.host):
                each.writes = source.writes


def _finds_the_primary(replica: Resource) -> bool:
    return replica.primary is not None and not replica.primary.follow
