"""Keeps the blows that are in force, undoes each when its time is up, and writes down what each may explain."""

import contextlib
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import psutil

from tests.torture.outages import Kind as Cause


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


class Effects:
    def __init__(self, rack):
        self.rack = rack
        self.causes, self.notes = [], []
        self._effects, self._off, self._commands = [], {}, []

    @property
    def cuts(self):
        return [pair for effect in self._effects for pair in effect.cuts]

    def note(self, host, text):
        self.notes.append((time.time(), str(host), text))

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
                    self.close(effect.causes)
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
                self.went_off(host, Cause.OFF, time.time() - 0.5)
            while host.switched:
                when, who = host.switched.pop()
                self.notes.append((when, host.name, f"POWER OFF by a {who}"))
                self.went_off(host, Cause.RESET if who == "reset" else Cause.FENCED, when)
            if not host.lit and time.time() >= host.boot_due:
                self.note(host, "boots")
                host.boot()
                booted = self.run(host, until_active("halrm", "hacrm"))
                self.last(command=booted, causes=self._off.pop(host), holds=[(host, "boot")], down=host)
                self.run(host, _confirm_off_if_asked(host))

    def went_off(self, host, kind, when):
        self._off[host] = [self.cause(kind, [host], first=when)]
        for effect in [effect for effect in self._effects if any(held is host for held, _ in effect.holds)]:
            effect.end = 0.0

    def run(self, host, script):
        """Returns None if the host has just gone."""
        with host.lock:
            if not (host.lit and host.powered and host.has_init):
                return None
            output = tempfile.TemporaryFile("w+")  # noqa: SIM115
            process = host.spawn(script, stdout=output, stderr=output)
        self.note(host, f"$ {script}")
        self._commands.append((process, host, script, output))
        return process

    def signal(self, host, process, number, what):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)
            self.note(host, f"{number.name} to {what}")
            return process
        return None

    def cause(self, kind, hosts, resources=(), first=None):
        self.causes.append(cause := [kind, first or time.time(), float("inf"), list(map(str, hosts)), list(resources)])
        return cause

    def close(self, causes, when=None):
        for cause in causes:
            cause[2] = when or time.time()

    def last(self, seconds=0.0, **effect):
        self._effects.append(Effect(time.time() + seconds, **effect))
        return self._effects[-1]

    def usable(self, host):
        return host.lit and not self.held(host, "all")

    def fit(self, host):
        return self.usable(host) and not any(effect.down is host for effect in self._effects)

    def held(self, whose, part):
        return any((whose, part) in effect.holds for effect in self._effects)

    def may(self, blow, down):
        """Mostly a majority is left alone. Without one nothing fails over, and so nothing could run twice."""
        hit = {down, *self._off, *(effect.down for effect in self._effects)} - {None}
        return blow.reckless or down is None or len(hit) <= 1


def _confirm_off_if_asked(host):
    """A boot that ended while it was disarmed has made no promise. The next one asks an operator to vouch for it."""
    asks = "systemctl show -P StatusText halrm 2>/dev/null | grep -q 'made no promise'"
    confirm = f"hactl node confirm-off {host} --no-wait --timeout=3s"
    return f"for _ in {{1..30}}; do sleep 1.5; if {asks} && {confirm}; then break; fi; done"


def until_active(*units):
    test = " && ".join(f"systemctl -q is-active {unit} 2>/dev/null" for unit in units)
    return f"until sleep 0.3; {test}; do :; done"
