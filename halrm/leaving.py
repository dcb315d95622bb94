"""A node that leaves lets the manager take its resources away, and then stops what is left by itself."""

import asyncio
from contextlib import suppress

from hacore.cluster.stop_times import SHUTDOWN_LIMIT, Chains
from hacore.records import keys
from hacore.records.events import Event, Level
from hacore.records.orders import Status
from hacore.store.base import StoreError, get
from hacore.waiting import first
from halrm.executor.context import EpochContext

LOOK_FOR_MANAGER = 0.5
RECKON_AGAIN = 5.0


async def drain(context: EpochContext) -> float:
    """Waits for the manager while that is of use. Returns the time by which the node's own clean stops must be over."""
    began = context.host.clock.now()
    if not context.frozen and (
        why := await first(_no_manager(context), _only_stuck_left(context), _time_up(context, began))
    ):
        text = f"{why}, so this node stops its resources by itself"
        context.host.log(Event("leaving", text, node=context.host.config.name, level=Level.WARNING))
    return began + SHUTDOWN_LIMIT


async def _only_stuck_left(context: EpochContext) -> None:
    def stuck(name: str) -> bool:
        report = context.reporter.reports.get(name)
        return report is not None and (report.stuck or report.status is Status.STOP_FAILED)

    await context.changed.until(lambda: all(map(stuck, context.journal.entries)))


async def _no_manager(context: EpochContext) -> str:
    host = context.host
    revision, since = None, host.clock.now()
    while host.clock.now() - since < context.view.settings.lock_timeout:
        with suppress(StoreError):
            entry = await get(host.store, keys.LEADER, 2 * LOOK_FOR_MANAGER)
            if entry is not None and entry.revision != revision:
                revision, since = entry.revision, host.clock.now()
        await asyncio.sleep(LOOK_FOR_MANAGER)
    return "no manager is at work"


async def _time_up(context: EpochContext, began: float) -> str:
    """Returns the reason once the manager's time is up. The less there is left to stop, the longer it may have."""
    while True:
        timeout = context.view.settings.shutdown_timeout
        allowed = Chains(entry.order.resource for entry in context.journal.entries.values()).drain_time(timeout)
        if (left := began + allowed - context.host.clock.now()) <= 0:
            return "shutdown_timeout has passed" if allowed == timeout else "systemd's limit on a shutdown is near"
        await asyncio.sleep(min(left + 0.001, RECKON_AGAIN))
