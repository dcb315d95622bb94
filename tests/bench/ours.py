"""hacrm in the lab, set up as `hactl join` does it: TLS, `[peers]`, and etcd's election timeout."""

import time

import tomli_w

from hacore.records.resources import ResourceState
from tests.bench.cluster import PROGRAMS, Cluster
from tests.lab.host import DAEMONS, PRELOAD
from tests.lab.lab import DEFAULT, Lab
from tests.lab.two_hosts import TwoHostLab

ELECTION = 0.5
AS_ITS_UNIT = ["sh", "-c", 'echo 1000000 > /proc/self/timerslack_ns && exec "$@"', "-"]  # etcd's TimerSlackNSec


class Hacrm(Cluster):
    settings = ""  # These are further keys of [cluster].

    def __init__(self, silence=DEFAULT.lock_timeout, fence=True, hosts=3, managers=3, interval=1):
        self.timings = DEFAULT._replace(lock_timeout=silence, election=min(ELECTION, silence / 8))
        super().__init__(self._build_lab(hosts), interval)
        self.managers = self.hosts[:managers]
        self._fence = fence
        for host in self.hosts:
            host.services[PRELOAD] = [PRELOAD]
        for host in self.hosts[managers:]:
            del host.services["hacrm"]

    def write_config(self, names, prefer=None, stopped=(), hosts=None):
        nodes = {host.name: {"labels": {"manager": ""} if host in self.managers else {}} for host in self.hosts}
        for node in nodes.values() if self._fence else ():
            node["fence"] = {"agent": str(PROGRAMS / "fence_bench"), "params": {"folder": str(self.power)}}
        resource = {"type": "process", "command": self.service, "max_restart": 100}  # Pacemaker sets no limit
        resources = dict.fromkeys(names, resource) | dict.fromkeys(stopped, resource | {"state": "stopped"})
        rule = {"type": "node-affinity", "resources": names, "nodes": [prefer and prefer.name], "strict": False}
        text = tomli_w.dumps({"nodes": nodes, "resources": resources, "rules": {"home": rule} if prefer else {}})
        self.lab.write_config(text, f'join_wait = 2\nmanagers = "manager"\n{self.settings}', hosts)

    def start(self, names, prefer=None):
        self.write_config(names, prefer)
        for host in self.hosts:
            host.power_on(services=["etcd"] if host in self.lab.members else [])
        self.lab.until(lambda _: True, "etcd")
        for host in self.hosts:
            for daemon in (*DAEMONS, PRELOAD):
                if daemon in host.services:
                    host.start(daemon)
            if host is self.hosts[0] or self.hosts.index(host) % 4 == 3:  # the first is elected; the rest come in turn
                self.lab.online(host)
        self.running(names, on=prefer)
        self.settle()

    def boot(self, host):
        host.power_on()

    def settle(self):
        def at_rest(state):
            resting = (ResourceState.STARTED, ResourceState.STOPPED)
            probed = all(node in state.probe_rounds for node in state.nodes)
            return probed and all(record.status.state in resting for record in state.resources.values())

        self.lab.online(*self.hosts)
        self.lab.until(lambda state: len(state.candidates) == len(self.managers), "every manager")
        self.lab.until(at_rest, "every resource to come to rest")
        time.sleep(0.3)

    def coordinator(self):
        self.lab.lead_etcd(manager := self.lab.manager())
        return manager

    def move(self, name, host):
        self.hosts[0].hactl("move", name, host.name)

    def daemons(self, host):
        return {"daemons": [host.pid(daemon) for daemon in (*DAEMONS, PRELOAD)], "etcd": [host.pid("etcd")]}

    def _build_lab(self, hosts):
        flags = ["--logger=zap", "--log-level=error", "--snapshot-count=10000"]
        lab = Lab(hosts, timings=self.timings, tls=True, peers=True, etcd_flags=flags)
        for member in lab.members:
            member.services["etcd"][:0] = AS_ITS_UNIT
        return lab


class HacrmPair(Hacrm):
    """Two hosts with no witness. They have the other rows' fence agent, so the lab's BMCs stay unused."""

    def __init__(self, silence, delay):
        super().__init__(silence, hosts=2)
        self.settings = f"race_delay = {delay}\n"

    def start(self, names, prefer=None):
        self.write_config(names, prefer)
        for host in self.hosts:
            self.boot(host)
        self.running(names, on=prefer)
        self.settle()

    def settle(self):
        self.lab.whole()
        super().settle()

    def _build_lab(self, hosts):
        return TwoHostLab(timings=self.timings, tls=True)
