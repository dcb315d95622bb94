"""Three real members, of which some die, freeze or lose their majority."""

import asyncio
from contextlib import aclosing, suppress

import pytest

from hacore.config.node import StoreConfig
from hacore.store.base import Put, StoreError, get
from hacore.store.etcd import wire
from hacore.store.etcd.endpoints import is_local
from hacore.store.etcd.gateway import Failed, FailureKind
from tests.unit.hacore.store.servers import PATIENCE, Etcd, changes_until, persist


@pytest.fixture
async def etcd():
    with Etcd(3) as servers:
        await servers.ready()
        yield servers


@pytest.fixture
def patient_watches(monkeypatch):
    """On a loaded machine, an election may outlast what a watch waits for."""
    monkeypatch.setattr("hacore.store.etcd.watch.RESUME_TIMEOUT", PATIENCE)


def in_use(etcd, store):
    return etcd.urls.index(store.client.endpoints.current)


def others(member):
    return [index for index in range(3) if index != member]


@pytest.mark.parametrize("fault", [Etcd.kill, Etcd.freeze])
async def test_a_watch_leaves_a_lost_member_by_itself_and_misses_nothing(etcd, client, fault, patient_watches):
    watcher = client(etcd.config())
    start = await persist(watcher.commit, [], [Put("first", b"")])
    async with aclosing(watcher.watch("", start - 1)) as watch:
        await anext(watch)
        lost = in_use(etcd, watcher)
        fault(etcd, lost)
        writer = client(etcd.config(*others(lost)))
        await persist(writer.commit, [], [Put("second", b"")])
        last = await persist(writer.commit, [], [Put("third", b"")])
        assert [entry.revision for _, entry in await changes_until(watch, "third")] == list(range(start + 1, last + 1))


async def test_a_read_moves_on_from_a_frozen_member_within_its_timeout(etcd, client):
    store = client(etcd.config())
    await persist(store.commit, [], [Put("k", b"v")])
    etcd.freeze(in_use(etcd, store))
    assert (await get(store, "k", PATIENCE)).value == b"v"
    assert (await get(client(etcd.config()), "k", PATIENCE)).value == b"v"


async def test_commits_that_time_out_together_rotate_once_and_are_not_sent_again(etcd, client, patient_watches):
    store = client(etcd.config())
    start = await persist(store.commit, [], [Put("first", b"")])
    watch = store.watch("", start - 1)
    await anext(watch)
    frozen = in_use(etcd, store)
    etcd.freeze(frozen)
    commits = [store.commit([], [Put(f"late/{n}", b"")], timeout=0.2) for n in range(3)]
    for error in await asyncio.gather(*commits, return_exceptions=True):
        assert str(error) == f"cannot reach etcd at {etcd.urls[frozen]}: no answer"
    assert store.client.endpoints.current is None
    await persist(store.commit, [], [Put("next", b"")])
    assert in_use(etcd, store) != frozen
    assert {key for key, _ in await changes_until(watch, "next")} == {"next"}
    await watch.aclose()


async def test_a_cancelled_call_rotates_and_the_own_member_is_taken_back(etcd, client, monkeypatch, patient_watches):
    monkeypatch.setattr("hacore.store.etcd.endpoints.LOCAL_RECHECK", 0.1)
    monkeypatch.setattr("hacore.store.etcd.endpoints.HEAD_START", 0.5)
    store = client(etcd.config())
    start = (await persist(store.read, "")).revision
    etcd.freeze(away := in_use(etcd, store))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(store.commit([], [Put("late", b"")]), 0.1)
    await persist(store.read, "")
    assert in_use(etcd, store) != away
    etcd.thaw(away)
    waiting = asyncio.create_task(anext(store.watch("quiet/", start)))
    async with asyncio.timeout(PATIENCE):
        while store.client.endpoints.current != etcd.urls[0]:
            await asyncio.sleep(0.05)
    await persist(store.commit, [], [Put("quiet/k", b"")])
    assert (await waiting).changes[0][0] == "quiet/k"


async def test_a_commit_goes_elsewhere_if_its_connection_was_refused(etcd, client):
    store = client(etcd.config())
    await persist(store.read, "")
    dead = in_use(etcd, store)
    etcd.kill(dead)
    await etcd.ready(*others(dead))
    assert await store.commit([], [Put("k", b"")], PATIENCE)


async def test_a_member_without_a_majority_ends_watches_and_still_describes_itself(etcd, client):
    store = client(etcd.config(0))
    start = (await persist(store.read, "")).revision
    stream = store.client.gateway.stream(etcd.urls[0], {"create_request": wire.span("/", "")})
    await anext(stream)
    waiting = asyncio.create_task(anext(store.watch("", start)))
    etcd.kill(1, 2)
    with pytest.raises(Failed, match="no leader") as inside_the_stream:
        await asyncio.wait_for(anext(stream), PATIENCE)
    assert inside_the_stream.value.failure is FailureKind.BUSY
    with pytest.raises(StoreError, match=f"cannot reach etcd at {etcd.urls[0]}: no "):
        await asyncio.wait_for(waiting, PATIENCE)
    alone, *gone = await store.members()
    assert (alone.name, alone.status.leader) == ("m0", None)
    assert [(member.status, member.problem) for member in gone] == [(None, "connection refused")] * 2


async def test_members_are_listed_and_removed(etcd, client):
    store = client(etcd.config(0))
    members = await store.members(PATIENCE)
    assert [member.name for member in members] == ["m0", "m1", "m2"]
    assert all(member.status.size and member.status.quota == 2 * 1024**3 for member in members)
    etcd.kill(2)
    await persist(store.remove_member, members[2].id)
    await persist(store.remove_member, members[2].id)
    assert [member.name for member in await store.members(PATIENCE)] == ["m0", "m1"]
    async with asyncio.timeout(PATIENCE):
        while True:
            with suppress(StoreError):
                if sum(member.leads for member in await store.members()) == 1:
                    break


async def test_a_store_that_is_down_is_one_line_without_waiting_for_the_timeout(client):
    with Etcd(2) as never_ready:
        never_ready.kill(0, 1)
        store = client(StoreConfig(tuple(never_ready.urls)))
        with pytest.raises(StoreError) as error:
            await asyncio.wait_for(store.read("", timeout=3600), PATIENCE)
    assert str(error.value) == f"cannot reach etcd at {', '.join(never_ready.urls)}: connection refused"
    assert await store.tend() == []


def test_an_endpoint_on_this_host_is_told_without_a_lookup():
    assert is_local("https://127.0.0.1:2379") and is_local("http://localhost:2379")
    assert not is_local("https://etcd.invalid:2379") and not is_local("http://[nonsense")


async def test_impatient_calls_to_a_silent_store_share_their_connections(client):
    accepted = []
    async with await asyncio.start_server(lambda _, writer: accepted.append(writer), "127.0.0.1", 0) as silent:
        store = client(StoreConfig((f"http://127.0.0.1:{silent.sockets[0].getsockname()[1]}",)))
        while not accepted:
            calls = [store.commit([], [Put("k", b"")], timeout=0.3) for _ in range(50)]
            for error in await asyncio.gather(*calls, return_exceptions=True):
                assert isinstance(error, StoreError)
        await store.close()
        for writer in accepted:
            writer.close()
    assert len(accepted) < 5
