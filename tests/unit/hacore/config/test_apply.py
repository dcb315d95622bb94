import asyncio
import random
from contextlib import asynccontextmanager

import pytest

from hacore.config.distribution import stored
from hacore.config.distribution.apply import apply_local, offer_at_start, rollback
from hacore.config.distribution.refusals import ConfigRefused
from hacore.config.mistakes import InvalidConfig, Mistake
from hacore.config.model import Wanted
from hacore.config.node import NodeConfig
from hacore.records import keys
from hacore.records.codec import Damaged
from hacore.records.nodes import Enrolment
from hacore.records.resources import Lifetime, ResourceRecord, Wish
from hacore.store.base import MAX_BYTES, DeletePrefix, StoreError
from hacore.store.connect import connect
from hacore.store.memory import MemoryStore
from tests.unit.hacore.config.configs import EXAMPLE, pin, process, processes
from tests.unit.hacore.config.hosts import committed, files_of, host_in, put, write
from tests.unit.hacore.store.servers import Etcd

BULK = f"# {random.Random(0).randbytes(1_000_000).hex()}\n"  # more than one transaction holds, even compressed


async def apply(host, text, force=False):
    write(host, text)
    return await apply_local(host, force)


@asynccontextmanager
async def store_on(etcd):
    store = connect(NodeConfig("one", etcd.config()))
    try:
        yield store
    finally:
        await store.close()


async def blobs(store):
    return {key.rsplit("/", 2)[0] for key in (await store.read(keys.BLOBS)).entries}


async def test_a_commit_says_what_it_changed(one):
    first = await apply(one, processes("abc"))
    assert (first.revision, first.committed, first.added) == (1, True, ("a", "b", "c"))
    second = await apply(one, process("a") + process("b", "priority = 1") + process("d") + pin("p", "a", ["n"]))
    assert (second.revision, second.added, second.changed, second.removed) == (2, ("d",), ("b",), ("c",))
    head = (await stored.history(one))[-1]
    assert (head.author, head.summary) == ("one", "added d; changed b and [rules]; removed c")
    assert await stored.load_files(one, head) == files_of(one)


async def test_what_is_committed_is_unchanged_and_writes_nothing(one, store):
    await apply(one, EXAMPLE)
    before = await store.read("")
    for text in (EXAMPLE, "\ufeff" + EXAMPLE.replace("\n", "\r\n")):
        again = await apply(one, text)
        assert (again.revision, again.committed) == (1, False)
    assert await store.read("") == before


async def test_an_invalid_or_missing_file_changes_nothing(one, store):
    with pytest.raises(InvalidConfig, match="no such file"):
        await apply_local(one, force=True)
    with pytest.raises(InvalidConfig):
        await apply(one, process("a", "x = 1"), force=True)
    assert not (await store.read("")).entries


async def test_uids_and_revisions_carry_over(one):
    await apply(one, EXAMPLE + processes("ab"))
    first = await committed(one)
    await apply(one, EXAMPLE + process("a", 'state = "stopped"'))
    await apply(
        one, EXAMPLE.replace("instances = 2", "instances = 3") + process("a", 'state = "stopped"') + process("b")
    )
    last = await committed(one)
    assert len({each.uid for each in first.resources.values()}) == len(first.resources)
    assert (last.resources["a"].uid, last.resources["a"].state_revision) == (first.resources["a"].uid, 2)
    assert last.resources["web"] == first.resources["web"]
    assert last.resources["b"].uid != first.resources["b"].uid
    assert (last.groups["api"].uid, last.groups["api"].instances_revision) == (first.groups["api"].uid, 3)


@pytest.mark.parametrize("bulk", ["", BULK], ids=["small", "large"])
async def test_many_hosts_apply_the_same_files_at_once(tmp_path, store, bulk):
    hosts = [host_in(tmp_path, f"h{number}", store) for number in range(3)]
    results = await asyncio.gather(*(apply(host, bulk + process("a")) for host in hosts))
    assert sorted((each.revision, each.committed) for each in results) == [(1, False)] * 2 + [(1, True)]
    assert len(await blobs(store)) == 1
    assert await stored.load_files(hosts[0], await stored.read_head(hosts[0])) == files_of(hosts[0])


