"""Finds out which person is behind this command. The name is for the record, and nothing is allowed because of it."""

import os
import pwd
from contextlib import suppress

from hacore.host.logging import harmless

PROC = "/proc"
LONGEST = 64
RELOAD = "systemctl reload"
_NO_LOGIN = 2**32 - 1
_UNITS = {"hacrm", "halrm", "hacrm.service", "halrm.service"}


def user(pid: int | None = None) -> str:
    """Returns who is behind that process, or this one, as one short line that is safe to show."""
    if pid is not None:
        return _behind(pid)
    # systemd gives these two to a unit's ExecReload, which inherits nothing from whoever asked for it.
    if "MAINPID" in os.environ and "INVOCATION_ID" in os.environ and os.getppid() == 1:
        askers = _reloaders()
        return f"{askers.pop()} ({RELOAD})" if len(askers) == 1 else RELOAD
    return _behind(os.getpid())


def _reloaders() -> set[str]:
    """`systemctl` waits for the reload, so it is still there. Only root's counts, since anyone can take the name."""
    found = set()
    for pid in map(int, filter(str.isdecimal, os.listdir(PROC))):
        with suppress(OSError):
            if _read(pid, "comm") == b"systemctl\n" and _uid_and_parent(pid)[0] == 0:
                words = os.fsdecode(_read(pid, "cmdline")).split("\0")
                if not _UNITS.isdisjoint(words) and any("reload" in word for word in words):
                    found.add(_behind(pid))
    return found


def _behind(pid: int) -> str:
    """The login's uid outlasts sudo and su. Where there is none, as in a container, those two leave other traces."""
    name = _login(pid) or _sudo_user(pid) or _name_of(_nearest_user(pid))
    return harmless(name)[:LONGEST]


def _login(pid: int) -> str:
    with suppress(OSError, ValueError):
        if (uid := int(_read(pid, "loginuid"))) not in (0, _NO_LOGIN):
            return _name_of(uid)
    return ""


def _sudo_user(pid: int) -> str:
    with suppress(OSError):
        for entry in _read(pid, "environ").split(b"\0"):
            if entry.startswith(b"SUDO_USER=") and entry != b"SUDO_USER=root":
                return os.fsdecode(entry.partition(b"=")[2])
    return ""


def _nearest_user(pid: int) -> int:
    """Returns the uid of the process or of its nearest ancestor that is not root's, or 0."""
    uid = 0
    with suppress(OSError):
        while pid and not uid:
            uid, pid = _uid_and_parent(pid)
    return uid


def _uid_and_parent(pid: int) -> tuple[int, int]:
    fields = dict(line.partition(b":")[::2] for line in _read(pid, "status").split(b"\n"))
    return int(fields[b"Uid"].split()[0]), int(fields[b"PPid"])


def _read(pid: int, name: str) -> bytes:
    with open(f"{PROC}/{pid}/{name}", "rb") as file:  # pathlib would hold up every request by its import.
        return file.read()


def _name_of(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"uid {uid}"
