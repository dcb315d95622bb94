"""Everything that one run simulates."""

from collections.abc import Mapping

import tomli_w

from hacore.config.model import FenceDevice, NodeEntry, Resource
from hacore.host.seams import Hardware
from hacore.records import keys
from hacore.store.base import Batch
from hactl.sim.scenario.model import Scenario, capacity_of
from hactl.sim.world.copies import RunningCopy
from hactl.sim.world.environment import Environment
from hactl.sim.world.etcd import Reach
from hactl.sim.world.host import SimHost
from hactl.sim.world.observer import Observer
from hactl.sim.world.troubles import Trouble
from hactl.sim.world.two_members import TwoMembers
from hactl.sim.world.wiring import DeviceHealth

CLUSTER_FILE = "/etc/hacrm/cluster.toml"


class World(Environment):
    """The environment together with its hosts. The scenario and the seed decide all that happens in it."""

    hosts: dict[str, SimHost]

    def __init__(self, scenario: Scenario, seed: int) -> None:
        super().__init__(scenario, seed)
        self.hosts = {
            name: SimHost(self, name, Hardware(*capacity_of(scenario.config, name), _mac(number)))
            for number, name in enumerate(scenario.hosts, 1)
        }
        self.observer = Observer(self.etcd, self.hosts)
        if isinstance(self.etcd, TwoMembers):
            self.etcd.on_replaced = self.note_rewind
        self.etcd.core.listeners.append(self._on_commit)

    def _on_commit(self, batch: Batch) -> None:
        if any(key == keys.CONFIG for key, _ in batch.changes):
            # The store is in the middle of telling its listeners, so it is read a moment later.
            self.scheduler.after(0, self.copies.follow_config)

    def note_rewind(self) -> None:
        """Tells the judges that the store's content has been replaced."""
        self.observer.forget()
        for listener in self.on_rewind:
            listener()
        for name in self.hosts:
            self.troubles.note(name, Trouble.STORE_AWAY)

    def boot(self) -> None:
        text = tomli_w.dumps(self.scenario.document).encode()
        for host in self.hosts.values():
            host.disk.write(CLUSTER_FILE, text, durable=True)
            if host.name not in self.scenario.off:
                host.power_on()
        for name, where in self.scenario.running.items():
            if resource := self.scenario.resource(name):
                self.copies.place(RunningCopy(resource, where))
        self.data.begin_equal()

    def heal(self) -> None:
        """Ends every fault. Only a wrecked host stays off."""
        self.jobs.heal()
        self.data.heal()
        self.monitors_off.clear()
        self.checks.clear()
        self.without_carrier.clear()
        self.jobs.without_libvirt.clear()
        self.network.heal()
        self.etcd.heal()
        for host in self.hosts.values():
            self.wiring.set_health(host.name, DeviceHealth.DEAD if host.wrecked else DeviceHealth.WORKS)
            self.wiring.restore_outlets(host.name)
            host.heal()
            host.disk.run_dir_full = False
            self.tell_of_links(host.name)
            for copy in self.copies.on(host.name):
                copy.hung = False

    def close(self) -> None:
        for host in self.hosts.values():
            host.kill_processes()

    def resources(self) -> Mapping[str, Resource]:
        """Returns the resources of the committed config, or those of the scenario until there is one."""
        state = self.observer.state()
        return state.catalog.resources if state.config_head else self.scenario.resources

    def fence_devices(self, node: str) -> tuple[FenceDevice, ...]:
        state = self.observer.state()
        return (state.config if state.config_head else self.scenario.config).nodes.get(node, NodeEntry()).devices

    def operators_host(self) -> SimHost | None:
        """Returns the host that an operator would log in to: one that is up, and if possible reaches the store."""
        up = [host for host in self.hosts.values() if host.up]
        return min(
            up, key=lambda host: (self.etcd.reach(host.name) is not Reach.FULL, bool(host.leaving)), default=None
        )


def _mac(number: int) -> str:
    return "52:54:00:" + number.to_bytes(3).hex(":")
