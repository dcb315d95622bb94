"""Fence devices that do what their names say."""

import asyncio

from hacore.config.model import FenceDevice
from hacrm.fencing.seams import FenceError, Power, Unsuitable


def devices(*levels):
    """Each level is a string of names, such as "good broken"."""
    named = [(level, name) for level, names in enumerate(levels, 1) for name in names.split()]
    return [FenceDevice(name, level=level, place=place) for place, (level, name) in enumerate(named)]


class FakeFencer:
    def __init__(self):
        self.calls = []  # Each is noted when it has taken effect.
        self.off = set()
        self.hanging = 0

    async def switch(self, node, device, power):
        await self._call(device, power)
        if device.agent != "stuck":
            (self.off.add if power is Power.OFF else self.off.discard)(device.agent)

    async def status(self, node, device):
        await self._call(device, "status")
        return Power.OFF if device.agent in self.off else Power.ON

    async def _call(self, device, action):
        match device.agent:
            case "broken":
                raise FenceError("wrong password")
            case "storage":
                raise Unsuitable("it only cuts off storage")
            case "slow":
                await asyncio.sleep(0.01)
            case "dead":
                self.hanging += 1
                try:
                    await asyncio.Event().wait()
                finally:
                    self.hanging -= 1
        self.calls.append(f"{action} {device.agent}")
