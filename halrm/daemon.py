"""The node daemon: one epoch after another, until it is told to leave or to hand over."""

import asyncio
from contextlib import suppress
from enum import Enum, auto

from msgspec.structs import replace

from hacore.cluster import roster
from hacore.cluster.formats import too_new_file
from hacore.cluster.stop_times import SHUTDOWN_LIMIT
from hacore.host.seams import Host
from hacore.local.held_lock import HeldLock
from hacore.records.codec import Damaged
from hacore.records.events import Event, Level
from hacore.records.locks import Leaving, Lock, Terms
from hacore.store.base import StoreError
from hacore.waiting import Signal, first
from halrm.cluster_view import ClusterView
from halrm.epoch import EpochRunner
from halrm.executor.context import EpochContext, Slots
from halrm.executor.evacuation import clear_leftovers, evacuate
from halrm.executor.reporter import Reporter
from halrm.leaving import drain
from halrm.lock.acquirer import LockAcquirer
from halrm.lock.deadline import UNACCOUNTED, WatchdogDeadline
from halrm.lock.renewer import LockRenewer
from halrm.run_dir.journal import Journal
from halrm.run_dir.restoring import Restorer, keep_restoring
from halrm.seams import Agent, Watchdog

HAND_OVER_TIME = 30.0
LAST_WORDS = 3.0  # how long an exit waits for the store or the watchdog
RETRY = 0.2


class ExitMode(Enum):
    LEAVE = auto()
    HAND_OVER = auto()


