"""Ends the epoch of a node whose promise has run out. Every manager does this, elected or not."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from math import inf

from msgspec.structs import replace

from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.locks import Ending
from hacore.store.base import AtRevision, Put, StoreError
from hacrm.liveness.failure_detector import LastHeartbeat
from hacrm.store_view import StoreView

STANDBY_DELAY = 0.5  # a standby waits this much longer, so that the elected manager goes first
ATTEMPT = 1.0
RETRY = 0.2


async def end_expired_epochs(host: Host, view: StoreView, is_elected: Callable[[], bool]) -> None:
    detector = view.detector
    while True:
        delay = 0.0 if is_elected() else STANDBY_DELAY
        ends = {node: time for node in detector.heartbeats if (time := detector.promise_ends(node, host.config.name))}
        now = host.clock.now()
        if due := [node for node, time in sorted(ends.items()) if now >= time + delay]:
            for node in due:
                detector.heartbeats[node].ending = True
            await asyncio.gather(*(_end(host, node, detector.heartbeats[node]) for node in due))
            await view.changed.wait(RETRY)
        else:
            wait = min(ends.values(), default=inf) + delay - now
            await view.changed.wait(None if wait == inf else wait + 1e-6)


async def _end(host: Host, node: str, heartbeat: LastHeartbeat) -> None:
    key, ended = keys.LOCKS + node, host.format.encode(replace(heartbeat.lock, ended=Ending.EXPIRED))
    with suppress(StoreError):
        await host.store.commit([AtRevision(key, heartbeat.entry.revision)], [Put(key, ended)], ATTEMPT)
