"""Reads the store from outside: no fault touches it, and it leaves no trace in the history."""

from collections.abc import Callable, Coroutine, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from hacore.cluster.state import State
from hacore.config.distribution.stored import load_config
from hacore.host.seams import Host
from hacore.records import keys
from hacore.store.base import Batch
from hacore.store.memory import MemoryStore
from hactl.sim.engine.clock import HostClock
from hactl.sim.engine.process import SimProcess
from hactl.sim.engine.scheduler import SimScheduler
from hactl.sim.world.etcd import Etcd
from hactl.sim.world.host import SimHost
from hactl.sim.world.machine import SimMachine

T = TypeVar("T")


class InlineMachine(SimMachine):
    """A machine whose offloaded work takes no simulated time."""

    async def offload(self, work: Callable[[], T]) -> T:
        return work()


def at_once(host: SimHost, work: Callable[[Host], Coroutine[Any, Any, T]]) -> T:
    """Run something on a host in no time, straight on the store's data."""
    scheduler = SimScheduler()
    bugs: list[BaseException] = []
    process = SimProcess(scheduler, HostClock(scheduler), bugs.append)
    seams = replace(
        host.seams(process, "hactl"),
        store=MemoryStore(host.world.etcd.core),
        clock=host.clock,
        machine=InlineMachine(host, process),
    )
    task = process.create_task(work(seams))
    scheduler.run_until(3600)
    process.kill()
    process.unwind()
    if bugs:
        raise bugs[0]
    result: T = task.result()
    return result


class Observer:
    """Keeps a decoded `State` of the store for the judges. It catches up when it is asked, and never writes."""

    def __init__(self, etcd: Etcd, hosts: Mapping[str, SimHost]) -> None:
        self._etcd = etcd
        self._hosts = hosts
        self._state = State()
        self._unread: dict[str, None] = {}
        etcd.core.listeners.append(self._take_note)

    def state(self) -> State:
        state, entries = self._state, self._etcd.core.entries
        unread, self._unread = self._unread, {}
        for key in unread:
            if key.startswith(keys.LIVE):
                state.apply(key, entries.get(key))
        if (head := state.head) and head != state.config_head:
            anywhere = next(iter(self._hosts.values()))
            state.use_config(head, at_once(anywhere, lambda host: load_config(host, head)))
        return state

    def forget(self) -> None:
        """Starts afresh, because the store has been replaced."""
        self._state, self._unread = State(), dict.fromkeys(self._etcd.core.entries)

    def _take_note(self, batch: Batch) -> None:
        for key, _ in batch.changes:
            self._unread[key] = None
