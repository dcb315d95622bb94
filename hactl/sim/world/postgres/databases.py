"""Every `postgres` resource of a run, kept in step with the copies that start and stop."""

from collections.abc import Callable

from hacore.config.model import Postgres, Resource, Role
from hactl.sim.engine.scheduler import SimScheduler
from hactl.sim.scenario.names import stem_of
from hactl.sim.world.copies import Copies, RunningCopy, role_for, service_of
from hactl.sim.world.network import SimNetwork
from hactl.sim.world.postgres.database import Database
from hactl.sim.world.postgres.server import Primacy, Server
from hactl.sim.world.writes import TICK


def is_postgres(resource: Resource | None) -> bool:
    return resource is not None and isinstance(service_of(resource), Postgres)


class SimPostgres:
    """A database exists from its first mention, with data on the first host unless replicas run at time 0."""

    def __init__(self, scheduler: SimScheduler, copies: Copies, network: SimNetwork) -> None:
        self.databases: dict[str, Database] = {}
        self.on_promotion: Callable[[Database, RunningCopy], None] = lambda database, role: None
        self.on_tick: Callable[[Database], None] = lambda database: None
        self._scheduler = scheduler
        self._copies = copies
        self._network = network
        self._begun = False
        self._creating = False  # The role that comes now has not been promoted: its data began as a primary.

    def of(self, name: str) -> Database:
        """The name may be the resource's, a replica's or the role's."""
        name = stem_of(name)
        if name not in self.databases:
            self.databases[name] = Database(name, self._scheduler, self._network)
            self._scheduler.after(TICK, self._tick, self.databases[name])
            if self._begun:
                self.databases[name].create(self._network.hosts[:1])
        return self.databases[name]

    def server(self, name: str, host: str) -> Server:
        return self.of(name).on(host)

    def begin_equal(self) -> None:
        """Gives the replicas that run at time 0 their data, and has them stream from the primary that does."""
        self._begun = True
        for database in self.databases.values():
            database.create(list(database.servers))
            for primary in database.servers.values():
                if primary.primacy is not None:
                    for standby in database.servers.values():
                        standby.source = None if standby is primary else primary.host

    def install(self, replica: Resource, host: str) -> None:
        """Does what Debian's package does: it creates an empty database, and starts that as a primary."""
        if running := self._copies.find(host, replica):
            self._copies.stop(running, "is stopped by hand")
        self.of(replica.name).create([host], count=0)
        self._copies.start(RunningCopy(replica, host, by_hand=True))
        self._creating = True
        self._copies.start(RunningCopy(role_for(replica), host, by_hand=True))
        self._creating = False

    def came(self, copy: RunningCopy) -> None:
        database = self.of(copy.resource.name)
        server = database.on(copy.host)
        if not isinstance(copy.resource.run, Role):
            server.replica = copy
        elif self._creating or not self._begun:
            server.primacy = Primacy(copy, (), admits=True)
        else:
            self.on_promotion(database, copy)
            database.promote(copy)

    def went(self, copy: RunningCopy) -> None:
        server = self.server(copy.resource.name, copy.host)
        if server.primacy is not None and copy is server.primacy.role:
            server.primacy = None
        elif copy is server.replica:
            server.replica = server.source = None

    def flush(self, copy: RunningCopy) -> None:
        """A demotion is a clean stop too, so the standbys that stream get everything."""
        database = self.of(copy.resource.name)
        database.send(database.on(copy.host))

    def wipe(self, host: str) -> None:
        for database in self.databases.values():
            database.on(host).lose_data()

    def heal(self) -> None:
        for database in self.databases.values():
            for server in database.servers.values():
                server.lagging = server.garbled = False

    def _tick(self, database: Database) -> None:
        self._scheduler.after(TICK, self._tick, database)
        database.tick()
        self.on_tick(database)
