"""Two lab hosts whose power supplies can fail, and which remember when and why they were down."""

import time

from tests.lab.two_hosts import FencedHost, TwoHostLab


class MortalHost(FencedHost):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.boot = None  # It is called with the host for a whole boot, so that one by the BMC mounts its disks too.
        self.supplied = True  # Without a supply it stays off, whatever its BMC is told.
        self.booted = 0.0
        self.downs = []  # pairs of when it began to go down, and when it was off
        self.fenced = []  # pairs of when it had booted, and when its BMC cut it off while it ran

    def power_on(self, services=None):
        with self.power:
            if services is not None:
                super().power_on(services)
                self.booted = time.time()
            elif self.supplied and not self.on:
                self.boot(self)

    def power_off(self):
        with self.power:
            began, was_on = time.time(), self.on
            off = super().power_off()
            if was_on:
                self.downs.append((began, off))
                self.fenced += [(self.booted, began)] * self.supplied
            return off

    def lose_supply(self):
        with self.power:
            self.supplied = False
            self.power_off()

    def regain_supply(self):
        self.supplied = True
        self.power_on()

    def reboot(self):
        began, self.supplied = time.time(), False
        try:
            self.shut_down("reboot")
        except (OSError, AssertionError):
            if self.on:  # Otherwise it was fenced on its way down.
                raise
            self.fenced.append((self.booted, time.time()))
        self.downs.append((began, time.time()))
        self.regain_supply()


class MortalLab(TwoHostLab):
    host_class = MortalHost
