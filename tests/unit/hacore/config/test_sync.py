from contextlib import suppress
from pathlib import Path

import pytest

from hacore.config.distribution import stored
from hacore.config.distribution.apply import apply_local, offer_at_start, rollback
from hacore.config.distribution.refusals import ConfigRefused
from hacore.config.distribution.sync import follow
from hacore.config.model import Config
from hacore.host.files import DiskFiles
from hacore.records import keys
from hacore.records.cluster import ConfigHead
from hacore.store.base import DeletePrefix
from tests.unit.hacore.config.configs import ROOT, process, processes
from tests.unit.hacore.config.hosts import committed, files_of, host_in, write

BLANK = (ROOT / "etc/cluster.toml").read_text()


async def apply(host, text, force=False):
    write(host, text)
    return await apply_local(host, force)


async def sync(host):
    await follow(host, await stored.read_head(host))


@pytest.mark.parametrize("text", [None, BLANK], ids=["no files", "the example"])
async def test_a_fresh_host_commits_nothing_and_gets_the_files(one, two, text):
    if text:
        write(two, text)
    await offer_at_start(two)
    assert await stored.read_head(two) is None
    write(one, "# why\n" + process("a"), "cluster.d/a.toml")
    await offer_at_start(one)
    await sync(two)
    assert files_of(two) == files_of(one)
    assert two.log == []


async def test_apply_on_a_fresh_host_does_not_empty_the_config(one, two):
    await apply(one, process("a"))
    assert not (await apply(two, BLANK, force=True)).committed
    assert files_of(two) == files_of(one)


async def test_a_start_reports_edits_and_commits_none(one):
    await apply(one, process("a"))
    write(one, processes("ab"))
    await offer_at_start(one)
    (event,) = one.log
    assert "not applied" in event.text
    assert list((await committed(one)).resources) == ["a"]


async def test_a_start_with_invalid_files_says_so(one):
    write(one, process("a", "x = 1"))
    await offer_at_start(one)
    assert "resources.a.x" in one.log[0].text
    assert await stored.read_head(one) is None


@pytest.mark.parametrize("force", [False, True])
async def test_a_host_that_was_down_never_reverts_a_change(one, two, force):
    write(one, process("b"), "cluster.d/b.toml")
    await apply(one, process("a"))
    await sync(two)
    Path(one.config.directory, "cluster.d/b.toml").unlink()
    await apply(one, processes("ac"))
    assert not (await apply_local(two, force)).committed
    assert files_of(two) == files_of(one)


async def test_edits_on_an_older_revision_are_kept_and_refused_until_they_hold_the_change(one, two):
    await apply(one, process("a"))
    await sync(two)
    write(two, processes("ac"))
    await apply(one, process("a") + "# for the shop\n" + process("b"))
    await sync(two)
    assert files_of(two) == {"cluster.toml": processes("ac")}
    assert "hold edits" in two.log[0].text
    with pytest.raises(ConfigRefused, match=r"on top of revision 1.*undo revision 2 by one") as caught:
        await apply_local(two, force=False)
    assert {"-[resources.b]", "+[resources.c]"} <= set(caught.value.difference.splitlines())
    with pytest.raises(ConfigRefused):
        await apply(two, processes("acb"))
    assert (await apply(two, processes("ac") + "# for the shop\n" + process("b"))).added == ("c",)


async def test_files_from_nowhere_are_kept_and_need_force(one, two):
    await apply(one, process("a"))
    write(two, process("b"))
    await offer_at_start(two)
    assert (files_of(two), len(two.log)) == ({"cluster.toml": process("b")}, 1)
    with pytest.raises(ConfigRefused, match="do not come from the committed config"):
        await apply_local(two, force=False)
    assert (await apply_local(two, force=True)).revision == 2


async def test_a_copy_of_the_committed_files_can_be_edited(one, two):
    await apply(one, process("a"))
    write(two, process("a"))
    await offer_at_start(two)
    assert (await apply(two, processes("ab"))).committed


async def test_an_edit_may_go_back_to_an_earlier_text(one):
    for text in (process("a"), processes("ab"), process("a"), ""):
        assert (await apply(one, text)).committed


async def test_files_that_someone_else_owns_are_never_written(tmp_path, store, one):
    owned = host_in(tmp_path, "owned", store, sync_files=False)
    await apply(owned, process("a"))
    await sync(one)
    await apply(one, processes("ab"))
    await sync(owned)
    with pytest.raises(ConfigRefused, match="older than the committed config"):
        await apply_local(owned, force=False)
    assert (await apply(owned, processes("abc"))).committed
    await rollback(owned, 1, force=False)
    assert files_of(owned) == {"cluster.toml": processes("abc")}


async def test_a_late_head_does_not_take_the_files_back(one):
    await apply(one, process("a"))
    late = await stored.read_head(one)
    await apply(one, processes("ab"))
    await follow(one, late)
    assert (files_of(one), one.log) == ({"cluster.toml": processes("ab")}, [])


@pytest.mark.parametrize("revisions", [1, 2, 3])
async def test_files_outlive_a_store_that_was_wiped_and_filled_again(one, two, store, revisions):
    await apply(one, process("a"))
    await apply(one, processes("ab"))
    await store.commit([], [DeletePrefix(prefix) for prefix in (keys.LIVE, keys.HISTORY, keys.BLOBS)])
    for number in range(revisions):
        await apply(two, process(f"r{number}"))
    await sync(one)
    assert files_of(one) == {"cluster.toml": processes("ab")}


class PowerCut(BaseException):
    pass


class FailingFiles(DiskFiles):
    def __init__(self, writes, error):
        self.writes, self.error = writes, error

    def write(self, path, data, *, durable=False):
        self.writes -= 1
        if self.writes < 0:
            raise self.error
        super().write(path, data, durable=durable)


@pytest.mark.parametrize("error", [PowerCut(), OSError(28, "No space left on device")])
@pytest.mark.parametrize("writes", range(4))
async def test_a_sync_that_was_cut_short_is_not_taken_for_edits(tmp_path, store, one, two, writes, error):
    for number in range(3):
        write(one, process(f"b{number}"), "cluster.d/b.toml")
        await apply(one, process(f"a{number}"))
        with suppress(PowerCut):
            await sync(host_in(tmp_path, "two", store, FailingFiles(writes, error)) if number else two)
    assert not (await apply_local(two, force=False)).committed
    assert files_of(two) == files_of(one)


async def test_a_stored_name_cannot_lead_out_of_the_folder(one, tmp_path):
    texts = {"cluster.d/../../escaped.toml": ""}
    head = ConfigHead(1, stored.digest_of_files(texts), stored.blob_name(1, "x"), 1, 1)
    await stored.commit(one, head, stored.pack(texts, Config()), 0)
    await sync(one)
    assert "not a config file" in one.log[0].text
    assert not list(tmp_path.rglob("*.toml"))
