"""Lists etcd's members, and asks each for its own status. This works even when etcd has no majority."""

import asyncio
import re
from contextlib import suppress
from typing import TypeVar

from hacore.frozen import Frozen
from hacore.store.etcd import wire
from hacore.store.etcd.client import Client
from hacore.store.etcd.endpoints import Causes
from hacore.store.etcd.gateway import Failed, FailureKind

T = TypeVar("T")

DEFAULT_QUOTA = 2 * 1024**3
QUOTA_METRIC = r"(?m)^etcd_server_quota_backend_bytes (\d[\d.]*(?:e\+\d+)?)$"


class MemberStatus(Frozen, frozen=True):
    """What one etcd member says about itself."""

    url: str  # The member answered at this URL.
    version: str
    leader: int | None  # This is the id of the member that it takes for the leader.
    size: int  # This is the size of its database file, which is what the quota limits.
    in_use: int  # Defragmenting would shrink the file to this size.
    quota: int


class Member(Frozen, frozen=True):
    """One entry of etcd's member list, with that member's status and alarms."""

    id: int
    name: str  # The name is empty until the member has first started.
    peer_urls: tuple[str, ...]
    client_urls: tuple[str, ...]
    learner: bool
    status: MemberStatus | None  # This is None if the member did not answer.
    problem: str | None = None  # If it did not answer, this says why.
    alarms: tuple[str, ...] = ()  # Alarms, such as NOSPACE and CORRUPT, are known only while there is a majority.

    @property
    def leads(self) -> bool:
        return self.status is not None and self.status.leader == self.id


async def members(client: Client, timeout: float) -> list[Member]:
    """Returns the members, sorted by name. Each step takes at most `timeout`.

    Raises StoreError if no endpoint answers.
    """
    causes: Causes = {}
    found = dict(
        filter(None, await asyncio.gather(*(_status(client, url, timeout, causes) for url in client.endpoints.urls)))
    )
    if not found:
        raise client.endpoints.unreachable(causes)
    best = min(found.values(), key=lambda status: (not status.leader, status.url != client.endpoints.current))
    try:
        listed = (await call(client, best.url, "cluster/member/list", {}, wire.MembersReply, timeout)).members
    except Failed as failed:
        raise client.endpoints.unreachable({**causes, best.url: str(failed)}) from None
    untried = [url for entry in listed if entry.id not in found for url in entry.client_urls if url not in causes]
    others = dict(filter(None, await asyncio.gather(*(_status(client, url, timeout, causes) for url in untried))))
    alarms = await _alarms(client, best, timeout)
    entries = sorted(listed, key=lambda entry: (entry.name, entry.id))
    return [_member(entry, (others | found).get(entry.id), causes, alarms) for entry in entries]


async def who_answers(client: Client, timeout: float) -> dict[str, int | str]:
    """Maps each endpoint to the id of the member that answers there, or to why none does."""
    causes: Causes = {}
    urls = client.endpoints.urls
    found = await asyncio.gather(*(_status(client, url, timeout, causes) for url in urls))
    return {url: each[0] if each else causes[url] for url, each in zip(urls, found, strict=True)}


async def call(client: Client, url: str, method: str, request: wire.Request, kind: type[T], timeout: float) -> T:
    """Calls one member once, whether it has a leader or not."""
    try:
        async with asyncio.timeout(timeout):
            return await client.gateway.call(url, method, request, kind, leader=False)
    except TimeoutError:
        raise Failed(FailureKind.BUSY, "no answer") from None


def _member(
    entry: wire.MemberEntry, status: MemberStatus | None, causes: Causes, alarms: tuple[wire.Alarm, ...]
) -> Member:
    unknown = "no answer" if entry.client_urls else "it has never started"
    problem = None if status else next((causes[url] for url in entry.client_urls if url in causes), unknown)
    raised = tuple(sorted(alarm.alarm for alarm in alarms if alarm.member == entry.id))
    return Member(entry.id, entry.name, entry.peer_urls, entry.client_urls, entry.learner, status, problem, raised)


async def _status(client: Client, url: str, timeout: float, causes: Causes) -> tuple[int, MemberStatus] | None:
    try:
        reply = await call(client, url, "maintenance/status", {}, wire.StatusReply, timeout)
        if url in client.endpoints.urls:
            client.endpoints.check(url, reply.header)
    except Failed as failed:
        causes[url] = str(failed)
        return None
    quota = await _quota(client, url, timeout)
    status = MemberStatus(url, reply.version, reply.leader or None, reply.db_size, reply.db_size_in_use, quota)
    return reply.header.member_id, status


async def _quota(client: Client, url: str, timeout: float) -> int:
    """Reads the member's quota from its metrics, the only place that has it before etcd 3.6."""
    with suppress(Failed, TimeoutError, ValueError):
        async with asyncio.timeout(timeout):
            if match := re.search(QUOTA_METRIC, await client.gateway.metrics(url)):
                return int(float(match[1])) or DEFAULT_QUOTA
    return DEFAULT_QUOTA


async def _alarms(client: Client, at: MemberStatus, timeout: float) -> tuple[wire.Alarm, ...]:
    if at.leader:
        with suppress(Failed):
            return (
                await call(client, at.url, "maintenance/alarm", {"action": "GET"}, wire.AlarmsReply, timeout)
            ).alarms
    return ()
