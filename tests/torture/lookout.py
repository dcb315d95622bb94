"""Samples what the store says was asked for, and where the orders went. A typed command may or may not have landed."""

import asyncio
import threading
import time
from contextlib import suppress

from hacore.cluster.state import State
from hacore.records import keys
from hacore.store.base import StoreError

EVERY = 0.4


class Lookout:
    """Each sample has the facts that were `new`, and those that were `gone`, between `asked` and `answered`."""

    def __init__(self, lab):
        self.samples = []
        self.stranded = set()  # the nodes that have booted again, and wait for an epoch that made no promise
        self._facts = set()
        self._done = threading.Event()
        self._thread = threading.Thread(target=lab.with_store, args=[self._watch], daemon=True)
        self._thread.start()

    def close(self):
        self._done.set()
        self._thread.join()

    def sees(self, *fact):
        return fact in self._facts

    def has_store(self):
        return bool(self.samples) and self.samples[-1]["answered"] > time.time() - 2 * EVERY

    async def _watch(self, store):
        while not self._done.is_set():
            asked = time.time()
            with suppress(StoreError):
                state = State.of((await store.read(keys.LIVE, 1.0)).entries)
                facts, self.stranded = set(_facts(state)), set(_stranded(state))
                new, gone = sorted(facts - self._facts), sorted(self._facts - facts)
                self.samples.append({"asked": asked, "answered": time.time(), "new": new, "gone": gone})
                self._facts = facts
            await asyncio.sleep(asked + EVERY - time.time())


def _stranded(state):
    for node, back in state.returns.items():
        if (lock := state.locks.get(node)) and lock.epoch == back.epoch and not (lock.ended or lock.terms.watchdog):
            yield node


def _facts(state):
    if state.head:
        yield "config", state.head.digest
    if state.leader:
        yield "manager", state.leader.node
    if state.manager_state.disarm or state.directive.disarmed:
        yield ("disarming",)
    for node, lock in state.locks.items():
        if lock.terms.watchdog is None and not lock.ended:
            yield "disarmed" if state.directive.disarmed else "no promise", node
        if not lock.ended:
            yield "lock", node, lock.epoch, str(lock.terms.lock_timeout), " ".join(lock.terms.managers)
    yield from (("maintenance", name) for name, node in state.nodes.items() if node.maintenance)
    yield from (("instance", name) for name in state.instances)
    for name, record in state.resources.items():
        yield "resource", name
        if record.placement.target:
            yield "target", name, record.placement.target
        if record.lifetime.wish and record.lifetime.wish.state == "stopped":
            yield "stopped", name
    for name, orders in state.orders.items():
        for node, order in orders.items():
            yield "order", name, node, order.action.value, str(order.id)
