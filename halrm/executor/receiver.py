"""The source's last look at the target, just before a live migration."""

import asyncio
from contextlib import suppress

from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.codec import Damaged, decode
from hacore.records.locks import Lock
from hacore.records.orders import Action, Order
from hacore.store.base import Store, StoreError, get

LOOK = 0.05


async def doubt_about(host: Host, target: str, name: str, patience: float) -> str:
    """Returns why the guest must not be sent, or an empty string.

    The order may be old. A target that has rebooted since it agreed would take the guest, and no promise would cover
    it.
    """
    with suppress(TimeoutError, Damaged):
        async with asyncio.timeout(patience):
            while True:
                with suppress(StoreError):
                    return "" if await _expects(host.store, target, name) else f"{target} no longer expects it"
                await asyncio.sleep(LOOK)
    return f"no heartbeat of {target} was seen"


async def _expects(store: Store, target: str, name: str) -> bool:
    """Waits for a heartbeat of the target's epoch that agreed. Returns False if that epoch or its order is gone."""
    entry, before = await get(store, f"{keys.ORDERS}{target}/{name}"), None
    if entry is None or (order := decode(entry.value, Order)).action is not Action.RECEIVE:
        return False
    while (entry := await get(store, keys.LOCKS + target)) is not None:
        lock = decode(entry.value, Lock)
        if lock.epoch != order.epoch or lock.ended or lock.fence_mark is not None:
            return False
        if before is not None and entry.revision != before:
            return True
        before = entry.revision
        await asyncio.sleep(LOOK)
    return False
