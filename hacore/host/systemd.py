"""Telling systemd how a daemon is, and asking it why the daemon is being stopped."""

import asyncio
import os
import socket
import subprocess
from contextlib import suppress

from hacore.host.logging import harmless
from hacore.records.locks import Leaving

_REBOOTS = {"reboot.target", "kexec.target", "soft-reboot.target"}
_SHUTDOWNS = {"poweroff.target", "halt.target", "shutdown.target"}


class Notifier:
    """Sends readiness and status to systemd without blocking. If the socket is full, it retries with the newest."""

    def __init__(self) -> None:
        self._address = os.environ.pop("NOTIFY_SOCKET", "")  # no resource or agent may speak for the daemon
        self._status: str | None = None
        self._retrying = False

    def announce(self, status: str) -> None:
        if self._address and status != self._status:
            self._status = status
            if not self._retrying:
                self._send()

    def _send(self) -> None:
        self._retrying = False
        address = "\0" + self._address[1:] if self._address.startswith("@") else self._address
        message = f"READY=1\nSTATUS={harmless(self._status or '')[:500]}".encode()
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as channel:
            try:
                channel.sendto(message, address)
            except BlockingIOError:
                self._retrying = True
                asyncio.get_running_loop().call_later(0.1, self._send)


def why_leaving() -> Leaving:
    """Returns whether the host is rebooting or shutting down, or only the daemon is stopping. It blocks.

    systemctl reaches systemd directly, so this still works when a shutdown has taken D-Bus down.
    """
    if "INVOCATION_ID" not in os.environ:
        return Leaving.STOP
    command = ["systemctl", "list-jobs", "--no-legend", "--no-pager", "--full"]
    try:
        listing = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=5)
    except (OSError, subprocess.TimeoutExpired):
        return Leaving.STOP
    return leaving_of(listing.stdout)


def leaving_of(jobs: str) -> Leaving:
    starting = {words[1] for words in map(str.split, jobs.splitlines()) if words[2:3] == ["start"]}
    if starting & _REBOOTS:
        return Leaving.REBOOT
    return Leaving.SHUTDOWN if starting & _SHUTDOWNS else Leaving.STOP
