"""A command's watch lets its request go first, and still misses nothing."""

import asyncio
import dataclasses

from hacore.records import keys
from hacore.records.codec import encode
from hacore.records.requests import Answer
from hacore.store.base import Put
from hacore.store.etcd import EtcdStore
from hacore.store.etcd.connection import Connection
from hactl.client import late_watch, request
from hactl.client.reading import following
from tests.unit.hacore.store.servers import Etcd
from tests.unit.hactl.commands.running import run


async def test_a_request_needs_only_one_connection_to_etcd(host, monkeypatch):
    monkeypatch.setattr(late_watch, "LONGEST_DELAY", 3600)
    monkeypatch.setattr(request, "USUAL_ANSWER", 0.1)
    sent, send = [], Connection.send
    with Etcd(settings={"heartbeat-interval": 5, "election-timeout": 25}) as etcd:
        await etcd.ready()
        stores = [EtcdStore(etcd.config()) for _ in range(2)]
        assert (await run(dataclasses.replace(host, store=stores[0]), "apply"))[0] == 0
        await stores[0].close()
        monkeypatch.setattr(Connection, "send", lambda *both: (sent.append(both), send(*both)))
        _, text = await run(dataclasses.replace(host, store=stores[1]), "stop", "web", "--timeout", "0")
        await stores[1].close()
    methods = [data.split()[1] for _, data in sent]
    written = methods.index(b"/v3/kv/txn")
    assert "withdrawn" in text and b"/v3/watch" in methods[written:]
    assert len({connection for connection, _ in sent[: written + 1]}) == 1


async def test_a_view_that_nobody_advances_follows_from_its_read(host):
    async with following(host) as view, asyncio.timeout(60):
        revision = await host.store.commit([], [Put(keys.ANSWERS + "early", encode(Answer(True, "ok")))])
        await view.mirror.reach(revision)
        assert "early" in view.state.answers
