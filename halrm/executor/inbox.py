"""One resource's orders, as they arrive."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from msgspec.structs import replace

from hacore.records.orders import Action, Order
from hacore.waiting import Signal


def orphaned(order: Order) -> Order:
    """Returns the order by which a node keeps something that is not exclusive, once its own order no longer holds."""
    action = Action.ADOPT if order.action in (Action.RECEIVE, Action.MIGRATE) else order.action
    return Order(order.id, "", action, order.resource, restart=order.restart, unprotected=True)


def is_orphan(order: Order) -> bool:
    return not order.epoch


class Inbox:
    """Holds the order that a worker is carrying out, and the newest one. It never goes back to an older order."""

    def __init__(self, order: Order) -> None:
        self.order = order  # The worker is carrying this one out.
        self.newest: Order | None = order  # It is None once the store holds no order any more.
        self.changed = Signal()
        self._scope: tuple[asyncio.Timeout, Callable[[], bool]] | None = None

    def give(self, order: Order | None) -> None:
        last = self.newest or self.order
        # An orphan may be from before the store was wiped, and then its id says nothing.
        if order is not None and order.id < last.id and not is_orphan(last):
            return
        self.newest = order
        if order is not None and not self.superseded():
            self.order = order
        self.changed.notify()
        if self._scope is not None:
            scope, interrupted = self._scope
            if interrupted() and not scope.expired():
                scope.reschedule(0)

    def take_next(self) -> None:
        # The manager withdraws only what is answered. Should the store lose an order, its resource must not run on.
        self.order = self.newest or replace(self.order, action=Action.STOP, reason="its order is gone from the store")

    def superseded(self) -> bool:
        newest, order = self.newest, self.order
        if newest is None or (newest.id, newest.action) != (order.id, order.action):
            return True
        return is_orphan(order) and not is_orphan(newest)

    def told_to_stop(self) -> bool:
        return self.newest is None or self.newest.action is Action.STOP

    async def unless(self, interrupted: Callable[[], bool], work: Coroutine[Any, Any, object]) -> bool:
        """Does the work, unless an order makes the condition true first. Returns True if the work was done."""
        if interrupted():
            work.close()
            return False
        try:
            async with asyncio.timeout(None) as scope:
                self._scope = (scope, interrupted)
                await work
        except TimeoutError:
            return False
        finally:
            self._scope = None
        return True
