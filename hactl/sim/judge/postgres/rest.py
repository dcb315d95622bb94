"""What must hold for PostgreSQL once a cluster has come to rest."""

from collections.abc import Iterator

from hacore.cluster.state import State
from hacore.config.model import Sync
from hacore.records.resources import Election
from hactl.sim.judge.room import Room
from hactl.sim.world.postgres.database import Database
from hactl.sim.world.postgres.server import Server
from hactl.sim.world.world import World

PROMPT = 1.0  # A client whose writes are acknowledged has had an answer within this time.


def safe_hosts(world: World, state: State, room: Room, role: str) -> list[str]:
    """Returns the hosts that the store and the running replicas together show to have every acknowledged write."""
    database, election = world.data.postgres.of(role), election_of(state, role)
    up = {host: each for host, each in database.servers.items() if f"{database.name}@{host}" in room.wanted}
    up = {host: each for host, each in up.items() if each.replica is not None}
    held = {host: database.position_of(each) for host, each in up.items() if each.has_data}
    if election.primary is None:
        all_heard = all(host in up or room.is_ruled_out(f"{database.name}@{host}", host) for host in state.nodes)
        agreed = all_heard and len({position[0] for position in held.values()}) == 1
        return [host for host, position in held.items() if agreed and position == max(held.values())]
    origin, members = election.quorum.origin, election.quorum.members
    held = {host: each for host, each in held.items() if not origin or (each[0] == origin[0] and each >= origin)}
    hosts = [election.primary] if election.primary in held and not election.primary_removed else []
    if _sync(room, role) is Sync.OFF:
        # A demotion by plan may lose nothing, even with `sync` off.
        return hosts + [host for host in election.quorum.near if host in held and held[host] >= election.final]
    if members and held.keys() >= set(members):
        hosts += [host for host in members if held[host] == max(held[each] for each in members)]
    return hosts


def unprotected(world: World, state: State, room: Room) -> Iterator[str]:
    """Finds the replicas that do not stream or do not count, and the clients that are kept waiting."""
    for name, database in world.data.postgres.databases.items():
        role, host = f"{name}/primary", room.placed.get(f"{name}/primary")
        if host is None or not room.wanted >= {role, f"{name}@{host}"}:
            continue
        primary, sync = database.on(host), _sync(room, role)
        standbys = [each for each in database.servers.values() if _should_stream(room, database, each, primary)]
        quorum = election_of(state, role).quorum
        for standby in standbys:
            if standby not in database.standbys_of(primary):
                yield f"{name}@{standby.host} does not stream from {name}@{host}."
            elif room.admits(role, standby.host) and standby.host not in (
                quorum.near if sync is Sync.OFF else quorum.members
            ):
                yield f"{name}@{standby.host} streams, but a failover could not use it."
        if sync is not Sync.OFF and standbys and not quorum.members:
            yield f"{name} has standbys, but none is synchronous."
        if sync is Sync.OFF and quorum.listed:
            yield f"Commits of {name} wait for a standby, though sync is off."
        waits = primary.primacy is None or primary.primacy.acknowledged_at < world.scheduler.now - PROMPT
        if waits and (standbys or sync is not Sync.STRICT):
            yield f"{name}@{host} acknowledges no writes."
        if not waits and sync is Sync.STRICT and not database.standbys_of(primary):
            yield f"{name}@{host} acknowledges writes without a standby, though sync is strict."


def _should_stream(room: Room, database: Database, server: Server, primary: Server) -> bool:
    """Other data, or that of a later term, waits for an operator."""
    refused = server.has_data and (server.lineage != primary.lineage or server.term > primary.term)
    runs = server.replica is not None and f"{database.name}@{server.host}" in room.wanted
    return runs and server is not primary and not refused


def election_of(state: State, role: str) -> Election:
    return state.resources[role].election if role in state.resources else Election()


def _sync(room: Room, role: str) -> Sync | None:
    primary = room.catalog.resources[role].primary
    return primary.sync if primary else None
