"""The store's interface over etcd."""

import asyncio
from collections.abc import AsyncGenerator, Sequence

from hacore.config.node import NodeConfig, StoreConfig
from hacore.host.seams import Log
from hacore.store import limits
from hacore.store.base import Batch, Entry, Guard, StoreSnapshot, Write
from hacore.store.etcd import wire
from hacore.store.etcd.client import Client, EtcdRefused
from hacore.store.etcd.following import MemberFollower
from hacore.store.etcd.members import Member, members
from hacore.store.etcd.upkeep import Upkeep
from hacore.store.etcd.watch import Watch


class EtcdStore:
    """The `Store` of one cluster, which keeps its keys under /hacrm/CLUSTER/ in etcd."""

    def __init__(self, config: StoreConfig, cluster: str = "default", *, own_member: bool = False) -> None:
        """`own_member` says that the only endpoint is the member of one of two hosts, which `hacrm` restarts."""
        self.client = Client(config, cluster, own_member)
        self._root = self.client.root
        self._upkeep = Upkeep(self.client)
        self._following: asyncio.Task[None] | None = None

    async def follow_members(self, config: NodeConfig, log: Log | None) -> None:
        """Uses the members that node.toml does not list too, from now on. Each of two hosts keeps to its own."""
        if not self.client.endpoints.own_member:
            follower = MemberFollower(self.client, config, log)
            self._following = asyncio.create_task(follower.run())
            await follower.started()

    async def read(self, prefix: str, timeout: float = 5.0) -> StoreSnapshot:
        reply = await self.client.ask("kv/range", wire.span(self._root, prefix), wire.RangeReply, timeout)
        entries = {wire.relative(self._root, kv.key): Entry(kv.value, kv.mod_revision) for kv in reply.kvs}
        return StoreSnapshot(reply.header.revision, entries)

    async def commit(self, guards: Sequence[Guard], writes: Sequence[Write], timeout: float = 5.0) -> int | None:
        limits.check(guards, writes)
        reply = await self.client.send("kv/txn", wire.transaction(self._root, guards, writes), wire.TxnReply, timeout)
        return reply.header.revision if reply.succeeded else None

    def watch(self, prefix: str, after: int) -> AsyncGenerator[Batch, None]:
        return Watch(self.client, prefix, after).batches()

    async def tend(self) -> list[str]:
        return await self._upkeep.tend()

    async def close(self) -> None:
        if self._following is not None:
            self._following.cancel()
            await asyncio.wait([self._following])
        await self.client.close()

    async def members(self, timeout: float = 2.0) -> list[Member]:
        """Returns the members by name, with their status and alarms. Raises StoreError if no endpoint answers."""
        return await members(self.client, timeout)

    async def remove_member(self, member_id: int, timeout: float = 5.0) -> None:
        """Does nothing if there is no such member. etcd refuses if the rest would not be a healthy majority."""
        try:
            await self.client.ask("cluster/member/remove", {"ID": str(member_id)}, wire.Reply, timeout)
        except EtcdRefused as error:
            if "member not found" not in str(error):
                raise
