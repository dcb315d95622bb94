"""Which of etcd's members a host learns, and which of them it goes on to trust. The servers are real."""

import asyncio
import threading
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from hacore.config.node import NodeConfig, StoreConfig, TwoHostsConfig
from hacore.host.files import DiskFiles
from hacore.host.real import open_host
from hacore.records import keys
from hacore.store.base import Put, StoreError, get
from hacore.store.etcd import EtcdStore, endpoints, following, learnt, wire
from hacore.store.etcd.gateway import Failed, FailureKind
from hacore.store.etcd.learnt import Learnt
from hactl.certificates import own_keys, rotator
from hactl.client.endpoints import trusted_endpoints
from halrm.enrolment import certificates
from tests.unit.hacore.store.servers import PATIENCE, Etcd, persist

NOBODY = "http://127.0.0.1:1"


@pytest.fixture(scope="module")
def three():
    with Etcd(3) as servers:
        yield servers


@pytest.fixture(scope="module")
def other():
    with Etcd(1) as servers:
        yield servers


@pytest.fixture
def node(tmp_path):
    return lambda *urls, **more: NodeConfig(
        "a", StoreConfig(urls), cluster=tmp_path.name, state_dir=str(tmp_path), **more
    )


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    for name, value in {"SETTLE": 0, "EVERY": 0.05, "DAEMON_PATIENCE": 0.1, "COMMAND_PATIENCE": 0.1}.items():
        monkeypatch.setattr(following, name, value)


@pytest.fixture
def hang(monkeypatch):
    """Makes `load` or `save` hang until the test is over. It returns a list that gets an entry for each call."""
    over, calls = threading.Event(), []

    def make(name):
        monkeypatch.setattr(learnt, name, lambda *_: calls.append(name) or (over.wait(PATIENCE) and None))
        return calls

    yield make
    over.set()


@asynccontextmanager
async def follower(config):
    """Gives a daemon's store and follower, which looks only when the test says so."""
    store = EtcdStore(config.store, config.cluster)
    try:
        member_follower = following.MemberFollower(store.client, config, lambda event: None)
        await member_follower.recall()
        yield store, member_follower
    finally:
        await store.close()


async def look(store, member_follower):
    async with asyncio.timeout(PATIENCE):
        while True:
            await persist(store.read, "")
            try:
                await member_follower.look()
                return await member_follower.write_down()
            except Failed:
                continue


async def truth_about(etcd, config):
    """What a host that had seen all of these members, and has none of them in node.toml, would have written down."""
    await etcd.ready()
    async with follower(replace(config, store=etcd.config())) as (store, _):
        headers = {url: await store.client.endpoints.probe(url) for url in etcd.urls}
    urls = {url: header.member_id for url, header in headers.items()}
    return Learnt(headers[etcd.urls[0]].cluster_id, 1, tuple(sorted(urls.values())), urls)


async def put(etcd, config, key, value):
    async with follower(replace(config, store=etcd.config())) as (store, _):
        await persist(store.commit, [], [Put(key, value)])


async def test_a_daemon_writes_down_the_other_members_and_a_command_does_not(three, node):
    await three.ready()
    config, events = node(three.urls[0]), []
    async with asyncio.timeout(PATIENCE):
        async with open_host(config, "hactl") as host:
            while len(host.store.client.endpoints.urls) < 3:
                await persist(host.store.read, "")
        assert not Path(learnt.path_of(config)).exists()
        async with open_host(config, "halrm", events.append) as host:
            while {*(learnt.load(DiskFiles(), config) or Learnt(0, 0, ())).urls} != {*three.urls[1:]}:
                await persist(host.store.read, "")
    assert all(url in events[-1].text for url in three.urls)


async def test_what_was_learnt_serves_until_node_toml_names_another_store(three, node):
    config = node(NOBODY)
    learnt.save(DiskFiles(), config, await truth_about(three, config))
    async with open_host(config, "hactl") as host:
        await persist(host.store.read, "")
    offered = await asyncio.to_thread(trusted_endpoints, config)
    assert offered[0] == NOBODY and offered[1:] and {*offered[1:]} <= {*three.urls}
    two = TwoHostsConfig("b", "192.0.2.2:7946")
    for edited in (node("http://127.0.0.1:2"), replace(config, cluster="other"), node(NOBODY, two_hosts=two)):
        async with open_host(edited, "hactl") as host:
            assert host.store.client.endpoints.urls == edited.store.endpoints


