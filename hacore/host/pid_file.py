"""The lock file that keeps a second copy of a daemon from starting."""

import fcntl
import os
import threading
import time
from contextlib import suppress

CLAIM_WAIT = 0.5  # a predecessor that was just killed may take a moment to go
LOOK = 1.0


class CannotStart(Exception):
    """The daemon cannot take its pid file. The message is meant for the operator."""


def claim(program: str, run_dir: str) -> None:
    """Locks the daemon's pid file, or raises CannotStart.

    The lock lasts as long as the process, and no child inherits it. If the file is deleted, a thread puts it back.
    """
    path = os.path.join(run_dir, f"{program}.pid")

    def keep(fd: int) -> None:
        while True:
            time.sleep(LOOK)
            with suppress(CannotStart, OSError):
                if not os.path.exists(path):
                    old, fd = fd, _take(program, path)
                    os.close(old)

    try:
        threading.Thread(target=keep, args=(_take(program, path),), daemon=True).start()
    except OSError as error:
        raise CannotStart(
            f"Cannot use {run_dir} ({error.strerror}). Run as root, or set run_dir in node.toml."
        ) from error


def _take(program: str, path: str) -> int:
    run_dir = os.path.dirname(path)
    os.makedirs(run_dir, 0o755, exist_ok=True)
    fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    give_up = time.monotonic() + CLAIM_WAIT
    while not _try_lock(fd):
        if time.monotonic() > give_up:
            pid = os.read(fd, 20).decode(errors="replace").strip()
            os.close(fd)
            raise CannotStart(f"Another {program} (process {pid}) is already running with run_dir {run_dir}.")
        time.sleep(0.02)
    with suppress(OSError):
        os.ftruncate(fd, os.write(fd, b"%d\n" % os.getpid()))
    return fd


def _try_lock(fd: int) -> bool:
    try:
        fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
