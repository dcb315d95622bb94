"""The node daemon. It runs one epoch after another, until it is told to leave or to hand over."""

import asyncio
from collections.abc import Awaitable, Callable, Container
from contextlib import suppress
from enum import Enum, auto
from math import inf

from msgspec.structs import replace

from hacore.cluster import roster
from hacore.cluster.formats import too_new_file
from hacore.cluster.stop_times import SHUTDOWN_LIMIT
from hacore.host.seams import Host
from hacore.local import two_hosts
from hacore.local.held_lock import HeldLock
from hacore.records.codec import Damaged
from hacore.records.events import Event, Level
from hacore.records.locks import Leaving, Lock, Terms
from hacore.records.nodes import Certificates
from hacore.store.base import StoreError
from hacore.waiting import Signal, first
from halrm.cluster_view import ClusterView
from halrm.epoch import EpochRunner
from halrm.executor.context import EpochContext
from halrm.executor.evacuation import clear_leftovers, evacuate, involved
from halrm.executor.fitness.tracker import Fitness
from halrm.executor.replicas.pairs import Pairs
from halrm.executor.reporter import Reporter
from halrm.executor.running_on import run_on
from halrm.executor.slots import Slots
from halrm.leaving import drain
from halrm.lock.acquirer import LockAcquirer
from halrm.lock.deadline import UNACCOUNTED, NoWatchdog, WatchdogDeadline
from halrm.lock.renewer import LockRenewer
from halrm.run_dir.journal import Journal
from halrm.run_dir.restoring import Restorer, keep_restoring
from halrm.seams import Agent, Watchdog

HAND_OVER_TIME = 30.0
LAST_WORDS = 3.0  # An exit waits this long for the store or the watchdog.
RETRY = 0.2


class ExitMode(Enum):
    """How the daemon exits: the node leaves the cluster, or its resources run on for the next `halrm`."""

    LEAVE = auto()
    HAND_OVER = auto()


