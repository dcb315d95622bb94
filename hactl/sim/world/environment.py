"""What the simulated hosts share: time, the network, the store, and the copies that really run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from random import Random
from typing import Protocol

from hacore.config.model import Resource
from hacore.records.locks import GrantRequest
from hacore.records.nodes import Use
from hacrm.fencing.seams import Power
from hactl.sim.engine.process import SimProcess
from hactl.sim.engine.scheduler import SimScheduler
from hactl.sim.history import RunHistory
from hactl.sim.scenario.model import Scenario
from hactl.sim.world.copies import Copies
from hactl.sim.world.etcd import Etcd
from hactl.sim.world.jobs import SimJobs
from hactl.sim.world.network import SimNetwork
from hactl.sim.world.troubles import Troubles

Grant = Callable[[GrantRequest], bool]


class Fenceable(Protocol):
    """A host, as its fence device sees it."""

    powered: bool

    def fence(self, power: Power) -> None: ...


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
        self.etcd = Etcd(self.scheduler, self.network, self.random, scenario.noise)
        self.copies = Copies(self.history, self.resources)
        self.jobs = SimJobs(self.scheduler, self.copies, self.network, self.troubles, scenario.faults)

        self.usage: dict[str, Use] = {}  # This is keyed by resource.
        self.metrics: dict[str, float] = {}  # These are the values that were last published.
        self.monitors_off: set[str] = set()  # On these hosts, no probe can tell whether a resource runs.
        self.dead_fence_devices: set[str] = set()
        self.grant_servers: dict[str, tuple[SimProcess, Grant]] = {}  # The manager on each host answers requests.
        self.on_reset: Callable[[str], None] = lambda _: None
        self.on_fence: Callable[[str], None] = lambda _: None

    def new_id(self) -> str:
        return f"{self.random.getrandbits(48):012x}"

    @abstractmethod
    def resources(self) -> Mapping[str, Resource]:
        """Returns the resources that the config has at the moment."""
