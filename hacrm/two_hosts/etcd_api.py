"""Asks this host's etcd member about its list of members, and changes that list."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TypeVar

from hacore.config.node import StoreConfig
from hacore.store.base import StoreError
from hacore.store.etcd import wire
from hacore.store.etcd.gateway import Failed, FailureKind, Gateway
from hacrm.two_hosts.etcd_unit import SEE_LOG
from hacrm.two_hosts.seams import MemberError

T = TypeVar("T")

TIMEOUT = 5.0
FIRST_LOOK, LAST_LOOK = 0.005, 0.1


class AddReply(wire.Reply, frozen=True):
    member: wire.MemberEntry


class MemberApi:
    """One conversation with the member. Its methods raise Failed, which `conversation` puts into words."""

    def __init__(self, gateway: Gateway, url: str) -> None:
        self._gateway = gateway
        self._url = url

    async def others(self, timeout: float = TIMEOUT) -> list[wire.MemberEntry]:
        reply = await self._call("cluster/member/list", {}, wire.MembersReply, timeout, leader=False)
        return [entry for entry in reply.members if entry.id != reply.header.member_id]

    async def add_learner(self, peer_url: str) -> int:
        return (await self._call("cluster/member/add", {"peerURLs": [peer_url], "isLearner": True}, AddReply)).member.id

    async def remove(self, member: int) -> None:
        try:
            await self._call("cluster/member/remove", {"ID": str(member)}, wire.Reply)
        except Failed as failed:
            if "member not found" not in str(failed):
                raise

    async def promote(self, member: int) -> bool:
        try:
            await self._call("cluster/member/promote", {"ID": str(member)}, wire.Reply)
        except Failed as failed:
            if "in sync with leader" in str(failed):
                return False
            if not str(failed).endswith("can only promote a learner member"):  # An earlier call has promoted it.
                raise
        # etcd promotes a learner that has nine tenths of the log. Listing the alarms changes nothing, but takes an
        # entry in the log, so its answer shows that the new voter has all earlier entries on its disk.
        await self._call("maintenance/alarm", {"action": "GET"}, wire.AlarmsReply)
        return True

    async def read(self, timeout: float = TIMEOUT) -> None:
        """Makes a linearizable read, which needs a leader and a majority."""
        await self._call("kv/range", {"key": b"/hacrm/", "count_only": True}, wire.Reply, timeout)

    async def until_serving(self, timeout: float) -> None:
        """etcd accepts a connection soon after its start, and answers on it as soon as it has a leader."""
        clock = asyncio.get_running_loop().time
        began = clock()
        while True:
            try:
                return await self.read(began + timeout - clock())
            except Failed:
                pause = min(max((clock() - began) / 20, FIRST_LOOK), LAST_LOOK)
                if clock() + 2 * pause >= began + timeout:
                    raise
            await asyncio.sleep(pause)

    async def _call(
        self, method: str, request: wire.Request, kind: type[T], timeout: float = TIMEOUT, leader: bool = True
    ) -> T:
        try:
            async with asyncio.timeout(timeout):
                return await self._gateway.call(self._url, method, request, kind, leader=leader)
        except TimeoutError:
            raise Failed(FailureKind.BUSY, "no answer") from None


@asynccontextmanager
async def conversation(config: StoreConfig, purpose: str) -> AsyncIterator[MemberApi]:
    """Each has its own connections, since one that was kept may lead to an etcd that has been killed since."""
    gateway, url = Gateway(config), config.endpoints[0].rstrip("/")
    try:
        yield MemberApi(gateway, url)
    except Failed as failed:
        raise MemberError(f"etcd at {url} could not {purpose}: {failed}; {SEE_LOG}") from None
    except StoreError as error:
        raise MemberError(str(error)) from None
    finally:
        await gateway.close()
