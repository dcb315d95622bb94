"""One file, shared by processes that may be paused or killed at any moment."""

import asyncio
import os
import shutil
import signal
import sys
from contextlib import aclosing, asynccontextmanager

import pytest

from hacore.store.base import Put, StoreError, get
from hacore.store.sqlite import SqliteStore, tables
from tests.unit.hacore.store.servers import PATIENCE

PRELUDE = """
import asyncio, sqlite3, sys, time
from hacore.store.base import *
from hacore.store.sqlite import SqliteStore
store = SqliteStore(sys.argv[1])
"""
COUNT = """
async def count():
    done = 0
    while done < 50:
        old = await get(store, "n", 60) or Entry(b"0", 0)
        done += bool(await store.commit([AtRevision("n", old.revision)], [Put("n", b"%d" % (int(old.value) + 1))], 60))
print(flush=True)
asyncio.run(count())
"""
HOLD_THE_LOCK = """
db = sqlite3.connect(sys.argv[1], isolation_level=None)
db.execute("BEGIN IMMEDIATE")
db.execute("DELETE FROM entries")
print(flush=True)
time.sleep(600)
"""
WATCH = """
async def watch():
    async for _ in store.watch("", 1):
        print(flush=True)
asyncio.run(watch())
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "shared").mkdir()
    return str(tmp_path / "shared/store.db")


@pytest.fixture
async def store(path):
    async with aclosing_store(path) as store:
        yield store


@asynccontextmanager
async def aclosing_store(path):
    store = SqliteStore(path)
    try:
        yield store
    finally:
        await store.close()


@asynccontextmanager
async def other_process(script, path):
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", PRELUDE + script, path, stdout=-1)
    try:
        assert await process.stdout.readline()
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()


async def test_processes_that_all_create_the_file_lose_no_update(store, path):
    async def count():
        async with other_process(COUNT, path) as process:
            return await process.wait()

    assert await asyncio.gather(count(), count(), count()) == [0, 0, 0]
    assert (await get(store, "n")).value == b"150"


async def test_a_process_stuck_in_a_commit_holds_up_only_commits_and_only_while_it_lives(store, path):
    await store.commit([], [Put("k", b"kept")])
    async with other_process(HOLD_THE_LOCK, path):
        with pytest.raises(StoreError, match="paused process"):
            await store.commit([], [Put("late", b"")], timeout=0.1)
        waiting = asyncio.create_task(store.commit([], [Put("next", b"")], PATIENCE))
        async with aclosing_store(path) as newcomer:
            assert (await get(store, "k")).value == (await get(newcomer, "k")).value == b"kept"
        assert not waiting.done()
    assert await waiting
    assert list((await store.read("")).entries) == ["k", "next"]


async def test_watches_are_woken_by_commits_and_dead_watchers_are_forgotten(store, path, monkeypatch):
    monkeypatch.setattr("hacore.store.sqlite.store.LOOK_AGAIN", 3600)
    await store.commit([], [Put("k", b"")])
    async with other_process(WATCH, path) as paused, aclosing(store.watch("", 1)) as watch:
        paused.send_signal(signal.SIGSTOP)
        await anext(watch)
        async with other_process(COUNT, path):
            assert await asyncio.wait_for(anext(watch), PATIENCE)
    await store.commit([], [Put("k", b"")])
    assert os.listdir(path + "-watches") == []


async def test_history_is_bounded(store, monkeypatch):
    monkeypatch.setattr(tables, "HISTORY", 3)
    revisions = [await store.commit([], [Put("k", b"")]) for _ in range(5)]
    async with aclosing(store.watch("", revisions[1])) as watch:
        assert [entry.revision for _, entry in (await anext(watch)).changes] == revisions[2:]
    with pytest.raises(StoreError, match="compacted"):
        await anext(store.watch("", revisions[0]))


async def test_a_wiped_store_is_noticed(store, path):
    await store.commit([], [Put("k", b"")])
    watch = store.watch("", 1)
    await anext(watch)
    shutil.rmtree(os.path.dirname(path))
    os.mkdir(os.path.dirname(path))
    with pytest.raises(StoreError, match="went back"):
        await anext(watch)
    assert await store.read("") == (1, {})


async def test_an_unusable_file_is_one_clear_line(tmp_path):
    (tmp_path / "notes.txt").write_text("not a database\n" * 100)
    for name, cause in [("missing/store.db", "unable to open"), ("notes.txt", "not a database")]:
        async with aclosing_store(str(tmp_path / name)) as store:
            with pytest.raises(StoreError, match=f"{name}: .*{cause}"):
                await store.read("")
    assert (tmp_path / "notes.txt").read_text() == "not a database\n" * 100
