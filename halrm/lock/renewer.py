"""Keeps one epoch alive: heartbeats, changes of terms, and pleas while the store is away."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from math import inf

from msgspec.structs import replace

from hacore.host.log_once import LogOnce
from hacore.host.seams import Host
from hacore.local import held_lock as permits
from hacore.local.held_lock import HeldLock
from hacore.records import keys
from hacore.records.codec import Damaged, decode
from hacore.records.locks import GrantRequest, Lock
from hacore.store.base import Guard, HasValue, NotBefore, Put, StoreError
from hacore.waiting import Signal, first
from halrm.lock.deadline import WatchdogDeadline
from halrm.run_dir.journal import Journal

BEATS = 10  # in one lock_timeout


class LockRenewer:
    def __init__(
        self, host: Host, journal: Journal, cover: WatchdogDeadline, permit: HeldLock, wanted: Callable[[Lock], Lock]
    ) -> None:
        """`wanted` says what the lock should be, given what it is."""
        self._host = host
        self._journal = journal
        self._cover = cover
        self._wanted = wanted
        self._key = keys.LOCKS + host.config.name
        self._poke = Signal()
        self._poked = False
        self._committed = -inf  # when the last heartbeat that succeeded was sent
        self._began = host.clock.now()
        self._value: bytes | None = None  # as it stands in the store
        self.outage = LogOnce(host, "store", patience=permit.lock_timeout / 4)
        self.changed = Signal()
        self.permit = permit
        self.went_back = False  # the store was restored or wiped
        cover.follow(permit)

    @property
    def epoch(self) -> str:
        return self.permit.lock.epoch

    @property
    def store_away(self) -> bool:
        return self._host.clock.now() - max(self._committed, self._began) > self.permit.lock_timeout / 2

    def alive(self) -> bool:
        now = self._host.clock.now()
        self._keep(permits.checked(self.permit, now))
        if now >= self._cover.until:
            self.end("the watchdog takes no new deadline")
        return not self.permit.over

    def end(self, why: str) -> None:
        if not self.permit.over:
            self._keep(replace(self.permit, over=why))

    def poke(self) -> None:
        """Send the next heartbeat now."""
        self._poked = True
        self._poke.notify()

    async def heard(self) -> None:
        """Wait for a heartbeat that is sent from now on to succeed."""
        now = self._host.clock.now()
        self.poke()
        await self.changed.until(lambda: self._committed >= now)

    async def run(self) -> None:
        """Returns when the epoch is over."""
        if self.alive():
            await first(self._beat(), self._plead(), self._expire())

    async def _expire(self) -> None:
        while self.alive():
            left = min(self.permit.until, self._cover.until) - self._host.clock.now()
            await self.changed.wait(min(left, self.permit.lock_timeout / 4) + 1e-6)

    async def _beat(self) -> None:
        failures = 0
        while self.alive():
            began, self._poked = self._host.clock.now(), False
            # Short attempts get past a dead member; longer ones let a slow store through.
            patience = min(self.permit.lock_timeout / (8 if failures < 2 else 4), 5.0)
            try:
                await self._heartbeat(patience)
                failures = 0
                self.outage.clear("the store takes heartbeats again")
            except StoreError as error:
                failures += 1
                self.outage.note(f"heartbeats fail: {error}")
            pause = min(self.permit.lock_timeout / BEATS, 2.0) / (4 if failures else 1)
            if not self._poked:
                await self._poke.wait(began + pause - self._host.clock.now())

    async def _heartbeat(self, timeout: float) -> None:
        if self._value is None:
            await self._look(timeout)
        lock = await self._next_lock()
        if self._value is None or not self.alive():
            return
        guards: list[Guard] = [HasValue(self._key, self._value), NotBefore(self._key, self.permit.revision)]
        value = self._value if lock is self.permit.lock else self._host.format.encode(lock)
        sent = self._host.clock.now()
        revision = await self._host.store.commit(guards, [Put(self._key, value)], timeout)
        if revision is None:
            self._value = None
            await self._look(timeout)
            return
        now = self._host.clock.now()
        self._value, self._committed = value, sent
        self._keep(permits.renewed(permits.confirmed(self.permit, lock, revision, now), sent, now))
        if self._propose():  # by the next heartbeat, much shorter terms would have run out already
            self.poke()

    def _propose(self) -> bool:
        wanted = self._wanted(self.permit.lock)
        if (permit := permits.proposing(self.permit, wanted, self._host.clock.now())) is not self.permit:
            with suppress(OSError):
                self._journal.save_permit(permit)
                self._keep(permit)
                return True
        return False

    async def _next_lock(self) -> Lock:
        """New terms are in the journal, and the watchdog keeps to them, before the store can have them."""
        self._propose()
        proposed = self.permit.proposed
        if proposed is None:
            return self.permit.lock
        if self._cover.owns and _shortens(proposed, self.permit.lock) and not await self._cover.settle():
            return self.permit.lock
        return proposed

    async def _look(self, timeout: float) -> None:
        """Find out why a guard failed: a change of ours that committed late, or somebody else's."""
        snapshot = await self._host.store.read(self._key, timeout)
        entry = snapshot.entries.get(self._key)
        if (snapshot.revision if entry is None else entry.revision) < self.permit.revision:
            self.went_back = True
            return self.end("the store has gone back in time: it was restored or wiped")
        if entry is None:
            return self.end("its lock is gone from the store")
        try:
            lock = decode(entry.value, Lock)
        except Damaged as error:
            return self.end(f"its lock in the store is damaged: {error}")
        if lock not in (self.permit.lock, self.permit.proposed):
            return self.end("it is being fenced" if lock.fence_mark else "a manager has ended its epoch")
        self._value = entry.value
        self._keep(permits.confirmed(self.permit, lock, entry.revision, self._host.clock.now()))
        return self.poke()

    async def _plead(self) -> None:
        peers, grant_request = self._host.peers, GrantRequest(self._host.config.name, self.epoch)
        while True:
            span, asked = self.permit.lock_timeout, self._host.clock.now()
            managers = self.permit.managers
            if peers is not None and managers and asked - self.permit.renewed > span / 5:
                grants = await asyncio.gather(*(peers.ask(address, grant_request, span / 8) for address in managers))
                if all(grants) and self.permit.managers == managers:
                    self._keep(permits.renewed(self.permit, asked, self._host.clock.now()))
            await asyncio.sleep(max(self.permit.renewed + span / 4 - self._host.clock.now(), span / 20))

    def _keep(self, permit: HeldLock) -> None:
        if permit is self.permit:
            return
        self.permit = permit
        # A journal that lags only makes the next daemon give up sooner.
        with suppress(OSError):
            self._journal.save_permit(permit)
        self._cover.follow(permit)
        self.changed.notify()


def _shortens(new: Lock, old: Lock) -> bool:
    if new.terms.watchdog is None:
        return False
    if old.terms.watchdog is None or new.terms.watchdog < old.terms.watchdog:
        return True
    return new.terms.lock_timeout < old.terms.lock_timeout or new.terms.stop_grace < old.terms.stop_grace
