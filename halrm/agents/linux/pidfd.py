"""A hold on one process that a reused pid cannot fool."""

import asyncio
import contextlib
import os
import select
import signal
from collections.abc import Iterable

from hacore.host.processes import ProcessEntry, entry_of, ticks_now


class Watched:
    """One process, held by a pidfd. It is reaped when it exits, if it is this daemon's child."""

    def __init__(self, pid: int, born: int, fd: int) -> None:
        self.pid, self.born = pid, born
        self.status: int | None = None  # It is negative for a signal, and is known only for our own children.
        self.died: int | None = None  # This is in clock ticks since the boot, as `born` is.
        self._fd = fd
        self._exited = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(fd, self._collect)

    @classmethod
    def adopt(cls, pid: int, born: int) -> "Watched | None":
        fd = _open(pid, born)
        return None if fd is None else cls(pid, born, fd)

    @property
    def alive(self) -> bool:
        if not self._exited.is_set():
            poll = select.poll()
            poll.register(self._fd, select.POLLIN)
            if poll.poll(0):
                self._collect()
        return not self._exited.is_set()

    async def wait(self) -> None:
        await self._exited.wait()

    def signal(self, number: int) -> None:
        if self.alive:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(self._fd, number)

    def signal_group(self, number: int) -> bool:
        """Signals the process group, which reaches even a child that is being forked. Returns True if it did.

        It does nothing once the leader has died, since the group's number may then be another's.
        """
        if not self.alive:
            return False
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)
            return True
        return False

    def _collect(self) -> None:
        self._loop.remove_reader(self._fd)
        with contextlib.suppress(ChildProcessError):
            if result := os.waitid(os.P_PIDFD, self._fd, os.WEXITED | os.WNOHANG):
                self.status = result.si_status if result.si_code == os.CLD_EXITED else -result.si_status
        os.close(self._fd)
        self.died = ticks_now()
        self._exited.set()


def ending_of(status: int | None) -> str:
    if status is None:
        return "exited"
    if status >= 0:
        return f"exited with status {status}"
    try:
        return f"was killed by {signal.Signals(-status).name}"
    except ValueError:
        return f"was killed by signal {-status}"


def send(entries: Iterable[ProcessEntry], *numbers: int) -> None:
    """Signals every process that it may, and then raises PermissionError if there was one that it may not."""
    refused = None
    for entry in entries:
        if (fd := _open(entry.pid, entry.born)) is None:
            continue
        try:
            for number in numbers:
                signal.pidfd_send_signal(fd, number)
        except ProcessLookupError:
            pass
        except PermissionError:
            refused = entry.pid
        finally:
            os.close(fd)
    if refused is not None:
        raise PermissionError(f"process {refused} belongs to another user, and only root may signal it")


async def until_gone(entries: Iterable[ProcessEntry]) -> None:
    loop = asyncio.get_running_loop()
    for entry in entries:
        if (fd := _open(entry.pid, entry.born)) is None:
            continue
        gone = asyncio.Event()
        loop.add_reader(fd, gone.set)
        try:
            await gone.wait()
        finally:
            loop.remove_reader(fd)
            os.close(fd)


def _open(pid: int, born: int) -> int | None:
    try:
        fd = os.pidfd_open(pid)
    except OSError:
        if _is(pid, born):
            raise
        return None  # The process is gone, or its number is now a thread's.
    try:
        if _is(pid, born):
            return fd
    except OSError:
        os.close(fd)
        raise
    os.close(fd)
    return None


def _is(pid: int, born: int) -> bool:
    entry = entry_of(pid)
    return entry is not None and entry.born == born
