"""hacrm alone, on real hosts and a real etcd: a large cluster, and a large config."""

import asyncio
import itertools
import time
from collections import defaultdict
from contextlib import aclosing
from functools import partial

from hacore.records import keys
from hacore.records.cluster import ConfigHead
from hacore.records.codec import decode, encode
from hacore.records.requests import Move, Request
from hacore.store.base import Put
from hacore.store.etcd import wire
from tests.bench.cluster import RUNS, cpu_seconds, names_of, pss_mib

WINDOW = 1.6  # two heartbeats of every node
MOVES = 10


def large_cluster(cluster):
    """With 100 resources, and then with 1,000."""
    cluster.start(names_of(100))
    # Each node tells of its certificates half a minute after its start, and until then the manager is not idle.
    cluster.lab.until(lambda state: all(each.certificates for each in state.enrolments.values()), "the certificates")
    samples = defaultdict(list)
    for count in (100, 1000):
        names = names_of(count)
        if len(cluster.newest()) < count:
            cluster.write_config(names, hosts=cluster.hosts[:1])
            cluster.hosts[0].hactl("apply", "--no-wait")
            cluster.running(names)
            cluster.settle()
        manager = cluster.lab.manager().pid("hacrm")
        for _ in range(RUNS):
            writes, resting = cluster.lab.with_store(partial(_at_rest, manager=manager))
            samples[f"writes {count}"].append(writes)
            samples[f"idle cpu {count}"].append(100 * resting)
            samples[f"move {count}"].append(1000 * _cost_of_a_move(cluster, manager, resting))
        samples[f"memory {count}"].append(pss_mib(manager))
    for host in cluster.hosts[-RUNS:]:
        lost = [copy.resource for copy in cluster.newest().values() if copy.node == host.name]
        before, cut = cpu_seconds(manager), cluster.cut_power(host)
        time.sleep(0.8 * cluster.timings.lock_timeout)
        last = max(copy.first for copy in cluster.running(lost, since=cut))
        samples["loss"].append(1000 * (cpu_seconds(manager) - before - resting * (time.time() - cut)))
        samples["outage"].append(last - cut)
        samples["last start"].append(last - cluster.fenced(host))
    assert cluster.lab.resets() == []
    return samples


async def _at_rest(store, manager):
    """Keys written in a second, and the manager's share of a core."""
    revision = (await store.read(keys.LEADER)).revision
    began, before, writes = time.monotonic(), cpu_seconds(manager), 0
    async with aclosing(store.watch("", revision)) as batches:
        async for batch in batches:
            if (passed := time.monotonic() - began) > WINDOW:
                break
            writes += len(batch.changes)
    return writes / passed, (cpu_seconds(manager) - before) / passed


def _cost_of_a_move(cluster, manager, resting):
    """The manager's CPU time from the request to the resource's record, less what it spends at rest."""
    hosts, copies = cluster.hosts, list(cluster.newest().values())[:MOVES]

    async def ask(store):
        for copy in copies:
            target = hosts[(hosts.index(cluster.lab[copy.node]) + 1) % len(hosts)]
            request = Request(Move(copy.resource, target.name))
            await store.commit([], [Put(f"{keys.REQUESTS}{time.time_ns():x}", encode(request))])
            await asyncio.sleep(0.1)

    began, before = time.time(), cpu_seconds(manager)
    cluster.lab.with_store(ask)
    cluster.running([copy.resource for copy in copies], since=began)
    return (cpu_seconds(manager) - before - resting * (time.time() - began)) / MOVES


def large_config(cluster):
    """Adds 10,000 stopped resources beside one that runs, until each has its record, and takes them out again."""
    cluster.start(["web"])
    (web,) = cluster.running(["web"])
    samples = defaultdict(list)
    for turn in range(RUNS):
        for stopped in ([f"{name}-{turn}" for name in names_of(10_000)], []):
            cluster.write_config(["web"], stopped=stopped, hosts=cluster.hosts[:1])
            figures = cluster.lab.with_store(partial(_apply, cluster=cluster, count=len(stopped) + 1))
            for name, figure in figures.items() if stopped else ():
                samples[name].append(figure)
    cluster.lab.undisturbed(web)
    return samples


async def _apply(store, cluster, count):
    beats, heads = defaultdict(list), []
    revision = (await store.read(keys.LEADER)).revision

    async def follow(prefix, see):
        async with aclosing(store.watch(prefix, revision)) as batches:
            async for batch in batches:
                for key, entry in batch.changes:
                    await see(key, entry)

    async def see_beat(key, _):
        beats[key].append(time.monotonic())

    async def see_head(_, entry):
        head = decode(entry.value, ConfigHead)
        chunks = (await store.read(f"{keys.BLOBS}{head.blob}/")).entries
        assert len(chunks) == head.file_chunks + head.config_chunks, "the head names chunks that are not there"
        assert all(chunk.revision <= entry.revision for chunk in chunks.values()), "a chunk came after its head"
        heads.append(head)

    async def records():
        request = wire.span(store.client.root, keys.RESOURCES) | {"count_only": True}
        return int((await store.client.ask("kv/range", request, dict, 30)).get("count", 0))

    async with asyncio.timeout(300), asyncio.TaskGroup() as group:
        watches = {keys.LOCKS: see_beat, keys.LEADER: see_beat, keys.CONFIG: see_head}
        tasks = [group.create_task(follow(*watch)) for watch in watches.items()]
        await asyncio.sleep(0.9)
        began = time.monotonic()
        await asyncio.to_thread(cluster.hosts[0].hactl, "apply", "--no-wait", "--force")
        committed = time.monotonic()
        while await records() != count:
            await asyncio.sleep(0.1)
        recorded = time.monotonic()
        await asyncio.sleep(1.7 if count > 1 else 0)
        for task in tasks:
            task.cancel()
    assert len(heads) == 1, "one apply is one change of the head"
    gap = max(late - early for times in beats.values() for early, late in itertools.pairwise(times))
    return {"command": committed - began, "recorded": recorded - began, "gap": gap}
