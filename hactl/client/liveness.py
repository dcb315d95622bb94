"""Finds out whether the elected manager is alive.

The store holds no time, so one read makes a dead cluster look healthy.
"""

import asyncio
from contextlib import aclosing, suppress

from hacore.cluster.state import State
from hacore.cluster.status import BEATS_PER_LOCK_TIMEOUT, manager_lags
from hacore.host.seams import Host
from hacore.local.held_lock import HeldLock
from hacore.local.journal_files import LOCK_FILE, journal_folder
from hacore.records import keys
from hacore.records.codec import Damaged, decode
from hacore.store.base import StoreError

MISSED_BEATS = 3
LONGEST_BEAT = 2.0
LEAST_SILENCE = 2.0  # hactl itself may be slow to start listening.


def silence_limit(state: State) -> float:
    """Returns how long a manager has to be quiet before it counts as silent."""
    beat = min(state.config.cluster.lock_timeout / BEATS_PER_LOCK_TIMEOUT, LONGEST_BEAT)
    return max(MISSED_BEATS * beat, LEAST_SILENCE)


async def manager_is_silent(host: Host, state: State) -> bool:
    """Returns at once on a healthy node. Elsewhere, or in doubt, it listens for a heartbeat first."""
    if state.leader is None:
        return False
    lags = manager_lags(state)
    if not lags and _own_heartbeat_is_fresh(host, state):
        return False
    with suppress(TimeoutError):
        async with asyncio.timeout(silence_limit(state)):
            try:
                await _hear(host, (keys.LEADER,) if lags else (keys.LEADER, keys.LOCKS))
            except StoreError:
                return lags
            return False
    return True


def _own_heartbeat_is_fresh(host: Host, state: State) -> bool:
    """If this node has just renewed its lock, the manager's heartbeat can be compared with that one."""
    try:
        held = decode(host.files.read(f"{journal_folder(host.config.run_dir)}/{LOCK_FILE}") or b"", HeldLock)
    except (OSError, Damaged):
        return False
    return state.locks.get(host.config.name) == held.lock and 0 <= host.clock.now() - held.renewed < silence_limit(
        state
    )


async def _hear(host: Host, prefixes: tuple[str, ...]) -> None:
    now = (await host.store.read(keys.LEADER)).revision
    async with aclosing(host.store.watch(keys.LIVE, now)) as batches:
        async for batch in batches:
            if any(key.startswith(prefixes) for key, _ in batch.changes):
                return
