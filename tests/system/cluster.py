"""A cluster on nspawn hosts, set up and driven the way an operator would."""

import json
import subprocess
from base64 import b64decode
from contextlib import contextmanager

from hacore.records import keys
from hacore.records.codec import decode
from hacore.records.resources import ResourceRecord
from tests.system.nspawn import RESET_COMMAND, Lab, wait_for

STORE_AWAY = 3  # This is the exit status of `hactl` then.
DAEMONS = ["halrm-watchdog", "hacrm", "halrm"]
# Appends "NODE TIME" to /shared/NAME.beats for as long as it runs. All hosts read the same clock.
_BEAT = 'now=$(date +%s%N) && echo "$HA_NODE $now" >> /shared/$HA_RESOURCE.beats'  # A stop may kill `date` first.
BEATING = ["/bin/sh", "-c", f"while :; do {_BEAT}; sleep 0.1; done"]
TLS = "--cacert=/etc/hacrm/tls/ca.crt --cert=/etc/hacrm/tls/node.crt --key=/etc/hacrm/tls/node.key"


def etcdctl(host, words):
    """Asks the host's own member."""
    return json.loads(host.out(f"etcdctl {TLS} --endpoints=https://{host.address}:2379 {words} -w json"))


def record_of(host, name):
    """The manager's record of a resource, for what `status` does not show."""
    [found] = etcdctl(host, f"get /hacrm/default/{keys.RESOURCES}{name}")["kvs"]
    return decode(b64decode(found["value"]), ResourceRecord)


def seat(host):
    return f"{host.name}={host.address}"


def join(host, bundle=None, **options):
    bundle = bundle or f"/shared/{host.name}.bundle"
    return host.run(["hactl", "join", bundle, "--reset-command", RESET_COMMAND, "--timeout=2m"], **options)


def main_pid(host, unit):
    return int(host.out(["systemctl", "show", "--value", "--property=MainPID", unit]))


def active(host, unit):
    return host.ok(["systemctl", "is-active", unit])


class Cluster:
    def __init__(self, lab, nodes=None):
        self.lab = lab
        self.nodes = nodes or lab.hosts

    def found(self, hosts, *options):
        hosts[0].run(["hactl", "init", "--output-dir=/shared", *map(seat, hosts), *options])
        for host in hosts:
            join(host)
        self.wait_online()

    def hactl(self, *arguments, **options):
        return next(host for host in self.nodes if host.powered).run(["hactl", *arguments], **options)

    def apply(self, text):
        host = next(host for host in self.nodes if host.powered)
        wait_for(lambda: self.in_step(host), f"{host}'s files to follow the cluster's")
        host.write("/etc/hacrm/cluster.toml", text)
        host.run(["hactl", "apply", "--force", "--timeout=2m"])
        self.applied = text

    def in_step(self, host):
        applied = getattr(self, "applied", None)
        return applied is None or host.run("cat /etc/hacrm/cluster.toml", check=False).stdout == applied

    def status(self):
        """Waits while the store is away, as it is for a moment whenever etcd elects a leader."""

        def answer():
            done = self.hactl("status", "--json", check=False)
            return done.returncode != STORE_AWAY and done.stdout

        return {"nodes": {}, "resources": {}} | json.loads(wait_for(answer, "the cluster's status"))

    def wait_online(self, nodes=None):
        def online():
            found = self.status()["nodes"]
            return all(found.get(host.name, {}).get("state") == "online" for host in nodes or self.nodes)

        wait_for(online, "the nodes to be online")

    def wait_started(self, *names, on=None, away_from=None):
        """The one host on which they all run."""

        def owner():
            found = self.status()["resources"]
            places = {(found.get(name, {}).get("state"), found.get(name, {}).get("node")) for name in names}
            for host in [on] if on else self.nodes:
                if host is not away_from and places == {("started", host.name)}:
                    return host
            return None

        return wait_for(owner, f"{names} to be started (on {on}, away from {away_from})")

    def resets(self):
        return [host.name for host in self.lab.hosts if host.resets]

    def runs(self, name):
        """The nodes on which a BEATING resource has run, in order. Two copies at once would alternate."""
        beats = sorted((int(at), node) for node, at in map(str.split, self._beats(name)))
        return [node for index, (_, node) in enumerate(beats) if index == 0 or beats[index - 1][1] != node]

    def wait_runs(self, name, nodes):
        """A copy counts as started a moment before its first beat."""
        wait_for(lambda: len(self.runs(name)) >= len(nodes), f"{name} to beat on {nodes}")
        assert self.runs(name) == nodes

    def _beats(self, name):
        path = self.lab.shared / f"{name}.beats"
        return path.read_text().splitlines() if path.exists() else []

    def story(self):
        """For a failed test's report."""
        units = [f"--unit={unit}" for unit in DAEMONS]
        return "\n".join(f"--- {host}\n{host.journal('--lines=60', *units)}" for host in self.lab.hosts)


@contextmanager
def lab_cluster(names, kind=Lab, **options):
    with kind(names, **options) as lab:
        cluster = Cluster(lab)
        try:
            yield cluster
        except (AssertionError, subprocess.TimeoutExpired):
            print(cluster.story())
            raise
