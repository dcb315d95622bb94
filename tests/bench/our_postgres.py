"""PostgreSQL under hacrm, on the same hosts as hacrm's other rows."""

import time

import tomli_w

from tests.bench.cluster import PROGRAMS
from tests.bench.ours import Hacrm
from tests.lab.lab import DEFAULT
from tests.lab.postgres import Postgres, Writer, config

HANG_UP = 0.05


class OurPostgres:
    def __init__(self, silence=DEFAULT.lock_timeout, fence=False):
        self._cluster = Hacrm(silence)
        self._fence = fence
        self.lab = self._cluster.lab
        self.postgres = Postgres(self.lab)

    def start(self):
        device = {"fence": {"agent": str(PROGRAMS / "fence_bench"), "params": {"folder": str(self._cluster.power)}}}
        nodes = tomli_w.dumps({"nodes": {host.name: device for host in self.lab.hosts}}) if self._fence else ""
        # With this window, each crash is the first, as it would be if they were days apart.
        self.postgres.start(nodes + config('failure_window = "2s"'))

    def writer(self):
        """Nothing tells a client that the address has left a host, so it connects again after a short silence."""
        return Writer(patience=HANG_UP)

    def settle(self):
        self.lab.online(*self.lab.hosts)
        return self.postgres.wait_healthy()

    def victim(self):
        """The primary, which is neither the manager nor etcd's leader."""
        if (primary := self.settle()) is self._cluster.coordinator():
            self.switch(primary)
        return self.settle()

    def pause(self, host, phase):
        """Wait until this part of the time between two heartbeats has passed."""
        self.lab.heartbeat(host)
        time.sleep(phase * self.lab.timings.lock_timeout / 10)

    def cut_power(self, host):
        self._cluster.cut_power(host)

    def revive(self, host):
        for mark in self._cluster.power.glob(f"{host.name}.*"):
            mark.unlink()
        self.postgres.boot(host)

    def switch(self, old):
        new = self.lab.hosts[self.lab.hosts.index(old) - 1]
        old.hactl("move", "db/primary", new.name)
