"""What to run, and as whom."""

import contextlib
import os
import pwd
import resource
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hacore.host.processes import RLIMIT_LOCKS
from hacore.host.threads import in_thread
from halrm.seams import AgentError

SIGNALS = sorted(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP})
FILE_LIMITS = resource.getrlimit(resource.RLIMIT_NOFILE)  # These are the limits that the daemon was given.
GATE = 3  # A child waits on this descriptor, and says on it why it could not go on.

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_PASSED_ON = ("LANG", "TZ", "HOME", "USER", "LOGNAME")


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
    env: Mapping[str, str]
    directory: str | None = None
    account: Account | None = None
    mark: int | None = None

    @property
    def environment(self) -> dict[str, str]:
        """Returns `env` on top of a clean environment."""
        env = {"PATH": search_path()} | {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        if account := self.account:
            env |= {"HOME": account.home, "USER": account.name, "LOGNAME": account.name}
        return env | dict(self.env)

    @property
    def other_user(self) -> Account | None:
        return self.account if self.account and self.account.uid != os.geteuid() else None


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


def prepare_to_be_a_parent() -> None:
    """Raises the limit on open files, and keeps children from inheriting the daemon's descriptors.

    The limit matters because each running process costs the daemon two descriptors.
    """
    resource.setrlimit(resource.RLIMIT_NOFILE, (FILE_LIMITS[1], FILE_LIMITS[1]))
    for fd in map(int, os.listdir("/proc/self/fd")):
        if fd > 2:
            with contextlib.suppress(OSError):
                os.set_inheritable(fd, False)


def set_up(pid: int, program: Program) -> None:
    """Marks a child that waits at the gate, and takes from it what only the daemon should have."""
    if program.mark is not None:
        try:
            resource.prlimit(pid, RLIMIT_LOCKS, (program.mark, resource.RLIM_INFINITY))
        except PermissionError:
            raise AgentError("cannot mark a process: halrm needs LimitLOCKS=infinity") from None
    resource.prlimit(pid, resource.RLIMIT_NOFILE, FILE_LIMITS)
    if os.getpriority(os.PRIO_PROCESS, pid) < 0:
        os.setpriority(os.PRIO_PROCESS, pid, 0)
    if os.sched_getscheduler(pid) in (os.SCHED_FIFO, os.SCHED_RR):
        os.sched_setscheduler(pid, os.SCHED_OTHER, os.sched_param(0))
    with contextlib.suppress(OSError), open(f"/proc/{pid}/oom_score_adj", "r+b", buffering=0) as score:
        if score.read(1) == b"-":
            score.write(b"0")
