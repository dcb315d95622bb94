"""Publishes what the host and its resources use, while a scheduler or a group needs it."""

import asyncio
from contextlib import suppress

from hacore.config.model import Config, Scheduler
from hacore.records import keys
from hacore.records.codec import encode
from hacore.records.nodes import Usage, Use
from hacore.store.base import Put, StoreError
from halrm.work.site import Site

INTERVAL = 5.0
NOTABLE = 0.05
NOISE = Use(cpu=0.02, memory=1 << 20, net_rx=1024, net_tx=1024)


def is_needed(config: Config) -> bool:
    return config.cluster.scheduler is Scheduler.DYNAMIC or any(group.autoscale for group in config.groups.values())


def differs(old: Usage, new: Usage) -> bool:
    """Enough to be worth a write: samples must not wear out the store."""
    if old.resources.keys() != new.resources.keys():
        return True
    pairs = [(old.host, new.host), *((old.resources[name], use) for name, use in new.resources.items())]
    return any(
        abs(getattr(before, field) - getattr(after, field))
        > max(NOTABLE * getattr(before, field), getattr(NOISE, field))
        for before, after in pairs
        for field in Use.__struct_fields__
    )


async def publish_usage(site: Site) -> None:
    host, shared = site.host, site.shared
    stored: Usage | None = None
    while True:
        await shared.changed.until(lambda: is_needed(shared.state.config))
        owned = {name: charge.order.resource for name, charge in site.journal.charges.items()}
        usage = Usage(host.machine.use(), await site.agent.use(owned))
        if stored is None or differs(stored, usage):
            with suppress(StoreError):
                await host.store.commit([], [Put(keys.USAGE + host.config.name, encode(usage))])
                stored = usage
        await asyncio.sleep(INTERVAL)
