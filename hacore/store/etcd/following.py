"""Follows etcd's member list, so that a host still finds the store once the members in its node.toml are replaced.

It works beside the calls and watches, and none of them waits for it.
"""

import asyncio
from contextlib import suppress

from hacore.config.node import NodeConfig
from hacore.host.files import DiskFiles
from hacore.host.seams import Log
from hacore.host.threads import in_thread
from hacore.records.events import Event, Level
from hacore.store.base import StoreError
from hacore.store.etcd import learnt as learning
from hacore.store.etcd import wire
from hacore.store.etcd.client import Client
from hacore.store.etcd.gateway import Failed
from hacore.store.etcd.learnt import Learnt
from hacore.store.etcd.members import call

EVERY = 10.0
SETTLE = 0.5  # A new link often means a failover, which has the processor first.
TIMEOUT = 2.0
DISK_WAIT = 1.0  # A process starts without the file if reading it takes longer, and uses it once it is read.
# At its start, a process waits this long for the configured endpoints before it tries what the file says.
DAEMON_PATIENCE = 1.0
COMMAND_PATIENCE = 0.25


class MemberFollower:
    """Keeps a client's learnt endpoints up to date. A daemon gives its log, and only a daemon writes the file."""

    def __init__(self, client: Client, config: NodeConfig, log: Log | None) -> None:
        self._client = client
        self._endpoints = client.endpoints
        self._config = config
        self._log = log
        self._saved: Learnt | None = None
        self._complained = False
        self._recalled = asyncio.Event()
        self._looked = asyncio.Event()
        self._endpoints.first_patience = DAEMON_PATIENCE if log else COMMAND_PATIENCE

    async def run(self) -> None:
        """No look waits for a write, or a disk that hangs would keep the host on a store that the others have left."""
        await self.recall()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_looking())
            while True:
                await self._looked.wait()
                self._looked.clear()
                await self.write_down()

    async def started(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(DISK_WAIT):
                await self._recalled.wait()

    async def recall(self) -> None:
        self._saved = await in_thread(lambda: learning.load(DiskFiles(), self._config))
        self._endpoints.use(self._saved)
        self._recalled.set()

    async def _keep_looking(self) -> None:
        linked = self._endpoints.linked
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(EVERY):
                    await linked.wait()
                await asyncio.sleep(SETTLE)
            linked.clear()
            with suppress(Failed, StoreError):
                await self.look()

    async def look(self) -> None:
        """Reads the list once, if there is a link. It asks a configured endpoint if one serves, for those outrank."""
        if (current := self._endpoints.current) is None:
            return
        configured, before = self._endpoints.configured, self._endpoints.learnt
        source = current
        if current not in configured:
            source = next(filter(None, await asyncio.gather(*map(self._if_trusted, configured))), current)
        header = await self._endpoints.probe(source, TIMEOUT)  # The list itself is only as new as its member.
        listed = await call(self._client, source, "cluster/member/list", {}, wire.MembersReply, TIMEOUT)
        if listed.header.cluster_id != header.cluster_id:
            return
        known = before.urls if before and before.cluster_id == header.cluster_id else None
        if known is None and not learning.is_direct(configured, [each.client_urls for each in listed.members]):
            self._take(None)
            return
        wanted = learning.candidates(configured, listed.members)
        new = [url for url, member in wanted.items() if (known or {}).get(url) != member]
        answers = await asyncio.gather(*(self._answers(url, header.cluster_id, wanted[url]) for url in new))
        silent = {url for url, answered in zip(new, answers, strict=True) if not answered}
        urls = {url: member for url, member in wanted.items() if url not in silent}
        self._take(learning.updated(before, header, [each.id for each in listed.members], urls))

    async def _if_trusted(self, url: str) -> str | None:
        with suppress(Failed):
            if not await self._endpoints.is_doubtful(url, await self._endpoints.probe(url, TIMEOUT)):
                return url
        return None

    async def _answers(self, url: str, cluster_id: int, member_id: int) -> bool:
        with suppress(Failed):
            header = (await call(self._client, url, "maintenance/status", {}, wire.StatusReply, TIMEOUT)).header
            return (header.cluster_id, header.member_id) == (cluster_id, member_id)
        return False

    def _take(self, learnt: Learnt | None) -> None:
        before = self._endpoints.urls
        self._endpoints.use(learnt)
        if set(before) != set(urls := self._endpoints.urls):
            self._tell(f"By etcd's member list, the store's endpoints are now {', '.join(urls)}.", Level.INFO)
        self._looked.set()

    async def write_down(self) -> None:
        if self._log is None or (learnt := self._endpoints.learnt) == self._saved:
            return
        try:
            await in_thread(lambda: learning.save(DiskFiles(), self._config, learnt))
        except OSError as error:
            if not self._complained:
                self._tell(f"etcd's members cannot be written down for the next start: {error}", Level.WARNING)
            self._complained = True
        else:
            self._saved, self._complained = learnt, False

    def _tell(self, text: str, level: Level) -> None:
        if self._log is not None:
            self._log(Event("store-endpoints", text, node=self._config.name, level=level))
