"""Powers a silent node off instead of waiting for its promise, and tests the fence devices now and then."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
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
from hacore.records.orders import Order
from hacore.store.base import AtRevision, Guard, Put, StoreError
from hacrm.fencing import policy
from hacrm.fencing.policy import NO_REQUEST, TEST_INTERVAL, DeviceTest, FenceId
from hacrm.fencing.seams import FenceError, Fencer, Power, Unsuitable
from hacrm.liveness.failure_detector import LastHeartbeat
from hacrm.store_view import StoreView

CALL_LIMIT = 60.0
TRIES = 3
RETRY = 0.1
RETRY_DEVICE = 1.0


class FenceExecutor:
    """Carries out the fencing policy for one term of the elected manager.

    At most one fence runs for each node. The node's lock is marked before its power is switched, and is ended as fenced
    only after the device has confirmed that the power is off. Every write is guarded on this manager's election and on
    the lock's revision. The manager never switches off its own host.
    """

    def __init__(
        self, host: Host, view: StoreView, fencer: Fencer, leader_guard: Guard, stepped_down_for: set[FenceId]
    ) -> None:
        """`stepped_down_for` outlives this term. It holds the fences that this manager has left to another."""
        self._host = host
        self._view = view
        self._fencer = fencer
        self._leader_guard = leader_guard
        self._stepped_down_for = stepped_down_for
        self._stepping_down = asyncio.Event()
        self._busy: set[str] = set()
        self._tested: dict[str, DeviceTest] = {}
        self._refused: dict[str, FenceDevice] = {}  # devices that were found unsuitable when last called
        self.problems: dict[str, str] = {}  # by node, what is wrong with its device, or ""
        self.tried: dict[str, int] = {}  # by node, the last request that has been tried
        self.on_news: Callable[[], None] = lambda: None

    async def run(self) -> None:
        view = self._view
        async with asyncio.TaskGroup() as tasks:
            while True:
                now = self._host.clock.now()
                wake_at = now + TEST_INTERVAL
                for node, heartbeat in sorted(view.detector.heartbeats.items()):
                    due = inf if node in self._busy else self._due_at(node, heartbeat, now)
                    if due <= now:
                        self._busy.add(node)
                        if not self._step_down_for(node, heartbeat.lock):
                            tasks.create_task(self._fence(node, heartbeat))
                    else:
                        wake_at = min(wake_at, due)
                for node in view.config.nodes:
                    if (device := self._configured(node)) is not None and self._is_test_due(node, device, now):
                        self._tested[node] = DeviceTest(device, now)
                        tasks.create_task(self._test(node, device))
                await view.changed.wait(wake_at - now + 1e-6)

    def _configured(self, node: str) -> FenceDevice | None:
        entry = self._view.config.nodes.get(node)
        return None if entry is None else entry.fence

    def _device(self, node: str) -> FenceDevice | None:
        return policy.usable_device(self._configured(node), self._refused.get(node))

    def _request(self, node: str, lock: Lock) -> int:
        with suppress(Damaged, KeyError):
            record = decode(self._view.mirror.entries[keys.NODES + node].value, NodeRecord)
            return policy.pending_request(record, lock, self.tried.get(node, 0))
        return NO_REQUEST

    def _orders(self, node: str) -> Iterator[Order]:
        for key, entry in self._view.mirror.entries.items():
            if key.startswith(f"{keys.ORDERS}{node}/"):
                with suppress(Damaged):
                    yield decode(entry.value, Order)

    def _due_at(self, node: str, heartbeat: LastHeartbeat, now: float) -> float:
        detector, lock_timeout = self._view.detector, self._view.config.cluster.lock_timeout
        return policy.fence_due_at(
            heartbeat.lock,
            self._request(node, heartbeat.lock),
            device=self._device(node),
            worth_fencing=self._is_worth_fencing(node, heartbeat),
            quiet_since=detector.quiet_since(heartbeat),
            store_committing=policy.is_store_committing(now, detector.last_commit, lock_timeout),
            orders=self._orders(node),
            now=now,
        )

    def _is_worth_fencing(self, node: str, heartbeat: LastHeartbeat) -> bool:
        returned = self._view.mirror.entries.get(keys.RETURNS + node)
        return policy.is_worth_fencing(
            heartbeat,
            None if returned is None else returned.revision,
            own_host=node == self._host.config.name,
            stepped_down_for=self._stepped_down_for,
        )

    def _step_down_for(self, node: str, lock: Lock) -> bool:
        """Steps down if the policy leaves this fence to another manager. Returns whether it did."""
        request, own_host = self._request(node, lock), node == self._host.config.name
        if not policy.should_step_down(
            lock, request, own_host=own_host, device=self._device(node), stepped_down_for=self._stepped_down_for
        ):
            return False
        self._stepped_down_for.add((lock.epoch, request))
        self._stepping_down.set()
        return True

    async def until_step_down(self) -> str:
        """Returns, with the reason, once this manager must resign so that another can fence its host."""
        await self._stepping_down.wait()
        return "its own host is to be fenced, which is for another manager to do"

    async def _fence(self, node: str, heartbeat: LastHeartbeat) -> None:
        """Marks the lock, uses the device, and removes the mark once the epoch is over.

        The node takes no new epoch while the mark stands.
        """
        lock, request = heartbeat.lock, self._request(node, heartbeat.lock)
        marked = replace(lock, fence_mark=heartbeat.entry.revision)
        if lock.fence_mark is not None or await self._write(node, heartbeat, marked):
            while True:
                await self._use_device(node, lock.epoch, request)
                self.tried[node] = max(request, self.tried.get(node, 0))
                self.on_news()
                await self._view.changed.until(lambda: self._is_over(node, lock.epoch) or self._request(node, lock))
                if not (request := self._request(node, lock)):
                    break
            await self._amend(node, lock.epoch, lambda present: replace(present, fence_mark=None))
        await asyncio.sleep(RETRY)
        self._busy.remove(node)
        self._view.changed.notify()

    def _is_over(self, node: str, epoch: str) -> bool:
        return policy.is_epoch_over(self._view.detector.heartbeats.get(node), epoch)

    async def _use_device(self, node: str, epoch: str, request: int) -> None:
        """Switches the host off, commits that verdict, and switches it on again if the action is `reboot`.

        Without a device, the mark alone makes the node stop everything, or be reset.
        """
        if (device := self._device(node)) is None:
            return
        if node == self._host.config.name:
            if request:
                self._note(node, "the only manager runs on that host, and does not switch itself off")
            return
        heartbeat = self._view.detector.heartbeats.get(node)
        switched = heartbeat is not None and heartbeat.lock.ended is Ending.FENCED  # by the manager before this one
        steps: list[Callable[[], Awaitable[object]]] = []
        for turn in range(TRIES):
            if self._is_over(node, epoch) and (turn or not request):
                break
            if not request and not self._is_worth_fencing(node, self._view.detector.heartbeats[node]):
                break
            if turn and not await self._is_still_elected():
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
            steps.append(partial(self._switch, node, device, Power.ON))
        # These run at once, because the store may need that very host before it can commit the verdict.
        await asyncio.gather(*(step() for step in steps))

    async def _is_still_elected(self) -> bool:
        """Asks the store, because a manager that is cut off does not learn that it has been replaced.

        By then its successor may have finished the fence, and the host may have rejoined.
        """
        with suppress(StoreError):
            return await self._host.store.commit([self._leader_guard], [], 2.0) is not None
        return False

    async def _power_off(self, node: str, device: FenceDevice) -> bool:
        if not await self._switch(node, device, Power.OFF):
            return False
        power = await self._status(node, device)
        if power is Power.ON:
            self._note(node, "the power is still on after `off`")
        return power is Power.OFF

    async def _switch(self, node: str, device: FenceDevice, power: Power) -> bool:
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

    def _is_test_due(self, node: str, device: FenceDevice, now: float) -> bool:
        last, heartbeat = self._tested.get(node), self._view.detector.heartbeats.get(node)
        return policy.is_test_due(device, last, heartbeat, being_fenced=node in self._busy, now=now)

    async def _test(self, node: str, device: FenceDevice) -> None:
        if flaw := device_flaw(device):
            self._refuse(node, device, flaw)
        else:
            await self._status(node, device)

    async def _amend(self, node: str, epoch: str, change: Callable[[Lock], Lock]) -> None:
        """Retries a change to the lock until it commits, or until the lock is no longer that of `epoch`."""
        while (heartbeat := self._view.detector.heartbeats.get(node)) is not None and heartbeat.lock.epoch == epoch:
            if change(heartbeat.lock) == heartbeat.lock or await self._write(node, heartbeat, change(heartbeat.lock)):
                return
            await asyncio.sleep(RETRY)

    async def _write(self, node: str, heartbeat: LastHeartbeat, lock: Lock) -> bool:
        key = keys.LOCKS + node
        with suppress(StoreError):
            guards = [self._leader_guard, AtRevision(key, heartbeat.entry.revision)]
            if revision := await self._host.store.commit(guards, [Put(key, self._host.format.encode(lock))], 1.0):
                await self._view.mirror.reach(revision)
                return True
        return False

    def _note(self, node: str, problem: str) -> None:
        self.problems[node] = problem
        self.on_news()

    def _log(self, node: str, text: str, level: Level) -> None:
        self._host.log(Event("fencing", text, node=node, level=level))
