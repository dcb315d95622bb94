"""Sees what really runs, from outside the hosts: by cgroups, routing tables, and asking Redis and QEMU themselves."""

import contextlib
import os
import re
import socket
import threading
import time
from pathlib import Path

from tests.torture.units.lab import ADDRESSES, FLAG, PASSWORD, QEMU_SOCKET, REDIS_SOCKET

INTERVAL = 0.05
UNITS = {"web": "nginx.service", "forker": "forker.service", "job": "job.service", "proxy@{}": "haproxy.service"}


class Line:
    """Asks one question over and over, and never waits for the answer, since a frozen host gives none."""

    def __init__(self, path, greeting, question, answer):
        self._path, self._greeting, self._question, self._answer = path, greeting, question, re.compile(answer)
        self._socket = None
        self.calls = 0  # Another connection means another process.

    def poll(self, host):
        """Returns the answer and when it was asked for: a state, None while it is awaited, or "" if nobody is there."""
        try:
            if not self._socket:
                self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
                self._socket.connect(f"{host.proc}/root{self._path}")
                self.calls += 1
                self._ask(self._greeting)
            with contextlib.suppress(BlockingIOError):
                if not (heard := self._socket.recv(65536)):
                    raise ConnectionResetError
                self._heard += heard
            if not (found := self._answer.search(self._heard)):
                return None, self._asked
            asked = self._asked
            with contextlib.suppress(OSError):
                self._ask(b"")
            return found[1].decode(), asked
        except OSError:
            self.hang_up()
            return "", time.time()

    def _ask(self, first):
        self._asked, self._heard = time.time(), b""
        self._socket.send(first + self._question)

    def hang_up(self):
        if self._socket:
            self._socket.close()
        self._socket = None


class Watch:
    """Keeps `copies`, as lists of a name, a node, and two times between which it ran for certain.

    So the first time is from after a look, and the last from before one. However late a look is, it shows no overlap
    that was not there.
    """

    def __init__(self, hosts):
        self.copies = []
        self._open = {}
        self._hosts = hosts
        # The writes give Redis something to replicate. Only a primary takes them.
        redis = f"AUTH {PASSWORD}\r\n".encode(), b"INCR writes\r\nROLE\r\n", rb"\n(master|slave)\r\n"
        qemu = b'{"execute": "qmp_capabilities"}', b'{"execute": "query-status"}', rb'"return": .*"status": "([\w-]+)"'
        self._lines = {host: (Line(REDIS_SOCKET, *redis), Line(QEMU_SOCKET, *qemu)) for host in hosts}
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()

    def where(self, name):
        assert self._thread.is_alive(), "the watch has died"
        return [host for host in self._hosts if (name.format(host), host.name) in self._open]

    def _run(self):
        while not self._done.wait(INTERVAL):
            for host in self._hosts:
                began, port = time.time(), host.port
                seen = list(self._look(host, began)) if host.lit else []
                if host.lit and host.port == port:
                    for name, mark, asked in seen:
                        self._note(name, host.name, mark and (port, mark), asked)
                else:
                    for line in self._lines[host]:
                        line.hang_up()
                    for key in [key for key in self._open if key[1] == host.name]:
                        del self._open[key]

    def _look(self, host, began):
        """Yields names, each with a mark that tells one run from the next, or with a false one if it does not run."""
        for name, unit in UNITS.items():
            yield name.format(host), _run_of(host, unit), began
        yield "flag", os.path.exists(f"{host.proc}/root{FLAG}"), began
        routes = ""
        with contextlib.suppress(OSError):
            routes = Path(f"{host.proc}/net/fib_trie").read_text()
        for name, address in ADDRESSES.items():
            yield name, bool(re.search(rf"-- {re.escape(address)}\n +/32 host LOCAL", routes)), began
        redis, qemu = self._lines[host]
        role, asked = redis.poll(host)
        if role is not None:
            yield f"kv@{host}", role and redis.calls, asked
            yield "kv/primary", role == "master" and redis.calls, asked
        state, asked = qemu.poll(host)
        if state is not None:
            yield "guest", state == "running" and qemu.calls, asked
            yield "incoming", state == "inmigrate" and qemu.calls, asked

    def _note(self, name, node, mark, asked):
        earlier, copy = self._open.get((name, node), (None, None))
        if not mark:
            self._open.pop((name, node), None)
        elif mark == earlier:
            copy[3] = asked
        else:
            self.copies.append(copy := [name, node, time.time(), asked])
            self._open[name, node] = mark, copy


def _run_of(host, unit):
    """systemd makes a unit's cgroup anew at each start."""
    with contextlib.suppress(OSError):
        return host.pids(f"system.slice/{unit}") and (host.cgroup / "system.slice" / unit).stat().st_ino
    return None
