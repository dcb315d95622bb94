"""Lands blows on the rack, undoes each when its time is up, and writes down what each may explain."""

import contextlib
import signal
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import psutil

from tests.torture.outages import Kind as Cause
from tests.torture.units_stream import PLANNED, Kind

DAEMONS = {"halrm": Cause.NODE, "halrm-watchdog": Cause.NODE, "hacrm": Cause.MANAGER, "hacrm-etcd": Cause.MEMBER}
TARGETS = ["halrm"] * 3 + ["hacrm", "hacrm-etcd"] * 2 + ["halrm-watchdog"]
# Each resource's cgroups, and its main process's name.
MAINS = {
    "web": ("system.slice/nginx.service", "nginx"),
    "proxy@{}": ("system.slice/haproxy.service", "haproxy"),
    "forker": ("system.slice/forker.service", "sleep"),
    "kv@{}": ("system.slice/hacrm-kv*.scope", "redis-server"),
    "guest": ("**/", "qemu-system-x86"),
}
CONFIGS = {"web": "/etc/nginx/nginx.conf", "proxy@{}": "/etc/haproxy/haproxy.cfg"}
MOVABLE = ["web", "web", "flag", "forker", "job", "proxy-ip", "guest", "guest", "kv/primary"]
AIM_TIME = 4.0


@dataclass(eq=False)
class Effect:
    """It is over after `end`, once its command has ended too. What `undo` returns goes on in its place."""

    end: float = 0.0
    command: subprocess.Popen | None = None
    undo: Callable = lambda: None
    causes: list = field(default_factory=list)
    holds: tuple = ()  # pairs of a host and the part of it that no other blow may touch meanwhile
    down: object = None  # a host that is no use to a majority
    cuts: tuple = ()


