"""reset_command, for hosts that have no device."""

import os
import signal
from collections.abc import Callable

from halrm.watchdog.seams import NoWatchdog


class ResetCommand:
    """Launches `reset_command`, and remembers how the last launch went. It never waits for the command.

    It uses posix_spawn directly, because `subprocess` and `shutil` would add a megabyte of locked memory.
    """

    def __init__(self, on_launch: Callable[[], None] = lambda: None) -> None:
        self._on_launch = on_launch
        self._program = ""
        self._pid: int | None = None
        self._failure: str | None = None

    def validate(self, argv: tuple[str, ...]) -> None:
        paths = [argv[0]] if "/" in argv[0] else [os.path.join(folder, argv[0]) for folder in os.get_exec_path()]
        if not any(os.path.isfile(path) and os.access(path, os.X_OK) for path in paths):
            raise NoWatchdog(f"{argv[0]} is not a program that can be run; correct watchdog.reset_command in node.toml")

    def launch(self, argv: tuple[str, ...]) -> None:
        self._on_launch()
        self.failure()  # This reaps an earlier launch.
        self._program, self._pid, self._failure = argv[0], None, None
        try:
            self._pid = os.posix_spawnp(argv[0], argv, os.environ, setsigdef=(signal.SIGPIPE, signal.SIGHUP))
        except OSError as error:
            self._failure = f"{argv[0]} cannot be run ({error.strerror})"

    def failure(self) -> str | None:
        if self._pid is not None:
            pid, status = os.waitpid(self._pid, os.WNOHANG)
            if pid:
                self._pid = None
                if code := os.waitstatus_to_exitcode(status):
                    self._failure = f"{self._program} ended with status {code}"
        return self._failure
