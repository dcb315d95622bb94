"""The real etcd member of one of two hosts."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar
from urllib.parse import urlsplit

from hacore.host.seams import Host
from hacrm.two_hosts.etcd_unit import SEE_LOG, EtcdUnit
from hacrm.two_hosts.seams import MemberError, OtherMember

T = TypeVar("T")

DISK_TIMEOUT = 60.0
START_TIMEOUT = 30.0
GLANCE = 0.25  # A member that takes longer to show that it is alone already is forced again, which does no harm.


class EtcdMember:
    """The real `Member`. The calls that start, stop or change it take turns."""

    def __init__(self, host: Host) -> None:
        # Other clusters do not pay for loading these.
        from hacrm.two_hosts.etcd_api import conversation
        from hacrm.two_hosts.etcd_data import DataSets

        config, two_hosts = host.config, host.config.two_hosts
        assert two_hosts is not None
        own_url, self._other_url = peer_urls(config.store.endpoints[0], two_hosts.address)
        self._own_entry = f"{config.name}={own_url}"
        self._machine = host.machine
        self._root = two_hosts.etcd_data
        self._sets = DataSets(two_hosts.etcd_data)
        self._unit = EtcdUnit(host.files, config.run_dir, f"{self._own_entry},{two_hosts.other}={self._other_url}")
        self._asking = partial(conversation, config.store)
        self._turn = asyncio.Lock()

    async def has_data(self, data: str) -> bool:
        return await self._on_disk(partial(self._sets.exists, data))

    async def check(self, data: str) -> None:
        await self._on_disk(partial(self._sets.check, data))

    async def start(self, data: str) -> bool:
        folder = self._sets.folder(data)
        async with self._turn:
            if self._unit.settle() == folder and await self._unit.is_running():
                return False
            await self._unit.stop()
            await self._on_disk(partial(self._sets.clear_unfinished, data))
            await self._unit.start(folder)
            return True

    async def found(self, data: str) -> None:
        async with self._turn:
            self._unit.settle()
            if not await self.has_data(data):
                await self._unit.stop()
                await self._on_disk(partial(self._sets.clear_unfinished, data))
            # An earlier founding may have saved its first entry just before that stop.
            if await self.has_data(data):
                await self._go_alone(data)
            else:
                await self._unit.found(self._sets.folder(data), self._own_entry, f"hacrm-{self._machine.new_id()}")
                await self._until_alone()

    async def go_alone(self, data: str) -> None:
        async with self._turn:
            await self._go_alone(data)

    async def stop(self) -> None:
        async with self._turn:
            try:
                self._unit.settle()
            finally:
                await self._unit.stop()

    async def discard(self, keep: set[str]) -> None:
        async with self._turn:
            in_use = self._unit.settle()
            surplus = await self._on_disk(partial(self._sets.surplus, keep))
            if in_use in [self._sets.folder(name) for name in surplus]:
                await self._unit.stop()
            await self._on_disk(partial(self._sets.delete, surplus))

    async def others(self) -> list[OtherMember]:
        async with self._asking("list its members") as api:
            return [OtherMember(e.id, e.learner, self._other_url not in e.peer_urls) for e in await api.others()]

    async def add_learner(self) -> int:
        async with self._turn:
            await self._prepare_for_two()
            async with self._asking("add the other host as a learner") as api:
                return await api.add_learner(self._other_url)

    async def remove(self, member: int) -> None:
        async with self._asking(f"remove its member {member:x}") as api:
            await api.remove(member)

    async def promote(self, member: int) -> bool:
        async with self._turn:
            await self._prepare_for_two()
            async with self._asking("give the other host a vote") as api:
                return await api.promote(member)

    async def _go_alone(self, data: str) -> None:
        folder = self._sets.folder(data)
        if self._unit.settle() == folder and await self._is_alone():
            return
        await self.check(data)  # A member that cannot be forced is left running.
        await self._unit.stop()
        await self._on_disk(partial(self._sets.commit_all, data))
        await self._unit.force(folder)
        await self._until_alone()

    async def _is_alone(self) -> bool:
        with suppress(MemberError):
            async with self._asking("list its members") as api:
                if not await api.others(GLANCE):
                    await api.read(GLANCE)
                    return True
        return False

    async def _until_alone(self) -> None:
        async with self._asking("become the only member") as api:
            await api.until_serving(START_TIMEOUT)
            for other in await api.others():
                if not other.learner:
                    raise MemberError(f"etcd has kept its member {other.id:x}, though it was to drop it; {SEE_LOG}")
                await api.remove(other.id)  # A forced start overlooks a learner that is listed in etcd's snapshot.

    async def _prepare_for_two(self) -> None:
        """Restarts a member that still has the short election timeout of its forced start."""
        folder = self._unit.settle()
        if folder is not None and self._unit.is_hurried():
            await self._unit.stop()
            await self._unit.start(folder)
            async with self._asking("start again") as api:
                await api.until_serving(START_TIMEOUT)

    async def _on_disk(self, work: Callable[[], T]) -> T:
        try:
            async with asyncio.timeout(DISK_TIMEOUT):
                return await self._machine.offload(work)
        except TimeoutError:
            raise MemberError(f"{self._root} does not answer; check its disk") from None


def peer_urls(endpoint: str, other_address: str) -> tuple[str, str]:
    """Returns the URLs at which this host's member and the other one's talk to each other."""
    own = urlsplit(endpoint)
    port = (own.port or (443 if own.scheme == "https" else 80)) + 1

    def url(host: str | None) -> str:
        return f"{own.scheme}://[{host}]:{port}" if ":" in (host or "") else f"{own.scheme}://{host}:{port}"

    return url(own.hostname), url(urlsplit(f"//{other_address}").hostname)
