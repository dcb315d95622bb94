"""Lands blows on a lab that runs PostgreSQL. The blows at hosts, daemons and the network are those of `Torturer`."""

import os
import shutil
import signal
import time
from collections import Counter
from contextlib import suppress
from functools import partial

from tests.lab.network import HARNESS
from tests.torture.postgres.stream import TIMINGS, Kind
from tests.torture.postgres.watch import Lookout, next_promotion
from tests.torture.torturer import RESPITE, Torturer

ONLY_AT_PRIMARY = (Kind.FREEZE_PRIMARY, Kind.SWITCHOVER, Kind.AT_PROMOTION, Kind.AT_REWIND)
NEVER_AT_PRIMARY = (Kind.LAG, Kind.WIPE, Kind.AT_CLONE)
# A wipe must not take the only good copy, and an ambush needs a cluster that does what it is provoked to.
NEED_HEALTH = (Kind.WIPE, Kind.AT_PROMOTION, Kind.AT_REWIND, Kind.AT_CLONE)
WEAPONS = ("postgres", "halrm", "hacrm", "power")
NO_REPLICATION = f"""
table ip replication {{
    chain input {{
        type filter hook input priority 0
        iifname eth0 ip saddr != {HARNESS} tcp dport 5432 drop
        iifname eth0 tcp sport 5432 drop
    }}
    chain output {{
        type filter hook output priority 0
        oifname eth0 ip daddr != {HARNESS} tcp sport 5432 drop
        oifname eth0 tcp dport 5432 drop
    }}
}}
"""


