"""The three production daemons, each given its simulated seams."""

from typing import TYPE_CHECKING

import hacrm.daemon
import halrm.daemon
from hactl.sim.engine.process import SimProcess
from hactl.sim.world.agent import SimAgent
from hactl.sim.world.fencer import SimFencer
from hactl.sim.world.troubles import Trouble
from hactl.sim.world.unit import ServiceSpec
from hactl.sim.world.watchdog import SimWatchdog, WatchdogDaemon

if TYPE_CHECKING:
    from hactl.sim.world.host import SimHost


class SimNodeDaemon:
    """The real halrm, with a simulated agent and watchdog."""

    def __init__(self, host: "SimHost", process: SimProcess) -> None:
        agent = SimAgent(host.world, host.name, process)
        self._daemon = halrm.daemon.NodeDaemon(host.seams(process, "halrm"), agent, SimWatchdog(host, process))

    async def run(self) -> int:
        return await self._daemon.run()

    def terminate(self) -> None:
        self._daemon.leave()

    def hand_over(self) -> None:
        self._daemon.hand_over()


class SimManagerDaemon:
    """The real hacrm, with simulated fence devices."""

    def __init__(self, host: "SimHost", process: SimProcess) -> None:
        fencer = SimFencer(host.world, host.name, process)
        self._daemon = hacrm.daemon.ManagerDaemon(host.seams(process, "hacrm"), fencer, lambda: host.world.metrics)

    async def run(self) -> int:
        return await self._daemon.run()

    def terminate(self) -> None:
        self._daemon.stop()

    def hand_over(self) -> None:
        self._daemon.stop()


# In the order in which they start. They stop in the order halrm, hacrm, watchdog.
SERVICES = {
    "watchdog": ServiceSpec(WatchdogDaemon, 0.15, None, Trouble.WATCHDOG_HUNG, lambda host: host.chip.close()),
    "hacrm": ServiceSpec(SimManagerDaemon, 0.4, 90.0, Trouble.HACRM_HUNG),
    "halrm": ServiceSpec(SimNodeDaemon, 0.4, 1800.0, Trouble.HALRM_HUNG),
}
