"""The seams that every daemon and command shares.

Waiting goes through the running event loop (`asyncio.sleep`, `asyncio.timeout`), which the simulator replaces too.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from hacore.config.node import NodeConfig
from hacore.frozen import Frozen
from hacore.records.events import Event
from hacore.records.locks import GrantRequest, Leaving
from hacore.records.nodes import Use
from hacore.records.store_format import StoreFormat
from hacore.records.two_hosts import Statement
from hacore.store.base import Store

T = TypeVar("T")


class Clock(Protocol):
    def now(self) -> float:
        """Returns CLOCK_BOOTTIME. It is never compared with another host's."""

    def wall(self) -> float:
        """Returns the time of day. No timeout depends on it."""


class Files(Protocol):
    """Small files, by absolute path. Every method may raise OSError."""

    def read(self, path: str, limit: int | None = None) -> bytes | None:
        """Returns the file's content, up to `limit` bytes, or None if there is no such file."""

    def write(self, path: str, data: bytes, *, durable: bool = False) -> None:
        """Replace the file in one step, making its folder if need be. Other users cannot read it.

        A durable write survives a power cut.
        """

    def remove(self, path: str) -> None:
        """Does nothing if there is no such file."""

    def names(self, folder: str) -> list[str]:
        """Returns the names of the files in a folder, sorted. The list is empty if there is no such folder."""


class Hardware(Frozen, frozen=True):
    cpu: float
    memory: int
    mac: str | None
    address: str = ""  # The host reaches the store from this address.
    loopback: str = ""  # If that is a loopback address, this tells whose.


class Machine(Protocol):
    """What a daemon asks of the operating system, apart from clocks and files."""

    def new_id(self) -> str:
        """Returns twelve random hex digits."""

    def boot_id(self) -> str: ...

    def facts(self) -> Hardware: ...

    def use(self) -> Use:
        """Returns the whole host's use. The CPU figure is the mean since the last call."""

    async def leaving(self) -> Leaving:
        """Returns why the daemon has been told to stop."""

    def announce(self, status: str) -> None:
        """Tell the service manager that the daemon is up, and its state in one line. Never blocks."""

    async def offload(self, work: Callable[[], T]) -> T:
        """Run something slow or blocking without holding up the heartbeat."""


Log = Callable[[Event], None]  # A log never blocks and never raises.


class Peers(Protocol):
    """The authenticated channel between nodes and managers, for when the store is away."""

    async def ask(self, address: str, grant_request: GrantRequest, timeout: float) -> bool:
        """Returns True only if the manager at that address granted this very request, or answered this very `PING`."""

    async def question(self, address: str, timeout: float) -> Statement | None:
        """Returns how the other of two hosts stood at some moment during this call, or None if it does not answer."""

    async def serve(self, grant: Callable[[GrantRequest], bool], state: Callable[[], Statement] | None = None) -> None:
        """Answers grant requests, and questions if `state` is given, until it is cancelled."""


@dataclass(frozen=True)
class Host:
    """Everything through which a daemon or a command reaches the outside world. The simulator builds its own."""

    config: NodeConfig
    store: Store
    clock: Clock
    files: Files
    machine: Machine
    log: Log
    peers: Peers | None = None
    format: StoreFormat = field(default_factory=StoreFormat)  # This is the store's format as the process last saw it.
    user: Callable[[], str] = str  # This names the person who runs a command. A daemon has none.