async def test_a_config_larger_than_one_transaction_on_real_etcd(tmp_path):
    with Etcd() as etcd:
        await etcd.ready()
        async with store_on(etcd) as store:
            one, two = host_in(tmp_path, "one", store), host_in(tmp_path, "two", store)
            await apply(one, BULK + processes(f"r{number}" for number in range(1000)))
            await offer_at_start(two)
            assert (await stored.read_head(two)).file_chunks * stored.CHUNK_BYTES > MAX_BYTES
            assert files_of(two) == files_of(one)
            assert len((await committed(two)).resources) == 1000


async def test_of_two_different_edits_at_once_one_is_refused(one, two):
    await apply(one, process("a"))
    await offer_at_start(two)
    results = await asyncio.gather(apply(one, processes("ab")), apply(two, processes("ac")), return_exceptions=True)
    assert sorted(type(each).__name__ for each in results) == ["Applied", "ConfigRefused"]


class Unreliable(MemoryStore):
    """Each commit in turn: ok, lost on the way there, or its reply lost."""

    def __init__(self, fates):
        super().__init__()
        self.fates = list(fates)

    async def commit(self, guards, writes, timeout=5.0):
        fate = self.fates.pop(0) if self.fates else "ok"
        revision = None if fate == "lost" else await super().commit(guards, writes)
        if fate != "ok":
            raise StoreError("no answer")
        return revision


@pytest.mark.parametrize("fate", ["lost", "reply lost"])
async def test_a_commit_without_a_reply_happens_once(tmp_path, fate):
    host = host_in(tmp_path, "one", Unreliable([fate]))
    applied = await apply(host, process("a"))
    assert (applied.revision, applied.committed, len(await stored.history(host))) == (1, True, 1)


async def test_an_unknown_outcome_is_said_to_be_one_and_leaves_no_trap(tmp_path):
    host = host_in(tmp_path, "one", Unreliable(["reply lost"] * 3))
    with pytest.raises(StoreError, match="may still take effect"):
        await apply(host, process("a"))
    assert (await apply(host, processes("ab"))).revision == 2


async def test_history_is_bounded_and_takes_half_written_blobs_with_it(tmp_path):
    store = Unreliable(["ok", "lost", "lost", "lost"])
    host = host_in(tmp_path, "one", store)
    with pytest.raises(StoreError):
        await apply(host, BULK)
    assert await blobs(store) and await stored.read_head(host) is None
    for number in range(stored.KEPT_REVISIONS + 2):
        await apply(host, f"# {number}")
    heads = await stored.history(host)
    assert [head.revision for head in heads] == list(range(3, stored.KEPT_REVISIONS + 3))
    assert await blobs(store) == {keys.BLOBS + head.blob for head in heads}
    with pytest.raises(ConfigRefused, match="revisions 3 to 52 are kept"):
        await rollback(host, 2, force=False)


async def test_removing_what_runs_needs_force(one):
    await apply(one, processes("ab"))
    await put(one, keys.ORDERS + "two/a", b"any order")
    with pytest.raises(ConfigRefused, match=r"remove a \(on two\).*--force"):
        await apply(one, "# none")
    assert (await apply(one, process("a"))).removed == ("b",)
    assert (await apply(one, "# none", force=True)).removed == ("a",)


async def test_removing_a_group_that_runs_needs_force(one):
    await apply(one, EXAMPLE)
    await put(one, keys.ORDERS + "two/api/1/app", b"any order")
    for cut in ("[groups.api]", "[groups.api.members.app]"):
        with pytest.raises(ConfigRefused, match="api/1/app"):
            await apply(one, EXAMPLE.partition(cut)[0].replace('member = "app", ', ""))


