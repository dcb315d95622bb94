"""Checks that no acknowledged write is lost, and that the store always says truly where those writes are."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from hacore.config.model import Sync
from hacore.records import keys
from hacore.records.codec import Damaged, decode
from hacore.records.resources import Election, ResourceRecord
from hacore.store.base import Batch
from hactl.sim.history import Fault, Voice
from hactl.sim.world.copies import RunningCopy
from hactl.sim.world.postgres.database import Database
from hactl.sim.world.postgres.server import Server
from hactl.sim.world.world import World
from hactl.sim.world.writes import NO_WRITES, Writes, common, union


@dataclass
class Ledger:
    """What the cluster owes the client of one database."""

    owed: Writes = NO_WRITES
    lineage: int = 0
    # The cluster answers for what these primaries acknowledge. It does not for one that it has never heard of.
    vouched: list[RunningCopy] = field(default_factory=list)
    stored: Election = field(default_factory=Election)
    binding: bool = False  # The store's record is about these writes. It is not just after a restore.


class CommitWatch:
    """Looks at every promotion, every write, and every commit that changes the role's record."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._ledgers: dict[str, Ledger] = {}
        world.data.postgres.on_promotion = self._promoted
        world.data.postgres.on_tick = self._look
        world.on_rewind.append(self._rewound)
        world.etcd.core.listeners.append(self._on_commit)

    def _ledger(self, database: Database) -> Ledger:
        return self._ledgers.get(database.name) or self._ledgers.setdefault(database.name, Ledger())

    def _stored(self, database: Database) -> Election:
        if entry := self._world.etcd.core.entries.get(_key(database)):
            with suppress(Damaged):
                return decode(entry.value, ResourceRecord).election
        return Election()

    def _rewound(self) -> None:
        for database in self._world.data.postgres.databases.values():
            ledger = self._ledger(database)
            ledger.stored, ledger.binding = self._stored(database), False

    def _on_commit(self, batch: Batch) -> None:
        for database in self._world.data.postgres.databases.values():
            if any(key == _key(database) for key, _ in batch.changes):
                self._recorded(database, self._stored(database))
                self._look(database)

    def _recorded(self, database: Database, election: Election) -> None:
        ledger = self._ledger(database)
        before, ledger.stored = ledger.stored, election
        if election.primary is None:
            ledger.binding = False
        elif election.primary != before.primary or election.term not in (0, before.term):
            server = database.on(election.primary)
            # Without a term, the role is ignored, and an operator has promoted it.
            self._hand_over(database, server, "is taken for the primary", judged=bool(election.term))
            ledger.vouched, ledger.binding = [server.primacy.role] if server.primacy else [], True

    def _promoted(self, database: Database, role: RunningCopy) -> None:
        if not role.by_hand:
            assert role.resource.primary is not None
            promised = role.resource.primary.sync is not Sync.OFF
            self._hand_over(database, database.on(role.host), "is promoted", judged=promised)
            self._ledger(database).vouched += [role] * promised

    def _hand_over(self, database: Database, server: Server, what: str, *, judged: bool) -> None:
        """From now on, only the writes that this server has are owed."""
        ledger, world = self._ledger(database), self._world
        # A commit may land after the server has lost its data, so a server that is down counts with all that it had.
        held = server.writes if server.replica and server.has_data else _ever_on([server])
        if lost := held.lacks(ledger.owed):
            world.data.lost += lost
            text = f"{database.name}@{server.host} {what}, though it lacks {lost} of the acknowledged writes"
            chosen = (database.name, server.host) in world.data.accepted
            if judged and not chosen and held.lacks(self._within_reach(database, server)):
                self._fail(text, server.host)
            else:
                world.history.say(Voice.WARNING, server.host, text)
        ledger.owed, ledger.lineage = common(ledger.owed, held), server.lineage

    def _within_reach(self, database: Database, heir: Server) -> Writes:
        """Returns the writes that must not be lost. A cluster that has lost its records knows only what hosts tell."""
        ledger = self._ledger(database)
        if ledger.binding:
            return ledger.owed
        if heir.lineage != ledger.lineage:
            return NO_WRITES  # The other lineage stays on its disks until `hactl reinit`.
        left = (each.writes for host, each in database.servers.items() if host not in self._world.data.replaced)
        return common(ledger.owed, union(left))

    def _look(self, database: Database) -> None:
        ledger = self._ledger(database)
        for server in database.servers.values():
            if server.primacy is not None and server.primacy.role in ledger.vouched:
                ledger.owed = union((ledger.owed, server.primacy.acknowledged))
        if not ledger.binding or ledger.stored.primary is None:
            return
        for hosts in filter(None, ((ledger.stored.primary,), ledger.stored.quorum.members)):
            if missing := _ever_on(map(database.on, hosts)).lacks(ledger.owed):
                ledger.binding = False  # One report is enough.
                claim = f"every acknowledged write of {database.name} is on {' or '.join(hosts)}"
                self._fail(f"the store says that {claim}, but {missing} are not")

    def _fail(self, what: str, host: str = "") -> None:
        self._world.history.fail(Fault.INVARIANT, f"The invariant is broken: {what}.", host)


def _key(database: Database) -> str:
    return f"{keys.RESOURCES}{database.name}/primary"


def _ever_on(servers: Iterable[Server]) -> Writes:
    """No record can know of a disk that was just wiped. An election sees it, and is held to what is really left."""
    return union(writes for server in servers for writes in (server.writes, *server.wiped))
