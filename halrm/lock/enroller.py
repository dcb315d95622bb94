"""Keeps the node's enrolment in the store, and its membership in `state_dir`."""

from contextlib import suppress

from msgspec.structs import replace

from hacore import VERSION
from hacore import membership as memberships
from hacore.config.vocabulary import VOCABULARY
from hacore.host.seams import Host
from hacore.membership import Exclusion, Membership
from hacore.records import keys
from hacore.records.cluster import Identity
from hacore.records.codec import FORMAT, Damaged, decode, encode
from hacore.records.nodes import Clone, Enrolment, MacClaim, NodeRecord, Removal
from hacore.store.base import AtRevision, Guard, HasValue, Put, Write, get
from halrm.journal import Journal
from halrm.lock import enrolling, generation
from halrm.lock.cover import Cover
from halrm.lock.permit import Permit

REMEMBER_EVERY = 1000  # revisions


class NotYet(Exception):
    """The node cannot have its lock for now. The text says what it waits for."""


class ShutOut(NotYet):
    """It was removed, or is a clone."""


class Enroller:
    def __init__(self, host: Host, journal: Journal, cover: Cover) -> None:
        self._host = host
        self._journal = journal
        self._cover = cover
        self._key = keys.ENROLMENTS + host.config.name
        self._joined = f"{host.config.state_dir}/{memberships.JOINED}"
        self._facts = host.machine.facts()
        self._stored: Enrolment | None = None
        self.membership = Membership(host.machine.new_id(), host.config.name)
        self.spoilt: str | None = None  # a generation in which the store was seen to go back

    async def admit(self) -> tuple[Identity, list[Guard]]:
        """The generation that the node may enrol in, and guards that hold for as long as that is so."""
        host, path = self._host, memberships.path_of(self._host)
        found, joined = await host.machine.offload(lambda: (memberships.load(host), host.files.read(self._joined)))
        # Under another name it is another node, also if it is a clone that has been renamed.
        known = self.membership = found if found and found.name == host.config.name else self._newcomer(found)
        if known.excluded and joined is None:
            raise ShutOut(enrolling.why_excluded(known, path))
        identity, identity_revision, revision = await generation.agree(host, known, self.spoilt)
        entries = (await host.store.read(keys.ENROLMENTS)).entries
        enrolled = _readable({key.removeprefix(keys.ENROLMENTS): entry.value for key, entry in entries.items()})
        foreign = enrolling.foreign(known, identity, path)
        removed = enrolling.was_removed(known, identity, enrolled) and (
            self._key not in entries or known.name in enrolled
        )
        if joined is not None and (foreign or removed or known.excluded):
            known = self._newcomer(None)
        elif foreign:
            raise NotYet(foreign)
        elif removed:
            await self.exclude(Exclusion.REMOVED)
        if known != found or known.identity != identity:
            await self._remember(replace(known, identity=identity, revision=revision))
        guards: list[Guard] = [AtRevision(keys.IDENTITY, identity_revision)]
        guards.append(AtRevision(self._key, entries[self._key].revision if self._key in entries else 0))
        return identity, [*guards, *await self._make_way(identity, enrolled)]

    def _newcomer(self, earlier: Membership | None) -> Membership:
        fresh = Membership(self._host.machine.new_id(), self._host.config.name)
        return fresh if earlier is None else replace(fresh, identity=earlier.identity, revision=earlier.revision)

    async def _make_way(self, identity: Identity, enrolled: dict[str, Enrolment]) -> list[Guard]:
        store, name, claim, guards = self._host.store, self._host.config.name, None, list[Guard]()
        if self._facts.mac is not None:
            entry = await get(store, keys.MACS + self._facts.mac)
            guards.append(AtRevision(keys.MACS + self._facts.mac, entry.revision if entry else 0))
            with suppress(Damaged):
                claim = None if entry is None else decode(entry.value, MacClaim)
        if objection := enrolling.objection(self.membership, identity.uid, enrolled, claim):
            raise NotYet(objection)
        if name not in enrolled and (entry := await get(store, keys.NODES + name)) is not None:
            with suppress(Damaged):
                if (record := decode(entry.value, NodeRecord)).removal is Removal.DONE:
                    raise NotYet(f"the {name} before this one was removed, and may still run things: {record.reason}")
        return guards

    def writes(self) -> list[Write]:
        """They go into the commit that takes the lock."""
        self._stored = self._enrolment()
        writes: list[Write] = [Put(self._key, encode(self._stored))]
        if mac := self._facts.mac:
            writes.append(Put(keys.MACS + mac, encode(MacClaim(mac, self.membership.uid))))
        return writes

    async def exclude(self, exclusion: Exclusion) -> None:
        await self._remember(replace(self.membership, excluded=exclusion))
        await self._host.machine.offload(lambda: self._host.files.remove(self._joined))
        raise ShutOut(enrolling.why_excluded(self.membership, memberships.path_of(self._host)))

    async def report_clone(self) -> None:
        clone = Clone(self._facts.mac, self._host.clock.wall())
        await self._host.store.commit([], [Put(keys.CLONES + self._host.config.name, encode(clone))])

    async def refresh(self, permit: Permit, roster: tuple[str, ...]) -> bool:
        """Bring the enrolment and the membership up to date. False if the node has been removed."""
        host = self._host
        if self.membership.identity is None:  # the epoch was inherited
            self.membership = await host.machine.offload(lambda: memberships.load(host)) or self.membership
        known, enrolment = self.membership, self._enrolment()
        if known.identity is None:
            return True
        behind = permit.revision > known.revision + REMEMBER_EVERY or (roster and roster != known.roster)
        if behind or known.enrolled_in != permit.lock.generation:
            revision, generation = permit.revision, permit.lock.generation
            await self._remember(
                replace(known, roster=roster or known.roster, revision=revision, enrolled_in=generation)
            )
            await host.machine.offload(lambda: host.files.remove(self._joined))
        if enrolment == self._stored and host.config.name in roster:
            return True
        if (entry := await get(host.store, self._key)) is None:
            return False
        guards = [HasValue(self._key, entry.value), HasValue(keys.LOCKS + host.config.name, encode(permit.lock))]
        if entry.value == encode(enrolment) or await host.store.commit(guards, [Put(self._key, encode(enrolment))]):
            self._stored = enrolment
        return True

    async def _remember(self, membership: Membership) -> None:
        await memberships.save(self._host, membership)
        self.membership = membership

    def _enrolment(self) -> Enrolment:
        answer = self._cover.answer
        return Enrolment(
            uid=self.membership.uid,
            version=VERSION,
            format=FORMAT,
            vocabulary=VOCABULARY,
            mac=self._facts.mac,
            cpu=self._facts.cpu,
            memory=self._facts.memory,
            watchdog=answer.device if answer else "",
            watchdog_problem=self._cover.problem,
            last_reset=answer.last_reset if answer else "",
            boot=self._journal.holder.token,
        )


def _readable(values: dict[str, bytes]) -> dict[str, Enrolment]:
    enrolled = {}
    for name, value in sorted(values.items()):
        with suppress(Damaged):
            enrolled[name] = decode(value, Enrolment)
    return enrolled
