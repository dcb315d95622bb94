"""The torture of a cluster of the first release, which is upgraded host by host meanwhile."""

import signal
import time

from tests.lab.release import released
from tests.torture import torture
from tests.torture.full_lab import install
from tests.torture.full_torturer import FullTorturer
from tests.torture.stream import Kind
from tests.torture.torturer import is_up

# As the package restarts them, each once the one before is up.
RESTARTS = [("halrm-watchdog", signal.SIGUSR2), ("halrm", signal.SIGUSR2), ("hacrm", signal.SIGTERM)]
SHARE = 0.7  # of the faults land before the last host is upgraded


class UpgradeTorturer(FullTorturer):
    def __init__(self, lab, faults):
        super().__init__(lab)
        self.has_replicas = False
        self._programs = released(lab.folder / "release")
        self._turns = [(SHARE * faults * number / len(lab.hosts), host) for number, host in enumerate(lab.hosts, 1)]
        self._steps, self._replaced, self._apply_at = [], None, 0.0
        for host in lab.hosts:
            host.note("it has the release")
            for program, command in self._programs.items():
                install(host, program, command)

    def _tidy(self):
        with self.lab.power:
            super()._tidy()
            if self._steps:
                self._step()
            elif self._turns:
                self._install()
            else:
                self._use_new_features()

    def wait_out(self):
        super().wait_out()
        while self._steps or (not self._turns and not self.lookout.sees("resource", "kv/primary")):
            self.wait(0.1)
        super().wait_out()

    def _install(self):
        due, host = self._turns[0]
        if self.faults >= due and self._usable(host) and not self._held(host, "node"):
            del self._turns[0]
            for program in self._programs:
                (host.folder / "bin" / program).unlink()
            host.note("the new version is installed")
            self._steps = [(host, daemon, number) for daemon, number in RESTARTS]

    def _step(self):
        host, daemon, number = self._steps[0]
        if not self._usable(host):
            return
        if self._replaced is None:
            pid = host.pid(daemon)
            if is_up(host, daemon) and self._signal(host, daemon, number, 0.0):
                self._replaced = pid
        elif is_up(host, daemon, but=self._replaced):
            del self._steps[0]
            self._replaced = None
            if not self._steps:
                host.note("it is upgraded")
                self.landed[Kind.UPGRADE] += 1

    def _use_new_features(self):
        self.has_replicas = True
        hosts = [host for host in self.lab.hosts if self._is_well(host)]
        if hosts and time.time() > self._apply_at and not self.lookout.sees("resource", "kv/primary"):
            self._apply_at = time.time() + 3
            self._apply(hosts[int(self._apply_at) % len(hosts)], 0)


if __name__ == "__main__":
    torture.main("torture-upgrade", __doc__, 300, UpgradeTorturer)
