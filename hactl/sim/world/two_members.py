"""The store of two hosts with no witness, whose managers start, stop and replace its members."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

from hacore.store.base import StoreSnapshot
from hacore.store.memory import Core
from hactl.sim.engine.scheduler import SimScheduler
from hactl.sim.scenario.model import Noise
from hactl.sim.world.etcd import Etcd, Reach, StoreHealth
from hactl.sim.world.network import SimNetwork
from hactl.sim.world.troubles import Trouble, Troubles

HANGING = 100  # Any earlier calls have timed out long ago.


@dataclass
class Seat:
    """One entry of an etcd cluster's list of members."""

    id: int
    data: str = ""  # The host has taken the seat with this set of data.
    learner: bool = True
    taken_at: float = 0.0


@dataclass(eq=False)
class EtcdCluster:
    """A member that goes alone begins a new one. The old one stays as it was, in the other host's data."""

    content: StoreSnapshot  # This is out of date while the cluster is the current one.
    seats: dict[str, Seat] = field(default_factory=dict)  # Seats are keyed by host.


class TwoMembers(Etcd):
    """`core` holds the current cluster's content. Should two clusters ever work at once, the other seems to be away."""

    def __init__(
        self, scheduler: SimScheduler, network: SimNetwork, random: Random, noise: Noise, troubles: Troubles
    ) -> None:
        super().__init__(scheduler, network, random, noise)
        self._troubles = troubles
        self.clusters: dict[tuple[str, str], EtcdCluster] = {}  # Each host's sets of data belong to these.
        self.running: dict[str, str] = {}  # Each host's member runs on this set of data.
        self.current: EtcdCluster | None = None
        self._hanging: deque[tuple[str, Callable[[], None]]] = deque(maxlen=HANGING)
        self.on_replaced: Callable[[], None] = lambda: None

    def cluster_of(self, host: str) -> EtcdCluster | None:
        return self.clusters.get((host, self.running.get(host, "")))

    def run(self, host: str, data: str | None) -> None:
        if data is None:
            self.running.pop(host, None)
        else:
            self.running[host] = data
        self._changed()

    def begin_cluster(self, host: str, data: str) -> None:
        """Runs the host's member as the only one, on what that set of data holds."""
        old = self.clusters.get((host, data))
        seat = old.seats[host] if old else Seat(self.random.getrandbits(63), data, learner=False)
        new = self.clusters[host, data] = EtcdCluster(old.content if old else Core().read(""), {host: seat})
        self._make_current(new, same=old is self.current)
        self.run(host, data)

    def works(self, cluster: EtcdCluster | None) -> bool:
        if cluster is None or self.health is StoreHealth.OFF:
            return False
        voters = [host for host, seat in cluster.seats.items() if not seat.learner]
        return all(self.is_seated(host, cluster) and self._network.joins(host, voters[0]) for host in voters)

    def is_seated(self, host: str, cluster: EtcdCluster) -> bool:
        seat = cluster.seats.get(host)
        return seat is not None and self.cluster_of(host) is cluster and self.running[host] == seat.data

    @property
    def quorate(self) -> bool:
        if self._quorate is None:
            self._quorate = self.works(self.current)
        return self._quorate

    def refresh(self) -> None:
        self._changed()

    def _make_current(self, cluster: EtcdCluster, *, same: bool) -> None:
        present = self.core.read("")
        if self.current is not None:
            self.current.content = present
        self.current = cluster
        self.restore(present if same else cluster.content)
        if not same:
            self.on_replaced()

    def refuses(self, host: str) -> bool:
        return super().refuses(host) or host not in self.running

    def note_hanging(self, host: str, reset: Callable[[], None]) -> None:
        self._hanging.append((host, reset))

    def _work_out_reach(self, host: str) -> Reach:
        if self.current is None or not self.quorate or not self.is_seated(host, self.current):
            return Reach.NONE
        return Reach.NONE if self.current.seats[host].learner else Reach.FULL

    def _review(self) -> None:
        super()._review()
        hanging, self._hanging = self._hanging, deque(maxlen=HANGING)
        for host, reset in hanging:
            if self.refuses(host) or self.reach(host) is Reach.FULL:
                reset()
            else:
                self._hanging.append((host, reset))

    def _changed(self) -> None:
        network = self._network
        self.running = {host: data for host, data in self.running.items() if host in network.up}
        if not self.works(self.current):
            for cluster in filter(self.works, map(self.cluster_of, self.running)):
                assert cluster is not None
                self._make_current(cluster, same=False)
                break
        parted = network.up.issuperset(network.hosts) and not network.joins(*network.hosts)
        for host in network.hosts:
            (self._troubles.begin if parted else self._troubles.end)(host, Trouble.PARTED)
        super()._changed()
