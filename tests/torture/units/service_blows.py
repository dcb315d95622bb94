"""Blows against the services themselves. Each returns something false if it missed."""

import signal
import time

from tests.torture.outages import Kind as Cause
from tests.torture.units.lab import named

# Each resource's cgroups, and its main process's name.
MAINS = {
    "web": ("system.slice/nginx.service", "nginx"),
    "proxy@{}": ("system.slice/haproxy.service", "haproxy"),
    "forker": ("system.slice/forker.service", "sleep"),
    "kv@{}": ("system.slice/hacrm-kv*.scope", "redis-server"),
    "guest": ("**/", "qemu-system-x86"),
}
CONFIGS = {"web": "/etc/nginx/nginx.conf", "proxy@{}": "/etc/haproxy/haproxy.cfg"}


class ServiceBlows:
    def __init__(self, effects, watch):
        self.effects, self.rack, self.watch = effects, effects.rack, watch

    def service(self, blow, _):
        """The `try-` keeps this from starting a second copy if the first has just left."""
        name, unit = blow.pick([("web", "nginx"), ("proxy@{}", "haproxy")])
        verb = blow.pick(["reload", "try-restart"])
        host = self.holder(blow, name)
        if not host or self.effects.held(host, "shutdown") or self.effects.held(name, "config"):
            return False
        causes = [self.effects.cause(Cause.KILLED, [host], [name.format(host)])] if verb != "reload" else []
        return self.effects.last(command=self.effects.run(host, f"systemctl {verb} {unit}"), causes=causes)

    def worker(self, blow, _):
        """nginx replaces a worker and the timer starts another job, so these explain nothing. HAProxy exits."""
        name = blow.pick(["web", "web", "job", "proxy@{}"])
        if not (host := self.holder(blow, name)):
            return False
        if name == "job":
            victim = named(host.processes("system.slice/job.service"), "sleep")
        else:
            victim = named(host.processes(MAINS[name][0], main=False), MAINS[name][1])
        if victim and name == "proxy@{}":
            self.effects.close([self.effects.cause(Cause.KILLED, [host], [name.format(host)])])
        return victim and self.effects.signal(host, victim, signal.SIGKILL, f"a worker of {name.format(host)}")

    def crash(self, blow, host, name=None):
        if not name:
            name = blow.pick([*MAINS, "kv/primary"])
            host = self.holder(blow, name)
        name = "kv@{}" if name == "kv/primary" else name
        if not host or name not in MAINS or not (victim := named(host.processes(MAINS[name][0]), MAINS[name][1])):
            return False
        # A target's QEMU is not the guest yet, but may be by the time that it dies.
        self.effects.close([self.effects.cause(Cause.KILLED, [host], [name.format(host)])])
        return self.effects.signal(host, victim, signal.SIGKILL, name.format(host))

    def broken(self, blow, _):
        name = blow.pick(list(CONFIGS))
        if not (host := self.holder(blow, name)) or self.effects.held(name, "config"):
            return False
        path = host.root + CONFIGS[name]
        self.rack.run(f"echo 'broken on purpose;' >> {path}")
        self.effects.note(host, f"BROKEN for {blow.seconds} s: {CONFIGS[name]}")
        causes = [self.effects.cause(Cause.KILLED, [host], [name.format(host)])]
        if name != "web":  # A replica cannot go elsewhere, and the pauses between its tries double.
            held = self.effects.cause(Cause.HELD, [], [name.format(host)])
            self.effects.close([held], time.time() + 2 * blow.seconds)
        self.crash(blow, host, name)

        def mend():
            self.rack.run(["sed", "-i", "/broken on purpose/d", path])
            self.effects.note(host, f"mended: {CONFIGS[name]}")

        return self.effects.last(blow.seconds, undo=mend, causes=causes, holds=[(name, "config")])

    def holder(self, blow, name):
        hosts = [host for host in self.watch.where(name) if self.effects.usable(host)]
        return min(hosts, key=lambda host: blow.hosts.index(host.name), default=None)
