"""Fence devices: power a silent node off instead of waiting for its promise, and test the devices now and then."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from math import inf

from msgspec.structs import replace

from hacore.config.checks.fences import FIX, device_flaw
from hacore.config.model import FenceAction, FenceDevice
from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.codec import Damaged, decode
from hacore.records.events import Event, Level
from hacore.records.locks import Ending, Lock
from hacore.records.nodes import NodeRecord
from hacore.records.orders import Action, Order
from hacore.store.base import AtRevision, Guard, Put, StoreError
from hacrm.seams import FenceError, Fencer, Power, Unsuitable
from hacrm.silence import Sighting
from hacrm.view import View

CALL_LIMIT = 60.0
TEST_INTERVAL = 600.0
TRIES = 3
RETRY = 0.1
RETRY_DEVICE = 1.0


class Fencing:
    def __init__(self, host: Host, view: View, fencer: Fencer, epoch: Guard, passed_on: set[tuple[str, int]]) -> None:
        """`passed_on` outlives this epoch: the fences of its own host that it has stepped down for."""
        self._host = host
        self._view = view
        self._fencer = fencer
        self._epoch = epoch
        self._passed_on = passed_on
        self._own_turn = asyncio.Event()
        self._busy: set[str] = set()
        self._tested: dict[str, tuple[FenceDevice, float]] = {}
        self._refused: dict[str, FenceDevice] = {}  # by their metadata, when they were last called
        self.problems: dict[str, str] = {}
        self.tried: dict[str, int] = {}
        self.on_news: Callable[[], None] = lambda: None

    async def run(self) -> None:
        view = self._view
        async with asyncio.TaskGroup() as tasks:
            while True:
                now = self._host.clock.now()
                wake_at = now + TEST_INTERVAL
                for node, sighting in sorted(view.silence.sightings.items()):
                    due = inf if node in self._busy else self._due(node, sighting, now)
                    if due <= now:
                        self._busy.add(node)
                        if not self._passes_on(node, sighting.lock):
                            tasks.create_task(self._attempt(node, sighting))
                    else:
                        wake_at = min(wake_at, due)
                for node in view.config.nodes:
                    if (device := self._configured(node)) is not None and self._test_is_due(node, device, now):
                        self._tested[node] = (device, now)
                        tasks.create_task(self._test(node, device))
                await view.changed.wait(wake_at - now + 1e-6)

    def _configured(self, node: str) -> FenceDevice | None:
        entry = self._view.config.nodes.get(node)
        return None if entry is None else entry.fence

    def _device(self, node: str) -> FenceDevice | None:
        """One that does not switch the power counts as none. An older version may have committed it."""
        device = self._configured(node)
        return None if device is None or device_flaw(device) or self._refused.get(node) == device else device

    def _asked(self, node: str, lock: Lock) -> int:
        """When a fence of this epoch was asked for, if that is still to be tried."""
        with suppress(Damaged, KeyError):
            record = decode(self._view.mirror.entries[keys.NODES + node].value, NodeRecord)
            if record.fence == lock.epoch and record.fence_since > self.tried.get(node, 0):
                return record.fence_since
        return 0

    def _passes_on(self, node: str, lock: Lock) -> bool:
        """Step down for a fence of its own host, but only once: there may be nobody to take over."""
        fence = (lock.epoch, self._asked(node, lock))
        if node != self._host.config.name or self._device(node) is None or fence in self._passed_on:
            return False
        if lock.fence_mark is not None and not self._asked(node, lock):
            return False  # only the mark is left to clear
        self._passed_on.add(fence)
        self._own_turn.set()
        return True

    async def until_own_turn(self) -> str:
        """A manager that switched off its own host could neither confirm that, nor switch it on again."""
        await self._own_turn.wait()
        return "its own host is to be fenced, which is for another manager to do"

    def _due(self, node: str, sighting: Sighting, now: float) -> float:
        lock, device, silence = sighting.lock, self._device(node), self._view.silence
        if lock.fence_mark is not None or self._asked(node, lock):
            return now
        if device is None or lock.ended or lock.terms.promise is None or not self._is_worth_it(node, sighting):
            return inf
        due = silence.quiet_since(sighting) + lock.terms.lock_timeout + device.delay
        # A mark that was sent into an outage could commit just as the node's heartbeats return.
        store_is_there = now - silence.last_commit < self._view.config.cluster.lock_timeout / 2
        return (
            due
            if due > now or (store_is_there and self._owns_something(node, lock))
            else now + lock.terms.lock_timeout / 10
        )

    def _is_worth_it(self, node: str, sighting: Sighting) -> bool:
        """Not if the host is up again, or has not been seen up: after a power cut, hosts would fence each other."""
        returned = self._view.mirror.entries.get(keys.RETURNS + node)
        if returned is not None and returned.revision > (sighting.lock.fence_mark or sighting.entry.revision):
            return False
        if node == self._host.config.name and (sighting.lock.epoch, 0) in self._passed_on:
            return False
        return sighting.heard or sighting.lock.fence_mark is not None

    def _owns_something(self, node: str, lock: Lock) -> bool:
        for key, entry in self._view.mirror.entries.items():
            if key.startswith(f"{keys.ORDERS}{node}/"):
                with suppress(Damaged):
                    order = decode(entry.value, Order)
                    if order.epoch == lock.epoch and order.action is not Action.WATCH:
                        return True
        return False

    async def _attempt(self, node: str, sighting: Sighting) -> None:
        """From the mark to its removal, during which the node takes no new epoch."""
        lock, asked = sighting.lock, self._asked(node, sighting.lock)
        marked = replace(lock, fence_mark=sighting.entry.revision)
        if lock.fence_mark is not None or await self._write(node, sighting, marked):
            while True:
                await self._use_device(node, lock.epoch, asked)
                self.tried[node] = max(asked, self.tried.get(node, 0))
                self.on_news()
                await self._view.changed.until(lambda: self._is_over(node, lock.epoch) or self._asked(node, lock))
                if not (asked := self._asked(node, lock)):
                    break
            await self._amend(node, lock.epoch, lambda present: replace(present, fence_mark=None))
        await asyncio.sleep(RETRY)
        self._busy.remove(node)
        self._view.changed.notify()

    def _is_over(self, node: str, epoch: str) -> bool:
        sighting = self._view.silence.sightings.get(node)
        return sighting is None or sighting.lock.epoch != epoch or sighting.lock.ended is not None

    async def _use_device(self, node: str, epoch: str, asked: int) -> None:
        """Without a device, the mark alone makes the node stop everything, or be reset."""
        if (device := self._device(node)) is None:
            return
        if node == self._host.config.name:
            if asked:
                self._note(node, "the only manager runs on that host, and does not switch itself off")
            return
        sighting = self._view.silence.sightings.get(node)
        switched = sighting is not None and sighting.lock.ended is Ending.FENCED  # by the manager before this one
        steps: list[Callable[[], Awaitable[object]]] = []
        for turn in range(TRIES):
            if self._is_over(node, epoch) and (turn or not asked):
                break
            if not asked and not self._is_worth_it(node, self._view.silence.sightings[node]):
                break
            if turn and not await self._is_in_office():
                break
            self._log(node, f"{node} is being powered off by its fence device", Level.WARNING)
            switched = True
            if await self._power_off(node, device):
                steps.append(partial(self._amend, node, epoch, lambda present: replace(present, ended=Ending.FENCED)))
                break
            if self._refused.get(node) == device:
                return
            await asyncio.sleep(RETRY_DEVICE)
        if switched and device.action is FenceAction.REBOOT:
            steps.append(partial(self._call, node, device, Power.ON))
        # Side by side: the store may need that very host before it can take the verdict.
        await asyncio.gather(*(step() for step in steps))

    async def _is_in_office(self) -> bool:
        """A manager that is cut off does not learn that another has finished the job, and the host has rejoined."""
        with suppress(StoreError):
            return await self._host.store.commit([self._epoch], [], 2.0) is not None
        return False

    async def _power_off(self, node: str, device: FenceDevice) -> bool:
        if not await self._call(node, device, Power.OFF):
            return False
        power = await self._status(node, device)
        if power is Power.ON:
            self._note(node, "the power is still on after `off`")
        return power is Power.OFF

    async def _call(self, node: str, device: FenceDevice, power: Power) -> bool:
        try:
            async with asyncio.timeout(CALL_LIMIT):
                await self._fencer.switch(node, device, power)
        except Unsuitable as flaw:
            self._refuse(node, device, str(flaw))
            return False
        except (FenceError, TimeoutError) as error:
            self._note(node, str(error) or f"`{power}` took too long")
            return False
        return True

    async def _status(self, node: str, device: FenceDevice) -> Power | None:
        try:
            async with asyncio.timeout(CALL_LIMIT):
                power = await self._fencer.status(node, device)
        except Unsuitable as flaw:
            self._refuse(node, device, str(flaw))
            return None
        except (FenceError, TimeoutError) as error:
            self._note(node, str(error) or "`status` took too long")
            return None
        self._refused.pop(node, None)
        self._note(node, "")
        return power

    def _refuse(self, node: str, device: FenceDevice, flaw: str) -> None:
        self._refused[node] = device
        self._note(node, f"{flaw}. It is not used, so a failover waits for the promise of {node}. To mend that, {FIX}")

    def _test_is_due(self, node: str, device: FenceDevice, now: float) -> bool:
        tested, time = self._tested.get(node, (None, -inf))
        sighting = self._view.silence.sightings.get(node)
        in_need = node in self._busy or (sighting is not None and sighting.silent and not sighting.lock.ended)
        return not in_need and (tested != device or now - time >= TEST_INTERVAL)

    async def _test(self, node: str, device: FenceDevice) -> None:
        if flaw := device_flaw(device):
            self._refuse(node, device, flaw)
        else:
            await self._status(node, device)

    async def _amend(self, node: str, epoch: str, change: Callable[[Lock], Lock]) -> None:
        """A verdict holds for the epoch that it names, and for no later one."""
        while (sighting := self._view.silence.sightings.get(node)) is not None and sighting.lock.epoch == epoch:
            if change(sighting.lock) == sighting.lock or await self._write(node, sighting, change(sighting.lock)):
                return
            await asyncio.sleep(RETRY)

    async def _write(self, node: str, sighting: Sighting, lock: Lock) -> bool:
        key = keys.LOCKS + node
        with suppress(StoreError):
            guards = [self._epoch, AtRevision(key, sighting.entry.revision)]
            if revision := await self._host.store.commit(guards, [Put(key, self._host.format.encode(lock))], 1.0):
                await self._view.mirror.reach(revision)
                return True
        return False

    def _note(self, node: str, problem: str) -> None:
        self.problems[node] = problem
        self.on_news()

    def _log(self, node: str, text: str, level: Level) -> None:
        self._host.log(Event("fencing", text, node=node, level=level))
