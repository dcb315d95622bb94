"""Follows a node's orders, and gives each resource a worker."""

import asyncio

from msgspec.structs import replace

from hacore.records import keys
from hacore.records.codec import Damaged, decode
from hacore.records.events import Event, Level
from hacore.records.orders import Action, Order, Status
from hacore.store.mirror import Changes, Mirror
from hacore.waiting import Signal, first
from halrm.executor.context import EpochContext
from halrm.executor.inbox import is_orphan, orphaned
from halrm.executor.notifier import Notifier
from halrm.executor.runner import ResourceRunner
from halrm.executor.worker import work


class Dispatcher:
    """Watches this node's orders in the store, and passes each to the one worker of its resource.

    It takes only orders of this epoch, and none before the first probe of everything is complete. What the journal
    holds gets its worker at once, so that it is watched even while the store is away.

    What is not exclusive outlives its order and its epoch. It is then an *orphan*, which is reported as found.
    """

    def __init__(self, context: EpochContext) -> None:
        self._context = context
        self._prefix = f"{keys.ORDERS}{context.host.config.name}/"
        self._mirror = Mirror(context.host.store, self._prefix, self._on_change)
        self._tasks = asyncio.TaskGroup()
        self._notifier = Notifier(context, self._tasks)
        self._signal = Signal()
        self._orphans_changed = Signal()
        self._dirty: dict[str, None] = {}
        self.workers: dict[str, ResourceRunner] = {}
        self.touched: set[str] = set()  # These resources have had a worker since the prober last reset this set.
        self.informed = asyncio.Event()  # It is set once the store's orders have been taken in.
        self.probed = asyncio.Event()  # It is set once every resource has been probed under this epoch.

    async def run(self) -> None:
        async with self._tasks:
            for name, entry in list(self._context.journal.entries.items()):
                if entry.exclusive or entry.order.epoch == self._context.epoch:
                    self._give(name, entry.order)
                else:
                    self._give(name, orphaned(entry.order))
                    # The first round of probes skips it, and must not end without a word of it.
                    self.workers[name].report(Status.RUNNING if entry.done and not entry.failure else Status.FAILED)
            self._tasks.create_task(self._stop_outdated_orphans())
            self._tasks.create_task(self._mirror.run())
            await self._take_orders()

    def _on_change(self, changes: Changes) -> None:
        self._dirty.update((key.removeprefix(self._prefix), None) for key, _ in changes)
        self._signal.notify()

    async def _take_orders(self) -> None:
        await self._context.reporter.loaded.wait()
        await self.probed.wait()
        trusted = 0
        while True:
            if (reads := self._mirror.reads) != trusted:
                # A restored store holds old orders, and only a heartbeat finds out that it was restored.
                await self._context.renewer.heard()
                self._dirty.update(dict.fromkeys([*self.workers, *self._context.reporter.reports]))
                trusted = reads
                continue
            dirty, self._dirty = self._dirty, {}
            for name in dirty:
                self._take(name)
            if trusted:
                self.informed.set()
            await self._signal.wait()

    def _take(self, name: str) -> None:
        entry = self._mirror.entries.get(self._prefix + name)
        try:
            order = None if entry is None else decode(entry.value, Order)
        except Damaged as error:
            text = f"the order for {name} is damaged, so it is left as it is: {error}"
            self._context.host.log(Event("damaged", text, self._context.host.config.name, name, level=Level.ERROR))
            return
        ours = order is not None and order.epoch == self._context.renewer.epoch and order.resource.name == name
        self._notifier.take(name, order if ours else None)
        self._give(name, order if ours else self._without_order(name))

    def _without_order(self, name: str) -> Order | None:
        runner = self.workers.get(name)
        if runner is None or not runner.held or runner.entry.exclusive:
            return None
        last = runner.inbox.newest
        if last is None or last.action is Action.WATCH or last.resource.exclusive:
            return None
        if not is_orphan(last):
            self._orphans_changed.notify()
        return orphaned(last)

    async def _stop_outdated_orphans(self) -> None:
        """Stops each orphan that has left the config, or was edited. The manager would never ask about it."""
        view = self._context.view
        await self.informed.wait()
        while True:
            for name in self._context.journal.entries.keys() - self._context.journal.exclusive:
                order = self.workers[name].inbox.newest if name in self.workers else None
                if order and is_orphan(order) and view.ready and view.state.head is not None:
                    wanted = view.state.catalog.resources.get(name)
                    if order.action is not Action.STOP and (wanted is None or wanted.run != order.resource.run):
                        self._give(name, replace(order, action=Action.STOP, reason="it was edited or removed"))
            await first(view.changed.wait(), self._orphans_changed.wait())

    def _give(self, name: str, order: Order | None) -> None:
        if name in self.workers:
            self.workers[name].inbox.give(order)
        elif order is not None:
            self.workers[name] = ResourceRunner(self._context, order)
            self.touched.add(name)
            self._tasks.create_task(self._work(name))
        elif (report := self._context.reporter.reports.get(name)) is not None and report.order:
            self._context.reporter.put(name, None)

    async def _work(self, name: str) -> None:
        await work(self.workers[name])
        del self.workers[name]
        self._context.changed.notify()
