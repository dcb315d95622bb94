"""The log: the journal's own protocol under systemd, otherwise lines on stderr."""

import os
import queue
import select
import socket
import threading
import time
from contextlib import suppress
from typing import Protocol

from hacore.records.events import Event, Level

JOURNAL = "/run/systemd/journal/socket"
BACKLOG = 10_000
LONGEST = 8000  # A field is cut off after this many characters.
FLUSH_WAIT = 2.0
_PRIORITIES = {Level.INFO: 6, Level.WARNING: 4, Level.ERROR: 3}


def harmless(text: str) -> str:
    """Returns the text as one line of bounded length, which can neither forge a log line nor control a terminal."""
    if len(text) > LONGEST:
        text = text[:LONGEST] + "..."
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


class Sink(Protocol):
    def write(self, event: Event, when: float) -> None:
        """Writes one event. It may block, and may raise OSError."""


class Stream:
    """A sink that writes one line for each event, by default to stderr."""

    def __init__(self, program: str, fd: int = 2) -> None:
        self._program = program
        self._fd = fd

    def write(self, event: Event, when: float) -> None:
        stamp = f"{time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(when))}.{int(when % 1 * 1000):03}"
        line = f"{stamp} {self._program} {event.level}: {harmless(event.text)}\n".encode()
        while line:
            try:
                line = line[os.write(self._fd, line) :]
            except BlockingIOError:  # whoever shares the descriptor may have made it non-blocking
                select.select([], [self._fd], [])


class SystemdJournal:
    """A sink that sends events to the journal with their fields, or to `fallback` if that fails."""

    def __init__(self, program: str, fallback: Sink, address: str = JOURNAL) -> None:
        self._program = program
        self._fallback = fallback
        self._address = address

    def write(self, event: Event, when: float) -> None:
        fields = {
            "MESSAGE": event.text,
            "PRIORITY": str(_PRIORITIES[event.level]),
            "SYSLOG_IDENTIFIER": self._program,
            "HA_EVENT": event.kind,
            "HA_NODE": event.node,
            "HA_RESOURCE": event.resource,
            "HA_RULE": event.rule,
        }
        entry = "".join(f"{name}={harmless(value)}\n" for name, value in fields.items() if value is not None)
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.sendto(entry.encode(), self._address)
        except OSError:
            self._fallback.write(event, when)


def sink_for(program: str) -> Sink:
    with suppress(OSError):
        stderr = os.fstat(2)
        if os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}":
            return SystemdJournal(program, Stream(program))
    return Stream(program)


class QueuedLog:
    """A log that never blocks its caller, because a thread does the writing.

    While that thread is stuck, up to `backlog` events wait. Later ones are dropped and counted.
    """

    def __init__(self, sink: Sink, backlog: int = BACKLOG) -> None:
        self.dropped = 0
        self._sink = sink
        self._backlog = backlog
        self._queue: queue.SimpleQueue[tuple[Event, float] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._drain, daemon=True)
        self._thread.start()

    def __call__(self, event: Event) -> None:
        if self._queue.qsize() < self._backlog:
            self._queue.put((event, time.time()))
        else:
            self.dropped += 1

    def close(self, wait: float = FLUSH_WAIT) -> None:
        self._queue.put(None)
        self._thread.join(wait)

    def _drain(self) -> None:
        told = 0
        for event, when in iter(self._queue.get, None):
            self._write(event, when)
            if self._queue.qsize() <= 1 and (untold := self.dropped - told):
                told += untold
                text = f"{untold} lines were dropped because the log was blocked. `hactl events` has the history."
                self._write(Event("log-dropped", text, level=Level.WARNING), time.time())

    def _write(self, event: Event, when: float) -> None:
        with suppress(OSError):
            self._sink.write(event, when)
