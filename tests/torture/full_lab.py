"""The lab of the long run: its hosts also have a stand-in for libvirt, and all but one have a BMC."""

import shlex
import sys
import threading
import time
from pathlib import Path

import tomli_w

from tests.lab.bmc import PASSWORD, Bmc
from tests.lab.lab import Lab
from tests.lab.two_hosts import FencedHost
from tests.torture.cluster import INTERVAL, PROGRAMS

PYTHON = [sys.executable, "-IS"]


class SlowBmc(Bmc):
    """It boots nothing itself, since the torturer may have cut the host's supply."""

    delay = 0.0
    switched_off = 0.0  # when, unless it has been switched on since

    def _guarded(self, work, *arguments):
        time.sleep(self.delay)
        return super()._guarded(work, *arguments)

    def _answer(self, action, password):
        if action in ("off", "on") and not self._dead:
            self.switched_off = time.time() * (action == "off")
        return super()._answer(action, password)

    def _boot(self):
        self._booting = None


class FullLab(Lab):
    host_class = FencedHost

    def __init__(self, **shape):
        super().__init__(etcd_flags=["--logger=zap"], **shape)  # That logger gives milliseconds.
        self.power = threading.RLock()  # While it is held, no BMC switches any host.
        (self.folder / "replication").touch()
        self._password = self.folder / "bmc.password"
        self._password.write_text(PASSWORD)
        self._password.chmod(0o600)
        guest = [*PYTHON, str(Path(__file__).parents[1] / "lab/service.py"), str(self.witness.path), str(INTERVAL)]
        for number, host in enumerate(self.hosts, 1):
            host.power = self.power
            host.bmc = SlowBmc(host, number, boot_time=0.2, ipmi=False) if number < len(self.hosts) else None
            host.services = {"libvirtd": [*PYTHON, str(PROGRAMS / "libvirtd.py"), host.name, *guest], **host.services}
            (host.folder / "bin").mkdir()
            host.environment["PATH"] = f"{host.folder}/bin:{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin"
            install(host, "virsh", [*PYTHON, str(PROGRAMS / "virsh.py")])

    def __exit__(self, *failure):
        bmcs = [host.bmc for host in self.hosts if host.bmc]
        for bmc in bmcs:
            bmc.close()
        super().__exit__(*failure)
        assert [error for bmc in bmcs for error in bmc.errors] == []

    def devices(self):
        """For cluster.toml. Every second host gets a `delay`."""
        fences = {host.name: host.bmc.device(self._password) for host in self.hosts if host.bmc}
        delays = {name: {"delay": 3 * (number % 2)} for number, name in enumerate(fences)}
        return tomli_w.dumps({"nodes": {name: {"fence": fence | delays[name]} for name, fence in fences.items()}})


def install(host, program, command):
    path = host.folder / "bin" / program
    path.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    path.chmod(0o755)
