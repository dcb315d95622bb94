"""The daemon's hold on run_dir: its lock file, and putting back what somebody deletes there."""

import fcntl
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from halrm.watchdog.seams import Log

LOOK = 0.5
CLAIM_WAIT = 0.5  # A predecessor that was just killed may take a moment to go.


class PidFile:
    """The lock file that allows one daemon in a `run_dir`.

    The lock lasts as long as the process, and no child inherits it.
    """

    def __init__(self, run_dir: str, program: str) -> None:
        self.path = os.path.join(run_dir, f"{program}.pid")
        self._fd = -1

    def claim(self) -> bool:
        """Takes the lock. Returns False if another process holds it, and raises OSError."""
        os.makedirs(os.path.dirname(self.path), 0o755, exist_ok=True)
        fd = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
        give_up = time.monotonic() + CLAIM_WAIT
        while not _try_lock(fd):
            if time.monotonic() > give_up:
                os.close(fd)
                return False
            time.sleep(0.02)
        with suppress(OSError):
            os.ftruncate(fd, os.write(fd, b"%d\n" % os.getpid()))
        if self._fd >= 0:
            os.close(self._fd)
        self._fd = fd
        return True

    def restore(self) -> bool:
        return not os.path.exists(self.path) and self.claim()


def keep_whole(run_dir: str, parts: dict[str, Callable[[], bool]], log: Log) -> None:
    """From now on a thread calls each part's function, which returns whether it had to put that part back."""

    def watch() -> None:
        while True:
            time.sleep(LOOK)
            restored = []
            for name, restore in parts.items():
                with suppress(OSError):
                    if restore():
                        restored.append(name)
            if restored:
                log("error", f"Something deleted files in {run_dir}. Put back: {', '.join(restored)}.")

    threading.Thread(target=watch, daemon=True).start()


def _try_lock(fd: int) -> bool:
    try:
        fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