class Torturer:
    def __init__(self, rack, watch):
        self.rack, self.watch = rack, watch
        self.landed, self.hits = Counter(), Counter()
        self.causes, self.notes = [], []
        self._effects, self._off, self._commands = [], {}, []

    @property
    def faults(self):
        return sum(count for kind, count in self.landed.items() if kind not in PLANNED)

    def note(self, host, text):
        self.notes.append((time.time(), str(host), text))

    def land(self, blow):
        """False if it missed: its target is off, or is in the hands of another blow."""
        if landed := self._strike(blow.kind, blow, self.rack[blow.hosts[0]]):
            self.landed[blow.kind] += 1
        return landed

    def _strike(self, kind, blow, host, **aim):
        # An aimed blow takes its time, and a watchdog must not wait for that.
        with contextlib.nullcontext() if kind.name.startswith("AT_") else host.lock:
            return self._usable(host) and bool(getattr(self, f"_{kind.name.lower()}")(blow, host, **aim))

    def wait(self, seconds, until=lambda: False):
        end = time.time() + seconds
        while True:
            self._tidy()
            if (found := until()) or time.time() >= end:
                return found
            time.sleep(0.02)

    def let_go(self):
        """No command outlives the run."""
        for process, *_ in self._commands:
            process.kill()

    def wait_out(self, seconds):
        return self.wait(seconds, lambda: not self._effects and not self._off)

    def _tidy(self):
        for host in self.rack.hosts:
            self._mind_power(host)
        for effect in list(self._effects):
            if time.time() >= effect.end and not (effect.command and effect.command.poll() is None):
                self._effects.remove(effect)
                if successor := effect.undo():
                    successor.causes += effect.causes
                else:
                    self._close(effect.causes)
        for process, *_ in self._commands:
            # A shutdown stops all processes for a moment. nsenter then stops too, and would keep the host from ending.
            process.send_signal(signal.SIGCONT)
        for entry in [entry for entry in self._commands if entry[0].poll() is not None]:
            self._commands.remove(entry)
            process, host, text, output = entry
            with output:
                output.seek(0)
                self.note(host, f"{text}: exit status {process.returncode} {output.read().strip()!r}")

    def _mind_power(self, host):
        with host.lock:
            if host.lit and not host.powered:
                self.note(host, "has shut down")
                host.cut_power(0.0)
                self._went_off(host, Cause.OFF, time.time() - 0.5)
            while host.switched:
                when, who = host.switched.pop()
                self.notes.append((when, host.name, f"POWER OFF by a {who}"))
                self._went_off(host, Cause.RESET if who == "reset" else Cause.FENCED, when)
            if not host.lit and time.time() >= host.boot_due:
                self.note(host, "boots")
                host.boot()
                booted = self._run(host, _until_active("halrm", "hacrm"))
                self._last(command=booted, causes=self._off.pop(host), down=host)

    def _went_off(self, host, kind, when):
        self._off[host] = [self._cause(kind, [host], first=when)]
        for effect in [effect for effect in self._effects if any(held is host for held, _ in effect.holds)]:
            effect.end = 0.0

    # Hosts and cables

    def _power_cut(self, blow, host, **_):
        if not self._may(blow, host):
            return False
        self.note(host, f"POWER CUT for {blow.seconds} s")
        self._went_off(host, Cause.OFF, time.time())
        host.cut_power(time.time() + blow.seconds)
        return True

    def _reboot(self, blow, host, **_):
        if self._held(host, "node") or not self._may(blow, host):
            return False
        # A shutdown can be hit like anything else, so this holds nothing that another blow wants.
        self._run(host, "until systemctl reboot; do sleep 0.3; done")
        drain = self._cause(Cause.DRAIN, [host])
        return self._last(float("inf"), causes=[drain], holds=[(host, "shutdown")], down=host)

    def _freeze(self, blow, host, **_):
        if self._held(host, "node") or self._held(host, "shutdown") or not self._may(blow, host):
            return False
        self.note(host, f"FROZEN for {blow.seconds} s")
        cause, port = self._cause(Cause.FROZEN, [host]), host.port
        host.freeze(True)

        def thaw():
            if host.lit and host.port == port:
                host.freeze(False)
                self.note(host, "thawed")

        return self._last(blow.seconds, undo=thaw, causes=[cause], holds=[(host, "all")], down=host)

    def _partition(self, blow, host, **_):
        others = [other for other in self.rack.hosts if other is not host]
        return self._cut(blow, host, others, [pair for other in others for pair in ((host, other), (other, host))])

    def _one_way(self, blow, host):
        others = [self.rack[name] for name in blow.hosts[1 : blow.pick([2, 3])]]
        return self._cut(blow, host, others, [(host, other)[:: blow.pick([1, -1])] for other in others])

    def _cut(self, blow, host, others, pairs):
        if not self._may(blow, host):
            return False
        links = " ".join(f"{this}>{that}" for this, that in pairs)

        def enforce(word="mended"):
            self.rack.cut_only([pair for effect in self._effects for pair in effect.cuts])
            self.note(host, f"{word}: {links}")

        self._last(blow.seconds, undo=enforce, causes=[self._cause(Cause.CUT, [host, *others])], down=host, cuts=pairs)
        enforce(f"CUT for {blow.seconds} s")
        return True

    # Daemons and systemd

    def _pause(self, blow, host):
        unit = blow.pick(TARGETS)
        down = host if unit != "hacrm" else None
        if not self._may(blow, down) or not (process := self._signal_daemon(host, unit, signal.SIGSTOP)):
            return False

        def resume():
            self._signal(host, process, signal.SIGCONT, unit)

        return self._hold_daemon(host, unit, blow.seconds, undo=resume, down=down)

    def _kill(self, blow, host, **_):
        unit = blow.pick(TARGETS)
        down = host if unit == "hacrm-etcd" else None
        if not self._may(blow, down) or not self._signal_daemon(host, unit, signal.SIGKILL):
            return False
        return self._hold_daemon(host, unit, command=self._run(host, _until_active(unit)), down=down)

    def _restart(self, blow, host, **_):
        """An upgrade of Debian's packages restarts libvirtd and journald too."""
        unit = blow.pick([*TARGETS, "libvirtd", "libvirtd", "systemd-journald"])
        down = host if unit == "hacrm-etcd" else None
        if self._held(host, _part(unit)) or self._held(host, "shutdown") or not self._may(blow, down):
            return False
        return self._hold_daemon(host, unit, command=self._run(host, f"systemctl restart {unit}"), down=down)

    def _signal_daemon(self, host, unit, number):
        name = "etcd" if unit == "hacrm-etcd" else unit
        found = not self._held(host, _part(unit)) and _named(host.processes(f"system.slice/{unit}.service"), name)
        return found and self._signal(host, found, number, unit)

    def _hold_daemon(self, host, unit, seconds=0.0, **effect):
        causes = [self._cause(DAEMONS[unit], [host])] if unit in DAEMONS else []
        return self._last(seconds, causes=causes, holds=[(host, _part(unit))], **effect)

    def _reload(self, _, host):
        return self._last(command=self._run(host, "systemctl daemon-reload"))

    def _reexec(self, _, host, **__):
        return self._last(command=self._run(host, "systemctl daemon-reexec"))

    # Services

    def _service(self, blow, _):
        """The `try-` keeps this from starting a second copy if the first has just left."""
        name, unit = blow.pick([("web", "nginx"), ("proxy@{}", "haproxy")])
        verb = blow.pick(["reload", "try-restart"])
        if not (host := self._holder(blow, name)) or self._held(host, "shutdown"):
            return False
        causes = [self._cause(Cause.KILLED, [host], [name.format(host)])] if verb != "reload" else []
        return self._last(command=self._run(host, f"systemctl {verb} {unit}"), causes=causes)

    def _worker(self, blow, _):
        """nginx replaces a worker and the timer starts another job, so these explain nothing. HAProxy exits."""
        name = blow.pick(["web", "web", "job", "proxy@{}"])
        if not (host := self._holder(blow, name)):
            return False
        if name == "job":
            victim = _named(host.processes("system.slice/job.service"), "sleep")
        else:
            victim = _named(host.processes(MAINS[name][0], main=False), MAINS[name][1])
        if name == "proxy@{}":
            self._close([self._cause(Cause.KILLED, [host], [name.format(host)])])
        return victim and self._signal(host, victim, signal.SIGKILL, f"a worker of {name.format(host)}")

    def _crash(self, blow, host, name=None):
        if not name:
            name = blow.pick([*MAINS, "kv/primary"])
            host = self._holder(blow, name)
        name = "kv@{}" if name == "kv/primary" else name
        if not host or name not in MAINS or not (victim := _named(host.processes(MAINS[name][0]), MAINS[name][1])):
            return False
        # A target's QEMU is not the guest yet, but may be by the time that it dies.
        self._close([self._cause(Cause.KILLED, [host], [name.format(host)])])
        return self._signal(host, victim, signal.SIGKILL, name.format(host))

    def _broken(self, blow, _):
        name = blow.pick(list(CONFIGS))
        if not (host := self._holder(blow, name)) or self._held(name, "config"):
            return False
        path = host.root + CONFIGS[name]
        self.rack.run(f"echo 'broken on purpose;' >> {path}")
        self.note(host, f"BROKEN for {blow.seconds} s: {CONFIGS[name]}")
        causes = [self._cause(Cause.KILLED, [host], [name.format(host)])]
        if name != "web":  # A replica cannot go elsewhere, and the pauses between its tries double.
            held = self._cause(Cause.HELD, [], [name.format(host)])
            self._close([held], time.time() + 2 * blow.seconds)
        self._crash(blow, host, name)

        def mend():
            self.rack.run(["sed", "-i", "/broken on purpose/d", path])
            self.note(host, f"mended: {CONFIGS[name]}")

        return self._last(blow.seconds, undo=mend, causes=causes, holds=[(name, "config")])

    # Planned work, and blows that are aimed into it

    def _move(self, blow, host):
        return self._begin_move(blow, host, blow.pick(MOVABLE))

    def _begin_move(self, blow, host, name):
        source = self._holder(blow, name)
        targets = [each for each in map(self.rack.__getitem__, blow.hosts) if each is not source and self._fit(each)]
        if not source or not targets or self._held(name, "move") or self._held(None, "arming"):
            return None
        command = self._hactl(host, f"move {name} {targets[0]}")
        self._last(command=command, causes=[self._cause(Cause.ASKED, [], [name])], holds=[(name, "move")])
        return source, targets[0]

    def _at_migration(self, blow, host):
        return self._aim(blow, host, "guest", lambda _: self.watch.where("incoming"))

    def _at_promotion(self, blow, host):
        return self._aim(blow, host, "kv/primary", lambda source: source not in self.watch.where("kv/primary"))

    def _at_move(self, blow, host):
        name = blow.pick(["web", "flag", "flag", "forker", "forker"])
        first = "web-ip" if name == "web" else name
        return self._aim(blow, host, name, lambda source: source not in self.watch.where(first))

    def _aim(self, blow, host, name, has_begun):
        if not self._may(blow._replace(reckless=False), object()) or not (ends := self._begin_move(blow, host, name)):
            return False
        if self.wait(AIM_TIME, lambda: has_begun(ends[0])):
            time.sleep(blow.pick([0, 0, 0.03, 0.1, 0.2, 0.5 * (blow.kind is Kind.AT_MOVE)]))
            if self._strike(blow.weapon, blow, ends[blow.pick([0, 1])], name=name):
                self.hits[blow.kind, blow.weapon] += 1
                return True
        self.landed[Kind.MOVE] += 1
        return False

    def _maintenance(self, blow, host):
        if self._held(None, "maintenance"):
            return False
        node = self.rack[blow.pick(blow.hosts)]
        on, off = f"node maintenance {node} on --force", f"node maintenance {node} off"
        return self._for_a_while(blow, host, on, off, "maintenance", self._cause(Cause.DRAIN, [node]))

    def _disarm(self, blow, host):
        if self._held(None, "arming"):
            return False
        return self._for_a_while(blow, host, "disarm", "arm", "arming", self._cause(Cause.PAUSED, []))

    def _for_a_while(self, blow, host, do, undo, part, cause):
        """A command may fall into an outage, so the one that takes the other back is given until it is accepted."""

        def take_back(last=None):
            if last and last.returncode == 0:
                return None
            hosts = [each for each in self.rack.hosts if self._usable(each) and not self._held(each, "shutdown")]
            command = self._hactl(hosts[len(self.notes) % len(hosts)], f"{undo} --no-wait", 3) if hosts else None
            return self._last(0.3, command=command, undo=lambda: take_back(command), holds=[(None, part)])

        command = self._hactl(host, do)
        return self._last(blow.seconds, command=command, undo=take_back, causes=[cause], holds=[(None, part)])

    # Tools

    def _hactl(self, host, words, seconds=6):
        if self._held(host, "shutdown"):  # It may have unmounted the checkout.
            host = next((each for each in self.rack.hosts if self._fit(each)), host)
        return self._run(host, f"hactl {words} --timeout={seconds}s")

    def _run(self, host, script):
        """Returns None if the host has just gone."""
        with host.lock:
            if not (host.lit and host.powered and host.has_init):
                return None
            output = tempfile.TemporaryFile("w+")  # noqa: SIM115
            process = host.spawn(script, stdout=output, stderr=output)
        self.note(host, f"$ {script}")
        self._commands.append((process, host, script, output))
        return process

    def _signal(self, host, process, number, what):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)
            self.note(host, f"{number.name} to {what}")
            return process
        return None

    def _cause(self, kind, hosts, resources=(), first=None):
        self.causes.append(cause := [kind, first or time.time(), float("inf"), list(map(str, hosts)), list(resources)])
        return cause

    def _close(self, causes, when=None):
        for cause in causes:
            cause[2] = when or time.time()

    def _last(self, seconds=0.0, **effect):
        self._effects.append(Effect(time.time() + seconds, **effect))
        return self._effects[-1]

    def _holder(self, blow, name):
        hosts = [host for host in self.watch.where(name) if self._usable(host)]
        return min(hosts, key=lambda host: blow.hosts.index(host.name), default=None)

    def _usable(self, host):
        return host.lit and not self._held(host, "all")

    def _fit(self, host):
        return self._usable(host) and not any(effect.down is host for effect in self._effects)

    def _held(self, whose, part):
        return any((whose, part) in effect.holds for effect in self._effects)

    def _may(self, blow, down):
        """Mostly a majority is left alone. Without one nothing fails over, and so nothing could run twice."""
        hit = {down, *self._off, *(effect.down for effect in self._effects)} - {None}
        return blow.reckless or down is None or len(hit) <= 1


def _part(unit):
    """The watchdog is only a process here, and the protocol assumes that it fires: never hit it and halrm together."""
    return "node" if unit.startswith("halrm") else unit


def _named(processes, name):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.name().startswith(name):
                return process
    return None


def _until_active(*units):
    test = " && ".join(f"systemctl -q is-active {unit} 2>/dev/null" for unit in units)
    return f"until sleep 0.3; {test}; do :; done"
