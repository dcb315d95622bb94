"""One simulated host: its power, its boots and its processes."""

from functools import partial

from hacore.config.node import NodeConfig, PeersConfig, StoreConfig, TwoHostsConfig
from hacore.host.seams import Hardware, Host
from hacore.records.events import Event
from hacore.records.locks import Leaving
from hacrm.fencing.seams import Power
from hactl.sim.engine.clock import HostClock
from hactl.sim.engine.process import SimProcess
from hactl.sim.history import HappeningKind, Voice
from hactl.sim.scenario.model import Noise
from hactl.sim.world.connection import Connection
from hactl.sim.world.disk import Disk, ProcessFiles
from hactl.sim.world.environment import Environment
from hactl.sim.world.machine import SimMachine
from hactl.sim.world.peers import PORT, SimPeers
from hactl.sim.world.services import services_of
from hactl.sim.world.troubles import Trouble
from hactl.sim.world.unit import SimUnit
from hactl.sim.world.watchdog import Chip, WatchdogFiles

# This applies each way, so that two clocks stay within 1% of each other.
DRIFT = {Noise.MILD: 0.0005, Noise.HARSH: 0.0049}


class SimHost:
    """A host across all of its boots. When it loses power, no process or copy of that boot survives."""

    def __init__(self, world: Environment, name: str, facts: Hardware) -> None:
        self.world = world
        self.name = name
        self.facts = facts
        other = next((each for each in world.scenario.hosts if each != name), "") if world.scenario.two_hosts else ""
        self.config = NodeConfig(
            name,
            StoreConfig(endpoints=(f"https://{name}:2379",)),
            peers=PeersConfig(f"{name}:{PORT}", "/etc/hacrm/peers.key"),
            two_hosts=TwoHostsConfig(other, f"{other}:{PORT}") if other else None,
        )
        self.disk = Disk(self.config.run_dir)
        self.watchdog_files = WatchdogFiles()
        self.units: dict[str, SimUnit] = {
            daemon: SimUnit(world, name, daemon, service, self.spawn) for daemon, service in services_of(self).items()
        }
        self.powered = False  # This is also true while the host boots.
        self.wrecked = False
        self.leaving: Leaving | None = None
        self._comes_back = False  # The shutdown that is under way ends in a boot.
        self.boot_id = ""
        self.ids: set[str] = set()  # These ids were made in this boot, and include its epochs.
        self.clock = HostClock(world.scheduler)
        self.chip: Chip = Chip(world.scheduler, 1.0, self._reset, caused_boot=False)
        self._rate = 1 + world.random.uniform(-1, 1) * DRIFT[world.etcd.noise]
        self._processes: list[SimProcess] = []
        self._power_cycles = 0  # A planned boot is void once this has changed.

    @property
    def up(self) -> bool:
        return self.name in self.world.network.up

    def spawn(self, source: str) -> SimProcess:
        process = SimProcess(self.world.scheduler, self.clock, partial(self.world.history.bug, source))
        self._processes = [*(each for each in self._processes if each.alive), process]
        return process

    def seams(self, process: SimProcess, program: str) -> Host:
        world = self.world

        def log(event: Event) -> None:
            if process.alive:
                world.history.logged(f"{self.name} {program}", event)

        store = Connection(world.etcd, world.troubles, self.name, process, spared=program == "hactl")
        files, peers = ProcessFiles(self.disk, process), SimPeers(world, self.name, process)
        return Host(self.config, store, process.clock, files, SimMachine(self, process), log, peers)

    def power_on(self, delay: float = 0.0, *, after_reset: bool = False) -> None:
        if self.powered or self.wrecked:
            return
        self.powered = True
        if delay:
            self.world.scheduler.after(delay, self._boot, self._power_cycles, after_reset)
        else:
            self._boot(self._power_cycles, after_reset)

    def power_off(self, text: str = "loses power") -> None:
        if self.powered:
            self.world.history.say(Voice.HOST, self.name, text)
            self._lose_power()

    def shut_down(self, leaving: Leaving) -> None:
        if not self.up or self.leaving:
            return
        self.leaving, self._comes_back = leaving, leaving is Leaving.REBOOT
        self.world.troubles.begin(self.name, Trouble.LEAVING)
        units = self.units
        units["halrm"].stop(lambda: units["hacrm"].stop(lambda: units["watchdog"].stop(self._halt)))

    def fence(self, power: Power) -> None:
        if power is Power.ON:
            self.power_on(self.world.scenario.boot_time)
            return
        if self.up:
            self.world.on_fence(self.name)
        self.power_off("is switched off by its fence device")

    def heal(self) -> None:
        if self.leaving:
            self._comes_back = True
        for unit in self.units.values():
            unit.resume()
            if self.up and not self.leaving:
                unit.start()
        self.power_on()

    def kill_processes(self) -> None:
        for process in self._processes:
            process.kill()
            process.unwind()

    def _boot(self, power_cycles: int, after_reset: bool) -> None:
        if power_cycles != self._power_cycles:
            return
        world = self.world
        self.boot_id = world.new_id()
        self.clock = HostClock(world.scheduler, world.random.uniform(5, 100_000), self._rate)
        self.chip = Chip(world.scheduler, self._rate, self._reset, after_reset)
        self.watchdog_files.boot()
        world.troubles.end(self.name, Trouble.DOWN)
        world.network.set_up(self.name, True)
        world.history.say(Voice.HOST if world.scheduler.now else Voice.DETAIL, self.name, "is up")
        for order, unit in enumerate(self.units.values()):
            unit.start(order * world.random.uniform(0.005, 0.025))

    def _halt(self) -> None:
        self.disk.flush()
        self.power_off("goes down to reboot" if self._comes_back else "has shut down")
        if self._comes_back:
            self.power_on(self.world.scenario.boot_time)

    def _reset(self) -> None:
        self.world.history.happened(HappeningKind.RESET, self.name, "is reset by its watchdog")
        self.world.on_reset(self.name)
        self._lose_power()
        self.power_on(self.world.scenario.boot_time, after_reset=True)

    def _lose_power(self) -> None:
        world = self.world
        self.powered, self.leaving = False, None
        self._power_cycles += 1
        self.ids.clear()
        self.chip.disarm()
        for unit in self.units.values():
            unit.lose_power()
        for process in self._processes:
            process.kill()
        self.disk.lose_power()
        world.network.set_up(self.name, False)
        world.troubles.begin(self.name, Trouble.DOWN)
        world.jobs.host_lost(self.name)
        for copy in world.copies.on(self.name):
            world.copies.stop(copy, "goes down with the host")
        for trouble in (Trouble.LEAVING, Trouble.CONDEMNED):
            world.troubles.end(self.name, trouble)