async def test_a_rotation_and_the_survey_of_certificates_use_what_was_learnt(three, node, monkeypatch):
    config = node(NOBODY)
    learnt.save(DiskFiles(), config, await truth_about(three, config))
    monkeypatch.setattr(own_keys, "members", lambda _, *urls: SimpleNamespace(current=lambda: urls))
    async with asyncio.timeout(PATIENCE), open_host(config, "hactl") as host:
        await persist(host.store.read, "")
        assert {*certificates._with_learnt_members(host).store.endpoints} & {*three.urls}
        while not {*await rotator._listed(host, None)} & {*three.urls}:
            await asyncio.sleep(0.05)


async def test_a_damaged_file_is_written_anew(three, node):
    await three.ready()
    config = node(three.urls[0])
    Path(learnt.path_of(config)).write_bytes(b'{"format":1,"data":\xff')
    async with follower(config) as both:
        await look(*both)
    assert len(learnt.load(DiskFiles(), config).members) == 3


@pytest.mark.parametrize("found", ["another etcd cluster", "another member", "a store that has gone back"])
async def test_a_learnt_address_that_has_something_else_now_is_not_used(other, node, found):
    config, [url] = node(NOBODY), other.urls
    truth = await truth_about(other, config)
    changes = {"another etcd cluster": {"cluster_id": 7}, "another member": {"urls": {url: 7}}}
    learnt.save(DiskFiles(), config, replace(truth, **changes.get(found, {"revision": 10**9})))
    async with open_host(config, "hactl") as host:
        for attempt in (host.store.commit([], [Put("k", b"v")], PATIENCE), host.store.members(PATIENCE)):
            with pytest.raises(StoreError, match=f"now has {found}; .* store.endpoints"):
                await attempt
    async with follower(replace(config, store=other.config())) as (store, _):
        assert await get(store, "k") is None
    assert await asyncio.to_thread(trusted_endpoints, config) == (NOBODY,)


async def test_a_restored_store_in_node_toml_outranks_the_earlier_one_that_still_serves(three, other, node):
    config = node(*other.urls)
    await put(other, config, keys.IDENTITY, b"restored")
    learnt.save(DiskFiles(), config, await truth_about(three, config))
    other.freeze(0)
    async with follower(config) as (store, member_follower):
        try:
            assert await persist(get, store, keys.IDENTITY) is None
        finally:
            other.thaw(0)
        await other.ready()
        await look(store, member_follower)
        assert (await persist(get, store, keys.IDENTITY)).value == b"restored"
        assert store.client.endpoints.urls == tuple(other.urls)
    assert learnt.load(DiskFiles(), config).urls == {}


async def test_a_write_that_hangs_does_not_keep_a_host_from_a_restored_store(three, other, node, hang):
    config = node(*other.urls)
    await put(other, config, keys.IDENTITY, b"restored")
    truth = await truth_about(three, config)
    learnt.save(DiskFiles(), config, replace(truth, members=truth.members[:1]))  # So the first look has news to write.
    writes = hang("save")
    async with asyncio.timeout(PATIENCE / 2), AsyncExitStack() as stack:
        other.freeze(0)
        try:
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(following.MemberFollower, "_if_trusted", lambda *_: asyncio.sleep(0))
                host = await stack.enter_async_context(open_host(config, "halrm", lambda event: None))
                while not writes:
                    assert await persist(get, host.store, keys.IDENTITY) is None
        finally:
            other.thaw(0)
        while await persist(get, host.store, keys.IDENTITY) is None:
            pass
    assert len(writes) == 1


async def test_a_read_that_hangs_does_not_keep_a_command_from_the_configured_store(other, node, hang, monkeypatch):
    monkeypatch.setattr(following, "DISK_WAIT", 0)
    await other.ready()
    reads = hang("load")
    async with asyncio.timeout(PATIENCE / 2), open_host(node(*other.urls), "hactl") as host:
        await persist(host.store.read, "")
        while not reads:
            await persist(host.store.read, "")


@pytest.mark.parametrize("left", [False, True], ids=["a stranger", "a member that has left"])
async def test_a_configured_address_with_the_wrong_store_draws_no_host_away(three, other, node, monkeypatch, left):
    monkeypatch.setattr(endpoints, "DOUBT", PATIENCE)
    config = node(three.urls[0] if left else other.urls[0])
    await other.ready()
    truth = await truth_about(three, config)
    if left:
        truth = replace(truth, former=(truth.urls[three.urls[0]],), urls={three.urls[1]: truth.urls[three.urls[1]]})
    learnt.save(DiskFiles(), config, truth)
    async with follower(config) as (store, member_follower):
        await persist(store.read, "")
        assert store.client.endpoints.current in truth.urls
        await look(store, member_follower)
        assert store.client.endpoints.learnt.cluster_id == truth.cluster_id


