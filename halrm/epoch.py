"""One epoch of a node, from taking the lock to having stopped everything."""

import asyncio
from contextlib import suppress

from hacore.cluster.stop_times import CLEAN_PART
from hacore.host.log_once import LogOnce
from hacore.records.cluster import Directive
from hacore.records.codec import Damaged
from hacore.records.events import Event, Level
from hacore.records.orders import Action
from hacore.store.base import StoreError
from hacore.waiting import first
from halrm.executor.context import EpochContext
from halrm.executor.dispatcher import Dispatcher
from halrm.executor.evacuation import evacuate
from halrm.executor.prober import Prober
from halrm.executor.usage import publish_usage
from halrm.lock.acquirer import LockAcquirer

UPKEEP = 2.0
RECHECK_GENERATION = 0.5
RETRY_STOP = 0.5


class EpochRunner:
    def __init__(self, site: EpochContext, admission: LockAcquirer) -> None:
        self.site = site
        self._admission = admission

    async def serve(self) -> None:
        """Take orders until cancelled."""
        site = self.site
        crew = Dispatcher(site)
        await first(
            site.reporter.run(),
            crew.run(),
            Prober(site, crew).run(),
            publish_usage(site),
            self._upkeep(),
            self._follow_generation(),
        )

    async def _upkeep(self) -> None:
        site, cloned, unwritten = self.site, LogOnce(self.site.host, "clone"), LogOnce(self.site.host, "membership")
        while True:
            directive = site.shared.state.directive
            if site.host.config.name in directive.cloned:
                cloned.note("a clone of this host is running, with its name and state_dir; the clone starts nothing")
            else:
                cloned.clear("the clone of this host is gone")
            site.host.machine.announce(self._status_line())
            if not site.keeper.store_away:
                try:
                    enrolled = await self._admission.enroller.refresh(site.keeper.permit, directive)
                except StoreError:
                    pass
                except (OSError, Damaged) as error:
                    unwritten.note(f"cannot write down the list of nodes, so a new node stays a newcomer: {error}")
                else:
                    unwritten.clear("the list of nodes is written down again")
                    if not enrolled and not self._receiving():
                        site.keeper.end("it has been removed from the cluster")
            await self._news_of_nodes(directive)

    async def _news_of_nodes(self, seen: Directive) -> None:
        """A node that has just enrolled has fewer rights until this host has written it down, so that does not wait."""
        shared = self.site.shared
        await asyncio.sleep(UPKEEP / 10)
        await shared.changed.until(
            lambda: (shared.state.directive.roster, shared.state.directive.promise) != (seen.roster, seen.promise),
            UPKEEP * 9 / 10,
        )

    def _receiving(self) -> bool:
        """Only the manager can tell when a migration is over. To give up the lock before that would cost a reset."""
        return any(charge.order.action is Action.RECEIVE for charge in self.site.journal.charges.values())

    def _status_line(self) -> str:
        site = self.site
        count = len(site.journal.charges)
        parts = [f"holds its lock; owns {count} resource{'' if count == 1 else 's'}"]
        if site.keeper.permit.lock.leaving:
            parts.append("leaving")
        if site.disarmed or site.cover.problem:
            parts.append(site.cover.problem or "disarmed")
        if site.keeper.store_away:
            parts.append("the store is away")
        return "; ".join(parts)

    async def _follow_generation(self) -> None:
        """The mirror may lag behind the lock, so a difference is checked with the store itself."""
        site = self.site
        while True:
            identity = site.shared.state.identity
            if identity is not None and identity.generation != site.keeper.permit.lock.generation:
                with suppress(StoreError, Damaged):
                    if await self._admission.generation() != site.keeper.permit.lock.generation:
                        site.keeper.end("the store was restored or wiped, and has a new generation")
                await asyncio.sleep(RECHECK_GENERATION)
            else:
                await site.shared.changed.wait()

    async def stop_everything(self, clean_until: float) -> list[str]:
        problems = await evacuate(self.site.host, self.site.agent, self.site.journal, clean_until)
        self.site.cover.nudge()
        return problems

    async def wind_up(self) -> None:
        """The epoch is over. Returns once every stop is confirmed; if one never is, the watchdog resets the host."""
        site, permit = self.site, self.site.keeper.permit
        owned = "; stopping everything that runs here" if site.cover.owns else ""
        self._log("lock-lost", f"this node has lost its lock: {permit.over}{owned}", Level.WARNING)
        site.host.machine.announce(f"has lost its lock{owned}")
        ended = min(site.host.clock.now(), permit.until, site.cover.until)
        told = False
        while problems := await self.stop_everything(ended + CLEAN_PART * permit.stop_grace):
            if not told:
                then = "it is disarmed, so it keeps trying" if site.disarmed else "the watchdog will reset this host"
                self._log("stop-failed", f"cannot confirm every stop, and {then}: {'; '.join(problems)}", Level.ERROR)
                told = True
            await asyncio.sleep(RETRY_STOP)

    def _log(self, kind: str, text: str, level: Level) -> None:
        self.site.host.log(Event(kind, text, node=self.site.host.config.name, level=level))
