"""Keeps one epoch alive with heartbeats, changes its terms, and asks for grants while the store is away."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from math import inf

from msgspec.structs import replace

from hacore.host.log_once import LogOnce
from hacore.host.seams import Host
from hacore.local import held_lock as held_locks
from hacore.local.held_lock import HeldLock
from hacore.records import keys
from hacore.records.codec import Damaged, decode
from hacore.records.locks import GrantRequest, Lock
from hacore.store.base import Guard, HasValue, NotBefore, Put, StoreError
from hacore.waiting import Signal, first
from halrm.lock.deadline import WatchdogDeadline
from halrm.run_dir.journal import Journal

BEATS = 10  # This many heartbeats are sent in one lock_timeout.


class LockRenewer:
    """Sends this node's heartbeats for one epoch, and passes each change on to the journal and the watchdog.

    A heartbeat or a grant counts from when it was sent. Once the lock has lapsed, the same epoch is never renewed
    again, whatever succeeds later.
    """

    def __init__(
        self,
        host: Host,
        journal: Journal,
        deadline: WatchdogDeadline,
        held_lock: HeldLock,
        wanted: Callable[[Lock], Lock],
    ) -> None:
        """`wanted` says what the lock should be, given what it is."""
        self._host = host
        self._journal = journal
        self._deadline = deadline
        self._wanted = wanted
        self._key = keys.LOCKS + host.config.name
        self._poke = Signal()
        self._poked = False
        self._committed = -inf  # This is when the last heartbeat that succeeded was sent.
        self._began = host.clock.now()
        self._value: bytes | None = None  # These are the lock's bytes in the store, or None if they must be read again.
        self.outage = LogOnce(host, "store", patience=held_lock.lock_timeout / 4)
        self.changed = Signal()
        self.held_lock = held_lock
        self.went_back = False  # The store was restored or wiped.
        deadline.follow(held_lock)

    @property
    def epoch(self) -> str:
        return self.held_lock.lock.epoch

    @property
    def store_away(self) -> bool:
        return self._host.clock.now() - max(self._committed, self._began) > self.held_lock.lock_timeout / 2

    def alive(self) -> bool:
        """Tells whether the epoch goes on. It first ends the epoch if the lock or the watchdog's time has run out."""
        now = self._host.clock.now()
        self._keep(held_locks.checked(self.held_lock, now))
        if now >= self._deadline.until:
            self.end("the watchdog takes no new deadline")
        return not self.held_lock.over

    def end(self, why: str) -> None:
        if not self.held_lock.over:
            self._keep(replace(self.held_lock, over=why))

    def poke(self) -> None:
        """Has the next heartbeat sent now."""
        self._poked = True
        self._poke.notify()

    async def heard(self) -> None:
        """Waits until a heartbeat that was sent after this call has succeeded."""
        now = self._host.clock.now()
        self.poke()
        await self.changed.until(lambda: self._committed >= now)

    async def run(self) -> None:
        """Renews the lock, and returns when the epoch is over."""
        if self.alive():
            await first(self._beat(), self._ask_for_grants(), self._expire())

    async def _expire(self) -> None:
        while self.alive():
            left = min(self.held_lock.until, self._deadline.until) - self._host.clock.now()
            await self.changed.wait(min(left, self.held_lock.lock_timeout / 4) + 1e-6)

    async def _beat(self) -> None:
        failures = 0
        while self.alive():
            began, self._poked = self._host.clock.now(), False
            # Short attempts get past a dead member; longer ones let a slow store through.
            patience = min(self.held_lock.lock_timeout / (8 if failures < 2 else 4), 5.0)
            try:
                await self._heartbeat(patience)
                failures = 0
                self.outage.clear("the store takes heartbeats again")
            except StoreError as error:
                failures += 1
                self.outage.note(f"heartbeats fail: {error}")
            pause = min(self.held_lock.lock_timeout / BEATS, 2.0) / (4 if failures else 1)
            if not self._poked:
                await self._poke.wait(began + pause - self._host.clock.now())

    async def _heartbeat(self, timeout: float) -> None:
        if self._value is None:
            await self._look(timeout)
        lock = await self._next_lock()
        if self._value is None or not self.alive():
            return
        guards: list[Guard] = [HasValue(self._key, self._value), NotBefore(self._key, self.held_lock.revision)]
        value = self._value if lock is self.held_lock.lock else self._host.format.encode(lock)
        sent = self._host.clock.now()
        revision = await self._host.store.commit(guards, [Put(self._key, value)], timeout)
        if revision is None:
            self._value = None
            await self._look(timeout)
            return
        now = self._host.clock.now()
        self._value, self._committed = value, sent
        self._keep(held_locks.renewed(held_locks.confirmed(self.held_lock, lock, revision, now), sent, now))
        if self._propose():  # By the next regular heartbeat, much shorter terms would have run out already.
            self.poke()

    def _propose(self) -> bool:
        wanted = self._wanted(self.held_lock.lock)
        if (held_lock := held_locks.proposing(self.held_lock, wanted, self._host.clock.now())) is not self.held_lock:
            with suppress(OSError):
                self._journal.save_held_lock(held_lock)
                self._keep(held_lock)
                return True
        return False

    async def _next_lock(self) -> Lock:
        """Returns the lock that the next heartbeat writes.

        New terms must be in the journal, and the watchdog must keep to them, before the store can have them.
        """
        self._propose()
        proposed = self.held_lock.proposed
        if proposed is None:
            return self.held_lock.lock
        if self._deadline.owns and _shortens(proposed, self.held_lock.lock) and not await self._deadline.settle():
            return self.held_lock.lock
        return proposed

    async def _look(self, timeout: float) -> None:
        """Reads the lock, at the start or after a guard has failed.

        A change of this node's that committed late is taken in. A change by anybody else ends the epoch.
        """
        snapshot = await self._host.store.read(self._key, timeout)
        entry = snapshot.entries.get(self._key)
        if (snapshot.revision if entry is None else entry.revision) < self.held_lock.revision:
            self.went_back = True
            return self.end("the store has gone back in time: it was restored or wiped")
        if entry is None:
            return self.end("its lock is gone from the store")
        try:
            lock = decode(entry.value, Lock)
        except Damaged as error:
            return self.end(f"its lock in the store is damaged: {error}")
        if lock not in (self.held_lock.lock, self.held_lock.proposed):
            return self.end("it is being fenced" if lock.fence_mark else "a manager has ended its epoch")
        self._value = entry.value
        self._keep(held_locks.confirmed(self.held_lock, lock, entry.revision, self._host.clock.now()))
        return self.poke()

    async def _ask_for_grants(self) -> None:
        """Asks the listed managers for more time while heartbeats fail. That counts only if all of them grant it."""
        peers, grant_request = self._host.peers, GrantRequest(self._host.config.name, self.epoch)
        while True:
            span, asked = self.held_lock.lock_timeout, self._host.clock.now()
            managers = self.held_lock.managers
            if peers is not None and managers and asked - self.held_lock.renewed > span / 5:
                grants = await asyncio.gather(*(peers.ask(address, grant_request, span / 8) for address in managers))
                if all(grants) and self.held_lock.managers == managers:
                    self._keep(held_locks.granted(self.held_lock, asked, self._host.clock.now()))
            await self._pause_asking(span)

    async def _pause_asking(self, span: float) -> None:
        """Ends early if the lock gets shorter, as it does after a hand-over. It could lapse during the pause."""
        pause = max(self.held_lock.renewed + span / 4 - self._host.clock.now(), span / 20)
        await self.changed.until(lambda: self.held_lock.lock_timeout < span, pause)

    def _keep(self, held_lock: HeldLock) -> None:
        if held_lock is self.held_lock:
            return
        self.held_lock = held_lock
        # A journal that lags only makes the next daemon give up sooner.
        with suppress(OSError):
            self._journal.save_held_lock(held_lock)
        self._deadline.follow(held_lock)
        self.changed.notify()


def _shortens(new: Lock, old: Lock) -> bool:
    if new.terms.watchdog is None:
        return False
    if old.terms.watchdog is None or new.terms.watchdog < old.terms.watchdog:
        return True
    return new.terms.lock_timeout < old.terms.lock_timeout or new.terms.stop_grace < old.terms.stop_grace
