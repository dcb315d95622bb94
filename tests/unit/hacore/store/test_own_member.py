"""The clients of one of two hosts, whose only endpoint is restarted under them."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer, unused_port

from hacore.config.node import NodeConfig, StoreConfig, TwoHostsConfig
from hacore.store import mirror
from hacore.store.base import StoreError
from hacore.store.connect import connect
from hacore.store.etcd.gateway import Gateway


def store_at(port, two_hosts):
    two_hosts = TwoHostsConfig("b", "127.0.0.2:7946") if two_hosts else None
    return connect(NodeConfig("a", StoreConfig((f"http://127.0.0.1:{port}",)), two_hosts=two_hosts))


@pytest.mark.parametrize("two_hosts", [False, True])
async def test_only_they_ride_out_a_refusal_and_ask_again_soon(two_hosts, monkeypatch):
    tries, call = [], Gateway.call
    monkeypatch.setattr(Gateway, "call", lambda *arguments: tries.append(1) or call(*arguments))
    store = store_at(unused_port(), two_hosts)
    with pytest.raises(StoreError, match="connection refused") as caught:
        await store.read("", 60)
    await store.close()
    assert (len(tries) > 1, caught.value.retry_after is not None, "hactl status" in str(caught.value)) == (
        two_hosts,
    ) * 3


async def test_a_mirror_does_not_back_off_from_such_a_store(monkeypatch):
    monkeypatch.setattr(mirror, "FIRST_RETRY", 600)
    reads = asyncio.Queue()

    class Away:
        async def read(self, prefix):
            reads.put_nowait(prefix)
            error = StoreError()
            error.retry_after = 0.001
            raise error

    following = asyncio.create_task(mirror.Mirror(Away(), "", print).run())
    async with asyncio.timeout(60):
        for _ in range(3):
            await reads.get()
    following.cancel()


async def test_a_watch_does_not_go_on_in_another_set_of_data():
    watches = []

    async def read(_):
        return web.json_response({"header": {"cluster_id": 1, "member_id": len(watches) + 1, "revision": 5}})

    async def watch(_):
        watches.append(1)
        return web.Response(text='{"result": {}}\n')

    app = web.Application()
    app.add_routes([web.post("/v3/kv/range", read), web.post("/v3/watch", watch)])
    async with TestServer(app) as server, asyncio.timeout(60):
        store = store_at(server.port, two_hosts=True)
        with pytest.raises(StoreError, match="now runs on a new copy"):
            await anext(store.watch("", 5))
        await store.close()
