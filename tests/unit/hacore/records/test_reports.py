"""What a node says fits in the store, however much its agents have to say."""

import asyncio
from types import SimpleNamespace

import pytest

from hacore.cluster.state import State
from hacore.records import keys
from hacore.records.codec import decode
from hacore.records.nodes import Usage, Use
from hacore.records.orders import ProbeRound, Report, Status
from hacore.records.store_format import StoreFormat
from hacore.store.base import Put, StoreError, get
from hacore.store.memory import MemoryStore
from halrm.executor.reporter import Reporter
from halrm.executor.usage import heaviest

NAMES = [f"{number:0260}" for number in range(8000)]


async def test_the_longest_reports_and_probe_round_reach_the_store():
    store, wide = MemoryStore(), "\x01" * 5000
    reporter = Reporter(SimpleNamespace(store=store, format=StoreFormat(), config=SimpleNamespace(name="a")), "epoch")
    for name in NAMES[:254]:
        reporter.put(name, Report("epoch", 1, Status.FAILED, wide))
    reporter.put_probe_round(ProbeRound("epoch", 3, dict.fromkeys(NAMES[:1000], wide), tuple(NAMES), tuple(NAMES)))
    running = asyncio.create_task(reporter.run())
    async with asyncio.timeout(60):
        while (state := State.of((await store.read(keys.LIVE)).entries)).probe_rounds.get(
            "a", ProbeRound("")
        ).round != 3:
            await asyncio.sleep(0.01)
    running.cancel()
    stored = state.probe_rounds["a"]
    assert len(state.reports) == 254 and stored.unfit and stored.wavering and stored.newly_fit


async def test_fitness_goes_with_the_first_of_many_reports_and_the_rounds_number_with_the_last():
    store, rounds, done = MemoryStore(), [], asyncio.Event()

    async def commit(guards, writes, timeout):
        rounds.append(decode(writes[-1].value, ProbeRound))
        if rounds[-1].round == 3:
            done.set()
        return await store.commit(guards, writes, timeout)

    seen = SimpleNamespace(read=store.read, commit=commit)
    reporter = Reporter(SimpleNamespace(store=seen, format=StoreFormat(), config=SimpleNamespace(name="a")), "epoch")
    reporter.put_probe_round(ProbeRound("epoch", 3, {NAMES[0]: "no link"}))
    for name in NAMES[:200]:
        reporter.put(name, Report("epoch", 1, Status.FAILED))
    running = asyncio.create_task(reporter.run())
    await asyncio.wait_for(done.wait(), 60)
    running.cancel()
    assert [(each.round, list(each.unfit)) for each in rounds] == [(None, NAMES[:1]), (3, NAMES[:1])]


async def test_of_too_many_samples_the_heaviest_are_kept():
    kept = heaviest({name: Use(0.5, number) for number, name in enumerate(NAMES)})
    assert NAMES[-1] in kept and NAMES[0] not in kept
    assert await MemoryStore().commit([], [Put(keys.USAGE + "a", StoreFormat().encode(Usage(Use(), kept)))])


@pytest.mark.parametrize("late", [False, True])
async def test_an_unfitness_that_is_over_does_not_stay_in_the_store_when_an_answer_is_lost(late):
    store, unanswered = MemoryStore(), []

    async def commit(guards, writes, timeout):
        if not decode(writes[-1].value, ProbeRound).unfit:
            return await store.commit(guards, writes, timeout)
        if not late:
            await store.commit(guards, writes, timeout)
        unanswered.append((guards, writes))
        reporter.put_probe_round(ProbeRound("epoch", 3))
        raise StoreError("no answer")

    async def stored():
        return State.of((await store.read(keys.LIVE)).entries).probe_rounds.get("a")

    seen = SimpleNamespace(read=store.read, commit=commit)
    reporter = Reporter(SimpleNamespace(store=seen, format=StoreFormat(), config=SimpleNamespace(name="a")), "epoch")
    reporter.put_probe_round(ProbeRound("epoch", 3))
    running = asyncio.create_task(reporter.run())
    async with asyncio.timeout(10):
        while await stored() is None:
            await asyncio.sleep(0.01)
        reporter.put_probe_round(ProbeRound("epoch", 3, {"vip": "eth0 has no carrier"}))
        before = (await get(store, keys.PROBE_ROUNDS + "a")).revision
        while (await get(store, keys.PROBE_ROUNDS + "a")).revision == before or (await stored()).unfit:
            await asyncio.sleep(0.01)
    running.cancel()
    assert await store.commit(*unanswered[0]) is None
