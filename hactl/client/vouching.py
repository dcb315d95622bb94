"""Gives one of two hosts the operator's word that the other is off, when there is no store to take a request."""

import asyncio
from contextlib import suppress

from hacore.host.seams import Host
from hacore.local import two_hosts
from hacore.local.two_hosts import Voucher
from hacore.records import keys
from hacore.store.base import StoreError

ATTEMPT = 1.0
RETRY = 0.2
TAKEOVER = 20.0  # The member may take this long to go alone.


def obstacle(host: Host) -> str:
    """Returns what this host's manager gives as the reason why one of two hosts has no store."""
    if host.config.two_hosts is None:
        return ""
    session = two_hosts.load_session(host)
    return two_hosts.NO_MANAGER if session is None else session.obstacle


class NotTaken(Exception):
    """The manager has not acted on the operator's word, and no longer will. The text says why."""


async def vouch(host: Host, node: str) -> bool:
    """Returns whether this host has gone alone for it. That is needed only if `node` is the other of two hosts."""
    if host.config.two_hosts is None or node != host.config.two_hosts.other or await _store_works(host):
        return False
    session, now = two_hosts.load_session(host), host.clock.now()
    if session is None or session.obstacle == two_hosts.NO_MANAGER:
        raise NotTaken(two_hosts.NO_MANAGER)
    voucher = Voucher(session.id, now, now + 1.5 * session.race.lock_timeout)
    try:
        two_hosts.save_voucher(host, voucher)
    except OSError as error:
        raise NotTaken(f"{host.config.run_dir} cannot be written ({error.strerror}); make room there") from error
    try:
        while host.clock.now() < voucher.until + TAKEOVER and not await _store_works(host):
            if host.clock.now() > voucher.until and not _is_alone(host):
                raise NotTaken(obstacle(host).partition(". ")[0] or f"{node} is not off: it still answers")
            await asyncio.sleep(RETRY)
    finally:
        two_hosts.remove_voucher(host)
    return _is_alone(host)


def _is_alone(host: Host) -> bool:
    return (session := two_hosts.load_session(host)) is not None and session.serving


async def _store_works(host: Host) -> bool:
    with suppress(StoreError):
        await host.store.read(keys.IDENTITY, ATTEMPT)
        return True
    return False
