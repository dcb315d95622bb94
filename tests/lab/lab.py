"""A whole cluster of lab hosts, each with the real daemons and, up to `members`, a real etcd member."""

import asyncio
import json
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hacore.cluster.state import State
from hacore.config.node import StoreConfig
from hacore.records import keys
from hacore.records.nodes import NodeState
from hacore.records.resources import ResourceState
from hacore.store.base import StoreError
from hacore.store.etcd import EtcdStore
from hacore.store.etcd.gateway import Failed
from hacore.store.etcd.members import call
from tests.lab import isolation
from tests.lab.certificates import Authority
from tests.lab.host import DAEMONS, PATIENCE, Host, wait_until
from tests.lab.network import HARNESS, Network, run
from tests.lab.witness import Witness


class Timings(NamedTuple):
    """In seconds."""

    lock_timeout: float
    stop_grace: float
    watchdog: float
    election: float  # etcd's

    @property
    def promise(self):
        return (self.lock_timeout + self.stop_grace + 3 * self.watchdog + 0.25) * 1.01


DEFAULT = Timings(8, 2, 2, 1)
SHORT = Timings(4, 1, 0.3, 0.5)


class Lab:
    """Use it in a `with`. On the way out it checks that nothing ran twice and that no daemon hit an internal error."""

    host_class = Host

    def __init__(
        self, hosts=3, members=3, *, timings=SHORT, tls=False, peers=False, etcd_flags=(), node_toml="", folder=None
    ):
        """`node_toml` is added to each host's file, with {name} and {address} filled in. `folder`: a tmpfs."""
        assert isolation.inside(), "a lab runs only inside its walls: use the `lab` fixture, or isolation.enter()"
        self._own_folder = folder is None
        self.folder = Path(folder or tempfile.mkdtemp(prefix="hacrm-lab-"))
        if self._own_folder:
            run("mount", "-t", "tmpfs", "tmpfs", self.folder)
        self.timings = timings
        self.network = Network()
        self.witness = Witness(self.folder / "witness")
        self.hosts = [self.host_class(number, self.folder, self.network) for number in range(1, hosts + 1)]
        self.members = self.hosts[:members]
        self._scheme = "https" if tls else "http"
        self._authority = Authority(self.folder / "tls") if tls else None
        self.store_config = self._store_config("harness", HARNESS)
        (self.folder / "peers.key").write_text(os.urandom(32).hex())
        (self.folder / "peers.key").chmod(0o600)
        for host in self.hosts:
            store = self._store_config(host.name, host.address)
            (host.etc / "node.toml").write_text(self._node_toml(host, store, peers, node_toml))
            if host in self.members:
                host.services = {"etcd": [*self._etcd_command(host, store), *etcd_flags], **host.services}

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        for host in self.hosts:
            host.power_off()
        overlaps = self.witness.overlaps()
        crashes = [line for host in self.hosts for line in host.log().splitlines() if _shows_a_bug(line)]
        if failure or overlaps or crashes:
            print(self.story())
        self.network.close()
        if self._own_folder:
            run("umount", self.folder)
            self.folder.rmdir()
        assert not overlaps, f"two copies ran at once: {overlaps}"
        assert not crashes, crashes

    def __getitem__(self, name):
        return next(host for host in self.hosts if host.name == name)

    def others(self, *hosts):
        return [host for host in self.hosts if host not in hosts]

    def write_config(self, text, settings="", hosts=None):
        """`settings` are further keys of [cluster]."""
        times = f"lock_timeout = {self.timings.lock_timeout}\nstop_grace = {self.timings.stop_grace}\n"
        for host in hosts or self.hosts:
            (host.etc / "cluster.toml").write_text(f"[cluster]\n{times}{settings}\n{text}")

    def start(self, text="", settings="", before_daemons=lambda host: None):
        """Boot every host with this cluster.toml, and wait until all nodes are online and a manager is elected."""
        self.write_config(text, f"join_wait = 2\n{settings}")
        for host in self.hosts:
            host.power_on(services=[name for name in host.services if name not in DAEMONS])
            before_daemons(host)
        self.until(lambda _: True, "etcd")
        for daemon in DAEMONS:
            for host in self.hosts:
                host.start(daemon)
        self.online(*self.hosts)

    def isolate(self, *hosts):
        """Cut these hosts off from the rest, but not from each other. Returns the wall time."""
        self.network.cut(hosts, self.others(*hosts))
        for host in hosts:
            host.note("cut off")
        return time.time()

    def with_store(self, work):
        """Run `await work(store)` with an etcd client of the harness's own."""

        async def session():
            store = EtcdStore(self.store_config)
            try:
                return await work(store)
            finally:
                await store.close()

        return asyncio.run(session())

    def read_state(self):
        """The cluster's records, without its config: far cheaper than `status`. Raises StoreError."""
        return State.of(self.with_store(lambda store: store.read(keys.LIVE)).entries)

    def state(self):
        """As `read_state`, but it waits while etcd elects a leader, which a loaded machine can cause at any time."""
        return self.until(lambda state: state, "the store")

    def status(self, host=None):
        return json.loads((host or next(host for host in self.hosts if host.on)).hactl("status", "--json"))

    def until(self, condition, what, timeout=PATIENCE):
        """Wait until `condition(state)` is true, and return its value."""

        def holds():
            try:
                return condition(self.read_state())
            except StoreError:
                return False

        return wait_until(holds, what, timeout, every=0.2)

    def online(self, *hosts):
        def is_online(state, name):
            node, lock = state.nodes.get(name), state.locks.get(name)
            return node and node.state is NodeState.ONLINE and lock and lock.ended is None

        self.until(lambda state: all(is_online(state, host.name) for host in hosts), f"{hosts} to be online")

    def started(self, resource, on=None):
        """Wait until the witness and the cluster's records agree that it runs. Returns the copy."""

        def agreed(state):
            record = state.resources.get(resource)
            if record is None or record.status.state is not ResourceState.STARTED:
                return None
            copy = self.witness.running(resource, on)
            return copy if copy.node == record.status.node else None

        return self.until(agreed, f"{resource} to be started")

    def place(self, resource, host):
        """Move it there, if it is not. Returns the copy."""
        if self.started(resource).node != host.name:
            host.hactl("move", resource, host.name)
        return self.started(resource, on=[host])

    def undisturbed(self, copy, seconds=0.0):
        """Let some time pass. Then this must still be the resource's newest copy, and alive, with no host reset."""
        time.sleep(seconds)
        assert self.witness.running(copy.resource).first == copy.first, f"{copy.resource} was started again"
        assert self.resets() == []

    def manager(self):
        return self[self.until(lambda state: state.leader, "a manager").node]

    def etcd_leader(self):
        def leader(_):
            return next((member.name for member in self.with_store(EtcdStore.members) if member.leads), None)

        return self[self.until(leader, "a leader of etcd")]

    def lead_etcd(self, host):
        """Make this host's member etcd's leader."""

        async def hand_over(store):
            members = await store.members()
            target = next(member for member in members if member.name == host.name)
            for leader in (member for member in members if member.leads and member is not target):
                request = {"targetID": str(target.id)}
                with suppress(Failed):
                    await call(store.client, leader.status.url, "maintenance/transfer-leadership", request, dict, 5)
            return target.leads

        self.until(lambda _: self.with_store(hand_over), f"{host} to lead etcd")

    def heartbeat(self, host):
        """Wait for the host's next heartbeat. Returns a wall time that is certainly before it was committed."""
        key, before = keys.LOCKS + host.name, time.time()
        last = self.until(lambda state: state.revisions.get(key), f"the lock of {host}")
        self.until(lambda state: state.revisions.get(key) != last, f"a heartbeat of {host}")
        return before

    def resets(self):
        """The hosts that a watchdog has reset."""
        return [host for host in self.hosts if host.resets]

    def story(self):
        """Every host's log in one order, then every copy that ran."""
        lines = []
        for host in self.hosts:
            stamp = ""
            for line in host.log().splitlines():
                stamp, text = (line[11:23], line[24:]) if line[:4].isdigit() else (stamp, line)
                lines.append((stamp, f"{stamp} {host.name} {text}"))
            lines += [(_clock(when), f"{_clock(when)} {host.name} *** RESET") for when in host.resets]
        copies = [
            f"{c.resource} on {c.node}: {_clock(c.first)} to {_clock(c.last)}, {c.word}" for c in self.witness.copies()
        ]
        return "\n".join([*(line for _, line in sorted(lines, key=lambda line: line[0])), *copies])

    def _store_config(self, name, address):
        endpoints = tuple(f"{self._scheme}://{member.address}:2379" for member in self.members)
        if self._authority is None:
            return StoreConfig(endpoints)
        return StoreConfig(endpoints, *map(str, (self._authority.path, *self._authority.issue(name, address))))

    def _node_toml(self, host, store, peers, more):
        lines = [f'name = "{host.name}"', f'state_dir = "{host.folder}/state"']
        lines += [more.replace("{name}", host.name).replace("{address}", host.address)]
        lines += ["[store]", f"endpoints = {json.dumps(store.endpoints)}"]
        if store.ca:
            lines += [f'ca = "{store.ca}"', f'cert = "{store.cert}"', f'key = "{store.key}"']
        lines += [
            "[watchdog]",
            f"timeout = {self.timings.watchdog}",
            f"reset_command = {json.dumps(host.reset_command)}",
        ]
        if peers:
            lines += ["[peers]", f'listen = "{host.address}:7946"', f'key_file = "{self.folder}/peers.key"']
        return "\n".join(lines) + "\n"

    def _etcd_command(self, host, store):
        clients, peers = (f"{self._scheme}://{host.address}:{port}" for port in (2379, 2380))
        everyone = ",".join(f"{member.name}={self._scheme}://{member.address}:2380" for member in self.members)
        election = round(1000 * self.timings.election)
        flags = [f"name={host.name}", f"data-dir={host.folder}/etcd", f"initial-cluster={everyone}", "pre-vote"]
        flags += [f"listen-client-urls={clients}", f"advertise-client-urls={clients}"]
        flags += [f"listen-peer-urls={peers}", f"initial-advertise-peer-urls={peers}"]
        flags += [f"election-timeout={election}", f"heartbeat-interval={election // 10}"]
        if store.ca:
            tls = [
                f"cert-file={store.cert}",
                f"key-file={store.key}",
                f"trusted-ca-file={store.ca}",
                "client-cert-auth",
            ]
            flags += [*tls, *(f"peer-{flag}" for flag in tls)]
        return ["etcd", *(f"--{flag}" for flag in flags)]


def _shows_a_bug(line):
    return "Internal error" in line or "Traceback" in line


def _clock(when):
    return f"{time.strftime('%T', time.localtime(when))}.{int(when % 1 * 1000):03}"
