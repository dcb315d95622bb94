"""The saved deadline in run_dir, and the note for the next boot in state_dir.

Each folder is written by a thread of its own, so a slow disk holds up neither the pings nor the other folder.
"""

import errno
import json
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from halrm.watchdog.config import Config
from halrm.watchdog.seams import Armed, Log, Settings

DEADLINE = "watchdog.deadline"
LAST_RESET = "watchdog.last-reset"
NOTE = "watchdog.note"
DISK_WAIT = 0.75  # less than halrm waits, so that it hears the reason
_PAGE = 4096


class Saved(NamedTuple):
    config: Config  # with the acknowledged settings
    deadline: float


class Writer:
    """Runs jobs in order. A job that has not begun is dropped when a newer one comes."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._next: Callable[[], None] | None = None
        self._idle = True
        self.error: OSError | None = None  # of the last job
        threading.Thread(target=self._work, daemon=True).start()

    def submit(self, job: Callable[[], None]) -> None:
        with self._changed:
            self._next, self._idle = job, False
            self._changed.notify_all()

    def wait(self, timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: self._idle, timeout)

    def _work(self) -> None:
        while True:
            with self._changed:
                while (job := self._next) is None:
                    self._idle = True
                    self._changed.notify_all()
                    self._changed.wait()
                self._next = None
            try:
                job()
                self.error = None
            except OSError as error:
                self.error = error


def read_saved(run_dir: str) -> Saved | None:
    """Raises ValueError if the file is damaged, and OSError."""
    try:
        with open(os.path.join(run_dir, DEADLINE), "rb") as file:
            text = file.read()
    except FileNotFoundError:
        return None
    match json.loads(text or "null", parse_int=float):
        case None:
            return None
        case {"boot": str(boot)} if boot != _boot_id():
            return None
        case {
            "deadline": float(deadline),
            "config": [str(path), str(state_dir)],
            "settings": [str(device), float(timeout), list() | None as command],
        }:
            settings = Settings(device, timeout, tuple(map(str, command)) if command else None)
            return Saved(Config(path, run_dir, state_dir, settings), deadline)
    raise ValueError("it holds no deadline")


class FileMemory:
    def __init__(self, config: Config, now: Callable[[], float], log: Log) -> None:
        self.meanwhile: Callable[[], object] = lambda: None  # called while a save waits for the disk
        self._config = config
        self._now = now
        self._log = log
        self._deadlines = Writer()
        self._notes = Writer()
        self._last_reset: str | None = None

    def load(self) -> Armed | None:
        try:
            saved = read_saved(self._config.run_dir)
        except (OSError, ValueError) as error:
            path = os.path.join(self._config.run_dir, DEADLINE)
            self._log("error", f"{path} cannot be read ({error}). Until halrm speaks, its deadline counts as passed.")
            return Armed(self._now(), self._config.settings)
        return Armed(saved.deadline, saved.config.settings) if saved else None

    def save(self, armed: Armed | None) -> None:
        self._deadlines.submit(partial(self._write_deadline, armed))
        give_up = self._now() + DISK_WAIT
        while not self._deadlines.wait(0.02):
            self.meanwhile()
            if self._now() >= give_up:
                raise OSError(errno.ETIMEDOUT, "the disk does not answer", self._config.run_dir)
        if self._deadlines.error:
            raise self._deadlines.error

    def leave_note(self, text: str | None) -> None:
        stamp = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime())
        self._notes.submit(partial(self._write_note, text and f"{text} ({stamp})"))

    def last_reset(self) -> str:
        return self._last_reset or ""

    def settle(self, timeout: float) -> None:
        """Give the notes a moment to reach the disk, or to come from it."""
        self._notes.wait(timeout)

    def _write_deadline(self, armed: Armed | None) -> None:
        config = self._config
        record = armed and {**armed._asdict(), "boot": _boot_id(), "config": [config.path, config.state_dir]}
        data = json.dumps(record).encode()
        # One write in place, of a constant size: a kill cannot tear a page, and a full disk cannot refuse it.
        fd = os.open(os.path.join(config.run_dir, DEADLINE), os.O_WRONLY | os.O_CREAT, 0o600)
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
                _write_durably(path, text)
            elif os.path.exists(path):
                os.unlink(path)
                _sync_folder(path)
        except OSError as error:
            self._log("warning", f"The next boot may not learn why the host was reset: {error}")

    def _take_over_note(self, note: str) -> None:
        """The boot's first daemon copies the note to run_dir, where it lasts as long as the boot."""
        kept = os.path.join(self._config.run_dir, LAST_RESET)
        boot, _, text = _read(kept).partition("\n")
        if boot == _boot_id():
            self._last_reset = text
        else:
            self._last_reset = _read(note)
            _write_durably(kept, f"{_boot_id()}\n{self._last_reset}")


def _boot_id() -> str:
    return _read("/proc/sys/kernel/random/boot_id")


def _read(path: str) -> str:
    with suppress(FileNotFoundError), open(path, errors="replace") as file:
        return file.read(1000).strip()
    return ""


def _write_durably(path: str, text: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(f"{path}.new", "w", errors="replace") as file:
        file.write(text + "\n")
        file.flush()
        os.fsync(file.fileno())
    os.replace(f"{path}.new", path)
    _sync_folder(path)


def _sync_folder(path: str) -> None:
    folder = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
