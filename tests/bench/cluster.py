"""What the two managers' clusters share: the hosts, the service, the fence agent, and how they are observed."""

import os
import time
from abc import ABC, abstractmethod
from pathlib import Path

from tests.lab.host import wait_until
from tests.lab.network import run

RUNS = 5
PROGRAMS = Path(__file__).with_name("programs")
TICKS = os.sysconf("SC_CLK_TCK")


class Cluster(ABC):
    """Use it in a `with`. Its lab then checks that nothing ran twice."""

    def __init__(self, lab, interval=1):
        self.lab = lab
        self.hosts = lab.hosts
        self.power = lab.folder / "power"
        self.power.mkdir()
        self.service = [str(lab.folder / "service"), str(lab.witness.path), str(interval)]
        run("gcc", "-O2", "-o", self.service[0], PROGRAMS / "service.c")

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.lab.__exit__(*failure)

    @abstractmethod
    def start(self, names, prefer=None):
        """Boot all hosts, and wait until these resources run: on the host that they prefer, if there is one."""

    @abstractmethod
    def boot(self, host): ...

    @abstractmethod
    def settle(self):
        """Wait until every host is a member and nothing is under way."""

    @abstractmethod
    def coordinator(self):
        """The host that decides, and that nothing else is central to."""

    @abstractmethod
    def move(self, name, host): ...

    @abstractmethod
    def daemons(self, host):
        """Pids, by the name under which they are reported."""

    def cut_power(self, host):
        """Returns the wall time just before."""
        cut = time.time()
        host.power_off()
        (self.power / f"{host.name}.off").touch()
        return cut

    def fenced(self, host):
        """When the fence agent vouched for it."""
        return (self.power / f"{host.name}.fenced").stat().st_mtime

    def revive(self, host):
        for mark in self.power.glob(f"{host.name}.*"):
            mark.unlink()
        self.boot(host)
        self.settle()

    def newest(self):
        """Each resource's latest copy."""
        return {copy.resource: copy for copy in self.lab.witness.copies()}

    def running(self, names, on=None, since=0.0):
        """Wait for a copy of each that began after `since`. It looks seldom, so as to leave the cores alone."""

        def found():
            newest = self.newest()
            copies = [newest[name] for name in names if name in newest]
            good = [c for c in copies if c.word == "alive" and c.first > since and (not on or c.node == on.name)]
            return len(good) == len(names) and good

        return wait_until(found, f"{len(names)} resources to run on {on or 'any host'}", timeout=180, every=0.3)

    def place(self, name, host):
        if self.running([name])[0].node != host.name:
            self.move(name, host)
        self.running([name], on=host)
        self.settle()


def cpu_seconds(pid):
    """With its threads, to the nanosecond, and with the children that it has reaped, to the tick."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return time.clock_gettime(~pid << 3 | 2) + (int(fields[13]) + int(fields[14])) / TICKS  # as clock_getcpuclockid(3)


def pss_mib(pid):
    return int(Path(f"/proc/{pid}/smaps_rollup").read_text().partition("\nPss:")[2].split()[0]) / 1024


def names_of(count):
    return [f"r{number}" for number in range(count)]
