"""The gateway's habits, and what an operator reads when it is set up wrongly."""

import asyncio
import re
from contextlib import aclosing

import pytest
from msgspec.structs import replace

from hacore.store.base import AtRevision, Delete, Put, StoreError, get
from hacore.store.etcd import wire
from hacore.store.etcd.client import EtcdRefused
from tests.lab.certificates import Authority
from tests.unit.hacore.store.servers import PATIENCE, Etcd, changes_until, persist


@pytest.fixture(scope="module")
def shared():
    with Etcd(tls=True) as server:
        yield server


@pytest.fixture
async def etcd(shared):
    await shared.ready()
    return shared


async def compact(store, revision):
    await store.client.ask("kv/compaction", {"revision": revision, "physical": True}, wire.Reply, PATIENCE)


async def test_a_watch_from_before_a_compaction_fails_and_a_running_one_goes_on(etcd, client):
    store = client(etcd.config())
    start = await store.commit([], [Put("c/1", b"")])
    async with aclosing(store.watch("c/", start - 1)) as running:
        await anext(running)
        await store.commit([], [Put("other", b"")])
        await compact(store, await store.commit([], [Put("other", b"")]))
        with pytest.raises(StoreError, match="compacted"):
            await asyncio.wait_for(anext(store.watch("c/", start)), PATIENCE)
        await store.commit([], [Put("c/2", b"")])
        assert await changes_until(running, "c/2")


async def test_a_delete_at_the_compacted_revision_is_never_silently_lost(etcd, client):
    store = client(etcd.config())
    start = await store.commit([], [Put("d/1", b"")])
    await compact(store, await store.commit([], [Delete("d/1")]))
    await store.commit([], [Put("d/2", b"")])
    with pytest.raises(StoreError, match="compacted"):
        await anext(store.watch("d/", start))


async def test_a_watch_takes_messages_of_many_megabytes(etcd, client):
    store = client(etcd.config())
    start = (await store.read("big/")).revision
    for n in range(6):
        await store.commit([], [Put(f"big/{n}", bytes([n]) * 900_000)], PATIENCE)
    async with aclosing(store.watch("big/", start)) as watch:
        values = [entry.value for _, entry in await changes_until(watch, "big/5")]
    assert values == [bytes([n]) * 900_000 for n in range(6)]


async def test_etcds_own_refusal_is_passed_on_and_keeps_the_endpoint(etcd, client):
    store = client(etcd.config())
    twice = wire.transaction("/", [], [Put("k", b"1"), Put("k", b"2")])
    with pytest.raises(EtcdRefused, match="refused: duplicate key"):
        await store.client.send("kv/txn", twice, wire.TxnReply, PATIENCE)
    assert store.client.endpoints.current == etcd.urls[0]


async def test_a_commit_whose_answer_is_lost_takes_effect_once(client):
    with Etcd() as etcd:
        await etcd.ready()

        async def relay(reader, writer):
            from_etcd, to_etcd = await asyncio.open_connection(etcd.address, 12379)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"Content-Length: (\d+)", head)[1]))
            to_etcd.write(head[:-2] + b"Connection: close\r\n\r\n" + body)
            answer = await from_etcd.read()
            if b"/kv/txn" not in head:
                writer.write(answer)
            writer.close()
            to_etcd.close()

        async with await asyncio.start_server(relay, etcd.address, 12000):
            store = client(replace(etcd.config(), endpoints=(f"http://{etcd.address}:12000",)))
            with pytest.raises(StoreError, match="closed the connection"):
                await store.commit([], [Put("k", b"v")], PATIENCE)
            assert await store.read("", PATIENCE) == (2, {"k": (b"v", 2)})


async def test_a_wiped_store_ends_watches(client, monkeypatch):
    monkeypatch.setattr("hacore.store.etcd.watch.RESUME_TIMEOUT", PATIENCE)
    with Etcd() as etcd:
        store = client(etcd.config())
        await persist(store.commit, [AtRevision("k", 0)], [Put("k", b"")])
        first, second = store.watch("", 1), store.watch("", 1)
        await anext(first), await anext(second)
        etcd.wipe(0)
        etcd.settings["initial-cluster-token"] = "another"
        etcd.start(0)
        await etcd.ready()
        with pytest.raises(StoreError, match="went back from revision 2 to 1"):
            await anext(first)
        await store.commit([], [Put("new", b"")])
        with pytest.raises(StoreError, match="another etcd cluster"):
            await anext(second)


async def test_mistakes_in_tls_are_named(etcd, client, tmp_path):
    good, stranger = etcd.config(), Authority(tmp_path / "stranger")
    cert, key = map(str, stranger.issue("client", etcd.address))
    mistakes = [
        (replace(good, ca=str(stranger.path)), "its certificate is not trusted"),
        (replace(good, cert=cert, key=key), "TLS: |connection"),
        (replace(good, cert=None, key=None), "TLS: |connection"),
        (replace(good, ca=str(tmp_path / "none.pem")), r"store\.ca \(.*none.pem\): no such file"),
        (replace(good, key=key), r"store\.key \(.*client.key\): TLS: key values mismatch"),
        (replace(good, endpoints=(etcd.urls[0].replace("https", "http"),)), "closed the connection|reset|HTTP 400"),
    ]
    for config, cause in mistakes:
        with pytest.raises(StoreError, match=f"^cannot reach etcd.*({cause})") as error:
            await client(config).read("", PATIENCE)
        assert "\n" not in str(error.value)


async def test_a_common_name_is_explained_when_etcds_own_auth_is_on(client):
    with Etcd(tls=True) as etcd:
        store = client(etcd.config())
        await persist(get, store, "k")
        for method, request in [
            ("auth/user/add", {"name": "root", "options": {"no_password": True}}),
            ("auth/user/grant", {"user": "root", "role": "root"}),
            ("auth/enable", {}),
        ]:
            await store.client.send(method, request, dict, PATIENCE)
        with pytest.raises(StoreError, match=r"refuses a store\.cert that has a CommonName"):
            await client(etcd.config(common_name=True)).read("", PATIENCE)


async def test_a_missing_gateway_is_explained(client):
    with Etcd(settings={"enable-grpc-gateway": False}) as etcd:
        store = client(etcd.config())
        async with asyncio.timeout(PATIENCE):
            while True:
                with pytest.raises(StoreError) as error:
                    await store.read("")
                if "set enable-grpc-gateway: true" in str(error.value):
                    break
