"""Everything that one run simulates."""

from collections.abc import Callable, Mapping
from random import Random

import tomli_w

from hacore.config.model import Resource
from hacore.host.seams import Hardware
from hacore.records.nodes import Use
from hactl.sim.engine.process import SimProcess
from hactl.sim.engine.scheduler import SimScheduler
from hactl.sim.history import RunHistory
from hactl.sim.scenario.model import Scenario, capacity_of
from hactl.sim.world.copies import Copies, RunningCopy
from hactl.sim.world.etcd import Etcd, Reach
from hactl.sim.world.host import SimHost
from hactl.sim.world.jobs import SimJobs
from hactl.sim.world.network import SimNetwork
from hactl.sim.world.observer import Observer
from hactl.sim.world.peers import Grant
from hactl.sim.world.troubles import Troubles

CLUSTER_FILE = "/etc/hacrm/cluster.toml"


class World:
    def __init__(self, scenario: Scenario, seed: int) -> None:
        self.scenario = scenario
        self.random = Random(seed)
        self.scheduler = SimScheduler()
        self.history = RunHistory(self.scheduler)
        self.troubles = Troubles(self.scheduler)
        self.network = SimNetwork(scenario.hosts)
        self.etcd = Etcd(self.scheduler, self.network, self.random, scenario.noise)
        self.copies = Copies(self.history, self.resources)
        self.jobs = SimJobs(self.scheduler, self.copies, self.network, self.troubles, scenario.faults)

        self.usage: dict[str, Use] = {}  # by resource
        self.metrics: dict[str, float] = {}  # as last published
        self.blind: set[str] = set()  # hosts whose monitors cannot tell
        self.dead_fence_devices: set[str] = set()
        self.listeners: dict[str, tuple[SimProcess, Grant]] = {}  # the managers that hear pleas, by host
        self.on_reset: Callable[[str], None] = lambda _: None
        self.on_fence: Callable[[str], None] = lambda _: None

        self.hosts = {
            name: SimHost(self, name, Hardware(*capacity_of(scenario.config, name), _mac(number)))
            for number, name in enumerate(scenario.hosts, 1)
        }
        self.observer = Observer(self)

    def boot(self) -> None:
        text = tomli_w.dumps(self.scenario.document).encode()
        for host in self.hosts.values():
            host.disk.write(CLUSTER_FILE, text, durable=True)
            if host.name not in self.scenario.off:
                host.power_on()
        for name, where in self.scenario.running.items():
            if resource := self.scenario.resource(name):
                self.copies.place(RunningCopy(resource, where))

    def heal(self) -> None:
        """Ends every fault. Only a wrecked host stays off."""
        self.jobs.heal()
        self.blind.clear()
        self.jobs.without_libvirt.clear()
        self.dead_fence_devices = {name for name, host in self.hosts.items() if host.wrecked}
        self.network.heal()
        self.etcd.heal()
        for host in self.hosts.values():
            host.heal()
            for copy in self.copies.on(host.name):
                copy.hung = False

    def close(self) -> None:
        for host in self.hosts.values():
            host.kill_processes()

    def new_id(self) -> str:
        return f"{self.random.getrandbits(48):012x}"

    def resources(self) -> Mapping[str, Resource]:
        """Returns the resources of the committed config, or those of the scenario until there is one."""
        state = self.observer.state()
        return state.catalog.resources if state.config_head else self.scenario.config.resources

    def operators_host(self) -> SimHost | None:
        """Returns the host that an operator would log in to: one that is up, and if possible reaches the store."""
        up = [host for host in self.hosts.values() if host.up]
        return min(
            up, key=lambda host: (self.etcd.reach(host.name) is not Reach.FULL, bool(host.leaving)), default=None
        )


def _mac(number: int) -> str:
    return "52:54:00:" + number.to_bytes(3).hex(":")
