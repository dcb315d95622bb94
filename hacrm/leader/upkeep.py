"""Every manager keeps the store's size in check, and reports its own state."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from hacore.host.log_once import LogOnce
from hacore.host.seams import Host
from hacore.local import last_known, two_hosts
from hacore.records.events import Event, Level
from hacore.store.base import StoreError
from hacrm.leader.election import Election
from hacrm.store_view import StoreView

TICK = 2.0
TEND_INTERVAL = 30.0


async def tend_store(host: Host, view: StoreView, election: Election) -> None:
    """A full store elects nobody, so every manager tends one that has stopped committing."""
    tended, pause = host.clock.now(), TICK
    while True:
        await asyncio.sleep(TICK)
        now = host.clock.now()
        stalled = now - view.detector.last_commit > (TICK if election.elected else 2 * TICK) and view.mirror.loaded
        pause = pause if stalled else TICK
        if (stalled and now - tended >= pause) or (election.elected and now - tended >= TEND_INTERVAL):
            with suppress(StoreError):
                for text in await host.store.tend():
                    host.log(Event("store", text, node=host.config.name, level=Level.WARNING))
            tended, pause = host.clock.now(), min(2 * pause, TEND_INTERVAL)


async def keep_informed(host: Host, view: StoreView, role: Callable[[], str]) -> None:
    """Reports the role and any outage to the service manager and the log.

    When an outage begins, it also saves the last known state, which `hactl status` shows until the store is back.
    """
    outage, saved = LogOnce(host, "store", patience=TICK), None
    while True:
        away = view.mirror.error is not None
        if away:
            outage.note(f"cannot follow the store: {view.mirror.error}")
        else:
            outage.clear("the store is back")
        if away != saved and view.mirror.loaded:
            saved = away
            await _keep_last_known(host, view, away=away)
        session = two_hosts.load_session(host) if away and host.config.two_hosts else None
        host.machine.announce((session and session.obstacle) or outage.text or role())
        await asyncio.sleep(TICK)


async def _keep_last_known(host: Host, view: StoreView, *, away: bool) -> None:
    entries, config = dict(view.mirror.entries), view.config
    with suppress(OSError):
        await host.machine.offload(lambda: last_known.write(host, entries, config) if away else last_known.remove(host))
