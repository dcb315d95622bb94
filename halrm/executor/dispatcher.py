"""Follows a node's orders, and gives each resource a worker."""

import asyncio

from hacore.records import keys
from hacore.records.codec import Damaged, decode
from hacore.records.events import Event, Level
from hacore.records.orders import Order
from hacore.store.mirror import Changes, Mirror
from hacore.waiting import Signal
from halrm.executor.context import EpochContext
from halrm.executor.runner import ResourceRunner
from halrm.executor.worker import work


class Dispatcher:
    """Watches this node's orders in the store, and passes each to the one worker of its resource.

    It takes only orders of this epoch, and none before the first probe of everything is complete. What the journal
    holds gets its worker at once, so that it is watched even while the store is away.
    """

    def __init__(self, context: EpochContext) -> None:
        self._context = context
        self._prefix = f"{keys.ORDERS}{context.host.config.name}/"
        self._mirror = Mirror(context.host.store, self._prefix, self._on_change)
        self._tasks = asyncio.TaskGroup()
        self._signal = Signal()
        self._dirty: dict[str, None] = {}
        self.workers: dict[str, ResourceRunner] = {}
        self.touched: set[str] = set()  # These resources have had a worker since the prober last reset this set.
        self.informed = asyncio.Event()  # It is set once the store's orders have been taken in.
        self.probed = asyncio.Event()  # It is set once every resource has been probed under this epoch.

    async def run(self) -> None:
        async with self._tasks:
            for name, entry in list(self._context.journal.entries.items()):
                self._give(name, entry.order)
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
        self._give(name, order if ours else None)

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
