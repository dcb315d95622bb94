"""One pretend machine: a process that stands for a node's init and its power switch.

Everything that the node starts stays below it, so cutting the power kills all of that and nothing else. It takes `on`,
`off` and `reset` from the named pipe `power` in its folder, and ends when its standard input does.
"""

import ctypes
import os
import select
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

DAEMONS = ("halrm.watchdog.main", "hacrm.main", "halrm.main")
PR_SET_CHILD_SUBREAPER = 36
TICK = 0.1
BOOT_TIME = 2.0


class DemoMachine:
    """Runs one node's daemons while its power is on. None of their processes outlives a power cut."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._daemons: dict[int, str] = {}
        self._on_at: float | None = 0.0  # This is None while the machine is off.

    def run(self) -> None:
        switch = os.open(self._folder / "power", os.O_RDWR)
        while True:
            self._reap()
            if self._on_at is not None and time.monotonic() >= self._on_at:
                self._start_missing()
            ready, _, _ = select.select([sys.stdin.fileno(), switch], [], [], TICK)
            if sys.stdin.fileno() in ready:
                return
            for word in os.read(switch, 4096).split() if ready else ():
                self._switch(word)

    def cut_power(self) -> None:
        """Stops every process before it kills any, so that none sees another die."""
        while processes := psutil.Process().children(recursive=True):
            for number in (signal.SIGSTOP, signal.SIGKILL):
                for process in processes:
                    with suppress(psutil.Error):
                        process.send_signal(number)
            time.sleep(0.005)
            self._reap()
        shutil.rmtree(self._folder / "run", ignore_errors=True)
        (self._folder / "state/watchdog.armed").unlink(missing_ok=True)  # A real boot would make this file void.

    def _switch(self, word: bytes) -> None:
        if word == b"on":
            self._on_at = 0.0
        elif word in (b"off", b"reset"):
            self.cut_power()
            self._on_at = time.monotonic() + BOOT_TIME if word == b"reset" else None

    def _start_missing(self) -> None:
        for module in DAEMONS:
            if module not in self._daemons.values():
                argv = [sys.executable, "-P", "-m", module, "--config", str(self._folder / "node.toml")]
                no_input = (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)
                self._daemons[os.posix_spawn(sys.executable, argv, os.environ, file_actions=[no_input])] = module

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while pid := os.waitpid(-1, os.WNOHANG)[0]:
                self._daemons.pop(pid, None)


def main() -> None:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    machine = DemoMachine(Path(sys.argv[1]))
    try:
        machine.run()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        machine.cut_power()


if __name__ == "__main__":
    main()
