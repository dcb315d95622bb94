"""A simulated cluster that a test drives line by line, and can look into."""

import asyncio
import json
from contextlib import suppress

from hacore.cluster.status import status_of
from hacore.records import migrations
from hactl.sim.actions import perform
from hactl.sim.operator import Operator
from hactl.sim.scenario.reader import parse_scenario
from hactl.sim.scenario.verbs import parse_action
from hactl.sim.world.world import World

HOSTS = ("alpha", "beta", "gamma")
DB = '[resources.db]\ntype = "process"\ncommand = ["serve", "db"]\n'
VIP = '[resources.vip]\ntype = "ip"\naddress = "192.0.2.10/24"\n'


class Cluster:
    def __init__(self, config=DB, sim="", hosts=HOSTS):
        scenario = parse_scenario("test", f"{config}\n[sim]\nhosts = {json.dumps(hosts)}\n{sim}")
        self.world = World(scenario, 0)
        self.operator = Operator(self.world)
        self.core = self.world.etcd.core

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.world.close()
        if failure or self.world.history.problems:
            print("\n".join(f"{line.time:8.3f} {line.source}: {line.text}" for line in self.world.history.lines))
        assert self.world.history.problems == []

    def boot(self):
        self.world.boot()
        self.do(wait=15)

    def do(self, *lines, wait=10):
        for line in lines:
            perform(self.world, self.operator, parse_action(line, str, str))
        self.world.scheduler.run_until(self.world.scheduler.now + wait)

    def hactl(self, line, status=0, wait=5):
        """Returns what it printed."""
        invocation = self.operator.run(parse_action(f"hactl {line}", str, str))
        self.do(wait=wait)
        assert invocation.exit == status, invocation.out.getvalue()
        return invocation.out.getvalue()

    def state(self):
        return self.world.observer.state()

    def status(self):
        return status_of(self.state())

    def running(self):
        return self.world.copies.running()

    def files(self, host):
        return self.world.hosts[host].disk.files

    def log(self, source):
        return "\n".join(line.text for line in self.world.history.lines if line.source == source)

    def upsets(self):
        """Every start, stop, migration and reset so far."""
        return list(self.world.history.events)


class Versions:
    """Gives each simulated process the version that was installed on its host when it began. The old one reads
    only format 1. Whatever looks on from outside reads both."""

    FORMAT_2 = migrations.known()

    def __init__(self, cluster, patch):
        self.upgraded = set()
        self._old = set()
        patch.setattr(migrations, "known", self._known)
        for host in cluster.world.hosts.values():
            host.spawn = self._noting(host.name, host.spawn)
            for unit in host.units.values():
                patch.setattr(unit, "_spawn", host.spawn)

    def _noting(self, name, spawn):
        def noted(source):
            process = spawn(source)
            if name not in self.upgraded:
                self._old.add(process)
            return process

        return noted

    def _known(self):
        with suppress(RuntimeError):
            if asyncio.get_running_loop() in self._old:
                return ()
        return self.FORMAT_2
