"""The saved deadline in run_dir, and the note for the next boot in state_dir.

Each folder is written by a thread of its own, so a slow disk holds up neither the pings nor the other folder.
"""

import errno
import json
import os
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from halrm.watchdog.config import DaemonConfig
from halrm.watchdog.disk import Writer, boot_id, read_line, sync_folder, write_durably
from halrm.watchdog.seams import Armed, Log, WatchdogSettings
from halrm.watchdog.witness import Witness

DEADLINE = "watchdog.deadline"
LAST_RESET = "watchdog.last-reset"
NOTE = "watchdog.note"
DISK_WAIT = 0.75  # This is less than halrm waits, so that halrm hears the reason.
_PAGE = 4096


class Saved(NamedTuple):
    config: DaemonConfig  # It holds the settings that were acknowledged.
    deadline: float


def read_saved(run_dir: str) -> Saved | None:
    """Returns this boot's saved deadline, if any. Raises ValueError if the file is damaged, and OSError."""
    try:
        with open(os.path.join(run_dir, DEADLINE), "rb") as file:
            text = file.read()
    except FileNotFoundError:
        return None
    match json.loads(text or "null", parse_int=float):
        case None:
            return None
        case {"boot": str(boot)} if boot != boot_id():
            return None
        case {
            "deadline": float(deadline),
            "config": [str(path), str(state_dir)],
            "settings": [str(device), float(timeout), list() | None as command],
        }:
            settings = WatchdogSettings(device, timeout, tuple(map(str, command)) if command else None)
            return Saved(DaemonConfig(path, run_dir, state_dir, settings), deadline)
    raise ValueError("it holds no deadline")


class DeadlineFiles:
    """Keeps the deadline on disk for the next watchdog daemon, and the reason for a reset for the next boot.

    A deadline whose file is damaged, or was deleted while it was set, counts as passed and never as released.
    """

    def __init__(self, config: DaemonConfig, now: Callable[[], float], log: Log) -> None:
        self.meanwhile: Callable[[], object] = lambda: None  # It is called while a save waits for the disk.
        self._config = config
        self._now = now
        self._log = log
        self._deadlines = Writer()
        self._notes = Writer()
        self._witness = Witness(config.state_dir)
        self._path = os.path.join(config.run_dir, DEADLINE)
        self._writing = threading.Lock()
        self._written: Armed | None = None  # This is what the file should hold.
        self._last_reset: str | None = None

    def load(self) -> Armed | None:
        try:
            if saved := read_saved(self._config.run_dir):
                self._written = Armed(saved.deadline, saved.config.settings)
            elif not (os.path.exists(self._path) and os.path.getsize(self._path)) and self._witness.says_armed():
                raise ValueError("it was deleted while a deadline was set")
        except (OSError, ValueError) as error:
            text = f"{self._path} cannot be read ({error}). Until halrm speaks, its deadline counts as passed."
            self._log("error", text)
            self._written = Armed(self._now(), self._config.settings)
        self._witness.note(armed=self._written is not None)
        self._deadlines.submit(self._create)
        return self._written

    def restore(self) -> bool:
        """Writes the deadline again if its file is gone. It is called from another thread, and raises OSError."""
        if (created := self._create()) and self._last_reset:
            self._keep_last_reset()
        return created

    def host_goes_down(self) -> None:
        """Clears the witness before `reset_command` runs.

        Whatever the command leaves of this boot, the next daemon must not take it for a boot that lost its files.
        """
        self._witness.note(armed=False)

    def save(self, armed: Armed | None) -> None:
        if armed is None:
            self._witness.note(armed=False)
        self._deadlines.submit(partial(self._replace_deadline, armed))
        give_up = self._now() + DISK_WAIT
        while not self._deadlines.wait(0.02):
            self.meanwhile()
            if self._now() >= give_up:
                raise OSError(errno.ETIMEDOUT, "the disk does not answer", self._config.run_dir)
        if self._deadlines.error:
            raise self._deadlines.error
        self._witness.note(armed=armed is not None)

    def leave_note(self, text: str | None) -> None:
        stamp = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime())
        self._notes.submit(partial(self._write_note, text and f"{text} ({stamp})"))

    def last_reset(self) -> str:
        return self._last_reset or ""

    def settle(self, timeout: float) -> None:
        """Gives the notes a moment to reach the disk, or to come from it."""
        self._notes.wait(timeout)
        self._witness.settle(timeout)

    def _create(self) -> bool:
        with self._writing:
            if missing := not os.path.exists(self._path):
                self._write_deadline(self._written)
            return missing

    def _replace_deadline(self, armed: Armed | None) -> None:
        with self._writing:
            self._write_deadline(armed)
            self._written = armed

    def _write_deadline(self, armed: Armed | None) -> None:
        config = self._config
        record = armed and {**armed._asdict(), "boot": boot_id(), "config": [config.path, config.state_dir]}
        data = json.dumps(record).encode()
        os.makedirs(config.run_dir, 0o755, exist_ok=True)
        # This is one write in place, of a constant size. A kill cannot tear a page, and a full disk cannot refuse it.
        fd = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            data = data.ljust(max(_PAGE, os.fstat(fd).st_size))
            if os.write(fd, data) < len(data):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        finally:
            os.close(fd)

    def _write_note(self, text: str | None) -> None:
        path = os.path.join(self._config.state_dir, NOTE)
        try:
            if self._last_reset is None:
                self._take_over_note(path)
            if text is not None:
                write_durably(path, text)
            elif os.path.exists(path):
                os.unlink(path)
                sync_folder(path)
        except OSError as error:
            self._log("warning", f"The next boot may not learn why the host was reset: {error}")

    def _take_over_note(self, note: str) -> None:
        """The boot's first daemon copies the note to run_dir, where it lasts as long as the boot."""
        boot, _, text = read_line(os.path.join(self._config.run_dir, LAST_RESET)).partition("\n")
        if boot == boot_id():
            self._last_reset = text
        else:
            self._last_reset = read_line(note)
            self._keep_last_reset()

    def _keep_last_reset(self) -> None:
        write_durably(os.path.join(self._config.run_dir, LAST_RESET), f"{boot_id()}\n{self._last_reset}")
