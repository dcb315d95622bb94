"""Enrols the node, takes its lock under a fresh epoch, and gives it back."""

import asyncio
from collections.abc import Callable

from msgspec.structs import replace

from hacore import VERSION
from hacore.config.vocabulary import VOCABULARY
from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.cluster import Identity
from hacore.records.codec import FORMAT, Damaged, decode, encode
from hacore.records.locks import Ending, Leaving, Lock, Terms
from hacore.records.nodes import Enrolment
from hacore.store.base import AtRevision, HasValue, Put, StoreError, get
from hacore.trouble import Trouble
from halrm.journal import Journal
from halrm.lock import membership as memberships
from halrm.lock.cover import Cover
from halrm.lock.membership import Membership
from halrm.lock.permit import Permit

RETRY = 0.5
ATTEMPT = 2.0


class NotYet(Exception):
    """The node cannot have its lock for now. The text says what it waits for."""


class Admission:
    def __init__(self, host: Host, journal: Journal, cover: Cover) -> None:
        self._host = host
        self._journal = journal
        self._cover = cover
        self._key = keys.LOCKS + host.config.name
        self._facts = host.machine.facts()
        self._enrolled: Enrolment | None = None
        self._membership: Membership | None = None
        self._waiting = Trouble(host, "lock")
        self._outage = Trouble(host, "store", patience=2.0)
        self.spoilt: str | None = None  # a generation in which the store was seen to go back

    async def acquire(self, terms: Callable[[], Terms | None]) -> Permit:
        """Only while the node owns nothing. `terms` gives None until the config is known."""
        while True:
            try:
                permit = await self._attempt(terms)
            except StoreError as error:
                self._outage.note(f"cannot take the node's lock: {error}")
            except NotYet as error:
                self._outage.clear()
                self._waiting.note(str(error))
            except (Damaged, OSError) as error:
                self._waiting.note(f"cannot take the node's lock, and so starts nothing: {error}")
            else:
                if permit is not None:
                    self._outage.clear()
                    self._waiting.clear()
                    return permit
            self._host.machine.announce(self._outage.text or self._waiting.text or "taking the node's lock")
            await asyncio.sleep(RETRY if self._outage.text or self._waiting.text else RETRY / 10)

    async def _attempt(self, terms_now: Callable[[], Terms | None]) -> Permit | None:
        host = self._host
        membership, identity_revision = await memberships.join_generation(host, self.membership, self.spoilt)
        assert membership.identity is not None
        if membership.identity != self.membership.identity:
            await memberships.save(host, membership)
        self._membership = membership
        free_at = await self._free_lock()
        # Only now may the watchdog be released: a holder before us, in this boot, might have relied on it.
        if not await self._cover.send() and not self._cover.problem:
            return None
        if (terms := terms_now()) is None:
            return None
        self._journal.save_holder(membership.identity.uid)
        lock = Lock(host.machine.new_id(), membership.identity.generation, terms, self._journal.holder.token)
        enrolment = self._enrolment()
        guards = [AtRevision(self._key, free_at), AtRevision(keys.IDENTITY, identity_revision)]
        writes = [Put(self._key, encode(lock)), Put(keys.ENROLMENTS + host.config.name, encode(enrolment))]
        sent = host.clock.now()
        if (revision := await host.store.commit(guards, writes, ATTEMPT)) is None:
            return None
        self._enrolled = enrolment
        permit = Permit(lock, revision, sent)
        self._journal.save_permit(permit)
        return permit

    @property
    def membership(self) -> Membership:
        if self._membership is None:
            self._membership = memberships.load(self._host)
        return self._membership

    async def generation(self) -> str | None:
        entry = await get(self._host.store, keys.IDENTITY, ATTEMPT)
        return None if entry is None else decode(entry.value, Identity).generation

    async def _free_lock(self) -> int:
        """The revision at which the lock is free to take."""
        entry = await get(self._host.store, self._key, ATTEMPT)
        if entry is None:
            return 0
        lock = decode(entry.value, Lock)
        if lock.ended is None and lock.holder == self._journal.holder.token:
            await self.release(None)
            return await self._free_lock()
        if lock.fence_mark is not None:
            raise NotYet("waiting for the attempt to fence this node to end")
        if lock.ended is None:
            raise NotYet(_held_by_another(self._host.config.name, lock))
        return entry.revision

    async def release(self, leaving: Leaving | None) -> None:
        """End this boot's epoch, if it has one. Only once every stop is confirmed."""
        while (entry := await get(self._host.store, self._key, ATTEMPT)) is not None:
            lock = decode(entry.value, Lock)
            if lock.ended is not None or lock.holder != self._journal.holder.token:
                return
            ended = replace(lock, ended=Ending.RELEASED, leaving=leaving)
            if await self._host.store.commit(
                [HasValue(self._key, entry.value)], [Put(self._key, encode(ended))], ATTEMPT
            ):
                return

    async def refresh(self, permit: Permit, roster: tuple[str, ...]) -> None:
        """Bring the enrolment, and what the node remembers across boots, up to date."""
        if (enrolment := self._enrolment()) != self._enrolled:
            key = keys.ENROLMENTS + self._host.config.name
            if await self._host.store.commit([HasValue(self._key, encode(permit.lock))], [Put(key, encode(enrolment))]):
                self._enrolled = enrolment
        known = self.membership
        if (roster and roster != known.roster) or permit.revision > known.revision + 1000:
            self._membership = replace(known, roster=roster or known.roster, revision=permit.revision)
            await memberships.save(self._host, self._membership)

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


def _held_by_another(name: str, lock: Lock) -> str:
    text = f"the lock of {name} is held by an earlier boot, or by another host of that name"
    if lock.terms.promise is None:
        return f"{text}, which made no promise; if nothing of it runs any more, run `hactl node confirm-off {name}`"
    return f"{text}; waiting for a manager to end its epoch, {lock.terms.promise:.1f}s after its last heartbeat"
