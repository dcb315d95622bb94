"""Powers a silent node off instead of waiting for its promise, and tests the fence devices now and then."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from math import inf

from msgspec.structs import replace

from hacore.config.model import FenceDevice
from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.codec import Damaged, decode
from hacore.records.events import Event, Level
from hacore.records.locks import Ending, Lock
from hacore.records.nodes import NodeRecord
from hacore.records.orders import Order
from hacore.store.base import AtRevision, Guard, Put, StoreError
from hacrm.fencing import policy
from hacrm.fencing.policy import TEST_INTERVAL, DeviceTest, FenceId
from hacrm.fencing.seams import Fencer, TwoHosts
from hacrm.fencing.switch import PowerSwitch, levels_of
from hacrm.liveness.failure_detector import LastHeartbeat
from hacrm.store_view import StoreView

TRIES = 3
RETRY = 0.1
RETRY_DEVICE = 1.0
RETRY_FENCE = 10.0


class FenceExecutor:
    """Carries out the fencing policy for one term of the elected manager.

    At most one fence runs for each node. The node's lock is marked before its power is switched, and is ended as fenced
    only after a level has confirmed that the power is off. Every write is guarded on this manager's election and on
    the lock's revision. The manager never switches off its own host.
    """

    def __init__(
        self,
        host: Host,
        view: StoreView,
        fencer: Fencer,
        leader_guard: Guard,
        stepped_down_for: set[FenceId],
        two_hosts: TwoHosts | None = None,
    ) -> None:
        """`stepped_down_for` outlives this term. It holds the fences that this manager has left to another."""
        self._host = host
        self._view = view
        self._switch = PowerSwitch(fencer)
        self._leader_guard = leader_guard
        self._stepped_down_for = stepped_down_for
        self._two_hosts = two_hosts
        self._stepping_down = asyncio.Event()
        self._busy: set[str] = set()
        self._tested: dict[str, DeviceTest] = {}
        self.problems: dict[str, str] = {}  # by node, what is wrong with its devices, or ""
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
                    if self._two_hosts and not self._record(node).fence_problem:
                        continue  # The keepers test the devices, so only the report of a failed fence is to be renewed.
                    if (devices := self._configured(node)) and self._is_test_due(node, devices, now):
                        self._tested[node] = DeviceTest(devices, now)
                        tasks.create_task(self._test(node, devices))
                await view.changed.wait(wake_at - now + 1e-6)

    def _configured(self, node: str) -> tuple[FenceDevice, ...]:
        entry = self._view.config.nodes.get(node)
        return () if entry is None else entry.devices

    def _usable(self, node: str) -> tuple[FenceDevice, ...]:
        return self._switch.usable(node, self._configured(node))

    def _record(self, node: str) -> NodeRecord:
        with suppress(Damaged, KeyError):
            return decode(self._view.mirror.entries[keys.NODES + node].value, NodeRecord)
        return NodeRecord()

    def _request(self, node: str, lock: Lock) -> int:
        return policy.pending_request(self._record(node), lock, self.tried.get(node, 0))

    def _orders(self, node: str) -> Iterator[Order]:
        for key, entry in self._view.mirror.entries.items():
            if key.startswith(f"{keys.ORDERS}{node}/"):
                with suppress(Damaged):
                    yield decode(entry.value, Order)

    def _due_at(self, node: str, heartbeat: LastHeartbeat, now: float) -> float:
        detector, lock_timeout = self._view.detector, self._view.config.cluster.lock_timeout
        heard = self._two_hosts.halrm_heard if self._two_hosts and node != self._host.config.name else -inf
        return policy.fence_due_at(
            heartbeat.lock,
            self._request(node, heartbeat.lock),
            devices=self._usable(node),
            worth_fencing=self._is_worth_fencing(node, heartbeat),
            quiet_since=max(detector.quiet_since(heartbeat), heard),
            store_committing=policy.is_store_committing(now, detector.last_commit, lock_timeout),
            orders=self._orders(node),
            now=now,
        )

    def _is_worth_fencing(self, node: str, heartbeat: LastHeartbeat) -> bool:
        returned, two_hosts = self._view.mirror.entries.get(keys.RETURNS + node), self._two_hosts
        if two_hosts is not None and node == self._host.config.name and (self._busy or not two_hosts.is_paired):
            return False  # Stepping down now would cut the other host's fence short, or leave this one to nobody.
        if two_hosts is not None and node != self._host.config.name and two_hosts.why_not_fence(try_disk=False):
            return False  # The mark alone would have that node stop what it runs.
        return policy.is_worth_fencing(
            heartbeat,
            None if returned is None else returned.revision,
            own_host=node == self._host.config.name,
            stepped_down_for=self._stepped_down_for,
            met=two_hosts is not None and two_hosts.has_met(heartbeat.lock.boot),
        )

    def _step_down_for(self, node: str, lock: Lock) -> bool:
        """Steps down if the policy leaves this fence to another manager. Returns whether it did."""
        request, own_host = self._request(node, lock), node == self._host.config.name
        if not policy.should_step_down(
            lock, request, own_host=own_host, devices=self._usable(node), stepped_down_for=self._stepped_down_for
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
        """Marks the lock, uses the devices, and removes the mark once the epoch is over.

        The node takes no new epoch while the mark stands.
        """
        lock, request = heartbeat.lock, self._request(node, heartbeat.lock)
        level, inherited = self._record(node).fence_level if request else None, lock.fence_mark is not None
        marked = replace(lock, fence_mark=heartbeat.entry.revision)
        if inherited or await self._write(node, heartbeat, marked):
            while True:
                await self._use_devices(node, lock.epoch, request, level, inherited=inherited)
                self.tried[node] = max(request, self.tried.get(node, 0))
                self.on_news()
                news = await self._view.changed.until(
                    lambda: self._is_over(node, lock.epoch) or self._request(node, lock),
                    RETRY_FENCE if lock.terms.by_fence else None,  # No promise will end that epoch.
                )
                if not (request := self._request(node, lock)) and news:
                    break
                level, inherited = self._record(node).fence_level if request else None, False
            await self._amend(node, lock.epoch, lambda present: replace(present, fence_mark=None))
        await asyncio.sleep(RETRY)
        self._busy.remove(node)
        self._view.changed.notify()

    def _is_over(self, node: str, epoch: str) -> bool:
        return policy.is_epoch_over(self._view.detector.heartbeats.get(node), epoch)

    async def _use_devices(self, node: str, epoch: str, request: int, level: int | None, *, inherited: bool) -> None:
        """Switches the host off, commits that verdict, and switches it on again if the action is `reboot`.

        Without a device, the mark alone makes the node stop everything, or be reset. `inherited` means that an earlier
        manager began this fence.
        """
        if not (devices := self._usable(node)):
            return
        if node == self._host.config.name:
            if request:
                self._note(node, "the only manager runs on that host, and does not switch itself off")
            return
        heartbeat = self._view.detector.heartbeats.get(node)
        left_off = inherited and heartbeat is not None and policy.may_be_left_off(heartbeat.lock, devices)
        chosen = [each for each in devices if level in (None, each.level)]
        off, switched = await self._power_off(node, epoch, request, chosen)
        verdict = [self._amend(node, epoch, lambda present: replace(present, ended=Ending.FENCED))] if off else []
        # These run at once, because the store may need that very host before it can commit the verdict.
        await asyncio.gather(*verdict, self._power_on(node, devices if left_off else switched))

    async def _power_off(
        self, node: str, epoch: str, request: int, devices: Sequence[FenceDevice]
    ) -> tuple[bool, list[FenceDevice]]:
        """Returns whether a level has confirmed, and which devices were told to switch off.

        A level can take minutes to fail, so the reasons for the fence are looked at again before each.
        """
        switched: list[FenceDevice] = []
        for turn in range(TRIES):
            for level, members in levels_of(self._switch.usable(node, devices)).items():
                if self._is_over(node, epoch) and (turn or not request):
                    return False, switched
                if not request and not self._is_worth_fencing(node, self._view.detector.heartbeats[node]):
                    return False, switched
                if (switched or self._two_hosts) and not await self._is_still_elected():
                    return False, switched
                if self._two_hosts and (why := self._two_hosts.why_not_fence(try_disk=True)):
                    self._note(node, f"it was not used, because {why}")
                    return False, switched
                means = "its fence device" if members[0].place is None else f"level {level} of its fence devices"
                self._log(node, f"{node} is being powered off by {means}", Level.WARNING)
                note_off = self._two_hosts.watch_power() if self._two_hosts else lambda: None
                attempt = await self._switch.power_off(node, members)
                switched += attempt.switched
                self._note_faults(node)
                if attempt.off:
                    note_off()  # The store needs that host until this one has gone alone.
                    return True, switched
            if not self._switch.usable(node, devices):
                break
            await asyncio.sleep(RETRY_DEVICE)
        return False, switched

    async def _power_on(self, node: str, switched: Sequence[FenceDevice]) -> None:
        if await self._switch.power_on(node, switched):
            self._note_faults(node)

    async def _is_still_elected(self) -> bool:
        """Asks the store, because a manager that is cut off does not learn that it has been replaced.

        By then its successor may have finished the fence, and the host may have rejoined.
        """
        with suppress(StoreError):
            return await self._host.store.commit([self._leader_guard], [], 2.0) is not None
        return False

    def _is_test_due(self, node: str, devices: Sequence[FenceDevice], now: float) -> bool:
        last, heartbeat = self._tested.get(node), self._view.detector.heartbeats.get(node)
        return policy.is_test_due(devices, last, heartbeat, being_fenced=node in self._busy, now=now)

    async def _test(self, node: str, devices: Sequence[FenceDevice]) -> None:
        await self._switch.test(node, devices)
        self._note_faults(node)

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

    def _note_faults(self, node: str) -> None:
        """Covers all of the node's devices, so that a level that works does not hide one that does not."""
        self._note(node, self._switch.problem(node, self._configured(node)))

    def _note(self, node: str, problem: str) -> None:
        self.problems[node] = problem
        self.on_news()

    def _log(self, node: str, text: str, level: Level) -> None:
        self._host.log(Event("fencing", text, node=node, level=level))
