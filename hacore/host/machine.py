"""The real machine."""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import TypeVar

from hacore.config.node import NodeConfig
from hacore.host import network, systemd
from hacore.host.seams import Hardware
from hacore.host.threads import in_thread
from hacore.records.locks import Leaving
from hacore.records.nodes import Use

T = TypeVar("T")

LOOKUP_WAIT = 1.0
BOOT_ID = "/proc/sys/kernel/random/boot_id"


class LinuxMachine:
    """The real `Machine`. It remembers the MAC address once found, and the CPU times of the last `use`."""

    def __init__(self, config: NodeConfig, endpoints: Sequence[str] = ()) -> None:
        """`endpoints` include the learnt ones, since the configured names may no longer resolve."""
        self._mac = config.mac
        self._store_hosts = network.hosts_of(endpoints or config.store.endpoints)
        self._notifier = systemd.Notifier()
        self.caveat = ""  # This is appended to every status line that systemd is given.
        self._cpu_times = (0.0, 0.0)  # These are the busy and total times. The first mean is the one since boot.

    async def look_up_store(self) -> None:
        """Resolve the store's names ahead of time, so that `facts` never waits for DNS."""
        if not all(map(network.address_of, self._store_hosts)):
            with suppress(TimeoutError):
                async with asyncio.timeout(LOOKUP_WAIT):
                    self._store_hosts = await self.offload(lambda: network.resolve(self._store_hosts))

    def new_id(self) -> str:
        return os.urandom(6).hex()

    def boot_id(self) -> str:
        return boot_id()

    def facts(self) -> Hardware:
        self._mac = self._mac or network.mac_towards(self._store_hosts)
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        address = network.address_towards(self._store_hosts)
        loopback = f"{boot_id()} {network.namespace()}" if network.is_loopback(address) else ""
        return Hardware(float(os.cpu_count() or 1), memory, self._mac, address, loopback)

    def use(self) -> Use:
        import psutil

        times, memory = psutil.cpu_times(), psutil.virtual_memory()
        total = sum(times) - times.guest - times.guest_nice  # guests' time is in `user` too
        busy = total - times.idle - times.iowait
        (busy_before, total_before), self._cpu_times = self._cpu_times, (busy, total)
        share = (busy - busy_before) / (total - total_before) if total > total_before else 0.0
        return Use(cpu=min(max(share, 0.0), 1.0) * (os.cpu_count() or 1), memory=memory.total - memory.available)

    async def leaving(self) -> Leaving:
        return await self.offload(systemd.why_leaving)

    def announce(self, status: str) -> None:
        self._notifier.announce(f"{status}; {self.caveat}" if self.caveat else status)

    async def offload(self, work: Callable[[], T]) -> T:
        return await in_thread(work)


@cache
def boot_id() -> str:
    """Returns the boot id as process 1 sees it, so that all of a host's daemons agree.

    A unit's sandbox may mount a new /proc, which hides a container's own id. Only root may look past that.
    """
    as_init_sees_it = f"/proc/1/root{BOOT_ID}"
    with open(as_init_sees_it if os.access(as_init_sees_it, os.R_OK) else BOOT_ID) as file:
        return file.read().strip()
