"""Keeps the node's enrolment in the store, and its membership in `state_dir`."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from hacore import VERSION
from hacore.cluster import roster
from hacore.config.vocabulary import VOCABULARY
from hacore.host.seams import Host
from hacore.local import membership as memberships
from hacore.local.held_lock import HeldLock
from hacore.local.membership import Exclusion, Invitation, Membership
from hacore.records import keys
from hacore.records.cluster import Directive, Identity
from hacore.records.codec import Damaged, TooNew, decode, newest_format
from hacore.records.locks import Lock, Terms
from hacore.records.nodes import Certificates, Clone, Enrolment, MacClaim, NodeRecord, Removal
from hacore.records.store_format import StoreFormat
from hacore.store.base import AtRevision, Delete, Guard, HasValue, Put, StoreError, Write, get
from halrm.enrolment import generation, rules
from halrm.lock.deadline import WatchdogDeadline
from halrm.run_dir.journal import Journal

REMEMBER_EVERY = 1000  # The store's revision is written down again once it has grown by this much.
SPEAK_EVERY = 0.5


class NotYet(Exception):
    """The node cannot have its lock for now. The text says what it waits for."""


class ShutOut(NotYet):
    """This host was removed from the cluster, or is a clone."""


class Enroller:
    """Decides whether this host may be a node of the store's cluster, and keeps its records up to date.

    The membership is saved to `state_dir` before the enrolment shows it in the store. So the cluster never relies on
    something that this host would forget in a reboot.
    """

    def __init__(self, host: Host, journal: Journal, deadline: WatchdogDeadline) -> None:
        self._host = host
        self._journal = journal
        self._deadline = deadline
        self._key = keys.ENROLMENTS + host.config.name
        self._joined = f"{host.config.state_dir}/{memberships.JOINED}"
        self._facts = host.machine.facts()
        self._stored: Enrolment | None = None
        self._noted: Lock | None = None  # This is the lock as it was when the membership was last brought up to date.
        self._format = StoreFormat()  # This is the store's format as last read here. The host's own copy may lag.
        self.membership = Membership(host.machine.new_id(), host.config.name)
        self.spoilt: str | None = None  # The store was seen to go back in this generation.
        self.certificates: Certificates | None = None

    async def check_format(self) -> None:
        self._format.see(keys.FORMAT, await get(self._host.store, keys.FORMAT))
        if why := self._format.too_new or self._host.format.too_new:
            raise TooNew(why)

    async def admit(self) -> tuple[Identity, list[Guard]]:
        """Returns the generation that the node may enrol in, and guards that hold for as long as that is so."""
        host, path = self._host, memberships.path_of(self._host)
        found, joined = await host.machine.offload(lambda: (memberships.load(host), memberships.load_invitation(host)))
        # Under another name it is another node, also if it is a clone that has been renamed.
        known = self.membership = found if found and found.name == host.config.name else self._new_node(found)
        if known.excluded and joined is None:
            raise ShutOut(rules.why_excluded(known, path))
        invited = joined or Invitation()
        known = memberships.remembering(known, invited.roster, invited.promise)
        known = replace(known, identity=known.identity or invited.identity)
        moving = joined is not None and not rules.is_invited_back(known, joined)
        identity, identity_revision, revision = await generation.agree(host, known, self.spoilt, moving=moving)
        if identity.restoring:
            raise NotYet("`hactl restore` has not finished; if it was cut short, run it again")
        entries = (await host.store.read(keys.ENROLMENTS)).entries
        enrolled = _readable({key.removeprefix(keys.ENROLMENTS): entry.value for key, entry in entries.items()})
        foreign = rules.foreign(known, identity, path)
        noted = self._key not in entries and await get(host.store, keys.REMOVED + known.name) is not None
        damaged = self._key in entries and known.name not in enrolled
        removed = not damaged and rules.was_removed(known, identity, enrolled.get(known.name), noted=noted)
        if joined is not None and (foreign or removed or known.excluded):
            known = memberships.remembering(self._new_node(None), invited.roster, invited.promise)
        elif foreign:
            raise NotYet(foreign)
        elif removed:
            await self.exclude(Exclusion.REMOVED)
        if known.name not in enrolled:
            # The host writes the others down before it enrols, so that its coming makes none a newcomer.
            known = memberships.remembering(known, enrolled, 0.0)
        if known != found or known.identity != identity:
            await self._remember(replace(known, identity=identity, revision=revision))
        guards: list[Guard] = [AtRevision(keys.IDENTITY, identity_revision), self._format.pin()[0]]
        guards.append(AtRevision(self._key, entries[self._key].revision if self._key in entries else 0))
        return identity, [*guards, *await self._make_way(identity, enrolled)]

    async def speak_up(self) -> None:
        """Keeps telling the store what this host remembers, until it is cancelled.

        A wiped store must learn to wait for this node even while the node is still stopping its resources.
        """
        host = self._host
        while True:
            with suppress(StoreError, Damaged, OSError):
                await self.check_format()
                if (known := await self._recall()).identity is not None:
                    await generation.agree(host, known, self.spoilt, moving=False)
            await asyncio.sleep(SPEAK_EVERY)

    async def tell_of_run_dir(self) -> None:
        """Keeps the enrolment's word on `run_dir` true while the node has no lock, until it is cancelled.

        A full `run_dir` keeps a node from taking its lock, and nothing else would say why it is offline.
        """
        told = ""
        while True:
            while self._journal.problem == told:
                await self._journal.problem_changed.wait()
            await asyncio.sleep(SPEAK_EVERY)
            with suppress(StoreError, Damaged):
                if await self._amend(problem := self._journal.problem):
                    told = problem

    async def _amend(self, run_dir_problem: str) -> bool:
        """Changes nothing else in the enrolment, and only this host's own. Returns whether the store has it now."""
        store = self._host.store
        await self.check_format()
        if (entry := await get(store, self._key)) is None:
            return False
        found = decode(entry.value, Enrolment)
        if found.uid != self.membership.uid or self.membership.excluded:
            return False
        (guard, pin), value = self._format.pin(), self._format.encode(replace(found, run_dir_problem=run_dir_problem))
        return found.run_dir_problem == run_dir_problem or bool(
            await store.commit([HasValue(self._key, entry.value), guard], [Put(self._key, value), pin])
        )

    async def _recall(self) -> Membership:
        """Returns the membership.

        It reads the file if need be, which a daemon that inherited its epoch has not done.
        """
        if self.membership.identity is None:
            host = self._host
            found = await host.machine.offload(lambda: memberships.load(host))
            self.membership = found or self.membership
        return self.membership

    async def note_terms(self, terms: Terms) -> None:
        """Writes down the node's own promise before it enrols, since it may be lost before it hears of any other."""
        if (known := memberships.remembering(self.membership, (), roster.armed_promise(terms))) != self.membership:
            await self._remember(known)

    def _new_node(self, earlier: Membership | None) -> Membership:
        fresh = Membership(self._host.machine.new_id(), self._host.config.name)
        return (
            fresh
            if earlier is None
            else replace(earlier, uid=fresh.uid, name=fresh.name, enrolled_in="", excluded=None)
        )

    async def _make_way(self, identity: Identity, enrolled: dict[str, Enrolment]) -> list[Guard]:
        """Raises NotYet if another node has this name or MAC address. Returns the guard on the address's claim."""
        store, name, claim, guards = self._host.store, self._host.config.name, None, list[Guard]()
        if self._facts.mac is not None:
            entry = await get(store, keys.MACS + self._facts.mac)
            guards.append(AtRevision(keys.MACS + self._facts.mac, entry.revision if entry else 0))
            with suppress(Damaged):
                claim = None if entry is None else decode(entry.value, MacClaim)
        if objection := rules.objection(self.membership, identity.uid, enrolled, claim):
            raise NotYet(objection)
        if name not in enrolled and (entry := await get(store, keys.NODES + name)) is not None:
            with suppress(Damaged):
                if decode(entry.value, NodeRecord).removal is Removal.DONE:
                    raise NotYet(
                        f"the {name} before this one was removed, and may still run things; "
                        "`hactl status` says what its tombstone waits for"
                    )
        return guards

    def writes(self) -> list[Write]:
        """Returns the writes that enrol the node. They go into the commit that takes the lock."""
        self._stored = self._enrolment()
        encode, name = self._format.encode, self._host.config.name
        writes: list[Write] = [Put(self._key, encode(self._stored)), Delete(keys.REMOVED + name), self._format.pin()[1]]
        if mac := self._facts.mac:
            writes.append(Put(keys.MACS + mac, encode(MacClaim(mac, self.membership.uid))))
        return writes

    async def exclude(self, exclusion: Exclusion) -> None:
        await self._remember(replace(self.membership, excluded=exclusion))
        await self._host.machine.offload(lambda: self._host.files.remove(self._joined))
        raise ShutOut(rules.why_excluded(self.membership, memberships.path_of(self._host)))

    async def report_clone(self) -> None:
        clone = Clone(self._facts.mac, self._host.clock.wall())
        await self._host.store.commit([], [Put(keys.CLONES + self._host.config.name, self._format.encode(clone))])

    async def refresh(self, held_lock: HeldLock, directive: Directive) -> bool:
        """Brings the enrolment and the membership up to date. Returns False if the node has been removed."""
        host = self._host
        if (await self._recall()).identity is None:
            return True
        await self._keep_up(held_lock, directive)
        if self._enrolment() != self._stored or host.config.name not in directive.roster:
            return await self._restate()
        await host.machine.offload(lambda: host.files.remove(self._joined))
        return True

    async def _keep_up(self, held_lock: HeldLock, directive: Directive) -> None:
        """Writes down the roster, the promise and the store's revision when they have changed.

        It does so after a change of terms too, because a store that forgot a disarming would trust promises that were
        taken back.
        """
        known, lock = self.membership, held_lock.lock
        complete = directive.complete_in == lock.generation and known.name in directive.roster
        kept = replace(known, roster=(), promise=0.0) if complete else known
        # A manager of the first release names no promise.
        promise = directive.promise or roster.armed_promise(lock.terms)
        wanted = memberships.remembering(kept, (*directive.roster, *directive.unaccounted), promise)
        if (wanted, lock) != (known, self._noted) or held_lock.revision > known.revision + REMEMBER_EVERY:
            await self._remember(replace(wanted, revision=held_lock.revision, enrolled_in=lock.generation))
            self._noted = lock

    async def _restate(self) -> bool:
        store, enrolment = self._host.store, self._enrolment()
        if (entry := await get(store, self._key)) is None:
            return False
        await self.check_format()
        found = _readable({self._host.config.name: entry.value}).get(self._host.config.name, enrolment)
        if (found.uid, found.boot) != (enrolment.uid, enrolment.boot):
            return True  # This epoch is over, as the next heartbeat will find.
        (guard, pin), value = self._format.pin(), self._format.encode(enrolment)
        # Every node watches the format's key, so it is written only if this changes what the manager may raise it to.
        says_so = found is not enrolment and found.format == enrolment.format
        writes = [Put(self._key, value)] if says_so else [Put(self._key, value), pin]
        if entry.value == value or await store.commit([HasValue(self._key, entry.value), guard], writes):
            self._stored = enrolment
        return True

    async def note_revision(self, revision: int) -> None:
        """Writes down the revision, so that a restore in this node's absence is noticed, however young the snapshot."""
        if self.membership.identity is not None and revision > self.membership.revision:
            with suppress(OSError):
                await self._remember(replace(self.membership, revision=revision))

    async def _remember(self, membership: Membership) -> None:
        await memberships.save(self._host, membership)
        self.membership = membership

    def _enrolment(self) -> Enrolment:
        answer = self._deadline.answer
        return Enrolment(
            uid=self.membership.uid,
            version=VERSION,
            format=newest_format(),
            vocabulary=VOCABULARY,
            mac=self._facts.mac,
            cpu=self._facts.cpu,
            memory=self._facts.memory,
            watchdog=answer.device if answer else "",
            watchdog_problem=self._deadline.problem,
            last_reset=answer.last_reset if answer else "",
            boot=self._journal.holder.token,
            roster=self.membership.roster,
            promise=self.membership.promise,
            run_dir_problem=self._journal.problem,
            address=self._facts.address,
            loopback=self._facts.loopback,
            certificates=self.certificates,
        )


def _readable(values: dict[str, bytes]) -> dict[str, Enrolment]:
    enrolled = {}
    for name, value in sorted(values.items()):
        try:
            enrolled[name] = decode(value, Enrolment)
        except TooNew as error:
            raise TooNew(f"the enrolment of {name} is too new: {error}. Upgrade hacrm on this host") from error
        except Damaged:
            continue
    return enrolled
