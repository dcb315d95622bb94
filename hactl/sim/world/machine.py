"""The machine seam."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from hacore.host.seams import Facts
from hacore.records.locks import Leaving
from hacore.records.nodes import Use
from hactl.sim.engine.process import Process
from hactl.sim.script import Noise

if TYPE_CHECKING:
    from hactl.sim.world.host import SimHost

T = TypeVar("T")

SLOWEST_OFFLOAD = {Noise.MILD: 0.002, Noise.HARSH: 0.1}


class SimMachine:
    def __init__(self, host: "SimHost", process: Process) -> None:
        self._host = host
        self._world = host.world
        self._process = process

    def new_id(self) -> str:
        return self._world.new_id() if self._process.alive else "0" * 12

    def boot_id(self) -> str:
        return self._host.boot_id

    def facts(self) -> Facts:
        return self._host.facts

    def use(self) -> Use:
        uses = [self._world.usage.get(copy.resource.name, Use()) for copy in self._world.copies.on(self._host.name)]
        return Use(
            sum(use.cpu for use in uses),
            sum(use.memory for use in uses),
            sum(use.net_rx for use in uses),
            sum(use.net_tx for use in uses),
        )

    async def leaving(self) -> Leaving:
        self._process.check_alive()
        return self._host.leaving or Leaving.STOP

    def announce(self, status: str) -> None:
        pass

    async def offload(self, work: Callable[[], T]) -> T:
        """The world moves on meanwhile, as it does while a thread works."""
        self._process.check_alive()
        await asyncio.sleep(self._world.random.uniform(0, SLOWEST_OFFLOAD[self._world.etcd.noise]))
        return work()
