"""Takes the node's lock under a fresh epoch, and gives it back."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec.structs import replace

from hacore.host.log_once import LogOnce
from hacore.host.seams import Host
from hacore.local.held_lock import HeldLock
from hacore.local.membership import Exclusion
from hacore.records import keys
from hacore.records.cluster import Identity
from hacore.records.codec import Damaged, decode
from hacore.records.events import Level
from hacore.records.locks import Ending, Leaving, Lock, Return, Terms
from hacore.store.base import AtRevision, Entry, HasValue, Put, StoreError, get
from halrm.enrolment.enroller import Enroller, NotYet, ShutOut
from halrm.lock.deadline import WatchdogDeadline
from halrm.run_dir.journal import Journal

SOON = 0.05
RETRY = 0.5
RETRY_SHUT_OUT = 5.0
ATTEMPT = 2.0
CLONE_BEATS = 8  # An earlier boot's late commits and a manager's marks cannot change a lock this often.
_LOST_JOURNAL = (
    "an earlier halrm in this boot holds the node's lock, and its journal in run_dir is lost, so unknown resources may "
    "run here. This node starts nothing until it is fenced, or you reboot it"
)


class LockAcquirer:
    """Takes and releases this node's lock, and logs what it waits for meanwhile.

    It takes the lock only if that is absent or has ended, and always under a fresh epoch. It releases only a lock that
    bears the token of the journal's holder.
    """

    def __init__(self, host: Host, journal: Journal, deadline: WatchdogDeadline) -> None:
        self._host = host
        self._journal = journal
        self._deadline = deadline
        self._key = keys.LOCKS + host.config.name
        self._waiting = LogOnce(host, "lock")
        self._shut_out = LogOnce(host, "shut-out")
        self._outage = LogOnce(host, "store", patience=2.0)
        self._beats: set[int] = set()  # Another holder's lock has been seen at these revisions.
        self._announced = ""  # This boot has told the manager that it waits for this epoch to end.
        self.enroller = Enroller(host, journal, deadline)

    async def acquire(self, terms: Callable[[], Terms | None], clean_up: Callable[[], Awaitable[None]]) -> HeldLock:
        """Tries until it has the lock. It may be called only while the node owns nothing exclusive.

        `terms` gives None until the config is known. `clean_up` runs when the host finds that it was removed.
        """
        problem_logs = (self._shut_out, self._outage, self._waiting)
        self._beats.clear()
        while True:
            pause = RETRY
            try:
                if (held_lock := await self._attempt(terms)) is not None:
                    for problem_log in problem_logs:
                        problem_log.clear()
                    return held_lock
                pause = SOON
            except StoreError as error:
                self._outage.note(f"cannot take the node's lock: {error}")
            except ShutOut as error:
                await self._stay_out(str(error), clean_up)
                pause = RETRY_SHUT_OUT
            except NotYet as error:
                self._outage.clear()
                self._waiting.note(str(error))
            except (Damaged, OSError) as error:
                self._waiting.note(f"cannot take the node's lock, and so starts nothing: {error}", Level.ERROR)
            self._host.machine.announce(
                next((each.text for each in problem_logs if each.text), "taking the node's lock")
            )
            await asyncio.sleep(pause)

    async def _stay_out(self, why: str, clean_up: Callable[[], Awaitable[None]]) -> None:
        first_time = not self._shut_out.text
        self._shut_out.note(why, Level.ERROR)
        with suppress(StoreError, Damaged):
            if self.enroller.membership.excluded is Exclusion.CLONE:
                await self.enroller.report_clone()
            else:
                await self.release(None)
                if first_time:
                    await clean_up()

    async def _attempt(self, terms_now: Callable[[], Terms | None]) -> HeldLock | None:
        host = self._host
        await self.enroller.check_format()
        await self.release(None)
        identity, guards = await self.enroller.admit()
        free_at = await self._free_lock()
        # Only now may the watchdog be released, since an earlier holder in this boot may have relied on it.
        if not await self._deadline.send() and not self._deadline.problem:
            return None
        if (terms := terms_now()) is None:
            return None
        await self.enroller.note_terms(terms)
        self._journal.save_holder(identity.uid)
        boot = host.machine.boot_id() if host.config.two_hosts else ""
        lock = Lock(host.machine.new_id(), identity.generation, terms, self._journal.holder.token, boot=boot)
        writes = [Put(self._key, host.format.encode(lock)), *self.enroller.writes()]
        sent = host.clock.now()
        if (revision := await host.store.commit([AtRevision(self._key, free_at), *guards], writes, ATTEMPT)) is None:
            return None
        held_lock = HeldLock(lock, revision, sent, committed=sent)
        self._journal.save_held_lock(held_lock)
        return held_lock

    async def generation(self) -> str | None:
        entry = await get(self._host.store, keys.IDENTITY, ATTEMPT)
        return None if entry is None else decode(entry.value, Identity).generation

    async def _free_lock(self) -> int:
        """Returns the revision at which the lock is free to take. Raises NotYet while it is held or being fenced."""
        entry = await get(self._host.store, self._key, ATTEMPT)
        if entry is None:
            return 0
        lock = decode(entry.value, Lock)
        if lock.fence_mark is not None:
            raise NotYet("waiting for the attempt to fence this node to end")
        if lock.ended is None:
            await self._look_for_clone(entry, lock)
            if self._host.config.two_hosts and lock.boot == self._host.machine.boot_id():
                raise NotYet(_LOST_JOURNAL)  # It does not say that it is back, so that it is fenced.
            if self._announced != lock.epoch:
                returned = Put(keys.RETURNS + self._host.config.name, self._host.format.encode(Return(lock.epoch)))
                await self._host.store.commit([], [returned], ATTEMPT)
                self._announced = lock.epoch
            raise NotYet(_held_by_another(self._host.config.name, lock))
        return entry.revision

    async def _look_for_clone(self, entry: Entry, lock: Lock) -> None:
        if lock.holder != self._journal.holder.token:
            self._beats.add(entry.revision)
        if len(self._beats) > CLONE_BEATS:
            await self.enroller.exclude(Exclusion.CLONE)

    async def release(self, leaving: Leaving | None) -> None:
        """Ends this boot's epoch, if it has one. It may be called only once every stop is confirmed."""
        while (entry := await get(self._host.store, self._key, ATTEMPT)) is not None:
            lock = decode(entry.value, Lock)
            if lock.ended is not None or lock.holder != self._journal.holder.token:
                return
            ended = Put(self._key, self._host.format.encode(replace(lock, ended=Ending.RELEASED, leaving=leaving)))
            if revision := await self._host.store.commit([HasValue(self._key, entry.value)], [ended], ATTEMPT):
                await self.enroller.note_revision(revision)
                return


def _held_by_another(name: str, lock: Lock) -> str:
    text = f"the lock of {name} is held by an earlier boot, or by another host of that name"
    if lock.boot and lock.terms.promise is None:
        return f"{text}; waiting for hacrm on this host to end it. If that lasts, run `hactl node confirm-off {name}`"
    if lock.terms.promise is None:
        return f"{text}, which made no promise; if nothing of it runs any more, run `hactl node confirm-off {name}`"
    return f"{text}; waiting for a manager to end its epoch, {lock.terms.promise:.1f}s after its last heartbeat"