class NodeDaemon:
    """Takes the node's lock, runs the epoch, stops what is exclusive when that is over, and takes the lock again.

    It owns the parts that outlive an epoch. When an epoch ends, it releases the watchdog and the lock only after every
    such stop is confirmed, and takes no new epoch before that.
    """

    def __init__(self, host: Host, agent: Agent, watchdog: Watchdog, restore_records: Restorer = list) -> None:
        self._host = host
        self._agent = agent
        self._journal = Journal(host)
        self._restorers = (self._journal.restore, restore_records)
        self._deadline = WatchdogDeadline(host, NoWatchdog() if host.config.two_hosts else watchdog, self._journal)
        self._acquirer = LockAcquirer(host, self._journal, self._deadline)
        self._view = ClusterView(host)
        self._signal = Signal()
        self._exit: ExitMode | None = None
        self._leaving: Leaving | None = None
        self._extra_time = 0.0
        self._emptied = False  # The leaving node has tried to stop everything.
        self._removed = False  # This host has found that it was removed from the cluster.
        self._renewer: LockRenewer | None = None
        self.before_reports: Callable[[], Awaitable[None]] | None = None

    def heartbeats_fail(self) -> bool:
        return self._renewer is not None and self._renewer.store_away

    def note_certificates(self, found: Certificates) -> None:
        self._acquirer.enroller.certificates = found

    def leave(self) -> None:
        self._exit = self._exit or ExitMode.LEAVE
        self._signal.notify()

    def hand_over(self) -> None:
        self._exit = self._exit or ExitMode.HAND_OVER
        self._signal.notify()

    async def run(self) -> int:
        self._host.machine.announce("starting")
        if why := too_new_file(self._host):
            return await self._stand_still(why)
        pulse = [self._keep_pulse()] if self._host.config.two_hosts else []
        return await first(self._live(), self._view.run(), keep_restoring(self._host, self._restorers), *pulse) or 0

    async def _keep_pulse(self) -> None:
        """A host whose node is leaving could take nothing over, so its manager must not fence the other."""
        while self._exit is not ExitMode.LEAVE:
            two_hosts.note_pulse(self._host)
            await self._signal.wait(two_hosts.PULSE)
        two_hosts.remove_pulse(self._host)
        await asyncio.Event().wait()

    async def _stand_still(self, why: str) -> int:
        """Does nothing until told to exit, because a newer version has written this host's files.

        What the newer daemon owned is unknown, so the deadline that it gave the watchdog must stand.
        """
        text = f"this node starts nothing, because {why}; if resources run here, the watchdog will reset this host"
        self._log("too-new", text, Level.ERROR)
        self._host.machine.announce(text)
        await self._told_to_exit()
        return 0

    async def _live(self) -> int:
        status = await self._hold_epochs()
        if self._exit is ExitMode.LEAVE and not self._emptied:
            await self._stop_the_rest()
        return status

    async def _stop_the_rest(self) -> None:
        """Stops what has run on without an epoch."""
        await evacuate(self._host, self._agent, self._journal, self._host.clock.now() + SHUTDOWN_LIMIT, leaving=True)

    async def _run_on(self, but: Container[str] = ()) -> None:
        await run_on(self._host, self._agent, self._journal, self._deadline, self._view, but)

    async def _run_on_unless_removed(self) -> None:
        self._removed = False
        await first(self._run_on(), self._signal.until(lambda: self._removed))
        await self._stop_the_rest()
        await self._run_on()

    async def _hold_epochs(self) -> int:
        held_lock = await self._inherit() or await first(self._first_lock(), self._told_to_exit())
        while held_lock is not None:
            if (status := await first(self._hold(held_lock), self._deadline.run())) is not None:
                return status
            # A release that the watchdog has not answered yet must not wait for the store.
            held_lock = await first(self._acquire(), self._told_to_exit(), self._deadline.run())
        return 0

    async def _told_to_exit(self) -> None:
        await self._signal.until(lambda: self._exit)

    async def _inherit(self) -> HeldLock | None:
        """Returns the lock that an earlier daemon held in this boot. If none is left, it stops what that one owned."""
        journal = self._journal
        if journal.holder.cluster_uid:
            self._agent.belong_to(journal.holder.cluster_uid)
        if journal.held_lock is not None and journal.unreadable:
            return replace(journal.held_lock, over="its journal in run_dir is damaged")
        clean_until = self._host.clock.now() + self._view.settings.stop_grace / 2
        while journal.held_lock is None and await evacuate(
            self._host, self._agent, journal, clean_until, leaving=False
        ):
            await asyncio.sleep(RETRY)
        return journal.held_lock

    async def _first_lock(self) -> HeldLock:
        """Takes a lock when none was inherited.

        A daemon that finds no journal first asks the watchdog whether that is because nothing has run here.
        """
        deadline = self._deadline
        while self._journal.holder.unchecked and not (
            await deadline.send() or deadline.unaccounted or deadline.problem
        ):
            await asyncio.sleep(RETRY)
        if deadline.unaccounted:
            self._log("journal-lost", UNACCOUNTED, Level.ERROR)
            self._host.machine.announce(UNACCOUNTED)
            while not await deadline.send():
                await asyncio.sleep(RETRY)
        return await self._acquire()

    async def _acquire(self) -> HeldLock:
        acquire = self._acquirer.acquire(lambda: self._terms(None) if self._view.ready else None, self._tidy)
        held_lock = await first(acquire, self._acquirer.enroller.tell_of_run_dir(), self._run_on_unless_removed())
        assert held_lock is not None
        self._agent.belong_to(self._journal.holder.cluster_uid)
        promise = held_lock.lock.terms.promise
        terms = "it makes no promise" if promise is None else f"its promise is {promise:.1f}s"
        terms = "if it is lost, the other host fences it" if held_lock.lock.terms.by_fence else terms
        self._log("lock-taken", f"this node holds its lock, in epoch {held_lock.lock.epoch}; {terms}")
        return held_lock

    async def _tidy(self) -> None:
        """Clears away the guests' definitions that this host made before it was removed from the cluster.

        A removed host has stopped what it owned, but those definitions outlast even a power cut.
        """
        self._removed = True
        self._signal.notify()
        await self._view.changed.until(lambda: self._view.ready, LAST_WORDS)
        if (identity := self._acquirer.enroller.membership.identity) is not None:
            self._agent.belong_to(identity.uid)
            await clear_leftovers(self._agent, self._view.state.catalog.resources)

    async def _hold(self, held_lock: HeldLock) -> int | None:
        """Runs one epoch to its end. Returns the exit status, or None if the node should take a new epoch."""
        host = self._host
        renewer = LockRenewer(host, self._journal, self._deadline, held_lock, self._wanted_lock)
        reporter, slots = Reporter(host, renewer.epoch), Slots(host.config.max_workers, host.clock)
        self._renewer, reporter.before_commit = renewer, self.before_reports
        fitness = Fitness(host, self._agent, self._journal, self._view, reporter)
        pairs = Pairs(self._agent, self._journal, host.config.name)
        context = EpochContext(
            host, self._agent, self._journal, self._deadline, self._view, reporter, slots, fitness, pairs, renewer
        )
        epoch_runner = EpochRunner(context, self._acquirer)
        if renewer.alive() and (status := await first(renewer.run(), self._work(epoch_runner))) is not None:
            return status
        renewer.end("it is leaving")
        if renewer.went_back:
            self._acquirer.enroller.spoilt = held_lock.lock.generation
        if self._deadline.owns or self._leaving is None:
            spared = self._run_on(but=involved(self._journal, host.config.name))
            await first(epoch_runner.wind_up(), self._acquirer.enroller.speak_up(), spared)
        await self._let_go()
        return None if self._exit is None else await self._say_goodbye()

    async def _work(self, epoch_runner: EpochRunner) -> int | None:
        """Serves orders until told to exit. Returns the exit status, or None once a leaving node has stopped all."""
        clean_until = await first(epoch_runner.serve(), self._prepare_exit(epoch_runner))
        if clean_until is None:
            return 0
        problems = await epoch_runner.evacuate(clean_until, leaving=True)
        self._emptied = True
        if problems:
            then = "the watchdog will reset this host" if epoch_runner.context.promises else "its lock stays held"
            self._log("stop-failed", f"leaving with stops unconfirmed, so {then}: {'; '.join(problems)}", Level.ERROR)
            return 1
        return None

    async def _prepare_exit(self, epoch_runner: EpochRunner) -> float | None:
        """Waits until the daemon is told to exit, and then drains the node or prepares the hand-over.

        For a leaving node, it returns the time until which stops may be clean. For a hand-over, it returns None.
        """
        context = epoch_runner.context
        await self._signal.until(lambda: self._exit)
        if self._exit is ExitMode.HAND_OVER:
            await context.slots.close(min(self._view.settings.shutdown_timeout, SHUTDOWN_LIMIT))
            await self._lengthen(context)
            return None
        self._leaving = await self._host.machine.leaving()
        self._log("leaving", f"this node is leaving ({self._leaving})")
        context.renewer.poke()
        return await drain(context)

    async def _lengthen(self, context: EpochContext) -> None:
        """Asks for a longer `lock_timeout`, so that the next daemon has time to start before the lock lapses."""
        renewer = context.renewer
        self._extra_time = HAND_OVER_TIME
        renewer.poke()

        def lengthened() -> bool:
            return (
                renewer.held_lock.proposed is None
                and self._wanted_lock(renewer.held_lock.lock) == renewer.held_lock.lock
            )

        await renewer.changed.until(lengthened, LAST_WORDS)
        # The watchdog daemon may be restarting too, and would reset the host by the deadline that it had before.
        with suppress(TimeoutError):
            async with asyncio.timeout(LAST_WORDS):
                while not await self._deadline.settle() and self._deadline.until < inf:
                    await asyncio.sleep(RETRY)
        left = min(renewer.held_lock.lock_timeout, max(0, self._deadline.until - self._host.clock.now()))
        self._log("hand-over", f"handing over to the next halrm, which has {left:.0f}s to carry on")

    async def _let_go(self) -> None:
        """Releases the watchdog's deadline. The caller has confirmed every stop."""
        self._deadline.follow(None)
        with suppress(TimeoutError):
            async with asyncio.timeout(LAST_WORDS):
                while not (self._deadline.released or await self._deadline.send()):
                    await asyncio.sleep(RETRY)
        self._journal.drop_held_lock()

    async def _say_goodbye(self) -> int:
        left = f"this node has left: nothing {'exclusive ' if self._journal.entries else ''}runs here"
        with suppress(TimeoutError, Damaged):
            async with asyncio.timeout(LAST_WORDS):
                while True:
                    with suppress(StoreError):
                        await self._acquirer.release(self._leaving)
                        self._log("left", f"{left}, and its lock is released")
                        return 0
                    await asyncio.sleep(RETRY)
        self._log("left", f"{left}, but the store could not be told", Level.WARNING)
        return 0

    def _wanted_lock(self, lock: Lock) -> Lock:
        directive, name = self._view.state.directive, self._host.config.name
        terms = roster.no_longer_than_allowed(self._terms(lock.terms), lock.terms, directive, name)
        # The host has ceased to be one of two once its terms say so.
        boot = lock.boot if self._host.config.two_hosts or not self._view.ready else ""
        return (
            lock
            if (terms, self._leaving, boot) == (lock.terms, lock.leaving, lock.boot)
            else replace(lock, terms=terms, leaving=self._leaving, boot=boot)
        )

    def _terms(self, present: Terms | None) -> Terms:
        """Returns the terms that the lock should have. `present` is None when a new lock is being taken."""
        view, deadline = self._view, self._deadline
        if present is not None and not view.ready:
            unextended = self._extra_time and present.lock_timeout < self._extra_time
            return replace(present, lock_timeout=present.lock_timeout + self._extra_time) if unextended else present
        written_down = roster.is_written_down(view.state.directive, self._host.config.name)
        disarmed = bool(view.state.directive.disarmed and written_down)
        managers = view.state.directive.managers if self._host.peers and written_down else {}
        if (pair := self._host.config.two_hosts) is not None:
            # It needs no time from the other host, but by asking it shows that it is alive.
            watchdog, managers = None, {pair.other: pair.address}
        elif disarmed or (deadline.problem and not deadline.owns):
            watchdog = None
        elif deadline.answer is None or deadline.problem:
            watchdog = present.watchdog if present else None
        else:
            watchdog = deadline.answer.timeout
        return Terms(
            number=present.number if present else 0,
            lock_timeout=view.settings.lock_timeout + self._extra_time,
            stop_grace=view.settings.stop_grace,
            watchdog=watchdog,
            managers=managers,
            by_fence=pair is not None and not disarmed,
        )

    def _log(self, kind: str, text: str, level: Level = Level.INFO) -> None:
        self._host.log(Event(kind, text, node=self._host.config.name, level=level))
