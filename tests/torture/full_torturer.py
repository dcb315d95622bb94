"""The blows of the long run: those of `Torturer`, and those at BMCs, migrations, replicas and arming.

Whatever explains an outage is noted in the hosts' logs, from which `diary.py` reads it.
"""

import time
from contextlib import suppress
from functools import partial

from hacore.config.distribution.stored import digest_of_files
from tests.lab.host import DAEMONS
from tests.torture import cluster
from tests.torture.lookout import Lookout
from tests.torture.services import libvirtd, replica
from tests.torture.stream import FULL_WEIGHTS, Kind
from tests.torture.torturer import COMMAND_TIME, RESPITE, Torturer, is_up

LEFT_OFF = 8.0  # An operator switches on a host whose fence was cut short.
AMBUSH = 4.0  # It waits so long for a migration to begin.


class FullTorturer(Torturer):
    weights = FULL_WEIGHTS

    def __init__(self, lab):
        super().__init__(lab)
        self.lookout = Lookout(lab)
        self.outlines = {}  # of each config, by its digest
        self.has_replicas = True
        self._loaded = {}  # each host's daemons, when last seen at work
        self._ambushes = []
        self._arm_at = self._applied_at = self._confirm_at = 0.0
        self._ignores = False  # the mode of the latest disarming

    @property
    def resources(self):
        replicas = [cluster.ROLE, cluster.ADDRESS, *(f"{cluster.REPLICATED}@{host}" for host in self.lab.hosts)]
        return [*super().resources, *cluster.GUESTS, *replicas * self.has_replicas]

    def config(self, version):
        replicas = cluster.replicas(self.lab.witness) * self.has_replicas
        text = super().config(version) + cluster.guests() + replicas + self.lab.devices()
        self.outlines[digest_of_files({"cluster.toml": text})] = cluster.outline(text)
        return text

    def land(self, blow):
        with self.lab.power:
            return super().land(blow)

    def _tidy(self):
        with self.lab.power:
            super()._tidy()
            self._note_daemons()
            self._spring_ambushes()
            self._arm()
            self._confirm_off()

    def _revive(self):
        for host in self.lab.hosts:
            fenced = host.bmc and time.time() < host.bmc.switched_off + LEFT_OFF
            if fenced and not host.on and not self._held(host, "power"):
                self._last(0.0, holds={(host, "power")}, down={host}, also=partial(_is_switched_on, host.bmc))
        super()._revive()

    def _note_daemons(self):
        for host in (host for host in self.lab.hosts if host.on):
            for daemon in DAEMONS:
                with suppress(OSError):
                    process = host.init, host.path(f"/run/lab/{daemon}.pid").read_text()
                    if process != self._loaded.get((host, daemon)) and is_up(host, daemon):
                        self._loaded[host, daemon] = process
                        host.note(f"{daemon} is up")

    def _bmc(self, blow, host, *_):
        if not host.bmc or self._held(host, "bmc"):
            return False
        if blow.number % 2:
            host.bmc.die()
            return self._last(blow.seconds + 5, host.bmc.revive, holds={(host, "bmc")})
        host.bmc.delay = 1 + blow.number % 5 / 2
        host.note(f"its BMC takes {host.bmc.delay} s")
        return self._last(blow.seconds + 5, partial(setattr, host.bmc, "delay", 0.0), holds={(host, "bmc")})

    def _lag(self, blow, host, *_):
        return self.has_replicas and self._put_file(host, replica.LAG, blow.seconds, "its replica lags")

    def _put_file(self, host, path, seconds, note):
        def remove():
            if host.on:
                host.path(path).unlink(missing_ok=True)

        if self._held(host, path):
            return False
        host.path(path).touch()
        host.note(f"{note} for {seconds} s")
        return self._last(seconds, remove, holds={(host, path)})

    def _promotion(self, blow, host, target, *_):
        return self.has_replicas and self._hactl(host, "promote", cluster.REPLICATED, target.name)

    def _at_primary(self, blow, *_):
        if not (copy := self._alive(cluster.ROLE)) or not self._usable(host := self.lab[copy.node]):
            return False
        return self._kill_copy(copy) if blow.number % 3 == 0 else self._strike(blow, host)

    def _alive(self, name):
        copies = self.lab.witness.copies(name)[-1:]
        return next((c for c in copies if c.word == "alive" and c.last > time.time() - 3 * cluster.INTERVAL), None)

    def _migration(self, blow, host, *others):
        """Two in three are ambushed. Few are tried that could not even begin."""
        if not (copy := self._alive(cluster.GUESTS[blow.number % len(cluster.GUESTS)])):
            return False
        if not (targets := [other for other in others if other.name != copy.node and self._is_well(other)]):
            return False
        can_begin = self.lookout.has_store() and not self.lookout.sees("disarming")
        if not (blow.reckless or (can_begin and self._is_well(self.lab[copy.node]) and self._is_well(host))):
            return False
        if blow.number // 1000 % 3:
            self._ambushes.append((time.time() + AMBUSH, blow, self.lab[copy.node]))
        return self._hactl(host, "move", copy.resource, targets[0].name)

    def _is_well(self, host):
        return self._usable(host) and not any(host in effect.down for effect in self._effects)

    def _spring_ambushes(self):
        for ambush in list(self._ambushes):
            until, blow, source = ambush
            with suppress(OSError):
                if target := source.path(libvirtd.SENDING).read_text():
                    until = 0.0
                    # Some land just as the guest is handed over.
                    strike = partial(self._strike_migration, blow, source, self.lab[target])
                    self._last(blow.number % 17 / 16 * libvirtd.STEPS * libvirtd.STEP, strike)
            if time.time() > until:
                self._ambushes.remove(ambush)

    def _strike_migration(self, blow, source, target):
        how = blow.number // 12 % 6
        if not self._usable(victim := source if how < 2 else target):
            return
        if how == 4:
            hit = self._put_file(target, libvirtd.REFUSE, RESPITE, "it refuses guests")
        elif how == 5:
            hit = self._partial(blow._replace(width=1), source, target)
        else:
            hit = self._strike(blow, victim)
        self.landed[Kind.AT_MIGRATION] += bool(hit)

    def _strike(self, blow, host):
        """One of the usual faults, at this host. If it would cost the majority, the next is tried."""
        others = [self.lab[name] for name in blow.hosts if name != host.name]
        weapons = [self._power_cut, self._freeze, self._partition, self._pause, self._kill][blow.number // 72 % 5 :]
        aimed = blow._replace(hosts=[each.name for each in (host, *others)], width=1, words=["halrm"])
        return any(weapon(aimed, host, *others) for weapon in weapons)

    def _apply(self, host, version):
        """What leaves the config while it is ignored runs on, under no promise, until somebody stops it by hand."""
        if self._ignores and (self.lookout.sees("disarming") or time.time() < self._arm_at):
            return False
        self._applied_at = time.time()
        return super()._apply(host, version)

    def _disarm(self, blow, host, *_):
        if self.lookout.sees("disarming") or time.time() < self._arm_at + 2 * cluster.TIMINGS.promise:
            return False
        if not (self.lookout.has_store() and self._is_well(host)):
            return False
        self._ignores = blow.number % 3 > 0 and time.time() > self._applied_at + 2 * cluster.TIMINGS.promise
        self._arm_at = time.time() + cluster.TIMINGS.promise + blow.seconds
        self._last(self._arm_at - time.time(), also=lambda: not self.lookout.sees("disarming"))
        return self._hactl(host, "disarm", "--mode", "ignore" if self._ignores else "freeze")

    def _arm(self):
        """Until it has worked. Arming is refused while a watchdog daemon is away, and any command may time out."""
        hosts = [host for host in self.lab.hosts if self._is_well(host)]
        if self.lookout.sees("disarming") and time.time() > self._arm_at and hosts:
            self._arm_at = time.time() + COMMAND_TIME / 2
            self._hactl(hosts[int(self._arm_at) % len(hosts)], "arm")

    def _confirm_off(self):
        """Only an operator can free what a host had that died disarmed. This one does so once it has booted again."""
        hosts = [host for host in self.lab.hosts if self._is_well(host)]
        if (
            (stranded := self.lookout.stranded)
            and self.lookout.has_store()
            and time.time() > self._confirm_at
            and hosts
        ):
            self._confirm_at = time.time() + COMMAND_TIME
            for node in stranded:
                self._hactl(hosts[int(self._confirm_at) % len(hosts)], "node", "confirm-off", node)


def _is_switched_on(bmc):
    return time.time() > bmc.switched_off + LEFT_OFF
