"""A request takes effect once or not at all. No manager runs here: the test takes what hactl put in the store."""

import asyncio
import dataclasses
import signal

import pytest

from hacore.records import keys
from hacore.records.codec import encode
from hacore.records.requests import Answer
from hacore.store.base import Delete, Put, StoreError
from hactl.client import request
from tests.unit.hactl.commands.running import HACTL, run, run_json


class Lossy:
    """Loses the reply to its first commit, which arrives at once or only when the test says."""

    def __init__(self, store, *, late):
        self.read, self.watch = store.read, store.watch
        self._store, self._late = store, late
        self.first = None

    async def commit(self, guards, writes, timeout=5.0):
        if self.first:
            return await self._store.commit(guards, writes)
        self.first = (guards, writes)
        if not self._late:
            await self._store.commit(guards, writes)
        raise StoreError("no answer")


@pytest.fixture(autouse=True)
async def applied(host, monkeypatch):
    monkeypatch.setattr(request, "USUAL_ANSWER", 0.1)
    status, document = await run_json(host, "apply")
    assert (status, document["result"]) == (0, "accepted") and "No manager" in document["warnings"][0]


async def requests(host):
    return list((await host.store.read(keys.REQUESTS)).entries)


async def arrival(host):
    async with asyncio.timeout(60):
        while not (found := await requests(host)):
            await asyncio.sleep(0.01)
    return found[0]


async def answer(host, accepted, text):
    key = await arrival(host)
    await host.store.commit(
        [], [Delete(key), Put(key.replace(keys.REQUESTS, keys.ANSWERS), encode(Answer(accepted, text)))]
    )


async def test_without_a_manager_it_is_withdrawn(host):
    status, text = await run(host, "stop", "web", "--timeout", "0")
    assert status == 1 and "No manager is running" in text and "withdrawn" in text
    assert await requests(host) == []


async def test_a_put_that_arrives_after_the_withdrawal_does_nothing(host):
    store = Lossy(host.store, late=True)
    assert (await run(dataclasses.replace(host, store=store), "stop", "web", "--timeout", "0"))[0] == 1
    assert await host.store.commit(*store.first) is None


async def test_a_lost_reply_does_not_ask_twice(host):
    lossy = dataclasses.replace(host, store=Lossy(host.store, late=False))
    (status, document), _ = await asyncio.gather(run_json(lossy, "stop", "web", "--no-wait"), answer(host, True, "ok"))
    assert (status, document["result"], await requests(host)) == (0, "accepted", [])


async def test_a_refusal_exits_1_with_the_managers_words(host):
    (status, document), _ = await asyncio.gather(run_json(host, "arm"), answer(host, False, "Not now."))
    assert (status, document["result"], document["error"]) == (1, "refused", "Not now.")


async def test_what_is_still_under_way_at_the_timeout_exits_4(host, monkeypatch):
    monkeypatch.setattr(request, "USUAL_ANSWER", 60)
    (status, document), _ = await asyncio.gather(
        run_json(host, "start", "web", "--timeout", "50ms"), answer(host, True, "ok")
    )
    assert (status, document["result"]) == (4, "under-way") and "web is waiting" in document["error"]


async def test_an_interrupted_command_leaves_no_request(host):
    command = await asyncio.create_subprocess_exec(*HACTL, "stop", "web", stderr=asyncio.subprocess.PIPE)
    assert b"No manager" in await command.stderr.readline()
    command.send_signal(signal.SIGTERM)
    assert (await command.wait(), await requests(host)) == (143, [])


async def test_an_unknown_name_is_refused_before_anything_is_asked(host):
    status, text = await run(host, "stop", "wbe")
    assert status == 1 and "Did you mean web?" in text
    assert (await host.store.read(keys.ANSWERS)).entries == {}
