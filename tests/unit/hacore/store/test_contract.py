"""What every back end promises."""

import asyncio
import random
import uuid
from contextlib import aclosing

import pytest

from hacore.config.node import NodeConfig, StoreConfig
from hacore.store.base import (
    MAX_BYTES,
    MAX_OPERATIONS,
    AtRevision,
    Delete,
    DeletePrefix,
    Entry,
    HasValue,
    NotBefore,
    Put,
    StoreError,
    get,
)
from hacore.store.connect import connect
from hacore.store.limits import BadCommit
from hacore.store.memory import Core, MemoryStore
from hacore.store.mirror import Mirror
from tests.unit.hacore.store.servers import PATIENCE, Etcd, changes_until


@pytest.fixture(scope="module")
def etcd():
    with Etcd(tls=True) as server:
        yield server


@pytest.fixture(params=["memory", "sqlite", "etcd"])
async def open_store(request, tmp_path):
    """Each call gives another client of one fresh store."""
    core, cluster, opened = {}, uuid.uuid4().hex, []
    config = StoreConfig(path=str(tmp_path / "store.db"))
    if request.param == "etcd":
        server = request.getfixturevalue("etcd")
        await server.ready()
        config = server.config()

    def open_one(suffix=""):
        if request.param == "memory":
            opened.append(MemoryStore(core.setdefault(suffix, Core())))
        else:
            opened.append(connect(NodeConfig("node1", config, cluster=cluster + suffix)))
        return opened[-1]

    yield open_one
    for store in opened:
        await store.close()


@pytest.fixture
def store(open_store):
    return open_store()


async def test_a_read_gives_its_prefix_in_order_with_revisions(store):
    first = await store.commit([], [Put("a/2", b"two"), Put("a/1", b""), Put("a0", b"x"), Put("a", b"y")])
    second = await store.commit([], [Put("a/é %_", bytes(range(256)))])
    snapshot = await store.read("a/")
    assert (second, snapshot.revision) == (first + 1, second)
    assert list(snapshot.entries.items()) == [
        ("a/1", Entry(b"", first)),
        ("a/2", Entry(b"two", first)),
        ("a/é %_", Entry(bytes(range(256)), second)),
    ]
    assert len((await store.read("")).entries) == 5
    assert await get(store, "a/") is None


async def test_putting_the_same_value_makes_a_new_revision(store):
    first = await store.commit([], [Put("k", b"v")])
    await store.commit([], [Put("k", b"v")])
    assert await get(store, "k") == Entry(b"v", first + 1)


async def test_a_commit_that_changes_nothing_makes_no_revision(store):
    revision = await store.commit([], [Put("k", b"v")])
    assert await store.commit([AtRevision("k", revision)], []) == revision
    assert await store.commit([], [Delete("absent"), DeletePrefix("none/")]) == revision


async def test_every_guard_can_hold_and_can_fail(store):
    at = await store.commit([], [Put("k", b"v"), Put("empty", b"")])
    holding = [AtRevision("k", at), AtRevision("absent", 0), NotBefore("k", at), NotBefore("k", at - 1)]
    holding += [NotBefore("absent", 0), HasValue("k", b"v"), HasValue("empty", b"")]
    failing = [AtRevision("k", 0), AtRevision("k", at + 1), AtRevision("k", at - 1), AtRevision("absent", at)]
    failing += [NotBefore("k", at + 1), NotBefore("absent", 1), NotBefore("k", 2**62)]
    failing += [HasValue("k", b"w"), HasValue("k", b""), HasValue("absent", b"")]
    for guard in failing:
        assert await store.commit([*holding, guard], [Put("out", b""), Delete("k")]) is None, guard
    assert (await store.read("")).revision == at
    assert await store.commit(holding, [Put("out", b"")]) == at + 1


async def test_of_many_who_race_for_a_key_one_wins(open_store):
    claims = [open_store().commit([AtRevision("lock", 0)], [Put("lock", b"%d" % n)], PATIENCE) for n in range(8)]
    (winner,) = [n for n, revision in enumerate(await asyncio.gather(*claims)) if revision]
    assert (await get(open_store(), "lock")).value == b"%d" % winner


