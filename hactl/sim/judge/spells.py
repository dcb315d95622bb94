"""Records each spell of a primary, and which replicas followed it.

The cluster learns of things late, so the judge keeps two answers: who it may take for a follower, and who it must.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from hacore.records.nodes import Removal
from hacore.records.orders import Status
from hactl.sim.scenario.model import Noise
from hactl.sim.world.copies import RunningCopy
from hactl.sim.world.data import ReplicaData
from hactl.sim.world.environment import CheckOutcome
from hactl.sim.world.etcd import Reach, StoreHealth
from hactl.sim.world.world import World
from hactl.sim.world.writes import Writes

# After this long without trouble, the cluster knows whatever there is to know.
KNOWN_AFTER = {Noise.MILD: 12.0, Noise.HARSH: 40.0}


@dataclass(eq=False)
class Spell:
    """The time for which one replica was the primary."""

    host: str
    replica: RunningCopy | None
    ended: float | None = None
    confirmed: bool = False  # Its node has reported it to the store.
    # It began after these, which count until a manager has written this one into the role's record.
    replaces: list["Spell"] = field(default_factory=list)
    planned: bool = False  # It ended in a demotion while all was well.
    following_since: dict[str, float] = field(default_factory=dict)
    may_follow: dict[str, float] = field(default_factory=dict)  # Each host was last seen following at this time.
    must_follow: set[str] = field(default_factory=set)
    held: dict[str, Writes] = field(default_factory=dict)  # Each host held this when the spell ended.


class Spells:
    """Follows the simulated data, and keeps the spells that an election could go by."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._spells: defaultdict[str, list[Spell]] = defaultdict(list)
        # These had ended when the store was restored. The snapshot may know of them, until a new primary is recorded.
        self.rewound: defaultdict[str, list[Spell]] = defaultdict(list)
        self._troubled: defaultdict[str, float] = defaultdict(float)  # Each host last had trouble at this time.
        self._rough = 0.0  # The store was last harsh at this time.
        self._blind = 0.0  # The managers may last have been kept from their work at this time.
        world.data.on_tick = self._look
        world.data.on_role_end = self._end
        world.data.on_leave = self._left

    def of(self, name: str) -> list[Spell]:
        """Returns the last spell that the cluster was told of, and the later ones that it may know of."""
        spells = self._spells[name]
        last = next((each for each in reversed(spells) if each.confirmed), None)
        if last is not None:
            since = self._now if last.ended is None else last.ended
            spells[:] = [each for each in spells if each is last or each.ended is None or each.ended > since]
        return spells

    def begin(self, name: str, host: str) -> None:
        """If the same primary is promoted again, those that followed it and are up need not have been told again."""
        replicas, spell = self._world.data.sets[name], Spell(host, self._world.data.of(name, host).replica)
        primary = spell.replica and spell.replica.resource.primary
        if primary and not primary.follow:  # Nobody is told to follow, so a replica that has died unnoticed passes.
            dead = {other: each.upset for other, each in replicas.items() if each.replica is None}
            spell.may_follow = {other: since for other, since in dead.items() if since > self._now - self.patience}
        for earlier in [each for each in self.of(name) if each.host == host]:
            spell.may_follow |= {other: at for other, at in earlier.may_follow.items() if self._seems_up(name, other)}
            spell.may_follow |= {other: self._now for other in earlier.may_follow if replicas[other].replica}
        spell.replaces = list(self.of(name))
        self._spells[name].append(spell)

    def record(self, name: str, host: str) -> None:
        for spell in [each for each in self._spells[name] if each.host == host][-1:]:
            spell.replaces, self.rewound[name] = [], []

    def confirm(self, name: str, host: str) -> None:
        for spell in [each for each in self._spells[name] if each.host == host][-1:]:
            spell.confirmed = True
            self._spells[name].remove(spell)
            self._spells[name].append(spell)

    def forget(self, name: str | None = None) -> None:
        """The cluster has lost its records, so only a primary that still runs counts."""
        for each in [name] if name else self._spells:
            ended = [spell for spell in self._spells[each] if spell.ended]
            self.rewound[each] = [] if name else self.rewound[each] + ended
            self._spells[each] = [Spell(spell.host, spell.replica) for spell in self._spells[each] if not spell.ended]

    def is_calm(self, name: str, host: str, since: float | None = None) -> bool:
        """Whether nothing has troubled the replica or its host for a while, or from a while before `since`."""
        upset = max(self._troubled[host], self._world.data.of(name, host).upset)
        return upset < (self._now if since is None else since) - self.patience

    @property
    def patience(self) -> float:
        harsh = self._rough and self._now - self._rough < KNOWN_AFTER[Noise.HARSH]
        return KNOWN_AFTER[Noise.HARSH if harsh else Noise.MILD]

    @property
    def _now(self) -> float:
        return self._world.scheduler.now

    def _seems_up(self, name: str, host: str) -> bool:
        """Whether the store says that the replica runs. The end of one that is polled is noticed late."""
        report = self._world.observer.state().reports.get(f"{name}@{host}", {}).get(host)
        return report is not None and report.status is Status.RUNNING

    def _end(self, name: str, host: str) -> None:
        replicas = self._world.data.sets[name]
        for spell in self._spells[name]:
            if spell.host == host and spell.ended is None:
                spell.ended, spell.held = self._now, {other: each.writes for other, each in replicas.items()}
                spell.may_follow |= {other: self._now for other, each in replicas.items() if each.source == host}
                spell.planned = replicas[host].replica is not None and self.is_calm(name, host)

    def _left(self, name: str, host: str, source: str) -> None:
        """It may have begun to follow since the last look."""
        for spell in self._spells[name]:
            if spell.host == source and spell.ended is None:
                spell.may_follow[host] = self._now

    def _look(self) -> None:
        world = self._world
        if world.etcd.noise is Noise.HARSH:
            self._rough = self._now
        for host in world.hosts:
            if self._is_troubled(host):
                self._troubled[host] = self._now
                if world.hosts[host].up:
                    self._blind = self._now
        for name, replicas in world.data.sets.items():
            for spell in self._spells[name]:
                for host, data in replicas.items():
                    if host != spell.host:
                        self._look_at(name, spell, host, data)

    def _look_at(self, name: str, spell: Spell, host: str, data: ReplicaData) -> None:
        primary = self._world.data.of(name, spell.host)
        if data.source == spell.host and primary.replica is spell.replica:
            spell.may_follow[host] = self._now
        elif host in spell.may_follow and self._blind > spell.may_follow[host] - self.patience and not spell.ended:
            # It has left, but the cluster may not have heard of that yet.
            spell.may_follow[host] = max(spell.may_follow[host], self._blind)
        if self._runs_unheard(spell) and spell.may_follow.get(host, -math.inf) > self._now - self.patience:
            spell.may_follow[host] = self._now
        if spell.ended is not None:
            return
        if data.source != spell.host or not self.is_calm(name, host):
            spell.following_since.pop(host, None)
            spell.must_follow.discard(host)
        elif max(spell.following_since.setdefault(host, self._now), self._blind) < self._now - self.patience / 2:
            spell.must_follow.add(host)

    def _runs_unheard(self, spell: Spell) -> bool:
        """A host that was removed by force reports nothing, so for the cluster its primary was lost at that time."""
        if spell.ended is not None or spell.host not in self._world.data.replaced:
            return False
        record = self._world.observer.state().nodes.get(spell.host)
        return record is not None and record.removal is Removal.DONE

    def _is_troubled(self, host: str) -> bool:
        world = self._world
        return (
            not world.hosts[host].up
            or world.etcd.health is not StoreHealth.ON
            or world.etcd.reach(host) is not Reach.FULL
            or host in world.monitors_off
            or world.checks.get(host, CheckOutcome.PASS) is not CheckOutcome.PASS
            or world.hosts[host].disk.run_dir_full
            or world.troubles.last(host) >= self._now - 1
        )
