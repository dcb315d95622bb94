"""The machine seam."""

import asyncio
from collections.abc import Callable
from typing import Protocol, TypeVar

from hacore.host.seams import Hardware
from hacore.records.locks import Leaving
from hacore.records.nodes import Use
from hactl.sim.engine.process import SimProcess
from hactl.sim.scenario.model import Noise
from hactl.sim.world.environment import Environment

T = TypeVar("T")

SLOWEST_OFFLOAD = {Noise.MILD: 0.002, Noise.HARSH: 0.1}
OFFLOAD_PER_RESOURCE = 20e-6  # With this, changes pile up between two rounds in a large cluster, as they really do.


class MachineHost(Protocol):
    """What the machine seam reads of its host. `SimHost` documents the attributes."""

    world: Environment
    name: str
    facts: Hardware
    boot_id: str
    ids: set[str]
    leaving: Leaving | None


class SimMachine:
    """One process's view of its host. Its ids and delays come from the run's seed."""

    def __init__(self, host: MachineHost, process: SimProcess) -> None:
        self._host = host
        self._world = host.world
        self._process = process

    def new_id(self) -> str:
        if not self._process.alive:
            return "0" * 12
        self._host.ids.add(new := self._world.new_id())
        return new

    def boot_id(self) -> str:
        return self._host.boot_id

    def facts(self) -> Hardware:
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
        world = self._world
        slowest = SLOWEST_OFFLOAD[world.etcd.noise] + OFFLOAD_PER_RESOURCE * len(world.scenario.config.resources)
        await asyncio.sleep(world.random.uniform(0, slowest))
        return work()
