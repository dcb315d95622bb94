"""Finds the processes of one PostgreSQL server, whoever has started it. It blocks."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hacore.host.processes import ProcessEntry, entry_of

PROGRAMS = ("postgres", "postmaster")
_ONLY_ASKS = {"-C", "-V", "--version", "--describe-config"}


class Processes(NamedTuple):
    main: ProcessEntry | None  # This is the postmaster. Its children can still commit once it has died.
    all: list[ProcessEntry]


def processes_of(data: str, uid: int | None) -> Processes:
    """Each of a server's processes is a session of its own, so only their working directory ties them together."""
    # A container's server may have the same path.
    here = os.readlink("/proc/self/ns/pid")
    found: dict[int, tuple[ProcessEntry, list[str]]] = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(FileNotFoundError, ProcessLookupError):
            if name_of(pid) not in PROGRAMS or _uid_of(pid) != uid or os.readlink(f"/proc/{pid}/ns/pid") != here:
                continue
            words = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")
            ours = os.readlink(f"/proc/{pid}/cwd").removesuffix(" (deleted)") == data or data in words
            if ours and _ONLY_ASKS.isdisjoint(words) and (entry := entry_of(pid)) and entry.alive:
                found[pid] = entry, words
    untitled = (entry for entry, words in found.values() if words[0] and not words[0].startswith("postgres: "))
    main = min((each for each in untitled if each.parent not in found), key=lambda each: each.born, default=None)
    return Processes(main, [entry for entry, _ in found.values()])


def runs_as_another(data: str, uid: int | None) -> bool:
    """Whether a server runs on this data as its owner, who is not the user that the config names."""
    try:
        owner = os.stat(data).st_uid
    except OSError:
        return False
    return owner != uid and bool(processes_of(data, owner).all)


def name_of(pid: int) -> str:
    return os.fsdecode(Path(f"/proc/{pid}/comm").read_bytes()).strip()


def _uid_of(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_bytes().partition(b"\nUid:")[2].split()[0])
