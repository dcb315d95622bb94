"""Restarts what reads the keys only at its start."""

import socket
from contextlib import suppress
from urllib.parse import urlsplit

from hacore.config.node import NodeConfig
from hactl.cli.failure import Failure
from hactl.setup import units


def listens(url: str) -> bool:
    place = urlsplit(url)
    try:
        socket.create_connection((place.hostname, place.port or 443), timeout=2).close()
    except OSError:
        return False
    return True


def kill_member() -> None:
    """systemd starts it again. A graceful stop would take seconds, in which it votes but serves no new client."""
    units.systemctl("kill", "--signal=SIGKILL", units.ETCD)


def restart_member(config: NodeConfig) -> None:
    """Returns once the old process is gone, and with it every connection that it had accepted."""
    if config.two_hosts is None:
        units.systemctl("restart", units.ETCD)
        return
    # This host uses only its own member. Were that to stop slowly, the other host would hear no heartbeat, and fence.
    before = units.show(units.ETCD, "MainPID")
    while before != "0" and units.show(units.ETCD, "MainPID") == before:
        with suppress(Failure):  # It may have ended meanwhile.
            kill_member()


def restart_daemons() -> None:
    """They hand over, as in an upgrade. Were both down at once, the other of two hosts might hear nothing."""
    for unit in (units.MANAGER, units.NODE):
        # One that is starting or reloading may have read the old keys too.
        if units.show(unit, "ActiveState") not in ("inactive", "failed"):
            units.systemctl("try-restart", unit)
    if units.show(units.API, "ActiveState") not in ("inactive", "failed"):
        units.systemctl("try-restart", "--no-block", units.API)  # It is optional, so its failure stops nothing.
