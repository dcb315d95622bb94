"""Running a short command to its end."""

import asyncio
import contextlib
import os
from dataclasses import dataclass, replace
from typing import Self

from hacore.host.leftovers import kill_family, new_mark
from halrm.agents.linux.pidfd import ending_of
from halrm.agents.linux.program import Program
from halrm.agents.linux.spawn import Prepare, spawn

_KEPT = 4 << 20


@dataclass(frozen=True)
class CommandResult:
    status: int | None
    out: str
    err: str

    @property
    def last_words(self) -> str:
        return (self.err.strip() or self.out.strip()).rpartition("\n")[2][:300]

    def __str__(self) -> str:
        return ending_of(self.status) + (f": {self.last_words}" if self.last_words else "")


async def run(program: Program, prepare: Prepare | None = None) -> CommandResult:
    """Runs the program, but does not wait for what it leaves in the background.

    If this is cancelled, it kills all that the program has started.
    """
    mark, child = program.mark or new_mark(), None
    with _Capture() as out, _Capture() as err:
        try:
            child = await spawn(replace(program, mark=mark), out.inlet, err.inlet, prepare)
            await child.wait()
        except asyncio.CancelledError:
            kill_family(child.pid if child and child.alive else None, mark)
            raise
        return CommandResult(child.status, out.text(), err.text())


class _Capture:
    """A pipe that collects a command's output. It is read as data arrives, so that the command never blocks on it."""

    def __enter__(self) -> Self:
        self._outlet, self.inlet = os.pipe()
        self._data = bytearray()
        os.set_blocking(self._outlet, False)
        asyncio.get_running_loop().add_reader(self._outlet, self._read)
        return self

    def __exit__(self, *_: object) -> None:
        asyncio.get_running_loop().remove_reader(self._outlet)
        os.close(self._outlet)
        os.close(self.inlet)

    def text(self) -> str:
        self._read()
        return self._data.decode(errors="replace")

    def _read(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._data += os.read(self._outlet, 1 << 20)
            del self._data[:-_KEPT]
