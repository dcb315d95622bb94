"""The three production daemons, each given its simulated seams."""

from functools import partial
from typing import Protocol

import hacrm.daemon
import halrm.daemon
from hacore.host.seams import Host
from hactl.sim.engine.process import SimProcess
from hactl.sim.world.agent import SimAgent
from hactl.sim.world.disk import Disk
from hactl.sim.world.environment import Environment
from hactl.sim.world.fencer import SimFencer
from hactl.sim.world.member import SimMember
from hactl.sim.world.scores import SimScores
from hactl.sim.world.troubles import Trouble
from hactl.sim.world.unit import ServiceSpec, SimUnit
from hactl.sim.world.watchdog import Chip, SimWatchdog, WatchdogDaemon, WatchdogFiles


class ServiceHost(Protocol):
    """What the daemons need of the host that runs them."""

    world: Environment
    name: str
    chip: Chip
    disk: Disk
    watchdog_files: WatchdogFiles
    units: dict[str, SimUnit]

    def seams(self, process: SimProcess, program: str) -> Host: ...


class SimNodeDaemon:
    """The real halrm, with a simulated agent and watchdog."""

    def __init__(self, host: ServiceHost, process: SimProcess) -> None:
        seams = host.seams(process, "halrm")
        scores = SimScores(host.world.data, host.name, seams)
        agent = SimAgent(host.world, host.name, process, scores)
        watchdog = SimWatchdog(host.units["watchdog"], process)
        self._daemon = halrm.daemon.NodeDaemon(seams, agent, watchdog)
        self._daemon.before_reports, scores.heartbeats_fail = scores.tools.outbox.flush, self._daemon.heartbeats_fail

    async def run(self) -> int:
        return await self._daemon.run()

    def terminate(self) -> None:
        self._daemon.leave()

    def hand_over(self) -> None:
        self._daemon.hand_over()


class SimManagerDaemon:
    """The real hacrm, with simulated fence devices."""

    def __init__(self, host: ServiceHost, process: SimProcess) -> None:
        fencer = SimFencer(host.world, host.name, process)
        member = SimMember(host.world, host.name, host.disk, process) if host.world.scenario.two_hosts else None
        seams = host.seams(process, "hacrm")
        self._daemon = hacrm.daemon.ManagerDaemon(seams, fencer, lambda: host.world.metrics, member)

    async def run(self) -> int:
        return await self._daemon.run()

    def terminate(self) -> None:
        self._daemon.stop()

    def hand_over(self) -> None:
        self._daemon.stop()


def services_of(host: ServiceHost) -> dict[str, ServiceSpec]:
    """Returns the host's services in the order in which they start. They stop in the order halrm, hacrm, watchdog."""

    def watchdog(process: SimProcess) -> WatchdogDaemon:
        return WatchdogDaemon(host.world.history, host.name, host.chip, host.watchdog_files, process)

    # Each boot has a new chip, so it is looked up only when it is needed.
    return {
        "watchdog": ServiceSpec(watchdog, 0.15, None, Trouble.WATCHDOG_HUNG, lambda: host.chip.close()),
        "hacrm": ServiceSpec(partial(SimManagerDaemon, host), 0.4, 25.0, Trouble.HACRM_HUNG),
        "halrm": ServiceSpec(partial(SimNodeDaemon, host), 0.4, 1800.0, Trouble.HALRM_HUNG),
    }
