"""Making a child that waits at the gate, by forking the daemon. It suits any program."""

import errno
import gc
import os
import signal
from collections.abc import Sequence
from typing import NoReturn

from halrm.agents.linux.program import FILE_LIMITS, GATE, SIGNALS, Program


def by_fork(program: Program, out: int, err: int, gate: int) -> int:
    env = program.environment
    # Until the child has dropped our handlers, a signal to it would reach our event loop.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    try:
        if pid := os.fork():
            return pid
        _become(program, env, out, err, gate)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _become(program: Program, env: dict[str, str], out: int, err: int, gate: int) -> NoReturn:
    """Runs in the child. It makes only system calls, because other threads' locks may be held there for ever."""
    step = "cannot prepare a process"
    try:
        gc.disable()
        os.setsid()
        _keep_only(out, err, gate)
        gate = GATE
        for number in SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        os.umask(0o022)
        if os.read(gate, 1):
            if account := program.other_user:
                step = f"cannot become user {account.name!r}"
                os.setgroups(account.groups)
                os.setgid(account.gid)
                os.setuid(account.uid)
            step = f"cannot enter the directory {program.directory!r}"
            os.chdir(program.directory or "/")
            step = f"cannot run {program.command[0]!r}"
            _execute(program.command, env)
    except BaseException as error:
        os.write(gate, f"{step}: {getattr(error, 'strerror', None) or error}".encode(errors="replace"))
    finally:
        os._exit(127)


def _keep_only(out: int, err: int, gate: int) -> None:
    os.dup2(out, 1)
    os.dup2(err, 2)
    if gate != GATE:
        os.dup2(gate, GATE, inheritable=False)
    os.closerange(GATE + 1, FILE_LIMITS[1])
    null = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null, 0)
    os.close(null)


def _execute(command: Sequence[str], env: dict[str, str]) -> NoReturn:
    """Works like execvp(3). `os.execvpe` will not do, because it imports a module, and so may wait for a lock."""
    name = command[0]
    paths = [name] if "/" in name else [f"{folder or '.'}/{name}" for folder in env["PATH"].split(":")]
    failure: OSError = FileNotFoundError(f"there is no such program in {env['PATH']}")
    for path in paths:
        try:
            os.execve(path, list(command), env)
        except OSError as error:
            if error.errno == errno.ENOEXEC and _is_text(path):
                os.execve("/bin/sh", ["/bin/sh", path, *command[1:]], env)
            if path == name or error.errno not in (errno.ENOENT, errno.ENOTDIR):
                failure = error
    raise failure


def _is_text(path: str) -> bool:
    return b"\0" not in os.read(os.open(path, os.O_RDONLY), 128)
