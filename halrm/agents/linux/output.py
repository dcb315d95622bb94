"""A resource's output, on its way to the log.

It goes through a named pipe that the resource holds open for reading as well as writing. So while the daemon is away
the resource gets no SIGPIPE, and what it writes waits there for the next daemon.
"""

import asyncio
import contextlib
import fcntl
import os
from collections.abc import Callable, Iterator

from hacore.records.events import Level

_BUFFER = 256 << 10
_LINE = 4096
_BURST = 1000  # This many lines may be logged at once.
_RATE = 100.0  # This many lines a second are logged once the burst is spent.
_REST = 0.02  # Reads pause this long during a flood, so that it cannot keep the daemon busy.
_SUMMARY = 10.0


class OutputPipe:
    """Reads one resource's pipe, and logs its lines. Lines beyond the allowed rate are counted and dropped."""

    def __init__(self, path: str, say: Callable[[str, Level], None]) -> None:
        self._path, self._say = path, say
        self._loop = asyncio.get_running_loop()
        self._fd: int | None = None
        self._partial = b""
        self._allowance, self._counted = float(_BURST), self._loop.time()
        self._dropped = 0
        self._resume: asyncio.TimerHandle | None = None
        self.tail = b""  # This is the end of what was written, whether or not it was dropped.

    @contextlib.contextmanager
    def inlet(self, owner: int | None = None) -> Iterator[int]:
        """Yields a descriptor for a program to write to."""
        os.makedirs(os.path.dirname(self._path), exist_ok=True)
        with contextlib.suppress(FileExistsError):
            os.mkfifo(self._path, 0o600)
        fd = os.open(self._path, os.O_RDWR)
        try:
            if os.geteuid() == 0:
                with contextlib.suppress(OSError):
                    os.fchown(fd, owner or 0, -1)  # Otherwise the program could not open /dev/stderr.
                with contextlib.suppress(OSError):
                    fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, _BUFFER)
            self.tail = b""
            self.follow()
            yield fd
        finally:
            os.close(fd)

    def follow(self) -> None:
        if self._fd is None:
            with contextlib.suppress(FileNotFoundError):
                self._fd = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK)
                self._listen()

    def drain(self) -> None:
        if self._fd is None:
            return
        with contextlib.suppress(BlockingIOError):
            if data := os.read(self._fd, _BUFFER):
                self._take(data)
            else:
                self._let_go()

    def close(self) -> None:
        self.drain()
        self._let_go()
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._path)

    def _listen(self) -> None:
        self._resume = None
        if self._fd is not None:
            self._loop.add_reader(self._fd, self.drain)

    def _let_go(self) -> None:
        if self._fd is not None:
            self._loop.remove_reader(self._fd)
            os.close(self._fd)
            self._fd = None
        if self._partial:
            self._tell(self._partial)
            self._partial = b""
        self._summarise()

    def _take(self, data: bytes) -> None:
        self.tail = (self.tail + data[-_LINE:])[-_LINE:]
        now = self._loop.time()
        self._allowance = min(_BURST, self._allowance + (now - self._counted) * _RATE)
        self._counted = now
        *lines, rest = (self._partial + data).split(b"\n", int(self._allowance))
        self._allowance -= len(lines)
        for line in lines:
            self._tell(line)
        if dropped := rest.count(b"\n"):
            if not self._dropped:
                self._loop.call_later(_SUMMARY, self._summarise)
            self._dropped += dropped
        self._partial = rest.rpartition(b"\n")[2][:_LINE]
        if (dropped or len(data) > _LINE) and self._fd is not None and self._resume is None:
            self._loop.remove_reader(self._fd)
            self._resume = self._loop.call_later(_REST, self._listen)

    def _tell(self, line: bytes) -> None:
        if text := line[:_LINE].decode(errors="replace").rstrip():
            self._say(text, Level.INFO)

    def _summarise(self) -> None:
        if self._dropped:
            self._say(f"{self._dropped} lines of output were dropped: it writes over {_RATE:g} a second", Level.WARNING)
            self._dropped = 0
