"""A replicated service whose data is a position: the token of a promotion, and the writes since the very first.

Usage: replica.py LAB_FOLDER INTERVAL. It is a witness twice over, as a replica and as the primary. Followers copy the
position over the lab's network, each at its own pace, so they differ at every election. It takes `role`'s commands.
"""

import json
import os
import select
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

PORT = 7000
LAG = Path("/run/lag")  # While it exists, nothing is copied.


class Replica:
    def __init__(self, folder):
        self._folder, self._node = folder, os.environ["HA_NODE"]
        self._witness = os.open(folder / "witness", os.O_WRONLY | os.O_APPEND)
        self._copies = {os.environ["HA_RESOURCE"]: (os.environ["HA_TOKEN"], time.time())}
        self._role = os.environ["HA_RESOURCE"].partition("@")[0] + "/primary"
        self._disk = folder / self._node / "position"
        self._position = json.loads(self._disk.read_text()) if self._disk.exists() else [0, 0]
        self._primary, self._has_copied, self._ticks = None, False, 0
        self.wire = socket.socket(type=socket.SOCK_DGRAM)
        self.wire.bind(("", PORT))

    def tick(self):
        self._ticks += 1
        self.testify("alive", *self._copies)
        if self._role in self._copies:
            self._store([self._position[0], self._position[1] + 1])
        elif self._primary and (not self._has_copied or self._ticks % (2 * int(self._node[-1])) == 0):
            with suppress(OSError):
                self.wire.sendto(b"?", (self._primary, PORT))

    def hear(self):
        with suppress(OSError):
            message, peer = self.wire.recvfrom(100)
            if message == b"?":
                if self._role in self._copies:
                    self.wire.sendto(json.dumps(self._position).encode(), peer)
            elif peer[0] == self._primary and not LAG.exists():
                self._store(json.loads(message))
                self._has_copied = True

    def obey(self, verb, word=""):
        """Returns the exit status, and what to print."""
        if verb == "promote" and self._role not in self._copies:
            self._primary = None
            everyone = {path.parent.name: json.loads(path.read_text()) for path in self._folder.glob("*/position")}
            self._copies[self._role] = (word, time.time())
            self._record("promoted", token=int(word), positions={self._node: self._position} | everyone)
            self._store([int(word), self._position[1]])
            self.testify("alive", self._role)
        elif verb == "demote" and self._role in self._copies:
            self.testify("stopped", self._role)
            del self._copies[self._role]
        elif verb == "is-primary":
            return int(self._role not in self._copies), ""
        elif verb == "position":
            return 0, " ".join(map(str, self._position))
        elif verb == "point" and self._role not in self._copies:
            self._primary, self._has_copied = word, False
        elif verb == "follows" and self._has_copied:
            self._record("follows", token=self._position[0])
        elif verb == "follows":
            return 1, ""
        return 0, ""

    def testify(self, word, *names):
        for name in names or self._copies:
            token, began = self._copies[name]
            line = f"{name} {self._node} {os.getpid()} {token} {began:.6f} {time.time():.6f} {word}\n"
            os.write(self._witness, line.encode())

    def _store(self, position):
        self._position = position
        self._disk.with_suffix(".new").write_text(json.dumps(position))
        self._disk.with_suffix(".new").replace(self._disk)

    def _record(self, what, **more):
        with open(self._folder / "replication", "a") as file:
            file.write(json.dumps({"what": what, "node": self._node, "when": time.time(), **more}) + "\n")


def main(folder, interval):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    replica, listener, due = Replica(Path(folder)), socket.create_server(("127.0.0.1", PORT)), 0.0
    while signal.SIGTERM not in signal.sigpending():
        if time.monotonic() >= due:
            due = time.monotonic() + float(interval)
            replica.tick()
        ready = select.select([listener, replica.wire], [], [], max(due - time.monotonic(), 0))[0]
        if replica.wire in ready:
            replica.hear()
        if listener in ready:
            with suppress(OSError), listener.accept()[0] as client:
                if words := client.recv(100).decode().split():
                    client.sendall("{} {}\n".format(*replica.obey(*words)).encode())
    replica.testify("stopped")


if __name__ == "__main__":
    main(*sys.argv[1:])
