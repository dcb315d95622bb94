"""A watch that goes on at another endpoint when its own is lost, for as long as that leaves no gap."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from hacore.store.base import Batch, Entry, StoreError, check_resumable
from hacore.store.etcd import wire
from hacore.store.etcd.client import PAUSE, Client, refusal
from hacore.store.etcd.endpoints import Causes, EndpointState
from hacore.store.etcd.gateway import Failed, FailureKind

RESUME_TIMEOUT = 3.0  # This is longer than an election at etcd's default timings.


class Watch:
    """One watch on a prefix. It delivers each change once and in order, or raises StoreError if it cannot."""

    def __init__(self, client: Client, prefix: str, after: int) -> None:
        self._client = client
        self._endpoints = client.endpoints
        self._prefix = prefix
        self._after = after
        self._newest = after  # The store is known to have reached this revision.
        self._cluster_id: int | None = None
        self._member_id: int | None = None

    async def batches(self) -> AsyncGenerator[Batch, None]:
        while True:
            link, stream = await self._resume()
            try:
                async with aclosing(stream):
                    while True:
                        async with self._endpoints.while_alive(link):
                            reply = await anext(stream)
                        if batch := self._take(link, reply):
                            yield batch
            except Failed as failed:
                await self._move_on(link, failed)

    async def _resume(self) -> tuple[EndpointState, AsyncGenerator[wire.WatchReply, None]]:
        causes: Causes = {}
        try:
            async with asyncio.timeout(RESUME_TIMEOUT):
                while True:
                    link = await self._endpoints.link(causes)
                    causes[link.url] = "no answer"
                    try:
                        return link, await self._create(link)
                    except Failed as failed:
                        causes[link.url] = str(failed)
                        await self._move_on(link, failed)
        except TimeoutError:
            raise self._endpoints.unreachable(causes) from None

    async def _create(self, link: EndpointState) -> AsyncGenerator[wire.WatchReply, None]:
        # From the revision that we already have, not the next: if the next is where the history was compacted, etcd
        # 3.4.23 accepts the watch but leaves out that revision's deletes.
        create = {**wire.span(self._client.root, self._prefix), "start_revision": str(max(self._after, 1))}
        stream = self._client.gateway.stream(link.url, {"create_request": create})
        try:
            async with self._endpoints.while_alive(link):
                self._check_continuity(await self._endpoints.probe(link.url))
                self._take(link, await anext(stream))  # says only that the watch was created, or why not
        except BaseException:
            await stream.aclose()
            raise
        return stream

    def _check_continuity(self, header: wire.Header) -> None:
        """Raises StoreError if the store has gone back or been replaced.

        etcd itself would accept a watch from a revision that it has not reached, and stay silent until it got there.
        """
        check_resumable(self._newest, 0, header.revision)
        if self._cluster_id not in (None, header.cluster_id):
            raise StoreError("the store was replaced: its endpoints now belong to another etcd cluster")
        if self._endpoints.own_member and self._member_id not in (None, header.member_id):
            raise StoreError("this host's etcd member now runs on a new copy of the other host's data")
        self._cluster_id, self._member_id, self._newest = header.cluster_id, header.member_id, header.revision

    def _take(self, link: EndpointState, reply: wire.WatchReply) -> Batch | None:
        """Returns the message's new changes, if any. They are whole commits, since we do not ask for fragments."""
        if reply.compact_revision:
            raise StoreError(f"the store's history after revision {self._after} was compacted")
        if reply.canceled:  # the stream would stay open
            raise StoreError(f"etcd at {link.url} cancelled a watch: {reply.cancel_reason or 'no reason given'}")
        events = [event for event in reply.events if event.kv.mod_revision > self._after]
        if not events:
            return None
        self._after = events[-1].kv.mod_revision
        self._newest = max(self._newest, self._after)
        root = self._client.root
        return Batch(self._after, [(wire.relative(root, event.kv.key), _entry(event)) for event in events])

    async def _move_on(self, link: EndpointState, failed: Failed) -> None:
        if failed.failure is FailureKind.REFUSED:
            raise refusal(link.url, failed) from None
        self._endpoints.drop(link, str(failed))
        await asyncio.sleep(PAUSE)


def _entry(event: wire.WatchChange) -> Entry | None:
    return None if event.type == "DELETE" else Entry(event.kv.value, event.kv.mod_revision)
