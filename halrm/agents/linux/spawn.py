"""Starting a program in two steps, so that it is on record and in its scope before it does anything.

`subprocess` cannot: it has no pause between fork and exec, and its caller waits for the exec, which hangs on a dead
mount. Here the child waits at a gate, and exits without a trace if the daemon dies first.
"""

import asyncio
import contextlib
import gc
import os
import pwd
import resource
import signal
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NoReturn

from hacore.host.threads import in_thread
from halrm.agents.linux.pidfd import Watched
from halrm.agents.linux.table import RLIMIT_LOCKS, entry_of
from halrm.seams import AgentError

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_PASSED_ON = ("LANG", "TZ", "HOME", "USER", "LOGNAME")
_GATE = 3
_FILES = resource.getrlimit(resource.RLIMIT_NOFILE)


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    gid: int
    groups: list[int]
    home: str


@dataclass(frozen=True)
class Program:
    command: Sequence[str]
    env: Mapping[str, str]  # on top of a clean environment
    directory: str | None = None
    account: Account | None = None
    mark: int | None = None


Prepare = Callable[[Watched], Awaitable[None]]


def raise_file_limit() -> None:
    """Each process costs two descriptors. Programs still get the limit that we were given."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (_FILES[1], _FILES[1]))


def search_path() -> str:
    return os.environ.get("PATH", _PATH)


async def account_of(user: str | None) -> Account | None:
    def look_up(user: str) -> Account:
        try:
            entry = pwd.getpwuid(int(user)) if user.isdecimal() else pwd.getpwnam(user)
        except KeyError:
            raise AgentError(f"there is no user {user!r} on this host") from None
        groups = os.getgrouplist(entry.pw_name, entry.pw_gid)
        return Account(entry.pw_name, entry.pw_uid, entry.pw_gid, groups, entry.pw_dir)

    return None if user is None else await in_thread(lambda: look_up(user))


async def spawn(program: Program, out: int, err: int, prepare: Prepare | None = None) -> Watched:
    """Returns once the program runs, as the leader of a new session. `prepare` is awaited before it may."""
    loop = asyncio.get_running_loop()
    async with _at_gate(program, out, err) as (child, gate):
        if prepare:
            await prepare(child)
        gate.send(b"!", socket.MSG_NOSIGNAL)
        if complaint := await loop.sock_recv(gate, 4096):  # the exec closes the other end
            await child.wait()
            raise AgentError(complaint.decode(errors="replace"))
        return child


@contextlib.asynccontextmanager
async def _at_gate(program: Program, out: int, err: int) -> AsyncIterator[tuple[Watched, socket.socket]]:
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            pid = _fork(program, out, err, theirs.fileno())
        ours.setblocking(False)
        child = _watch(pid)
        try:
            yield child, ours
        except BaseException:
            if child.alive:
                os.kill(pid, signal.SIGKILL)
            raise


def _watch(pid: int) -> Watched:
    try:
        entry = entry_of(pid)
        return Watched(pid, entry.born if entry else 0, os.pidfd_open(pid))
    except OSError:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)  # it is still at the gate, so this is prompt
        raise


def _fork(program: Program, out: int, err: int, gate: int) -> int:
    env = _environment(program)
    # Until the child has dropped our handlers, a signal to it would reach our event loop.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    try:
        if pid := os.fork():
            return pid
        _become(program, env, out, err, gate)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


_SIGNALS = sorted(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP})


def _environment(program: Program) -> dict[str, str]:
    env = {"PATH": search_path()} | {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    if account := program.account:
        env |= {"HOME": account.home, "USER": account.name, "LOGNAME": account.name}
    return env | dict(program.env)


def _become(program: Program, env: dict[str, str], out: int, err: int, gate: int) -> NoReturn:
    """Runs in the child, where other threads' locks may be held for ever: system calls only."""
    step = "cannot prepare a process"
    try:
        gc.disable()
        os.setsid()
        _keep_only(out, err, gate)
        gate = _GATE
        _shed_privileges_of_a_daemon()
        if program.mark is not None:
            step = "cannot mark a process (halrm needs LimitLOCKS=infinity)"
            resource.setrlimit(RLIMIT_LOCKS, (program.mark, resource.RLIM_INFINITY))
        if os.read(gate, 1):
            if (account := program.account) and account.uid != os.geteuid():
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
    if gate != _GATE:
        os.dup2(gate, _GATE, inheritable=False)
    os.closerange(_GATE + 1, _FILES[1])
    null = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null, 0)
    os.close(null)


def _shed_privileges_of_a_daemon() -> None:
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    resource.setrlimit(resource.RLIMIT_NOFILE, _FILES)
    os.umask(0o022)
    if os.getpriority(os.PRIO_PROCESS, 0) < 0:
        os.setpriority(os.PRIO_PROCESS, 0, 0)
    if os.sched_getscheduler(0) in (os.SCHED_FIFO, os.SCHED_RR):
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    with contextlib.suppress(OSError):
        score = os.open("/proc/self/oom_score_adj", os.O_RDWR)
        if os.read(score, 1) == b"-":
            os.write(score, b"0")


def _execute(command: Sequence[str], env: dict[str, str]) -> NoReturn:
    """As `os.execvpe`, which imports a module and so may wait for a lock."""
    name = command[0]
    paths = [name] if "/" in name else [f"{folder or '.'}/{name}" for folder in env["PATH"].split(":")]
    failure: OSError = FileNotFoundError(f"there is no such program in {env['PATH']}")
    for path in paths:
        try:
            os.execve(path, list(command), env)
        except OSError as error:
            if path == name or not isinstance(error, FileNotFoundError | NotADirectoryError):
                failure = error
    raise failure
