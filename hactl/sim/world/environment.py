"""What the simulated hosts share: time, the network, the store, and the copies that really run."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from enum import StrEnum
from random import Random

from hacore.config.model import FenceDevice, Resource
from hacore.records.locks import GrantRequest
from hacore.records.nodes import Use
from hacore.records.two_hosts import Statement
from hactl.sim.engine.process import SimProcess
from hactl.sim.engine.scheduler import SimScheduler
from hactl.sim.history import RunHistory
from hactl.sim.scenario.model import Scenario
from hactl.sim.world.copies import Copies
from hactl.sim.world.data import SimData
from hactl.sim.world.etcd import Etcd
from hactl.sim.world.jobs import SimJobs
from hactl.sim.world.network import SimNetwork
from hactl.sim.world.troubles import Troubles
from hactl.sim.world.two_members import TwoMembers
from hactl.sim.world.wiring import Fenceable, Wiring

Grant = Callable[[GrantRequest], bool]


class CheckOutcome(StrEnum):
    """What becomes of every check and node check on a host."""

    PASS = "pass"
    FAIL = "fail"
    HANG = "hang"


class Environment(ABC):
    """All that a host and its seams may use of the world. `World` adds the hosts, which are built on this.

    Every random draw of a run comes from `random`, so the order of the draws is part of what a seed means.
    """

    hosts: Mapping[str, Fenceable]

    def __init__(self, scenario: Scenario, seed: int) -> None:
        self.scenario = scenario
        self.random = Random(seed)
        self.scheduler = SimScheduler()
        self.history = RunHistory(self.scheduler)
        self.troubles = Troubles(self.scheduler)
        self.network = SimNetwork(scenario.hosts)
        parts = (self.scheduler, self.network, self.random, scenario.noise)
        self.etcd = TwoMembers(*parts, self.troubles) if scenario.two_hosts else Etcd(*parts)
        self.copies = Copies(self.history, self.resources)
        self.data = SimData(self.scheduler, self.history, self.copies, self.network)
        self.jobs = SimJobs(self.scheduler, self.copies, self.data, self.network, self.troubles, scenario.faults)

        self.usage: dict[str, Use] = {}  # This is keyed by resource.
        self.metrics: dict[str, float] = {}  # These are the values that were last published.
        self.monitors_off: set[str] = set()  # On these hosts, no probe can tell whether a resource runs.
        self.checks: dict[str, CheckOutcome] = {}  # This is keyed by host.
        self.without_carrier: set[str] = set()
        self.link_news: dict[str, asyncio.Future[None]] = {}  # Each host's halrm waits for its links to change.
        self.wiring = Wiring(self.fence_devices)
        self.grant_servers: dict[str, tuple[SimProcess, Grant]] = {}  # The manager on each host answers requests.
        self.statements: dict[str, Callable[[], Statement]] = {}  # On one of two hosts, it answers questions too.
        self.on_reset: Callable[[str], None] = lambda _: None
        self.on_rewind: list[Callable[[], None]] = []
        self.on_fence: Callable[[str], None] = lambda _: None

    def new_id(self) -> str:
        return f"{self.random.getrandbits(48):012x}"

    def tell_of_links(self, host: str) -> None:
        if (news := self.link_news.pop(host, None)) is not None and not news.done():
            news.set_result(None)

    @abstractmethod
    def resources(self) -> Mapping[str, Resource]:
        """Returns the resources that the config has at the moment."""

    @abstractmethod
    def fence_devices(self, node: str) -> tuple[FenceDevice, ...]:
        """Returns the node's devices that the config has at the moment."""