async def test_a_wiped_store_in_node_toml_is_used_once_nothing_else_serves(other, node, monkeypatch):
    monkeypatch.setattr(endpoints, "DOUBT", 0.05)
    config = node(*other.urls)
    learnt.save(DiskFiles(), config, Learnt(7, 10**9, (7,), {NOBODY: 7}))
    async with follower(config) as both:
        await look(*both)
    assert learnt.load(DiskFiles(), config).urls == {}


async def test_nothing_is_learnt_through_a_proxy(three, node):
    async def pipe(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def forward(reader, writer):
        from_etcd, to_etcd = await asyncio.open_connection(three.address, 12379)
        await asyncio.gather(pipe(reader, to_etcd), pipe(from_etcd, writer), return_exceptions=True)

    await three.ready()
    async with await asyncio.start_server(forward, "127.0.0.1", 0) as proxy:
        config = node(f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
        async with follower(config) as (store, member_follower):
            await look(store, member_follower)
            assert store.client.endpoints.urls == config.store.endpoints
    assert learnt.load(DiskFiles(), config) is None


async def test_an_advertised_address_at_which_that_member_does_not_answer_is_not_learnt(other, node):
    await other.ready()
    etcd = Etcd(1)
    etcd.settings = {"advertise-client-urls": f"{etcd.urls[0]},{other.urls[0]},{NOBODY}"}
    with etcd:
        config = node("http://127.0.0.1:2")
        learnt.save(DiskFiles(), config, truth := await truth_about(etcd, config))
        async with follower(config) as (store, member_follower):
            await look(store, member_follower)
            assert store.client.endpoints.learnt.urls == truth.urls


async def test_silent_learnt_endpoints_do_not_keep_a_search_from_a_configured_one_that_restarts(monkeypatch):
    class Gateway:
        refusals = 3

        async def call(self, url, *_):
            if url != NOBODY:
                await asyncio.Event().wait()
            self.refusals -= 1
            if self.refusals >= 0:
                raise Failed(FailureKind.UNSENT, "connection refused")
            return wire.Reply(wire.Header(1, 1, 1))

    monkeypatch.setattr(endpoints, "SEARCH_TIME", 10 * PATIENCE)
    choice = endpoints.Endpoints(Gateway(), [NOBODY], "/")
    choice.use(Learnt(1, 1, (1, 2), {"http://127.0.0.1:2": 2}))
    async with asyncio.timeout(PATIENCE):
        assert (await choice.link({})).url == NOBODY
    await choice.close()


def test_only_plain_addresses_of_voting_members_with_the_same_protection_are_tried():
    bad = ["http://192.0.2.9:2379", "https://localhost:2379", "https://127.0.0.1:2379", "https://0.0.0.0:2379"]
    bad += ["https://[::]:2379", "unixs://etcd:2379", "https://u:p@h:1", "https://h:1/path", "https://h:x", "https://["]
    members = [
        wire.MemberEntry(1, client_urls=("https://192.0.2.1:2379/", "https://198.51.100.1:2379")),
        wire.MemberEntry(2, client_urls=(*bad, "https://192.0.2.2:2379")),
        wire.MemberEntry(3, client_urls=("https://192.0.2.3:2379",), learner=True),
        wire.MemberEntry(4),
    ]
    assert learnt.candidates(["https://192.0.2.1:2379"], members) == {"https://192.0.2.2:2379": 2}


def test_an_address_that_several_members_advertise_is_a_load_balancer():
    assert not learnt.is_direct(["https://lb"], [["https://lb", "https://a"], ["https://lb", "https://b"]])


def test_members_that_left_are_remembered_and_a_new_revision_alone_is_no_news():
    before = Learnt(1, 5, (1, 2))
    assert learnt.updated(before, wire.Header(1, 1, 9), [2, 1], {}) is before
    assert learnt.updated(before, wire.Header(1, 1, 9), [3, 1], {}).former == (2,)
    assert learnt.updated(before, wire.Header(1, 1, 4), [2, 1], {}).revision == 4
    assert learnt.updated(before, wire.Header(2, 3, 9), [3], {}).former == ()
