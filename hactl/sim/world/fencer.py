"""The fence device seam. It really cuts a simulated host's power."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from hacore.config.model import FenceDevice
from hacrm.fencing.seams import FenceError, Power
from hactl.sim.engine.process import SimProcess
from hactl.sim.world.environment import Environment
from hactl.sim.world.wiring import DeviceHealth

T = TypeVar("T")

SWITCH_TIME = 0.5
STATUS_TIME = 0.2
DEAD_DEVICE_TIME = 20.0


class SimFencer:
    """One manager process's access to the fence devices.

    A call takes time, and has no effect once the process is dead.
    """

    def __init__(self, world: Environment, host: str, process: SimProcess) -> None:
        self._world = world
        self._host = host
        self._process = process

    async def switch(self, node: str, device: FenceDevice, power: Power) -> None:
        world = self._world
        # Where hosts may fence each other, it matters that a device carries out a command whose sender has gone.
        await self._call(
            node,
            device,
            SWITCH_TIME,
            lambda: world.wiring.switch(node, world.hosts[node], device, power),
            regardless=world.scenario.two_hosts,
        )

    async def status(self, node: str, device: FenceDevice) -> Power:
        world = self._world
        return await self._call(node, device, STATUS_TIME, lambda: world.wiring.status(node, world.hosts[node], device))

    async def _call(
        self, node: str, device: FenceDevice, duration: float, act: Callable[[], T], *, regardless: bool = False
    ) -> T:
        self._process.check_alive()
        world = self._world
        dead = world.wiring.health(node, device) is DeviceHealth.DEAD
        if node not in world.hosts or dead or not world.network.plugged(self._host):
            await asyncio.sleep(DEAD_DEVICE_TIME)
            raise FenceError("the device does not answer")
        done: asyncio.Future[T] = self._process.create_future()

        def finish() -> None:
            # The agent is a process of its own: it goes on while its caller is paused, and ends with it.
            health = world.wiring.health(node, device)
            if not self._process.alive or done.done():
                if regardless and health not in (DeviceHealth.DEAD, DeviceHealth.REFUSES):
                    act()
            elif health is DeviceHealth.DEAD:
                done.set_exception(FenceError("the device stopped answering"))
            elif health is DeviceHealth.REFUSES:
                done.set_exception(FenceError("the device refuses the password"))
            else:
                done.set_result(act())

        world.scheduler.after(duration, finish)
        return await done
