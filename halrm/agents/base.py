"""The agent of one type of resource. The methods are those of `halrm.seams.Agent`, and may raise anything."""

import asyncio
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from hacore.config.model import Resource
from hacore.records.nodes import Use
from hacore.records.notices import Notice
from halrm.agents.context import AgentContext
from halrm.seams import AgentError, Presence, ProbeResult

R = TypeVar("R")

RUNNING = ProbeResult(Presence.RUNNING)
STOPPED = ProbeResult(Presence.STOPPED)


class Reading(NamedTuple):
    """What a resource has used. Every figure but `memory` is a counter that runs from its start."""

    cpu: float = 0.0  # This is in seconds.
    memory: int = 0
    net_rx: int = 0
    net_tx: int = 0


class BaseAgent(ABC):
    """The base of each type's agent. `HostAgent` makes one of each, and turns what they raise into failures."""

    def __init__(self, context: AgentContext) -> None:
        self.context = context

    @abstractmethod
    async def probe(self, resource: Resource) -> ProbeResult: ...

    @abstractmethod
    async def probe_many(self, resources: Sequence[Resource]) -> dict[str, ProbeResult]:
        """Probes many resources. It may leave out those that are stopped."""

    async def probe_successor(self, resource: Resource, held: Resource) -> ProbeResult:
        """Probes a new definition while the node holds the old one, and touches nothing that is known of that.

        A type whose `probe_many` keeps anything by name must override this.
        """
        return (await self.probe_many([resource])).get(resource.name, STOPPED)

    @abstractmethod
    async def start(self, resource: Resource, token: int) -> None: ...

    @abstractmethod
    async def stop(self, resource: Resource) -> None: ...

    async def kill(self, resource: Resource) -> None:
        await self.stop(resource)

    async def changed(self, resource: Resource) -> None:
        await asyncio.Event().wait()

    async def abort(self, resource: Resource) -> None:  # noqa: B027
        """Does nothing, which is right for a type whose actions never outlive their calls."""

    async def migrate(self, resource: Resource, target: str) -> None:
        raise AgentError("only a vm can migrate live")

    async def listens(self, replica: Resource) -> bool:
        return False

    async def notify(self, replica: Resource, notice: Notice) -> None:
        raise AgentError("only an OCF agent takes notifications")

    async def link_faults(self, resources: Sequence[Resource]) -> dict[str, str]:
        return {}

    async def links_changed(self) -> None:
        await asyncio.Event().wait()

    async def announce(self, resource: Resource) -> None:  # noqa: B027
        """Does nothing, which is right for every type but an address."""

    async def size(self, resources: Sequence[Resource]) -> dict[str, Use]:
        return {}

    async def measure(self, resources: Sequence[Resource]) -> dict[str, Reading]:
        return {}


def run_of(resource: Resource, kind: type[R]) -> R:
    if not isinstance(resource.run, kind):
        raise TypeError(f"{resource.name} is no {kind.__name__}")
    return resource.run


def reason_of(error: Exception) -> str:
    if isinstance(error, AgentError | OSError) and str(error):
        return str(error)
    if isinstance(error, TimeoutError):
        return "there was no answer in time"
    return f"{type(error).__name__}: {error}"


def why_not_connected(error: OSError) -> str:
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)  # asyncio's own text only repeats the address.
    return error.strerror or str(error)


def unknown(error: Exception) -> ProbeResult:
    return ProbeResult(Presence.UNKNOWN, reason_of(error))
