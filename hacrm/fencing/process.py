"""Runs a fence agent or the notify command, so that its process group outlives neither the call nor the manager.

If the call is cancelled, descendants that have left the group are killed too, such as an `ssh` on its own terminal.
"""

import asyncio
import os
import resource
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from subprocess import DEVNULL, PIPE
from typing import NamedTuple, cast

from hacore.host.leftovers import kill_family, new_mark
from hacore.host.processes import RLIMIT_LOCKS

MAX_OUTPUT = 256 * 1024
# This shell leads the agent's process group, and kills it when our pipe closes, which it does however the manager dies.
_GUARD = ("/bin/sh", "-c", "read line; kill -9 0")
_LINGER = 1.0
_UNMARKED = resource.getrlimit(RLIMIT_LOCKS)


class ProcessResult(NamedTuple):
    status: int
    stdout: bytes
    stderr: bytes


class _Child(asyncio.SubprocessProtocol):
    """Collects a child's output, and tells its exit apart from the closing of its pipes.

    `Process.wait` cannot be used: on Python 3.11 it also waits for whoever inherited the pipes.
    """

    def __init__(self) -> None:
        self.output = {1: b"", 2: b""}
        self.exited = asyncio.Event()
        self.finished = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if len(self.output[fd]) < MAX_OUTPUT:
            self.output[fd] += data

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.finished.set()

    def whole_lines(self, fd: int) -> bytes:
        """Half a secret could not be recognised, so a line that was cut short is left out."""
        output = self.output[fd]
        return output if len(output) < MAX_OUTPUT else output.rpartition(b"\n")[0]


async def run(
    program: str, stdin: bytes, arguments: Sequence[str] = (), variables: Mapping[str, str] | None = None
) -> ProcessResult:
    """Runs the program to its end. Raises OSError if it cannot be started."""
    spawn = asyncio.get_running_loop().subprocess_exec
    mark = new_mark()
    with _marking(mark):
        started = [await spawn(_Child, *_GUARD, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, process_group=0)]
    group, cut_short = started[0][0].get_pid(), False
    try:
        environment = {**os.environ, "PYTHONWARNINGS": "ignore", **(variables or {})}
        with _marking(mark):
            agent, child = await spawn(_Child, program, *arguments, process_group=group, env=environment)
        started.append((agent, child))
        pipe = cast(asyncio.WriteTransport, agent.get_pipe_transport(0))
        pipe.write(stdin)
        pipe.close()
        await child.exited.wait()
    except asyncio.CancelledError:
        cut_short = True
        raise
    finally:
        if cut_short:
            kill_family(group, mark)
        else:
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)
        await _close(started)
    return ProcessResult(cast(int, agent.get_returncode()), child.whole_lines(1), child.whole_lines(2))


@contextmanager
def _marking(mark: int | None) -> Iterator[None]:
    """The next child inherits the mark: set afterwards, it would miss a child that forks at once.

    asyncio forks before it first yields, so calls that overlap cannot get each other's mark.
    """
    if mark is not None:
        resource.setrlimit(RLIMIT_LOCKS, (mark, resource.RLIM_INFINITY))
    try:
        yield
    finally:
        resource.setrlimit(RLIMIT_LOCKS, _UNMARKED)


async def _close(started: list[tuple[asyncio.SubprocessTransport, _Child]]) -> None:
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER):
                for _, child in started:
                    await child.finished.wait()
    finally:
        for transport, _ in started:
            transport.close()
