"""Starting a program in two steps, so that it is on record and in its scope before it does anything.

`subprocess` cannot: it has no pause between fork and exec, and its caller waits for the exec, which hangs on a dead
mount. Here the child waits at a gate, and exits without a trace if the daemon dies first.

Forking the daemon costs several times as much as starting dash, so dash does the waiting where that makes no
difference to the program. It never interprets the command.
"""

import asyncio
import os
import re
import signal
import socket
from collections.abc import Awaitable, Callable
from functools import lru_cache

from hacore.host.processes import entry_of
from halrm.agents.linux.forking import by_fork
from halrm.agents.linux.pidfd import Watched
from halrm.agents.linux.program import GATE, SIGNALS, Program, set_up
from halrm.seams import AgentError

Prepare = Callable[[Watched], Awaitable[None]]

_DASH = "/bin/dash"
_HAS_DASH = os.path.exists(_DASH)
# For the braces dash moves the gate to a descriptor that an exec closes, and moves it back if the exec fails.
_WAIT_AT_GATE = f"""
read -r _ <&{GATE} || exit
trap 'echo >&{GATE}' EXIT
umask 022; cd -P "$1" || exit
shift; unset PWD OLDPWD
{{ exec "$@"; }} {GATE}>&-
"""
_NOTHING_TO_DASH = re.compile(r"(?!(_|IFS|PWD|OLDPWD|PPID|OPTIND|LINENO|LD_.*)$)[A-Za-z_][A-Za-z0-9_]*")


async def spawn(program: Program, out: int, err: int, prepare: Prepare | None = None) -> Watched:
    """Returns once the program runs, as the leader of a new session. `prepare` is awaited before it may run."""
    if _suits_dash(program):
        child, complaint = await _through_gate(_by_dash, program, out, err, prepare)
        if not complaint:
            return child
    # If dash has failed, this also finds out what went wrong.
    child, complaint = await _through_gate(by_fork, program, out, err, prepare)
    if complaint:
        raise AgentError(complaint.decode(errors="replace"))
    return child


async def _through_gate(
    make: Callable[[Program, int, int, int], int], program: Program, out: int, err: int, prepare: Prepare | None
) -> tuple[Watched, bytes]:
    # Making a child blocks until the kernel has run it. One to a turn of the loop lets heartbeats through in between.
    async with _turnstile(asyncio.get_running_loop()):
        await asyncio.sleep(0)
    gate, theirs = socket.socketpair()
    with gate:
        with theirs:
            child = _watch(make(program, out, err, theirs.fileno()))
        try:
            set_up(child.pid, program)
            if prepare:
                await prepare(child)
            gate.setblocking(False)
            gate.send(b"\n", socket.MSG_NOSIGNAL)
            # A successful exec closes the other end.
            if complaint := await asyncio.get_running_loop().sock_recv(gate, 4096):
                await child.wait()
        except BaseException:
            if child.alive and not child.signal_group(signal.SIGKILL):
                os.kill(child.pid, signal.SIGKILL)
            raise
    return child, complaint


@lru_cache(maxsize=1)
def _turnstile(_: asyncio.AbstractEventLoop) -> asyncio.Lock:
    return asyncio.Lock()


def _watch(pid: int) -> Watched:
    try:
        entry = entry_of(pid)
        return Watched(pid, entry.born if entry else 0, os.pidfd_open(pid))
    except OSError:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)  # The child is still at the gate, so this is prompt.
        raise


def _suits_dash(program: Program) -> bool:
    return (
        _HAS_DASH
        and program.other_user is None
        and not program.command[0].startswith("-")
        and os.path.isabs(program.directory or "/")
        and all(map(_NOTHING_TO_DASH.fullmatch, program.env))
    )


def _by_dash(program: Program, out: int, err: int, gate: int) -> int:
    files = [(os.POSIX_SPAWN_DUP2, old, new) for old, new in ((out, 1), (err, 2), (gate, GATE))]
    return os.posix_spawn(
        _DASH,
        [_DASH, "-c", _WAIT_AT_GATE, "halrm", program.directory or "/", *program.command],
        program.environment,
        file_actions=[*files, (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)],
        setsid=True,
        setsigmask=(),
        setsigdef=SIGNALS,
    )
