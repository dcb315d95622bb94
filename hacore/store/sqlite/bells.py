"""How a commit wakes the watches of other processes: each watch listens on a named pipe in a shared folder."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from errno import ENXIO


@contextmanager
def listen(folder: str) -> Iterator[asyncio.Event]:
    """Yields an event that every `ring` sets. If no pipe can be made, as in a read-only folder, it is never set."""
    rung = asyncio.Event()
    path = os.path.join(folder, os.urandom(8).hex())
    try:
        pipe = _open(folder, path)
    except OSError:
        yield rung
        return

    def hear() -> None:
        os.read(pipe, 65536)
        rung.set()

    loop = asyncio.get_running_loop()
    loop.add_reader(pipe, hear)
    try:
        yield rung
    finally:
        loop.remove_reader(pipe)
        os.close(pipe)
        with suppress(OSError):
            os.unlink(path + ".bell")


def ring(folder: str) -> None:
    """Wakes every listener, and never waits or fails. A full pipe is skipped, and a dead listener's is removed."""
    with suppress(OSError):
        for name in os.listdir(folder):
            if name.endswith(".bell"):
                with suppress(OSError):
                    _ring(os.path.join(folder, name))


def _ring(path: str) -> None:
    try:
        pipe = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno == ENXIO:
            os.unlink(path)
        return
    try:
        os.write(pipe, b".")
    finally:
        os.close(pipe)


def _open(folder: str, path: str) -> int:
    with suppress(FileExistsError):
        os.mkdir(folder)
    os.mkfifo(path)
    pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    os.rename(path, path + ".bell")  # Renamed only once it is open, or `ring` would take its listener for dead.
    return pipe
