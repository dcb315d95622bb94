"""The fence device seam. It really cuts a simulated host's power."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from hacore.config.model import FenceDevice
from hacrm.fencing.seams import FenceError, Power
from hactl.sim.engine.process import SimProcess
from hactl.sim.world.environment import Environment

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
        await self._call(node, SWITCH_TIME, lambda: self._world.hosts[node].fence(power))

    async def status(self, node: str, device: FenceDevice) -> Power:
        return await self._call(node, STATUS_TIME, lambda: Power.ON if self._world.hosts[node].powered else Power.OFF)

    async def _call(self, node: str, duration: float, act: Callable[[], T]) -> T:
        self._process.check_alive()
        world = self._world
        if node not in world.hosts or node in world.dead_fence_devices or not world.network.plugged(self._host):
            await asyncio.sleep(DEAD_DEVICE_TIME)
            raise FenceError("the device does not answer")
        done: asyncio.Future[T] = self._process.create_future()

        def finish() -> None:
            # The agent is a process of its own: it goes on while its caller is paused, and ends with it.
            if not self._process.alive or done.done():
                return
            if node in world.dead_fence_devices:
                done.set_exception(FenceError("the device stopped answering"))
            else:
                done.set_result(act())

        world.scheduler.after(duration, finish)
        return await done