class PostgresTorturer(Torturer):
    def __init__(self, postgres):
        super().__init__(postgres.lab)
        self.postgres = postgres
        self.lookout = Lookout(self.lab.hosts)
        self.hits = Counter()  # of the aimed blows, by kind and weapon
        self.set_aside = set()

    @property
    def calm(self):
        """No host is out of action. A lagging standby or a cut in replication may last into the next blow."""
        return not any(effect.down for effect in self._effects)

    def aim(self, blow, primary):
        at_primary = blow.kind in ONLY_AT_PRIMARY or (blow.at_primary and blow.kind not in NEVER_AT_PRIMARY)
        return blow._replace(hosts=sorted(blow.hosts, key=lambda name: (name == primary) != at_primary))

    def wait_for(self, condition, seconds):
        end = time.monotonic() + seconds
        while not (value := condition()) and time.monotonic() < end:
            self.wait(0.05)
        return value

    def wait_out(self):
        """A lag or a cut in replication is ended early, since it matters only together with a later blow."""
        self.wait(0.5)
        mild = [effect for effect in self._effects if effect.holds and not effect.down]
        for effect in [effect for effect in mild if {part for _, part in effect.holds} <= {"postgres", "replication"}]:
            self._effects.remove(effect)
            effect.undo()
        super().wait_out()

    def _boot(self, host):
        self.postgres.boot(host)

    def _tidy(self):
        super()._tidy()
        for host in self.lab.hosts:
            for old in self.postgres.data(host).parent.glob("main.old-*"):  # The hosts' disks are in memory.
                self.set_aside.add(old)
                shutil.rmtree(old, ignore_errors=True)

    def _blackout(self, blow, *hosts):
        for turn, host in enumerate(hosts[: 2 + blow.number % 2]):
            if self._usable(host):
                self._power_cut(blow._replace(reckless=True), host, seconds=blow.seconds / (1 + turn))
        return True

    def _partition(self, blow, host, *others):
        return self._cut(blow, {pair for other in others for pair in ((host, other), (other, host))}, down={host})

    def _cut_replication(self, blow, host, *_):
        if self._held(host, "replication"):
            return False
        host.note("replication is cut")
        host.run("nft", "-f", "-", input=NO_REPLICATION)

        def mend():
            if host.on:
                host.run("nft", "flush", "ruleset")
                host.note("replication is mended")

        return self._last(blow.seconds, mend, holds={(host, "replication")})

    def _freeze_primary(self, blow, host, *_):
        return self._stop_postgres(blow, host, "", down={host})

    def _lag(self, blow, host, other, _):
        """One time in four both standbys lag, so that commits wait."""
        hosts = [host, other] if blow.number % 4 == 0 and self._usable(other) else [host]
        return sum(self._stop_postgres(blow, each, "walreceiver") for each in hosts) > 0

    def _stop_postgres(self, blow, host, title, down=frozenset()):
        if self._held(host, "postgres") or not (pids := self.postgres.freeze(host, title)):
            return False

        def resume():
            _send(pids, signal.SIGCONT)
            host.note(f"SIGCONT to postgres {title}")

        return self._last(blow.seconds, resume, holds={(host, "postgres")}, down=down)

    def _wipe(self, blow, host, *_):
        self.postgres.wipe(host, only_data=blow.number % 5 == 0)
        return True

    def _crash(self, blow, host, *_):
        """The whole server, or only its postmaster, or only one of its children."""
        if blow.number % 3 == 0 and (postmaster := self.postgres.postmaster(host)):
            host.note("SIGKILL to the postmaster")
            _send([postmaster], signal.SIGKILL)
            return True
        return bool(self.postgres.kill(host, "checkpointer" if blow.number % 3 == 1 else ""))

    def _kill(self, blow, host, *_):
        return self._signal(host, "halrm" if blow.number % 2 else "hacrm", signal.SIGKILL, RESPITE)

    def _outage(self, blow, *hosts):
        members = [host for host in hosts[: 2 + blow.number % 2] if self._usable(host)]
        return sum(self._signal(host, "etcd", signal.SIGSTOP, blow.seconds, {host}) for host in members) > 0

    def _switchover(self, blow, host, target, *_):
        return self._hactl(host, "move", "db/primary", target.name)

    def _maintenance(self, blow, host, *others):
        if self._held(host, "maintenance"):
            return False

        def end():
            for usable in [each for each in (host, *others) if self._usable(each)][:1]:
                self._hactl(usable, "node", "maintenance", host.name, "off")

        self._hactl(host, "node", "maintenance", host.name, "on", "--force")
        return self._last(blow.seconds + 1, end, holds={(host, "maintenance")}, down={host})

    def _at_promotion(self, blow, *hosts):
        cause = partial(self._switchover, blow, *hosts) if blow.at_primary else partial(self.postgres.kill, hosts[0])
        if host := next_promotion({host: self.postgres.data(host) for host in hosts}, cause, timeout=8):
            time.sleep(blow.number % 7 * 0.003)
            self._strike(blow, host)
        return True

    def _at_rewind(self, blow, host, *others):
        """The primary writes what no standby gets, and stays off until another has taken over."""
        self._cut_replication(blow._replace(seconds=0), host)
        time.sleep(0.2)
        host.power_off()
        late = time.time() + 2 * TIMINGS.promise

        def replaced():
            return time.time() > late or self.postgres.writable(others)

        self._last(TIMINGS.promise - 1, holds={(host, "power")}, down={host}, also=replaced)
        self.wait_for(lambda: not self._held(host, "power"), 3 * TIMINGS.promise)
        return self._ambush(blow, "pg_rewind", lambda: None)

    def _at_clone(self, blow, host, *_):
        return self._ambush(blow, "pg_basebackup", partial(self._wipe, blow, host))

    def _ambush(self, blow, tool, cause):
        self.lookout.arm(tool, delay=blow.number % 7 * 0.02)
        cause()
        if caught := self.wait_for(lambda: self.lookout.caught, 15):
            self._strike(blow, *caught)
        self.lookout.release()
        return True

    def _strike(self, blow, host, *tool):
        weapon = WEAPONS[blow.number % len(WEAPONS)]
        if weapon == "power":
            hit = self._power_cut(blow._replace(reckless=True), host)
        elif weapon == "postgres":
            _send(tool, signal.SIGKILL)
            hit = self.postgres.kill(host) or tool
        else:  # Any of the hosts may be the manager.
            targets = [host] if weapon == "halrm" else filter(self._usable, self.lab.hosts)
            hit = sum(self._signal(target, weapon, signal.SIGKILL, RESPITE) for target in targets)
        host.note(f"that was the {blow.kind}")
        self.hits[blow.kind, weapon] += bool(hit)


def _send(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