@pytest.mark.parametrize(
    ("state", "wish", "goes"),
    [
        ("ignored", None, True),
        ("started", Wish(Wanted.IGNORED, 1), True),
        ("started", Wish(Wanted.IGNORED, 0), False),
        ("ignored", Wish(Wanted.STARTED, 1), False),
    ],
)
async def test_what_is_ignored_just_goes(one, state, wish, goes):
    await apply(one, process("a", f'state = "{state}"'))
    await put(one, keys.ORDERS + "two/a", b"any order")
    await put(one, keys.RESOURCES + "a", ResourceRecord(Lifetime("uid", wish)))
    (result,) = await asyncio.gather(apply(one, "# none"), return_exceptions=True)
    assert isinstance(result, ConfigRefused) != goes


async def test_a_key_that_a_node_would_not_understand_is_refused_even_with_force(one):
    await put(one, keys.ENROLMENTS + "old", Enrolment("uid", (0,), format=1, vocabulary=0))
    with pytest.raises(ConfigRefused, match="old would not understand the key resources"):
        await apply(one, process("a"), force=True)


async def test_warnings_know_the_enrolled_nodes(one):
    await put(one, keys.ENROLMENTS + "one", Enrolment("uid", (0,), format=1, vocabulary=1))
    (warning,) = (await apply(one, process("a") + pin("p", "a", ["one", "tow"]))).warnings
    assert '"tow"' in warning.message


async def test_vetting_sees_what_runs_differently_and_can_stop_the_commit(one):
    async def validate(resources):
        return [Mistake("", 0, f"{each.name}/command", "not installed", "install it") for each in resources]

    await apply(one, EXAMPLE + process("a"))
    write(one, EXAMPLE.replace("bin/serve", "bin/other") + process("a", "priority = 1") + process("b"))
    with pytest.raises(InvalidConfig) as caught:
        await apply_local(one, False, validate)
    assert {each.key for each in caught.value.mistakes} == {"resources.b.command", "groups.api.members.app.command"}
    assert all(each.line for each in caught.value.mistakes)
    assert len(await stored.history(one)) == 1


async def test_rollback_is_a_new_revision_and_the_files_follow(one):
    await apply(one, process("a"))
    await apply(one, processes("ab"))
    await put(one, keys.ORDERS + "two/b", b"any order")
    with pytest.raises(ConfigRefused, match="--force"):
        await rollback(one, 1, force=False)
    applied = await rollback(one, 1, force=True)
    assert (applied.revision, applied.summary) == (3, "rolled back to revision 1: removed b")
    assert files_of(one) == {"cluster.toml": process("a")}
    assert not (await rollback(one, 1, force=False)).committed


@pytest.mark.parametrize("damage", ["head", "chunk", "no chunks"])
async def test_a_damaged_config_is_reported_and_force_mends_it_with_the_same_uids(one, damage):
    await apply(one, process("a"))
    await apply(one, processes("ab"))
    before, head = await committed(one), await stored.read_head(one)
    await put(one, keys.RESOURCES + "b", ResourceRecord(Lifetime(before.resources["b"].uid)))
    if damage == "no chunks":
        await one.store.commit([], [DeletePrefix(keys.BLOBS + head.blob)])
    else:
        await put(one, keys.CONFIG if damage == "head" else f"{keys.BLOBS}{head.blob}/config/000000", b"junk")
    with pytest.raises(Damaged):
        await committed(one)
    with pytest.raises(ConfigRefused, match="cannot be read"):
        await apply_local(one, force=False)
    assert (await apply_local(one, force=True)).revision == 3
    assert [each.uid for each in (await committed(one)).resources.values()] == [
        each.uid for each in before.resources.values()
    ]


async def test_a_newer_format_is_never_overwritten(one):
    await put(one, keys.CONFIG, b'{"format": 999, "data": {}}')
    with pytest.raises(ConfigRefused, match="Upgrade"):
        await apply(one, process("a"), force=True)
