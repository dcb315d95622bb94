"""What really ran where, from the services' own timestamps. It uses none of the product's code.

Times are wall times: the one clock that all lab hosts share.
"""

import itertools
import json
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from tests.lab.host import PATIENCE, wait_until


@dataclass
class Copy:
    resource: str
    node: str
    pid: int  # on its host
    token: int
    first: float
    last: float
    word: str  # its last: alive, stopped, migrated or crashed


class Witness:
    def __init__(self, path):
        path.touch()
        self.path = path
        self._offset = 0
        self._copies = {}

    def command(self, *habits, interval=0.02):
        """As TOML. See service.py for the habits."""
        script = Path(__file__).with_name("service.py")
        return json.dumps([sys.executable, "-IS", str(script), str(self.path), str(interval), *habits])

    def resource(self, name, *habits, interval=0.02):
        """A table of cluster.toml. More keys may follow it."""
        return f'[resources.{name}]\ntype = "process"\ncommand = {self.command(*habits, interval=interval)}\n'

    def copies(self, resource=None):
        """In the order of their starts."""
        with open(self.path, "rb") as file:
            file.seek(self._offset)
            *lines, unfinished = file.read().split(b"\n")
            self._offset = file.tell() - len(unfinished)
        for line in lines:
            name, node, pid, token, first, last, word = line.decode().split()
            self._copies[name, node, first] = Copy(name, node, int(pid), int(token), float(first), float(last), word)
        return sorted((copy for copy in self._copies.values() if resource in (None, copy.resource)), key=_first)

    def running(self, resource, on=None, started_after=0.0, timeout=PATIENCE):
        """Wait for a sign of life that is newer than this call, from a copy on any of the given hosts."""
        asked, names = time.time(), on and [host.name for host in on]

        def fresh():
            alive = [copy for copy in self.copies(resource) if copy.word == "alive" and copy.last > asked]
            return next((c for c in alive if c.first > started_after and (not names or c.node in names)), None)

        return wait_until(fresh, f"{resource} to run on {on or 'any host'}", timeout, every=0.02)

    def overlaps(self):
        """Every pair of copies of one resource that ran at the same time."""
        by_resource = {}
        for copy in self.copies():
            by_resource.setdefault(copy.resource, []).append(copy)
        pairs = (pair for copies in by_resource.values() for pair in itertools.combinations(copies, 2))
        return [(earlier, later) for earlier, later in pairs if later.first <= earlier.last]


def _first(copy):
    return copy.first