async def test_clusters_that_share_a_store_do_not_meet(open_store):
    ours, theirs = open_store(), open_store("2")
    await theirs.commit([], [Put("k", b"theirs")])
    assert await ours.commit([AtRevision("k", 0)], [DeletePrefix("")])
    assert (await ours.read("")).entries == {}
    assert (await get(theirs, "k")).value == b"theirs"


async def test_the_largest_commit_is_taken_and_watched_whole(store):
    start = (await store.read("")).revision
    keys = [f"k{n:03}" for n in range(MAX_OPERATIONS)]
    value = b"x" * (MAX_BYTES // MAX_OPERATIONS - 8)
    assert await store.commit([AtRevision(key, 0) for key in keys], [Put(key, value) for key in keys], PATIENCE)
    async with aclosing(store.watch("", start)) as watch:
        assert (await anext(watch)).changes == [(key, Entry(value, start + 1)) for key in keys]


@pytest.mark.parametrize(
    ("guards", "writes"),
    [
        ([], [Put(str(n), b"") for n in range(MAX_OPERATIONS + 1)]),
        ([AtRevision(str(n), 0) for n in range(MAX_OPERATIONS + 1)], [Put("k", b"")]),
        ([], [Put("k", b"x" * MAX_BYTES)]),
        ([], [Put("k", b"1"), Put("k", b"2")]),
        ([], [Put("k", b""), Delete("k")]),
        ([], [DeletePrefix("a/"), Put("a/1", b"")]),
    ],
)
async def test_what_etcd_would_refuse_is_refused(store, guards, writes):
    with pytest.raises(BadCommit):
        await store.commit(guards, writes)
    assert (await store.read("")).entries == {}


async def test_a_watch_gives_the_past_then_the_future(open_store):
    writer, watcher = open_store(), open_store()
    start = await writer.commit([], [Put("a/old", b"0")])
    await writer.commit([], [Put("a/1", b"1"), Put("b", b"elsewhere")])
    async with aclosing(watcher.watch("a/", start)) as watch:
        assert await anext(watch) == (start + 1, [("a/1", Entry(b"1", start + 1))])
        waiting = asyncio.create_task(changes_until(watch, "a/old"))
        await writer.commit([], [Put("b", b"elsewhere")])
        await writer.commit([], [DeletePrefix("a/"), Delete("a/1")])
        assert await waiting == [("a/1", None), ("a/old", None)]


async def test_a_watch_from_the_future_says_that_the_store_went_back(store):
    revision = await store.commit([], [Put("k", b"")])
    with pytest.raises(StoreError, match="went back"):
        await anext(store.watch("", revision + 1))


async def test_a_mirror_only_ever_sees_whole_commits(open_store):
    torn = []
    mirror = Mirror(open_store(), "", lambda _: torn.append(len({e.revision for e in mirror.entries.values()}) > 1))
    following = asyncio.create_task(mirror.run())

    async def write(store):
        return max([await store.commit([], [Put(key, b"") for key in "abc"], PATIENCE) for _ in range(40)])

    last = max(await asyncio.gather(write(open_store()), write(open_store())))
    await asyncio.wait_for(mirror.reach(last), PATIENCE)
    following.cancel()
    await asyncio.wait([following])
    assert torn and not any(torn)


async def test_a_random_history_agrees_with_the_memory_store(store):
    chance, model = random.Random(1), Core()
    start = model.revision = (await store.read("")).revision
    keys = ["a/1", "a/2", "a/21", "b/1", "b"]
    for _ in range(150):
        key, value, revision = chance.choice(keys), chance.choice([b"", b"x"]), model.revision - chance.randrange(3)
        guards = chance.choice([[], [AtRevision(key, revision)], [NotBefore(key, revision)], [HasValue(key, value)]])
        writes = [chance.choice([Put(key, value), Put(key, value), Delete(key)]) for key in chance.sample(keys, 2)]
        writes = writes if chance.random() < 0.9 else [DeletePrefix(key[:-1])]
        assert await store.commit(guards, writes, PATIENCE) == model.commit(guards, writes)
    assert await store.commit([], [Put("end", b"")]) == model.commit([], [Put("end", b"")])
    assert await store.read("") == model.read("")
    async with aclosing(store.watch("", start)) as watch:
        assert await changes_until(watch, "end") == [c for batch in model.since("", start) for c in batch.changes]


async def test_tending_a_healthy_store_says_nothing(store):
    await store.commit([], [Put("k", b"")])
    assert await store.tend() == []
