"""Judges each promotion by the data that the replicas really hold, and by whom they really followed."""

import math
from collections.abc import Iterator
from contextlib import suppress

from hacore.config.model import ResourceAffinity
from hacore.records import keys
from hacore.records.codec import Damaged, decode
from hacore.records.orders import Action, Order, Report, Status
from hacore.records.resources import ResourceRecord
from hacore.store.base import Batch
from hactl.sim.history import Fault
from hactl.sim.judge.room import room_in
from hactl.sim.judge.spells import Spell, Spells
from hactl.sim.scenario.names import is_role, stem_of
from hactl.sim.world.world import World
from hactl.sim.world.writes import Writes


class ElectionWatch:
    """Notes what there was to choose from as a promotion is ordered, and judges the choice when it takes effect."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._spells = Spells(world)
        self._ordered: dict[tuple[str, str], int] = {}  # This is the id of the latest order to promote each replica.
        self._others: dict[tuple[str, str], dict[str, Writes]] = {}  # These could have been promoted in its place.
        self._planned: dict[tuple[str, str], Spell | None] = {}  # That order ends a planned move from this spell.
        self._failed: set[tuple[str, str]] = set()  # The role has failed on these replicas, so they may be passed over.
        world.data.on_promotion = self._promoted
        world.data.on_duty = self._put_to_work
        world.on_rewind.append(self._spells.forget)
        world.etcd.core.listeners.append(self._on_commit)

    def surely_eligible(self, name: str) -> set[str]:
        """Returns the hosts whose replicas the cluster must know to be eligible."""
        hosts = set(self._world.scenario.hosts)
        for spell in self._spells.of(name) + self._spells.rewound[name]:
            hosts &= {spell.host, *spell.must_follow}
        return hosts - self._world.data.replaced

    def may_be_refused(self, name: str, host: str) -> bool:
        """Whether the replica lacks writes of a primary that was demoted by plan."""
        writes = self._world.data.of(name, host).writes
        return any(spell.planned and writes.lacks(spell.held[spell.host]) for spell in self._spells.of(name))

    def _on_commit(self, batch: Batch) -> None:
        for key, entry in batch.changes if self._world.data.sets else ():
            if not key.endswith("/primary"):
                continue
            host, _, name = key.removeprefix(keys.ORDERS).removeprefix(keys.REPORTS).partition("/")
            with suppress(Damaged):
                if entry is None and key.startswith(keys.RESOURCES):
                    self._spells.forget(stem_of(key.removeprefix(keys.RESOURCES)))
                elif entry and key.startswith(keys.RESOURCES):
                    election = decode(entry.value, ResourceRecord).election
                    if election.term and election.primary:
                        self._spells.record(stem_of(key.removeprefix(keys.RESOURCES)), election.primary)
                elif entry and is_role(name) and key.startswith(keys.ORDERS):
                    self._note_order(stem_of(name), host, decode(entry.value, Order))
                elif entry and is_role(name) and key.startswith(keys.REPORTS):
                    self._note_report(stem_of(name), host, decode(entry.value, Report))

    def _note_order(self, name: str, host: str, order: Order) -> None:
        if order.action is not Action.START or self._ordered.get((name, host)) == order.id:
            return
        self._ordered[name, host] = order.id
        self._others[name, host], self._planned[name, host] = {}, None
        spells = self._spells.of(name)
        if len(spells) == 1 and spells[0].confirmed and spells[0].ended is not None:
            # The store is in the middle of telling its listeners, so it is read a moment later.
            self._world.scheduler.after(0, self._note_choice, name, host, spells[0])

    def _note_choice(self, name: str, host: str, spell: Spell) -> None:
        world = self._world
        role, state = f"{name}/primary", world.observer.state()
        room = room_in(world, state)
        tied = any(
            isinstance(rule, ResourceAffinity) and role in rule.resources for rule in room.catalog.rules.values()
        )
        for other in sorted(self.surely_eligible(name) - {host}):
            data = world.data.of(name, other)
            if (
                data.replica is not None
                and data.up_since < world.scheduler.now - self._spells.patience
                and self._spells.is_calm(name, other)
                and (name, other) not in self._failed
                and not tied
                and room.admits(role, other)
                and room.admits(f"{name}@{other}", other)
            ):
                self._others[name, host][other] = min(data.writes, spell.held[other], key=lambda each: each.position)
        stayed = world.data.of(name, spell.host).replica is spell.replica or spell.host not in room.open_hosts
        if spell.planned and stayed and self._spells.is_calm(name, spell.host, spell.ended):
            self._planned[name, host] = None if (name, spell.host) in self._failed else spell

    def _note_report(self, name: str, host: str, report: Report) -> None:
        if report.status in (Status.FAILED, Status.STOP_FAILED, Status.UNKNOWN) and not report.unfit:
            self._failed.add((name, host))
        entry = self._world.etcd.core.entries.get(f"{keys.ORDERS}{host}/{name}/primary")
        if entry is None or report.status is not Status.RUNNING:
            return
        order = decode(entry.value, Order)
        if order.id != report.order or order.action not in (Action.START, Action.ADOPT):
            return
        role = self._world.data.of(name, host).role
        if role is not None and role.remembered:
            self._fail(f"{name}@{host} came back as the primary, and stays so without an election", host)
            self._world.data.serve(role)
        self._spells.confirm(name, host)

    def _put_to_work(self, name: str, host: str) -> None:
        if (role := self._world.data.of(name, host).role) is not None and role.remembered:
            self._fail(f"{name}@{host} came back as the primary, and counts as started without a demotion", host)

    def _promoted(self, name: str, host: str) -> None:
        data = self._world.data
        role = data.of(name, host).role
        assert role is not None and role.resource.primary is not None
        commands = role.resource.primary
        if not role.by_hand and commands.promote and (name, host) not in data.accepted:
            for breach in self._breaches(name, host, compare=bool(commands.position)):
                self._fail(f"{name}@{host} is promoted, though {breach}", host)
        self._others.pop((name, host), None)
        self._planned.pop((name, host), None)
        self._spells.begin(name, host)

    def _breaches(self, name: str, host: str, *, compare: bool) -> Iterator[str]:
        writes, spells = self._world.data.of(name, host).writes, self._spells.of(name)
        known = any(spell.confirmed for spell in spells)
        if known and not any(self._may_be_eligible(name, spell, host, writes) for spell in spells):
            yield f"it was not following {name}@{spells[0].host} when that was lost"
        if not compare:
            return
        for other, held in self._others.get((name, host), {}).items():
            if held.position > writes.position:
                yield f"{name}@{other} is eligible, and has {writes.lacks(held)} writes that it lacks"
        if (spell := self._planned.get((name, host))) and (lost := writes.lacks(spell.held[spell.host])):
            yield f"it lacks {lost} writes of {name}@{spell.host}, which was demoted for a planned move"

    def _may_be_eligible(self, name: str, spell: Spell, host: str, writes: Writes) -> bool:
        if spell.ended is None or not writes.lacks(spell.held[spell.host]):
            return True
        gone = not writes.lacks(self._world.data.of(name, spell.host).writes)  # That primary has lost them itself.
        if gone and any(self._may_be_eligible(name, earlier, host, writes) for earlier in spell.replaces):
            return True
        seen = spell.ended if host == spell.host else spell.may_follow.get(host, -math.inf)
        return seen > max(spell.ended - self._spells.patience, self._world.data.of(name, host).reinstalled)

    def _fail(self, what: str, host: str) -> None:
        self._world.history.fail(Fault.INVARIANT, f"The invariant is broken: {what}.", host)
