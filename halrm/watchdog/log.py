"""The daemon's log and its word to systemd. Neither can block it."""

import os
import queue
import socket
import threading
import time
from contextlib import suppress

from halrm.watchdog.seams import Level

PROGRAM = "halrm-watchdog"
JOURNAL = "/run/systemd/journal/socket"
BACKLOG = 100
_PRIORITIES = {"info": 6, "warning": 4, "error": 3}


class WatchdogLog:
    """Writes log lines from a thread, and sends the status to systemd.

    It must never hold up a ping, so it drops lines once `BACKLOG` of them are waiting.
    """

    def __init__(self) -> None:
        self._lines: queue.SimpleQueue[tuple[Level, str, float] | None] = queue.SimpleQueue()
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._supervisor = os.environ.pop("NOTIFY_SOCKET", "")
        self._announced = ""
        self._journal = _stderr_is_journal()
        self._thread = threading.Thread(target=self._drain, daemon=True)
        self._thread.start()

    def log(self, level: Level, text: str) -> None:
        if self._lines.qsize() < BACKLOG:
            self._lines.put((level, _harmless(text), time.time()))

    def announce(self, status: str) -> None:
        if self._supervisor and status != self._announced:
            address = "\0" + self._supervisor[1:] if self._supervisor.startswith("@") else self._supervisor
            with suppress(OSError):
                self._socket.sendto(f"READY=1\nSTATUS={_harmless(status)}".encode(), address)
                self._announced = status

    def flush(self) -> None:
        self._lines.put(None)
        self._thread.join(1.0)

    def _drain(self) -> None:
        for level, text, when in iter(self._lines.get, None):
            if not (self._journal and self._send(level, text)):
                stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(when))
                with suppress(OSError):
                    os.write(2, f"{stamp}.{int(when % 1 * 1000):03} {PROGRAM} {level}: {text}\n".encode())

    def _send(self, level: Level, text: str) -> bool:
        entry = f"MESSAGE={text}\nPRIORITY={_PRIORITIES[level]}\nSYSLOG_IDENTIFIER={PROGRAM}\nHA_EVENT=watchdog\n"
        try:
            self._socket.sendto(entry.encode(), JOURNAL)
        except OSError:
            return False
        return True


def _harmless(text: str) -> str:
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def _stderr_is_journal() -> bool:
    with suppress(OSError):
        stream = os.fstat(2)
        return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
    return False
