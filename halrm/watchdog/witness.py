"""A file in state_dir that says whether a deadline is set, for a daemon that finds run_dir emptied."""

import os
from contextlib import suppress

from halrm.watchdog.disk import Writer, boot_id, read_line, write_durably

NAME = "watchdog.armed"
READ_WAIT = 0.25


class Witness:
    """A second record that a deadline is set in this boot. It tells a deleted deadline from a released one.

    It never blocks for long and never raises, because it only backs up the deadline's own file.
    """

    def __init__(self, state_dir: str) -> None:
        self._path = os.path.join(state_dir, NAME)
        self._writer = Writer()
        self._armed: bool | None = None

    def says_armed(self) -> bool:
        found: list[str] = []
        self._writer.submit(lambda: found.append(read_line(self._path)))
        self._writer.wait(READ_WAIT)
        return found == [_this_boot()]

    def note(self, *, armed: bool) -> None:
        if armed != self._armed or self._writer.error:
            self._armed = armed
            self._writer.submit(self._write if armed else self._remove)

    def settle(self, timeout: float) -> None:
        self._writer.wait(timeout)

    def _write(self) -> None:
        write_durably(self._path, _this_boot())

    def _remove(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._path)


def _this_boot() -> str:
    """Returns the boot id and init's start time. A restarted container may keep the former, but gets a new init."""
    with suppress(OSError, IndexError):
        return f"{boot_id()} {read_line('/proc/1/stat').rpartition(')')[2].split()[19]}"
    return boot_id()
