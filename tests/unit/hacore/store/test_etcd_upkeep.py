"""Compaction, and a real quota."""

import asyncio
import os
from contextlib import aclosing, suppress

import pytest

from hacore.store.base import DeletePrefix, Put, StoreError, StoreFull, get
from hacore.store.etcd import upkeep, wire
from tests.unit.hacore.store.servers import PATIENCE, Etcd, persist

SMALL = {"quota-backend-bytes": 4 * 1024**2, "backend-batch-limit": 1}
LUMP = 50_000


async def fill(store, key):
    """Writes until etcd raises its NOSPACE alarm."""
    with pytest.raises(StoreFull, match="NOSPACE"):
        for n in range(2000):
            await store.commit([], [Put(key.format(n), os.urandom(LUMP))], PATIENCE)


async def crowd(store):
    while min(m.status.size / m.status.quota for m in await store.members(PATIENCE) if m.status) < upkeep.CROWDED:
        await store.commit([], [Put("k", os.urandom(LUMP))], PATIENCE)


async def tend_until(store, words):
    said = []
    async with asyncio.timeout(PATIENCE):
        while not any(words in sentence for sentence in said):
            said += await store.tend()
    return said


async def test_old_history_is_compacted_unless_etcd_saw_to_it(client, monkeypatch):
    monkeypatch.setattr(upkeep, "KEEP", 5)
    monkeypatch.setattr(upkeep, "SLACK", 10)

    async def beat(count):
        return [await store.commit([], [Put("k", b"")], PATIENCE) for _ in range(count)][-1]

    async def reaches_back_to(revision):
        with suppress(StoreError):
            async with aclosing(store.watch("", revision)) as watch:
                return bool(await anext(watch))
        return False

    with Etcd() as etcd:
        await etcd.ready()
        store = client(etcd.config())
        first = await beat(30)
        assert await store.tend() == []
        assert (await reaches_back_to(first - 6), await reaches_back_to(first - 5)) == (False, True)
        second = await beat(30)
        await store.tend()
        third = await beat(30)
        await store.tend()  # keeps all since the last round
        assert (await reaches_back_to(second - 1), await reaches_back_to(second)) == (False, True)
        await store.client.ask("kv/compaction", {"revision": third - 12}, wire.Reply, PATIENCE)
        await store.tend()
        assert await reaches_back_to(third - 12)


async def test_a_nospace_alarm_is_healed(client):
    with Etcd(3, settings=SMALL) as etcd:
        await etcd.ready()
        store = client(etcd.config())
        await store.commit([], [Put("kept", b"v")], PATIENCE)
        await fill(store, "k")
        assert any("NOSPACE" in member.alarms for member in await store.members(PATIENCE))
        said = await tend_until(store, "Cleared")
        assert any("Defragmented etcd member" in sentence for sentence in said)
        assert await store.commit([], [Put("k", b"")], PATIENCE)
        assert (await get(store, "kept")).value == b"v"
        assert await store.tend() == []


async def test_a_store_full_of_live_keys_is_reported_once_and_healed_when_they_go(client):
    with Etcd(settings=SMALL) as etcd:
        await etcd.ready()
        store = client(etcd.config())
        await fill(store, "live/{}")
        etcd.kill(0)
        etcd.settings = SMALL | {"quota-backend-bytes": 1024**2}
        etcd.start(0)
        await etcd.ready()
        assert "Raise etcd's quota-backend-bytes" in (await tend_until(store, "takes no writes"))[-1]
        assert await store.tend() == []
        assert await store.commit([], [DeletePrefix("live/")], PATIENCE)
        await tend_until(store, "Cleared")
        assert await store.commit([], [Put("k", b"")], PATIENCE)


async def test_a_filling_store_is_defragmented_but_not_while_the_majority_needs_every_member(client):
    with Etcd(3, settings=SMALL) as etcd:
        await etcd.ready()
        store = client(etcd.config())
        await crowd(store)
        etcd.kill(2)
        await persist(store.commit, [], [Put("k", b"")])
        assert not any("Defragmented" in sentence for sentence in await tend_until(store, "bring back m2"))
        etcd.start(2)
        await etcd.ready()
        async with asyncio.timeout(PATIENCE):
            while any(m.status.size > upkeep.CROWDED * m.status.quota for m in await store.members(PATIENCE)):
                await persist(store.commit, [], [Put("k", b"")])
                await store.tend()
        assert not any(member.alarms for member in await store.members(PATIENCE))