class NodeDaemon:
    def __init__(self, host: Host, agent: Agent, watchdog: Watchdog, restore_records: Restorer = list) -> None:
        self._host = host
        self._agent = agent
        self._journal = Journal(host)
        self._restorers = (self._journal.restore, restore_records)
        self._cover = WatchdogDeadline(host, watchdog, self._journal)
        self._admission = LockAcquirer(host, self._journal, self._cover)
        self._shared = ClusterView(host)
        self._signal = Signal()
        self._exit: ExitMode | None = None
        self._leaving: Leaving | None = None
        self._extra_time = 0.0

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
        return await first(self._live(), self._shared.run(), keep_restoring(self._host, self._restorers)) or 0

    async def _stand_still(self, why: str) -> int:
        """What the newer daemon owned is unknown, so the deadline that it gave the watchdog must stand."""
        text = f"this node starts nothing, because {why}; if resources run here, the watchdog will reset this host"
        self._log("too-new", text, Level.ERROR)
        self._host.machine.announce(text)
        await self._told_to_exit()
        return 0

    async def _live(self) -> int:
        permit = await self._inherit() or await first(self._first_permit(), self._told_to_exit())
        while permit is not None:
            if (status := await first(self._hold(permit), self._cover.run())) is not None:
                return status
            # A release that the watchdog has not answered yet must not wait for the store.
            permit = await first(self._acquire(), self._told_to_exit(), self._cover.run())
        return 0

    async def _told_to_exit(self) -> None:
        await self._signal.until(lambda: self._exit)

    async def _inherit(self) -> HeldLock | None:
        """What an earlier daemon left in this boot."""
        journal = self._journal
        if journal.holder.cluster_uid:
            self._agent.belong_to(journal.holder.cluster_uid)
        if journal.permit is not None and journal.unreadable:
            return replace(journal.permit, over="its journal in run_dir is damaged")
        clean_until = self._host.clock.now() + self._shared.settings.stop_grace / 2
        while journal.permit is None and await evacuate(self._host, self._agent, journal, clean_until):
            await asyncio.sleep(RETRY)
        return journal.permit

    async def _first_permit(self) -> HeldLock:
        """A daemon that finds no journal asks the watchdog whether that is because nothing has run here."""
        cover = self._cover
        while self._journal.holder.unchecked and not (await cover.send() or cover.unaccounted or cover.problem):
            await asyncio.sleep(RETRY)
        if cover.unaccounted:
            self._log("journal-lost", UNACCOUNTED, Level.ERROR)
            self._host.machine.announce(UNACCOUNTED)
            while not await cover.send():
                await asyncio.sleep(RETRY)
        return await self._acquire()

    async def _acquire(self) -> HeldLock:
        permit = await self._admission.acquire(lambda: self._terms(None) if self._shared.ready else None, self._tidy)
        self._agent.belong_to(self._journal.holder.cluster_uid)
        promise = permit.lock.terms.promise
        terms = "it makes no promise" if promise is None else f"its promise is {promise:.1f}s"
        self._log("lock-taken", f"this node holds its lock, in epoch {permit.lock.epoch}; {terms}")
        return permit

    async def _tidy(self) -> None:
        """A removed host has stopped what it owned. The definitions that it made for guests outlast a power cut."""
        await self._shared.changed.until(lambda: self._shared.ready, LAST_WORDS)
        if (identity := self._admission.enroller.membership.identity) is not None:
            self._agent.belong_to(identity.uid)
            await clear_leftovers(self._agent, self._shared.state.catalog.resources)

    async def _hold(self, permit: HeldLock) -> int | None:
        """The exit status, or None if the node should take a new epoch."""
        host = self._host
        keeper = LockRenewer(host, self._journal, self._cover, permit, self._wanted_lock)
        reporter, slots = Reporter(host, keeper.epoch), Slots(host.config.max_workers)
        site = EpochContext(host, self._agent, self._journal, self._cover, keeper, self._shared, reporter, slots)
        tenure = EpochRunner(site, self._admission)
        if keeper.alive() and (status := await first(keeper.run(), self._work(tenure))) is not None:
            return status
        keeper.end("it is leaving")
        if keeper.went_back:
            self._admission.enroller.spoilt = permit.lock.generation
        if self._cover.owns or self._leaving is None:
            await first(tenure.wind_up(), self._admission.enroller.speak_up())
        await self._let_go()
        return None if self._exit is None else await self._say_goodbye()

    async def _work(self, tenure: EpochRunner) -> int | None:
        """The exit status, or None once a leaving node has stopped everything."""
        clean_until = await first(tenure.serve(), self._prepare_exit(tenure))
        if clean_until is None:
            return 0
        if problems := await tenure.stop_everything(clean_until):
            then = "its lock stays held" if tenure.site.disarmed else "the watchdog will reset this host"
            self._log("stop-failed", f"leaving with stops unconfirmed, so {then}: {'; '.join(problems)}", Level.ERROR)
            return 1
        return None

    async def _prepare_exit(self, tenure: EpochRunner) -> float | None:
        """For a leaving node, the time until which it may stop things cleanly. None for one that hands over."""
        site = tenure.site
        await self._signal.until(lambda: self._exit)
        if self._exit is ExitMode.HAND_OVER:
            await site.slots.close(min(self._shared.settings.shutdown_timeout, SHUTDOWN_LIMIT))
            await self._lengthen(site)
            return None
        self._leaving = await self._host.machine.leaving()
        self._log("leaving", f"this node is leaving ({self._leaving})")
        site.keeper.poke()
        return await drain(site)

    async def _lengthen(self, site: EpochContext) -> None:
        keeper = site.keeper
        self._extra_time = HAND_OVER_TIME
        keeper.poke()

        def lengthened() -> bool:
            return keeper.permit.proposed is None and self._wanted_lock(keeper.permit.lock) == keeper.permit.lock

        await keeper.changed.until(lengthened, LAST_WORDS)
        await self._cover.settle()
        self._log("hand-over", f"handing over to the next halrm, which has {keeper.permit.lock_timeout:g}s to carry on")

    async def _let_go(self) -> None:
        """Every stop is confirmed: release the watchdog."""
        self._cover.follow(None)
        with suppress(TimeoutError):
            async with asyncio.timeout(LAST_WORDS):
                while not (self._cover.released or await self._cover.send()):
                    await asyncio.sleep(RETRY)
        self._journal.drop_permit()

    async def _say_goodbye(self) -> int:
        with suppress(TimeoutError, Damaged):
            async with asyncio.timeout(LAST_WORDS):
                while True:
                    with suppress(StoreError):
                        await self._admission.release(self._leaving)
                        self._log("left", "this node has left: nothing runs here, and its lock is released")
                        return 0
                    await asyncio.sleep(RETRY)
        self._log("left", "this node has left: nothing runs here, but the store could not be told", Level.WARNING)
        return 0

    def _wanted_lock(self, lock: Lock) -> Lock:
        directive, name = self._shared.state.directive, self._host.config.name
        terms = roster.no_longer_than_allowed(self._terms(lock.terms), lock.terms, directive, name)
        return (
            lock
            if (terms, self._leaving) == (lock.terms, lock.leaving)
            else replace(lock, terms=terms, leaving=self._leaving)
        )

    def _terms(self, present: Terms | None) -> Terms:
        shared, cover = self._shared, self._cover
        if present is not None and not shared.ready:
            unextended = self._extra_time and present.lock_timeout < self._extra_time
            return replace(present, lock_timeout=present.lock_timeout + self._extra_time) if unextended else present
        written_down = roster.is_written_down(shared.state.directive, self._host.config.name)
        if (shared.state.directive.disarmed and written_down) or (cover.problem and not cover.owns):
            watchdog = None
        elif cover.answer is None or cover.problem:
            watchdog = present.watchdog if present else None
        else:
            watchdog = cover.answer.timeout
        return Terms(
            number=present.number if present else 0,
            lock_timeout=shared.settings.lock_timeout + self._extra_time,
            stop_grace=shared.settings.stop_grace,
            watchdog=watchdog,
            managers=shared.state.directive.managers if self._host.peers and written_down else {},
        )

    def _log(self, kind: str, text: str, level: Level = Level.INFO) -> None:
        self._host.log(Event(kind, text, node=self._host.config.name, level=level))
