"""The peers seam: requests for grants, over the simulated network."""

import asyncio

from hacore.records.locks import GrantRequest
from hactl.sim.engine.process import SimProcess
from hactl.sim.world.connection import LATENCY, settle
from hactl.sim.world.environment import Environment, Grant

PORT = 7946


class SimPeers:
    """One process's end of the grant protocol. A request or an answer is lost if its link is cut."""

    def __init__(self, world: Environment, host: str, process: SimProcess) -> None:
        self._world = world
        self._host = host
        self._process = process

    async def ask(self, address: str, grant_request: GrantRequest, timeout: float) -> bool:
        self._process.check_alive()
        granted: asyncio.Future[bool] = self._process.create_future()
        self._world.scheduler.after(LATENCY, self._arrive, address.rpartition(":")[0], grant_request, granted)
        self._world.scheduler.after(timeout, settle, granted, False)
        return await granted

    async def serve(self, grant: Grant) -> None:
        self._process.check_alive()
        grant_servers = self._world.grant_servers
        grant_servers[self._host] = server = (self._process, grant)
        try:
            await self._process.create_future()
        finally:
            if grant_servers.get(self._host) is server:
                del grant_servers[self._host]

    def _arrive(self, manager: str, grant_request: GrantRequest, granted: asyncio.Future[bool]) -> None:
        if self._world.network.carries(self._host, manager) and manager in self._world.grant_servers:
            process, grant = self._world.grant_servers[manager]
            process.call_soon(lambda: self._reply(manager, granted, grant(grant_request)) if process.alive else None)

    def _reply(self, manager: str, granted: asyncio.Future[bool], answer: bool) -> None:
        if self._world.network.carries(manager, self._host):
            self._world.scheduler.after(LATENCY, settle, granted, answer)
