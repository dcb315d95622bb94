"""Lands blows on a lab, and undoes each when its time is up."""

import os
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tests.torture import cluster
from tests.torture.checker import Hang
from tests.torture.stream import PLANNED, WEIGHTS

RESPITE = 2.0  # after a kill, before the same daemon is hit again
COMMAND_TIME = 5.0
MOST_CUTS = 3
# Left to the host's init, so that a freeze or a power cut takes it like any other process.
DETACHED = ["setsid", "--fork", "sh", "-c", '"$@"; echo "$(date +%T.%3N) $*: exit status $?"', "sh"]


class Effect(NamedTuple):
    is_over: Callable[[], bool]
    holds: set  # pairs of a host and the part of it that no other blow may touch meanwhile
    down: set  # hosts that are no use to a majority
    cuts: set
    undo: Callable[[], None]


class Torturer:
    weights = WEIGHTS

    def __init__(self, lab):
        self.lab = lab
        self.landed = Counter()
        self.hangs = []
        self._effects = []

    @property
    def faults(self):
        return sum(count for kind, count in self.landed.items() if kind not in PLANNED)

    @property
    def resources(self):
        """What must run between the rounds, besides the group."""
        return cluster.SERVICES

    def config(self, version):
        return cluster.text(self.lab.witness, version)

    def land(self, blow):
        """False if it missed: its target is off, or is in the hands of another blow."""
        hosts = [self.lab[name] for name in blow.hosts]
        if not self._usable(hosts[0]) or not getattr(self, f"_{blow.kind.name.lower()}")(blow, *hosts):
            return False
        self.landed[blow.kind] += 1
        return True

    def wait(self, seconds):
        end = time.time() + seconds
        while True:
            self._tidy()
            if time.time() >= end:
                return
            time.sleep(0.1)

    def wait_out(self):
        while self._effects:
            self.wait(0.1)

    def _tidy(self):
        """Undo what is over."""
        over = [effect for effect in self._effects if effect.is_over()]
        self._effects = [effect for effect in self._effects if effect not in over]
        for effect in over:
            effect.undo()
        self._revive()

    def _revive(self):
        """Boot the hosts that a watchdog has reset."""
        for host in self.lab.hosts:
            if not host.on and not self._held(host, "power"):
                time.sleep(0.05)  # for the reset's record
                self._boot(host)
                self._last(0.0, down={host}, also=partial(is_up, host, "halrm"))

    def _boot(self, host):
        host.power_on()

    def _power_cut(self, blow, host, *_, seconds=None):
        if not self._may(blow, down={host}):
            return False
        host.power_off()
        return self._last(blow.seconds if seconds is None else seconds, holds={(host, "power")}, down={host})

    def _clock(self, blow, host, *_):
        host.clock_offset = blow.number
        return self._power_cut(blow, host, seconds=0.0)

    def _freeze(self, blow, host, *_):
        if self._held(host, "node") or not host.pid("halrm-watchdog") or not self._may(blow, down={host}):
            return False
        began = time.time()
        host.freeze()

        def thaw():
            if host.on:
                host.thaw()
            self.hangs.append(Hang(host.name, began, time.time()))

        return self._last(blow.seconds, thaw, holds={(host, "power")}, down={host})

    def _partition(self, blow, *hosts):
        these, those = hosts[: min(blow.width, 2)], hosts[min(blow.width, 2) :]
        pairs = {pair for this in these for that in those for pair in ((this, that), (that, this))}
        return self._cut(blow, pairs, down=set(these))

    def _partial(self, blow, host, *others):
        return self._cut(
            blow, {pair for other in others[: min(blow.width, 3)] for pair in ((host, other), (other, host))}
        )

    def _one_way(self, blow, host, *others):
        targets = others if blow.width > 1 else others[:1]
        pairs = {(host, other) if blow.number % 2 else (other, host) for other in targets}
        return self._cut(blow, pairs, down={host} if blow.width > 1 else set())

    def _cut(self, blow, pairs, down=frozenset()):
        if sum(bool(effect.cuts) for effect in self._effects) >= MOST_CUTS or not self._may(blow, down):
            return False
        host, links = self.lab[blow.hosts[0]], " ".join(sorted(f"{this}>{that}" for this, that in pairs))

        def mend():
            self._enforce_cuts()
            host.note(f"mended: {links}")

        self._last(blow.seconds, mend, down=down, cuts=pairs)
        self._enforce_cuts()
        host.note(f"cut: {links}")
        return True

    def _enforce_cuts(self):
        self.lab.network.cut_only(pair for effect in self._effects for pair in effect.cuts)

    def _kill(self, blow, host, *_):
        return self._signal(host, *blow.words, signal.SIGKILL, RESPITE)

    def _pause(self, blow, host, *_):
        down = {host} if blow.words != ["hacrm"] else set()
        return self._may(blow, down) and self._signal(host, *blow.words, signal.SIGSTOP, blow.seconds, down)

    def _stall(self, blow, *hosts):
        """Stalling them all is an outage of the store alone, which is always worth a try."""
        if blow.width < len(hosts) and not self._may(blow, {hosts[0]}):
            return False
        targets = hosts if blow.width == len(hosts) else hosts[:1]
        stalled = [h for h in targets if self._usable(h) and self._signal(h, "etcd", signal.SIGSTOP, blow.seconds, {h})]
        return bool(stalled)

    def _kill_etcd(self, blow, host, *_):
        return self._signal(host, "etcd", signal.SIGKILL, RESPITE)

    def _restart(self, blow, host, *_):
        return self._signal(host, "halrm", signal.SIGUSR2 if blow.number % 2 else signal.SIGTERM, RESPITE)

    def _signal(self, host, service, number, seconds, down=frozenset()):
        # A lab's watchdog is only a process, and the protocol assumes that it fires: never hit it and halrm together.
        part = "node" if service.startswith("halrm") else service
        if self._held(host, part) or not (pid := host.pid(service)):
            return False
        try:
            process = os.pidfd_open(pid)
            signal.pidfd_send_signal(process, number)
        except ProcessLookupError:
            return False
        host.note(f"{number.name} to {service}")
        began = time.time()

        def resume():
            with suppress(ProcessLookupError):
                if number is signal.SIGSTOP:
                    signal.pidfd_send_signal(process, signal.SIGCONT)
                    host.note(f"SIGCONT to {service}")
            os.close(process)
            if part == "node" and number is not signal.SIGTERM:
                self.hangs.append(Hang(host.name, began, time.time()))

        replaced = service == "halrm" and number in (signal.SIGKILL, signal.SIGUSR2)
        also = partial(is_up, host, "halrm", but=pid) if replaced else lambda: True
        return self._last(seconds, resume, holds={(host, part)}, down=down, also=also)

    def _crash(self, blow, host, *_):
        here = [copy for copy in self.lab.witness.copies() if copy.node == host.name and copy.word == "alive"]
        if alive := [copy for copy in here if copy.last > time.time() - 2 * cluster.INTERVAL]:
            return self._kill_copy(alive[blow.number % len(alive)])
        return False

    def _kill_copy(self, copy):
        host = self.lab[copy.node]
        with suppress(KeyError, ProcessLookupError):
            os.kill(host.processes()[copy.pid], signal.SIGKILL)
            host.note(f"SIGKILL to {copy.resource}")
            return True
        return False

    def _config(self, blow, host, *_):
        return self._apply(host, blow.number)

    def _apply(self, host, version):
        edited = host.etc / "cluster.edited"
        edited.write_text(self.config(version))
        edited.replace(host.etc / "cluster.toml")
        return self._hactl(host, "apply", "--force")

    def _command(self, blow, host, *_):
        return self._hactl(host, *blow.words)

    def _hactl(self, host, *words):
        host.note(f"hactl {' '.join(words)}")
        with open(host.folder / "daemons.log", "ab") as log:
            command = host.entered(*DETACHED, "hactl", *words, "--timeout", "2")
            subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, check=False)
        return self._last(COMMAND_TIME)

    def _last(
        self, seconds, undo=lambda: None, holds=frozenset(), down=frozenset(), cuts=frozenset(), also=lambda: True
    ):
        """It is over after so many seconds, once `also` holds too."""
        end = time.time() + seconds
        self._effects.append(Effect(lambda: time.time() >= end and also(), holds, down, cuts, undo))
        return True

    def _usable(self, host):
        return host.on and not self._held(host, "power")

    def _held(self, host, part):
        return any((host, part) in effect.holds for effect in self._effects)

    def _may(self, blow, down):
        """Mostly a majority is left alone. Without one nothing fails over, and so nothing could run twice."""
        hit = set(down).union(*(effect.down for effect in self._effects))
        return blow.reckless or not down or len(hit) <= len(self.lab.hosts) // 2


def is_up(host, daemon, but=None):
    """Its handler for SIGUSR2 shows that it has loaded, which takes seconds on a busy machine. Or its host is gone."""
    with suppress(OSError):
        if host.on and (pid := host.pid(daemon)) not in (None, but):
            caught = Path(f"/proc/{pid}/status").read_text().partition("SigCgt:")[2].split()[0]
            return bool(int(caught, 16) >> signal.SIGUSR2 - 1 & 1)
    return not host.on
