"""Small files, and a thread to write them on, so that a slow disk holds up no ping."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress


class Writer:
    """Runs jobs in order, on a thread of its own. A job that has not begun is dropped when a newer one comes."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._next: Callable[[], object] | None = None
        self._idle = True
        self.error: OSError | None = None  # This is how the last job failed, if it did.
        threading.Thread(target=self._work, daemon=True).start()

    def submit(self, job: Callable[[], object]) -> None:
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


def boot_id() -> str:
    return read_line("/proc/sys/kernel/random/boot_id")


def read_line(path: str) -> str:
    with suppress(FileNotFoundError), open(path, errors="replace") as file:
        return file.read(1000).strip()
    return ""


def write_durably(path: str, text: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(f"{path}.new", "w", errors="replace", opener=_for_owner) as file:
        file.write(text + "\n")
        file.flush()
        os.fsync(file.fileno())
    os.replace(f"{path}.new", path)
    sync_folder(path)


def sync_folder(path: str) -> None:
    folder = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def _for_owner(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
