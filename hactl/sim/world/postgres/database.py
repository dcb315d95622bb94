"""The servers of one `postgres` resource: a client writes to each primary, and its standbys receive and confirm."""

from collections.abc import Sequence

from hacore.config.model import Sync
from hactl.sim.engine.scheduler import SimScheduler
from hactl.sim.world.copies import RunningCopy
from hactl.sim.world.network import SimNetwork
from hactl.sim.world.postgres.server import WRITE_SIZE, Primacy, Server, Timeline
from hactl.sim.world.writes import Writes

RELOAD = 0.25  # For this long after a change of the list, a commit may still go by the earlier one.
FIRST_COUNT = 100


class Database:
    """It draws no random numbers."""

    def __init__(self, name: str, scheduler: SimScheduler, network: SimNetwork) -> None:
        self.name = name
        self.servers: dict[str, Server] = {}
        self._scheduler = scheduler
        self._network = network
        self._timelines: list[Timeline] = []  # The index is the id.

    def on(self, host: str) -> Server:
        return self.servers.get(host) or self.servers.setdefault(host, Server(host))

    def create(self, hosts: Sequence[str], count: int = FIRST_COUNT) -> None:
        """Gives the hosts equal data, of a new lineage."""
        self._timelines.append(Timeline(1, 0))
        # Real lineages are random, so a later one must be as likely to be lower as to be higher.
        lineage = len(self._timelines) * 7919 % 10007
        for server in map(self.on, hosts):
            server.lose_data()
            server.writes, server.lineage = Writes(((len(self._timelines) - 1, count),)), lineage
            server.terms = {}

    def promote(self, role: RunningCopy) -> None:
        """Its own name in the list makes commits wait."""
        server = self.on(role.host)
        assert role.resource.primary is not None
        waits = role.resource.primary.sync is not Sync.OFF
        self._timelines.append(Timeline(self.timeline_of(server).number + 1, server.count))
        server.writes = Writes((*server.writes.lineages, (len(self._timelines) - 1, 0)))
        server.source, server.primacy = None, Primacy(role, (role.host,) * waits)

    def timeline_of(self, server: Server) -> Timeline:
        return self._timelines[server.writes.position[0]]

    def position_of(self, server: Server) -> tuple[int, int, int, int]:
        """A timeline whose term it does not know does not count, unless that is its first."""
        stretches = list(server.writes.lineages)
        while len(stretches) > 1 and stretches[-1][0] not in server.terms:
            stretches.pop()
        if not stretches:
            return 0, 0, 0, 0
        count = sum(count for _, count in stretches)
        return server.lineage, server.term, self._timelines[stretches[-1][0]].number, count * WRITE_SIZE

    def relist(self, primacy: Primacy, listed: tuple[str, ...]) -> None:
        if listed != primacy.listed:
            primacy.fading.append((primacy.listed, self._scheduler.now + RELOAD))
            primacy.listed = listed

    def reaches(self, standby: Server, primary: Server) -> bool:
        admits = primary.primacy is not None and primary.primacy.admits
        return admits and self._network.joins(standby.host, primary.host)

    def streams(self, standby: Server) -> bool:
        if standby.source is None or standby.replica is None or standby.primacy or not standby.has_data:
            return False
        primary = self.on(standby.source)
        related = standby.lineage == primary.lineage and not standby.has_diverged_from(primary)
        return related and self.reaches(standby, primary)

    def standbys_of(self, primary: Server) -> list[Server]:
        return [each for each in self.servers.values() if each.source == primary.host and self.streams(each)]

    def send(self, primary: Server) -> list[Server]:
        """Returns the standbys that are connected."""
        standbys = self.standbys_of(primary)
        for standby in standbys:
            if standby.answers and not standby.lagging:
                standby.writes, standby.terms = primary.writes, primary.terms
        return standbys

    def tick(self) -> None:
        for server in list(self.servers.values()):
            if (primacy := server.primacy) is not None:
                standbys = self.send(server)
                if server.answers:
                    server.writes = server.writes.with_one_more()
                self._acknowledge(server, primacy, standbys)

    def _acknowledge(self, primary: Server, primacy: Primacy, standbys: list[Server]) -> None:
        now = self._scheduler.now
        primacy.fading = [(listed, until) for listed, until in primacy.fading if until > now]
        lists = [primacy.listed, *(listed for listed, _ in primacy.fading)]
        confirming = [each for each in standbys if any(each.host in listed for listed in lists)]
        furthest = max(confirming, key=lambda each: each.count, default=None) if all(lists) else primary
        earlier = max(primacy.acknowledged.position[1], self.timeline_of(primary).fork)
        if furthest is not None and furthest.count > earlier:
            primacy.acknowledged, primacy.acknowledged_at = furthest.writes, now
