"""Lands blows on two hosts with no witness. A host that was fenced is left for the other to switch on."""

import signal
import time
from collections import Counter

from hacore.records.two_hosts import Stage
from tests.lab.host import PATIENCE
from tests.torture.postgres.torturer import PostgresTorturer
from tests.torture.two_hosts.stream import RACE_DELAY, TIMINGS, Kind, Step
from tests.torture.two_hosts.watch import step_of

STEPS = list(Step)
LINGER = {Step.BOOTING: 0.5, Step.COPYING: 0.3, Step.PAIRED: 1.5}  # A blow comes up to this long into such a step.
LATEST_FENCE = TIMINGS.lock_timeout + RACE_DELAY + 2


class TwoHostTorturer(PostgresTorturer):
    def __init__(self, postgres):
        super().__init__(postgres)
        self.is_served = None  # It says whether the client and every resource have been served since a given time.
        self.joins = Counter()  # of the deaths during a rejoin, by step and by whether the joiner died
        self.takeovers = []  # for each blow that lasted, the time until one host served everything
        self.both_off = 0
        self._cuts = []  # pairs of when each began and ended
        for host in self.lab.hosts:
            host.boot = postgres.boot

    def land(self, blow):
        """Both hosts must be on, so that it is the blow that it is counted as."""
        return all(map(self._usable, self.lab.hosts)) and super().land(blow)

    def needless_fences(self):
        """These hit a host that had long been up, on a whole cable."""
        return [
            (host, when)
            for host in self.lab.hosts
            for booted, when in host.fenced
            if when > booted + LATEST_FENCE and not any(first < when < last + 1 for first, last in self._cuts)
        ]

    def _revive(self):
        """Nobody is left to switch on a fenced host if the other is off too."""
        first, second = self.lab.hosts
        with first.power, second.power:
            if first.bmc.powered or second.bmc.powered:
                return
        if fenced := [host for host in self.lab.hosts if host.supplied]:
            self.both_off += 1
            for host in fenced:
                host.note("both are off, so the harness switches it on")
                host.power_on()

    def _death(self, blow, host, *_):
        host.lose_supply()
        return self._outlast(blow, host.regain_supply, holds={(host, "power")})

    def _cut(self, blow, host, other):
        return self._sever(blow, [(host, other), (other, host)])

    def _one_way(self, blow, host, other):
        return self._sever(blow, [(host, other)])

    def _sever(self, blow, pairs):
        host, began = pairs[0][0], time.time()
        self.lab.network.cut_only(pairs)
        host.note(f"cut: {' '.join(f'{this}>{that}' for this, that in pairs)}")

        def mend():
            self.lab.network.heal()
            self._cuts.append((began, time.time()))
            host.note("the cable is mended")

        return self._outlast(blow, mend)

    def _outlast(self, blow, undo, holds=frozenset()):
        if not blow.lasting:
            return self._last(blow.seconds, undo, holds)
        began, both_off = time.time(), self.both_off

        def is_taken_over():
            assert time.time() < began + PATIENCE, f"no host took over after the {blow.kind}"
            downs = [off for host in self.lab.hosts for _, off in host.downs if off > began - 1]
            alone = any(host.record().stage is Stage.ALONE for host in self.lab.hosts)
            if served := downs and alone and self.is_served(max(downs) + 0.1):
                self.takeovers.append(time.time() - began)
            return served or self.both_off > both_off

        return self._last(0, undo, holds, also=is_taken_over)

    def _blackout(self, blow, *hosts):
        """Either may lose its power first, and the first in `hosts` gets it back first."""
        for host in hosts[:: 1 if blow.number % 2 else -1]:
            host.lose_supply()
        for host, seconds in zip(hosts, (0, blow.seconds), strict=True):
            self._last(seconds, host.regain_supply, holds={(host, "power")})
        return True

    def _at_join(self, blow, joiner, survivor):
        """The death that calls for the rejoin is a fault of its own. A step that passes unseen gives the next one."""
        rank = survivor.record().rank
        joiner.lose_supply()
        self.landed[Kind.DEATH] += 1
        assert self.wait_for(lambda: survivor.record().rank > rank, PATIENCE), f"{survivor} did not go alone"
        joiner.regain_supply()
        deadline, aim = time.monotonic() + PATIENCE, STEPS.index(blow.step)
        while STEPS.index(seen := step_of(joiner, survivor)) < aim:
            assert time.monotonic() < deadline, f"the rejoin of {joiner} got no further than this: {seen}"
            time.sleep(0.005)
        if linger := LINGER.get(blow.step):
            time.sleep(linger * (blow.number % 100) / 100)
            seen = step_of(joiner, survivor)
        victim = joiner if blow.at_joiner else survivor
        victim.lose_supply()
        step = max(seen, step_of(joiner, survivor), key=STEPS.index)
        victim.note(f"that was the {blow.kind}: {step}")
        self.joins[step, blow.at_joiner] += 1
        return self._last(blow.seconds, victim.regain_supply, holds={(victim, "power")})

    def _reboot(self, blow, host, *_):
        host.note("reboot")
        host.reboot()
        return True

    def _kill(self, blow, host, *_):
        return self._signal(host, "hacrm", signal.SIGKILL, 0.5)

    def _kill_etcd(self, blow, host, *_):
        return self._signal(host, "etcd", signal.SIGKILL, 0.5)
