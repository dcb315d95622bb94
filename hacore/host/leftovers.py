"""Killing a command that is cut short, with every descendant, even one that has left its process group."""

import os
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue

from hacore.host.processes import RLIMIT_LOCKS, ProcessEntry, ProcessTable, entry_of, mark_of

_ROUNDS = 20

_doomed: SimpleQueue[tuple[int | None, int | None]] = SimpleQueue()
# One thread, so that many timeouts at once share a scan of /proc. The interpreter waits for it before it exits.
_sweeper = ThreadPoolExecutor(1, "leftovers")


def new_mark() -> int | None:
    """None where a hard limit leaves no room for one. Then only descent and sessions tell what belongs to a command."""
    markable = resource.getrlimit(RLIMIT_LOCKS)[1] == resource.RLIM_INFINITY
    return mark_of(os.urandom(16).hex()) if markable else None


def kill_family(group: int | None, mark: int | None) -> None:
    """Returns at once. The group is frozen until the rest is found, since a child of `su` is known only by descent."""
    _signal_group(group, signal.SIGSTOP)
    _doomed.put((group, mark))
    try:
        _sweeper.submit(_sweep)
    except RuntimeError:  # no thread can be started
        _sweep()


def _sweep() -> None:
    batch = [_doomed.get() for _ in range(_doomed.qsize())]
    if not batch:
        return
    groups, marks = {group for group, _ in batch}, [mark for _, mark in batch if mark is not None]
    frozen: dict[tuple[int, int], ProcessEntry] = {}
    try:
        for _ in range(_ROUNDS):
            table = ProcessTable()
            roots = [entry.pid for entry in table.entries.values() if entry.group in groups]
            family = table.family([*roots, *(pid for mark in marks for pid in table.marked(mark))])
            new = [entry for entry in family if (entry.pid, entry.born) not in frozen]
            if not new and table.complete:
                break
            for entry in new:
                frozen[entry.pid, entry.born] = entry
                _signal(entry, signal.SIGSTOP)
    finally:
        for group in groups:
            _signal_group(group, signal.SIGKILL)
        for entry in frozen.values():
            _signal(entry, signal.SIGKILL)


def _signal_group(group: int | None, number: int) -> None:
    if group is not None:
        with suppress(OSError):
            os.killpg(group, number)


def _signal(entry: ProcessEntry, number: int) -> None:
    with suppress(OSError):
        if (present := entry_of(entry.pid)) and present.born == entry.born:
            os.kill(entry.pid, number)
