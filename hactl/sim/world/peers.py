"""The peers seam: requests for grants, over the simulated network."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from hacore.host.peers import ATTEMPTS
from hacore.records.locks import GrantRequest
from hacore.records.two_hosts import Statement
from hactl.sim.engine.process import SimProcess
from hactl.sim.world.connection import LATENCY, settle
from hactl.sim.world.environment import Environment, Grant

T = TypeVar("T")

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

    async def question(self, address: str, timeout: float) -> Statement | None:
        self._process.check_alive()
        answer: asyncio.Future[Statement | None] = self._process.create_future()
        self._ask_again(address.rpartition(":")[0], answer, timeout / ATTEMPTS)
        self._world.scheduler.after(timeout, settle, answer, None)
        return await answer

    def _ask_again(self, other: str, answer: asyncio.Future[Statement | None], interval: float) -> None:
        world = self._world
        if answer.done() or not self._process.alive:
            return
        if world.network.carries(self._host, other) and other in world.grant_servers:
            process, state = world.grant_servers[other][0], world.statements.get(other)
            process.call_soon(lambda: self._reply(other, answer, state()) if state and process.alive else None)
        world.scheduler.after(interval, self._ask_again, other, answer, interval)

    async def serve(self, grant: Grant, state: Callable[[], Statement] | None = None) -> None:
        self._process.check_alive()
        if state is not None:
            self._world.statements[self._host] = state
        grant_servers = self._world.grant_servers
        grant_servers[self._host] = server = (self._process, grant)
        try:
            await self._process.create_future()
        finally:
            if grant_servers.get(self._host) is server:
                del grant_servers[self._host]

    def _arrive(self, manager: str, grant_request: GrantRequest, granted: asyncio.Future[bool]) -> None:
        network = self._world.network
        # A real request arrives only after its challenge has come back. That matters where it counts as a sign of life.
        passes = network.joins if self._world.scenario.two_hosts else network.carries
        if passes(self._host, manager) and manager in self._world.grant_servers:
            process, grant = self._world.grant_servers[manager]
            process.call_soon(lambda: self._reply(manager, granted, grant(grant_request)) if process.alive else None)

    def _reply(self, manager: str, granted: asyncio.Future[T], answer: T) -> None:
        if self._world.network.carries(manager, self._host):
            self._world.scheduler.after(LATENCY, settle, granted, answer)
