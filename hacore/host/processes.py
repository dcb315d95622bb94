"""The host's processes, and which of them belong together.

Without root there are no cgroups, so a family is known by a *mark*: a number in the soft RLIMIT_LOCKS. Linux does not
enforce that limit, and every descendant inherits it, even one that forks twice, leaves its session, closes its files
and overwrites its environment.
"""

import os
import resource
import time
from collections import defaultdict
from collections.abc import Iterable
from hashlib import blake2b
from typing import NamedTuple

RLIMIT_LOCKS = 10
_KERNEL_THREAD = 0x00200000
_ROUNDS = 50
PAGE = os.sysconf("SC_PAGE_SIZE")
TICKS = os.sysconf("SC_CLK_TCK")


class ProcessEntry(NamedTuple):
    pid: int
    born: int  # clock ticks since boot; tells a process from a later one with the same pid
    parent: int
    group: int
    session: int
    alive: bool
    kernel: bool
    ticks: int  # CPU time, with that of the children it has reaped
    pages: int


def mark_of(*words: str) -> int:
    digest = blake2b("\0".join(words).encode(), digest_size=7).digest()
    return 1 << 61 | int.from_bytes(digest)


def ticks_now() -> int:
    return int(time.clock_gettime(time.CLOCK_BOOTTIME) * TICKS)


def entry_of(pid: int) -> ProcessEntry | None:
    text = _read(f"/proc/{pid}/stat")
    if not text:
        return None
    fields = text.rpartition(b")")[2].split()
    return ProcessEntry(
        pid=pid,
        born=int(fields[19]),
        parent=int(fields[1]),
        group=int(fields[2]),
        session=int(fields[3]),
        alive=fields[0] not in b"ZX" or int(fields[17]) > 1,  # a dead first thread shows as a zombie too
        kernel=bool(int(fields[6]) & _KERNEL_THREAD),
        ticks=sum(map(int, fields[11:15])),
        pages=int(fields[21]),
    )


class ProcessTable:
    """The live processes at one moment. Making one blocks."""

    def __init__(self) -> None:
        self.entries: dict[int, ProcessEntry] = {}
        self._marked: dict[int, list[int]] = defaultdict(list)
        self._children: dict[int, list[int]] = defaultdict(list)
        self._sessions: dict[int, list[int]] = defaultdict(list)
        self.complete = False  # no process can have slipped through
        seen = {os.getpid()}
        # One that dies before we read it may have left a child that the listing lacked.
        for _ in range(_ROUNDS):
            new = {int(name) for name in os.listdir("/proc") if name.isdigit()} - seen
            seen |= new
            if sum(map(self._add, sorted(new, reverse=True))) == len(new):
                self.complete = True
                return

    def marked(self, mark: int) -> list[int]:
        return self._marked.get(mark, [])

    def in_session(self, session: int) -> list[ProcessEntry]:
        return [self.entries[pid] for pid in self._sessions.get(session, ())]

    def holds(self, pid: int, born: int) -> bool:
        return pid in self.entries and self.entries[pid].born == born

    def family(self, pids: Iterable[int]) -> list[ProcessEntry]:
        """These, their descendants and whoever shares a session with any: `su` and the like reset the mark."""
        found: dict[int, ProcessEntry] = {}
        sessions = {0, os.getsid(0)}
        todo = list(pids)
        while todo:
            entry = self.entries.get(todo.pop())
            if entry is None or entry.pid in found:
                continue
            found[entry.pid] = entry
            todo += self._children.get(entry.pid, ())
            if entry.session not in sessions:
                sessions.add(entry.session)
                todo += self._sessions[entry.session]
        return list(found.values())

    def _add(self, pid: int) -> bool:
        entry = entry_of(pid)
        if entry is None or not entry.alive:
            return False
        if entry.kernel:
            return True
        mark = _mark_on(pid)
        if mark is None:
            return False
        self.entries[pid] = entry
        self._marked[mark].append(pid)
        self._children[entry.parent].append(pid)
        self._sessions[entry.session].append(pid)
        return True


def _mark_on(pid: int) -> int | None:
    try:
        return resource.prlimit(pid, RLIMIT_LOCKS)[0]
    except ProcessLookupError:
        return None
    except PermissionError:
        words = _read(f"/proc/{pid}/limits").partition(b"Max file locks")[2].split(None, 1)
        if not words:
            return None
        return int(words[0]) if words[0].isdigit() else resource.RLIM_INFINITY


def _read(path: str) -> bytes:
    """Empty if the process is gone, or hidden from us."""
    try:
        fd = os.open(path, os.O_RDONLY)
        try:
            return os.read(fd, 4096)
        finally:
            os.close(fd)
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return b""
