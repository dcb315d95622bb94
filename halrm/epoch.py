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
from halrm.executor.evacuation import doomed, evacuate
from halrm.executor.prober import Prober
from halrm.executor.usage import publish_usage
from halrm.lock.acquirer import LockAcquirer

UPKEEP = 2.0
RECHECK_GENERATION = 0.5
RETRY_STOP = 0.5


class EpochRunner:
    """Runs the tasks of one epoch, and stops the node's resources when the epoch is over.

    Each epoch gets a new one. `serve` must have ended before anything is stopped here, or a worker could start it
    again.
    """

    def __init__(self, context: EpochContext, acquirer: LockAcquirer) -> None:
        self.context = context
        self._acquirer = acquirer

    async def serve(self) -> None:
        """Carries out orders, probes and reports, until it is cancelled."""
        context = self.context
        dispatcher = Dispatcher(context)
        await first(
            context.reporter.run(),
            context.fitness.run(),
            dispatcher.run(),
            Prober(context, dispatcher).run(),
            publish_usage(context),
            self._upkeep(),
            self._follow_generation(),
        )

    async def _upkeep(self) -> None:
        context, cloned, unwritten = (
            self.context,
            LogOnce(self.context.host, "clone"),
            LogOnce(self.context.host, "membership"),
        )
        while True:
            directive = context.view.state.directive
            if context.host.config.name in directive.cloned:
                cloned.note("a clone of this host is running, with its name and state_dir; the clone starts nothing")
            else:
                cloned.clear("the clone of this host is gone")
            context.host.machine.announce(self._status_line())
            if not context.renewer.store_away:
                try:
                    enrolled = await self._acquirer.enroller.refresh(context.renewer.held_lock, directive)
                except StoreError:
                    pass
                except (OSError, Damaged) as error:
                    unwritten.note(f"cannot write down the list of nodes, so a new node stays a newcomer: {error}")
                else:
                    unwritten.clear("the list of nodes is written down again")
                    if not enrolled and not self._receiving():
                        context.renewer.end("it has been removed from the cluster")
            await self._news_of_nodes(directive)

    async def _news_of_nodes(self, seen: Directive) -> None:
        """Waits for the next upkeep, which comes early if the roster or the promise changes.

        A node that has just enrolled has fewer rights until this host has written it down, so that must not wait.
        """
        view = self.context.view
        await asyncio.sleep(UPKEEP / 10)
        await view.changed.until(
            lambda: (view.state.directive.roster, view.state.directive.promise) != (seen.roster, seen.promise),
            UPKEEP * 9 / 10,
        )

    def _receiving(self) -> bool:
        """Tells whether a guest may be migrating to this node.

        Only the manager can tell when a migration is over. Giving up the lock before that would cost a reset.
        """
        return any(entry.order.action is Action.RECEIVE for entry in self.context.journal.entries.values())

    def _status_line(self) -> str:
        context = self.context
        count = len(context.journal.entries)
        parts = [f"holds its lock; owns {count} resource{'' if count == 1 else 's'}"]
        if context.renewer.held_lock.lock.leaving:
            parts.append("leaving")
        if context.disarmed or context.deadline.problem:
            parts.append(context.deadline.problem or "disarmed")
        if context.journal.problem:
            parts.append(f"cannot write to run_dir: {context.journal.problem}")
        if context.renewer.store_away:
            parts.append("the store is away")
        return "; ".join(parts)

    async def _follow_generation(self) -> None:
        """Ends the epoch if the store has a new generation.

        The cluster view may lag behind the lock, so a difference is checked with the store itself.
        """
        context = self.context
        while True:
            identity = context.view.state.identity
            if identity is not None and identity.generation != context.renewer.held_lock.lock.generation:
                with suppress(StoreError, Damaged):
                    if await self._acquirer.generation() != context.renewer.held_lock.lock.generation:
                        context.renewer.end("the store was restored or wiped, and has a new generation")
                await asyncio.sleep(RECHECK_GENERATION)
            else:
                await context.view.changed.wait()

    async def evacuate(self, clean_until: float, *, leaving: bool) -> list[str]:
        context = self.context
        problems = await evacuate(context.host, context.agent, context.journal, clean_until, leaving=leaving)
        self.context.deadline.nudge()
        return problems

    async def wind_up(self) -> None:
        """Stops all that is exclusive once the epoch is over, and returns when every such stop is confirmed.

        If one never is, the watchdog resets the host, unless the node is disarmed.
        """
        context, held_lock = self.context, self.context.renewer.held_lock
        owned = "; stopping everything that runs here" if context.deadline.owns else ""
        if context.journal.entries.keys() - doomed(context.journal, context.host.config.name):
            owned = f"{'; stopping what is exclusive' if owned else ''}; what is not exclusive runs on"
        self._log("lock-lost", f"this node has lost its lock: {held_lock.over}{owned}", Level.WARNING)
        context.host.machine.announce(f"has lost its lock{owned}")
        ended = min(context.host.clock.now(), held_lock.until, context.deadline.until)
        told = False
        while problems := await self.evacuate(ended + CLEAN_PART * held_lock.stop_grace, leaving=False):
            if not told:
                then = "the watchdog will reset this host" if context.promises else "it keeps trying"
                self._log("stop-failed", f"cannot confirm every stop, and {then}: {'; '.join(problems)}", Level.ERROR)
                told = True
            await asyncio.sleep(RETRY_STOP)

    def _log(self, kind: str, text: str, level: Level) -> None:
        self.context.host.log(Event(kind, text, node=self.context.host.config.name, level=level))
