"""What the harness sees for itself: which servers are writable, which tools run, and when a promotion is asked for."""

import ctypes
import os
import select
import signal
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from psycopg import OperationalError

from tests.lab.postgres import Session
from tests.torture.postgres.checker import Spell

WRITABLE = "select case when pg_is_in_recovery() then '' else pg_postmaster_start_time()::text end"
TOOLS = ("pg_rewind", "pg_basebackup")
IN_CREATE = 0x100


class Sampler:
    """Asks each host's server through its own socket, which no partition cuts. It runs until the harness ends."""

    def __init__(self, hosts):
        self._spells = {}
        for host in hosts:
            threading.Thread(target=self._sample, args=[host], daemon=True).start()

    def spells(self):
        return list(self._spells.values())

    def last_writable(self):
        """The name of the host that was last seen so."""
        return max(self.spells(), key=lambda spell: spell.until).node

    def _sample(self, host):
        while True:
            with suppress(OperationalError), Session(f"host={host.path('/run/postgresql')} user=root") as session:
                since = None
                while True:
                    asked = time.time()
                    # The patience outlasts a freeze, so that a thawed server's very first answer is heard.
                    if server := session.ask(WRITABLE, patience=30):
                        since = since or time.time()
                        self._spells[host.name, since] = Spell(host.name, server, since, asked)
                    time.sleep(0.03)
            time.sleep(0.05)


class Lookout:
    """Counts the runs of PostgreSQL's tools, and can hold one still so that a blow is sure to find it at work."""

    YOUNG = 0.5  # A process gets its name only when it execs, so it is looked at for this long.

    def __init__(self, hosts):
        self.runs = Counter()
        self.caught = None  # a host and a pid
        self._hosts = hosts
        self._trap = None
        threading.Thread(target=self._look, daemon=True).start()

    def arm(self, tool, delay):
        self.caught, self._trap = None, (tool, delay)

    def release(self):
        self._trap = None
        if self.caught:
            with suppress(ProcessLookupError):
                os.kill(self.caught[1], signal.SIGCONT)

    def _look(self):
        born = {}
        while True:
            now = time.monotonic()
            born = {pid: born.get(pid, now) for pid in os.listdir("/proc") if pid.isdigit()}
            for pid in [pid for pid, when in born.items() if when > now - self.YOUNG]:
                with suppress(OSError):
                    if name := _tool_at_work(pid):
                        born[pid] = -self.YOUNG
                        self.runs[name] += 1
                        self._spring(name, int(pid))
            time.sleep(0.01)

    def _spring(self, name, pid):
        tool, delay = self._trap or (None, 0)
        if name == tool:
            time.sleep(delay)
            os.kill(pid, signal.SIGSTOP)
            time.sleep(0.01)
            if _stat(pid)[1] != "Z":
                node = Path(f"/proc/{pid}/ns/pid").readlink()
                homes = [
                    host for host in self._hosts if host.on and Path(f"/proc/{host.init}/ns/pid").readlink() == node
                ]
                self.caught, self._trap = (homes[0], pid) if homes else None, None


def _tool_at_work(pid):
    """Neither a dry run counts, which changes nothing, nor the child that pg_basebackup forks to fetch the WAL."""
    name, _, parent = _stat(pid)
    if name not in TOOLS or _stat(parent)[0] == name:
        return None
    command = Path(f"/proc/{pid}/cmdline").read_text()
    return name if command and "--dry-run" not in command else None


def _stat(pid):
    """Its name, its state and its parent."""
    head, _, tail = Path(f"/proc/{pid}/stat").read_text().rpartition(")")
    return head.partition("(")[2], *tail.split()[:2]


def next_promotion(folders, cause, timeout):
    """Calls `cause`, and returns the host that is then told to promote, or None. `folders` are the data, by host.

    The file that tells it lives for less than a millisecond, so polling would miss it.
    """
    libc, deadline, hosts = ctypes.CDLL(None), time.monotonic() + timeout, {}
    try:
        for host, folder in folders.items():
            hosts[watch := libc.inotify_init1(os.O_CLOEXEC)] = host
            libc.inotify_add_watch(watch, bytes(folder), IN_CREATE)
        cause()
        while ready := select.select(list(hosts), [], [], max(deadline - time.monotonic(), 0))[0]:
            for watch in ready:
                if b"promote\0" in os.read(watch, 65536):
                    return hosts[watch]
        return None
    finally:
        # Closing one takes the kernel several milliseconds, which the blow should not wait for.
        threading.Thread(target=lambda: [os.close(watch) for watch in hosts]).start()
