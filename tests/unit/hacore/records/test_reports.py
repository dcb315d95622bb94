"""What a node says fits in the store, however much its agents have to say."""

import asyncio
from types import SimpleNamespace

from hacore.cluster.state import State
from hacore.records import keys
from hacore.records.nodes import Usage, Use
from hacore.records.orders import ProbeRound, Report, Status
from hacore.records.store_format import StoreFormat
from hacore.store.base import Put
from hacore.store.memory import MemoryStore
from halrm.executor.reporter import Reporter
from halrm.executor.usage import heaviest

NAMES = [f"{number:0260}" for number in range(8000)]


async def test_the_longest_reports_and_probe_round_reach_the_store():
    store, wide = MemoryStore(), "\x01" * 5000
    reporter = Reporter(SimpleNamespace(store=store, format=StoreFormat(), config=SimpleNamespace(name="a")), "epoch")
    for name in NAMES[:254]:
        reporter.put(name, Report("epoch", 1, Status.FAILED, wide))
    reporter.put_probe_round(ProbeRound("epoch", 3, dict.fromkeys(NAMES[:1000], wide[:200])))
    running = asyncio.create_task(reporter.run())
    async with asyncio.timeout(60):
        while (state := State.of((await store.read(keys.LIVE)).entries)).probe_rounds.get(
            "a", ProbeRound("")
        ).round != 3:
            await asyncio.sleep(0.01)
    running.cancel()
    assert len(state.reports) == 254 and state.probe_rounds["a"].unfit


async def test_of_too_many_samples_the_heaviest_are_kept():
    kept = heaviest({name: Use(0.5, number) for number, name in enumerate(NAMES)})
    assert NAMES[-1] in kept and NAMES[0] not in kept
    assert await MemoryStore().commit([], [Put(keys.USAGE + "a", StoreFormat().encode(Usage(Use(), kept)))])
