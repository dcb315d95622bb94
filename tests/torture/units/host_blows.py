"""Blows against hosts, cables, daemons and systemd. Each returns something false if it missed."""

import signal
import time

from tests.torture.outages import Kind as Cause
from tests.torture.units.effects import until_active
from tests.torture.units.lab import named

DAEMONS = {"halrm": Cause.NODE, "halrm-watchdog": Cause.NODE, "hacrm": Cause.MANAGER, "hacrm-etcd": Cause.MEMBER}
TARGETS = ["halrm"] * 3 + ["hacrm", "hacrm-etcd"] * 2 + ["halrm-watchdog"]


class HostBlows:
    def __init__(self, effects):
        self.effects, self.rack = effects, effects.rack

    def power_cut(self, blow, host, **_):
        if not self.effects.may(blow, host):
            return False
        self.effects.note(host, f"POWER CUT for {blow.seconds} s")
        self.effects.went_off(host, Cause.OFF, time.time())
        host.cut_power(time.time() + blow.seconds)
        return True

    def reboot(self, blow, host, **_):
        if self.effects.held(host, "node") or not self._has_systemd(host) or not self.effects.may(blow, host):
            return False
        # A shutdown can be hit like anything else, so this holds nothing that another blow wants.
        self.effects.run(host, "until systemctl reboot; do sleep 0.3; done")
        drain = self.effects.cause(Cause.DRAIN, [host])
        return self.effects.last(float("inf"), causes=[drain], holds=[(host, "shutdown")], down=host)

    def freeze(self, blow, host, **_):
        if self.effects.held(host, "node") or self.effects.held(host, "shutdown") or not self.effects.may(blow, host):
            return False
        self.effects.note(host, f"FROZEN for {blow.seconds} s")
        cause, port = self.effects.cause(Cause.FROZEN, [host]), host.port
        host.freeze(True)

        def thaw():
            if host.lit and host.port == port:
                host.freeze(False)
                self.effects.note(host, "thawed")

        return self.effects.last(blow.seconds, undo=thaw, causes=[cause], holds=[(host, "all")], down=host)

    def partition(self, blow, host, **_):
        others = [other for other in self.rack.hosts if other is not host]
        return self._cut(blow, host, others, [pair for other in others for pair in ((host, other), (other, host))])

    def one_way(self, blow, host):
        others = [self.rack[name] for name in blow.hosts[1 : blow.pick([2, 3])]]
        return self._cut(blow, host, others, [(host, other)[:: blow.pick([1, -1])] for other in others])

    def _cut(self, blow, host, others, pairs):
        if not self.effects.may(blow, host):
            return False
        links = " ".join(f"{this}>{that}" for this, that in pairs)

        def enforce(word="mended"):
            self.rack.cut_only(self.effects.cuts)
            self.effects.note(host, f"{word}: {links}")

        cause = self.effects.cause(Cause.CUT, [host, *others])
        self.effects.last(blow.seconds, undo=enforce, causes=[cause], down=host, cuts=pairs)
        enforce(f"CUT for {blow.seconds} s")
        return True

    def pause(self, blow, host):
        unit = blow.pick(TARGETS)
        down = host if unit != "hacrm" else None
        if not self.effects.may(blow, down) or not (process := self._signal_daemon(host, unit, signal.SIGSTOP)):
            return False

        def resume():
            self.effects.signal(host, process, signal.SIGCONT, unit)

        return self._hold_daemon(host, unit, blow.seconds, undo=resume, down=down)

    def kill(self, blow, host, **_):
        unit = blow.pick(TARGETS)
        down = host if unit == "hacrm-etcd" else None
        if not self.effects.may(blow, down) or not self._signal_daemon(host, unit, signal.SIGKILL):
            return False
        return self._hold_daemon(host, unit, command=self.effects.run(host, until_active(unit)), down=down)

    def restart(self, blow, host, **_):
        """An upgrade of Debian's packages restarts libvirtd and journald too."""
        unit = blow.pick([*TARGETS, "libvirtd", "libvirtd", "systemd-journald"])
        down = host if unit == "hacrm-etcd" else None
        if self.effects.held(host, _part(unit)) or not self._has_systemd(host) or not self.effects.may(blow, down):
            return False
        command = self.effects.run(host, f"systemctl restart {unit}")
        return self._hold_daemon(host, unit, causes=DAEMONS | {"halrm": Cause.HAND_OVER}, command=command, down=down)

    def _has_systemd(self, host):
        return not (self.effects.held(host, "boot") or self.effects.held(host, "shutdown"))

    def _signal_daemon(self, host, unit, number):
        name = "etcd" if unit == "hacrm-etcd" else unit
        found = not self.effects.held(host, _part(unit)) and named(host.processes(f"system.slice/{unit}.service"), name)
        return found and self.effects.signal(host, found, number, unit)

    def _hold_daemon(self, host, unit, seconds=0.0, causes=DAEMONS, **effect):
        away = [self.effects.cause(causes[unit], [host])] if unit in causes else []
        return self.effects.last(seconds, causes=away, holds=[(host, _part(unit))], **effect)

    def reload(self, _, host):
        return self._has_systemd(host) and self.effects.last(command=self.effects.run(host, "systemctl daemon-reload"))

    def reexec(self, _, host, **__):
        return self._has_systemd(host) and self.effects.last(command=self.effects.run(host, "systemctl daemon-reexec"))


def _part(unit):
    """The watchdog is only a process here, and the protocol assumes that it fires: never hit it and halrm together."""
    return "node" if unit.startswith("halrm") else unit
