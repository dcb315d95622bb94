"""Calls the etcd cluster as a whole, and decides which calls may be retried at another endpoint."""

import asyncio
from typing import TypeVar

from hacore.config.node import StoreConfig
from hacore.store.base import StoreError, StoreFull
from hacore.store.etcd import wire
from hacore.store.etcd.endpoints import Causes, Endpoints
from hacore.store.etcd.gateway import Failed, FailureKind, Gateway

T = TypeVar("T")

PAUSE = 0.02  # This pause between tries avoids a busy loop if an endpoint answers probes but fails every call.


class EtcdRefused(StoreError):
    """etcd answered, and said no."""


class Client:
    """One process's connection to etcd. All of its calls and watches share one gateway and one choice of endpoint."""

    def __init__(self, config: StoreConfig, cluster: str, own_member: bool = False) -> None:
        self.root = f"/hacrm/{cluster}/"
        self.gateway = Gateway(config)
        self.endpoints = Endpoints(self.gateway, config.endpoints, self.root, own_member)

    async def ask(self, method: str, request: wire.Request, kind: type[T], timeout: float) -> T:
        """Makes a call that is safe to repeat. It moves on from an endpoint that fails or falls silent."""
        return await self._call(method, request, kind, timeout, once=False)

    async def send(self, method: str, request: wire.Request, kind: type[T], timeout: float) -> T:
        """Makes a call that must not be repeated, because it may take effect even though it fails.

        Another endpoint is tried only if no connection was made.
        """
        return await self._call(method, request, kind, timeout, once=True)

    async def close(self) -> None:
        await self.endpoints.close()
        await self.gateway.close()

    async def _call(self, method: str, request: wire.Request, kind: type[T], timeout: float, once: bool) -> T:
        causes: Causes = {}
        try:
            async with asyncio.timeout(timeout):
                while True:
                    link = await self.endpoints.link(causes)
                    causes[link.url] = "no answer"
                    try:
                        if once:
                            reply = await self.gateway.call(link.url, method, request, kind)
                            link.answered = asyncio.get_running_loop().time()
                            return reply
                        async with self.endpoints.while_alive(link):
                            return await self.gateway.call(link.url, method, request, kind)
                    except asyncio.CancelledError:
                        self.endpoints.drop(link, "no answer")
                        raise
                    except Failed as failed:
                        if failed.failure is FailureKind.REFUSED:
                            raise refusal(link.url, failed) from None
                        causes[link.url] = str(failed)
                        self.endpoints.drop(link, str(failed))
                        if once and failed.failure is not FailureKind.UNSENT:
                            break
                    await asyncio.sleep(PAUSE)
        except TimeoutError:
            pass
        raise self.endpoints.unreachable(causes)


def refusal(url: str, failed: Failed) -> StoreError:
    if "database space exceeded" in str(failed):  # its code is shared with "too many requests"
        return StoreFull(f"etcd at {url} is over its quota (NOSPACE), and takes no writes")
    return EtcdRefused(f"etcd at {url} refused: {failed}")
