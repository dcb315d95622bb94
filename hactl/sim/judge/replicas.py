"""What must hold for replicas, roles and what runs beside them, once a cluster has come to rest."""

from collections.abc import Iterator

from hacore.cluster.state import State
from hacore.cluster.status import resource_status
from hactl.sim.judge.elections import ElectionWatch
from hactl.sim.judge.postgres.rest import election_of, safe_hosts
from hactl.sim.judge.room import Room
from hactl.sim.scenario.names import host_in, stem_of
from hactl.sim.world.postgres.databases import is_postgres
from hactl.sim.world.world import World


def misplaced(state: State, room: Room, name: str, host: str) -> str | None:
    """Says why a resource that runs should not, or not there."""
    resource = room.catalog.resources[name]
    if away := [anchor for anchor in resource.beside if not room.runs_on(anchor, host)]:
        return f"{name} runs on {host}, but {away[0]} does not"
    role = f"{stem_of(name)}/primary"
    awaited = election_of(state, role).primary if role in room.wanted and role not in room.placed else None
    if host_in(name) and not room.admits(name, host) and not (room.is_leaned_on(name) or awaited == host):
        return f"{name} runs, though {host} is closed to it"
    if is_postgres(resource) and election_of(state, role).primary is None:
        return None  # Any spare may have the newest data, so all may run until a primary is known.
    # On a closed host, the last primary's replica runs only for the election, and takes none of the places.
    last = f"{stem_of(name)}@{awaited}"
    extra = awaited is not None and last in room.placed and not room.admits(last, awaited)
    if host_in(name) and isinstance(resource.replicas, int) and room.count(stem_of(name)) - extra > resource.replicas:
        return f"{name} is one of {room.count(stem_of(name))} replicas, where {resource.replicas} should run"
    return None


def missing_replica(room: Room, name: str) -> str | None:
    wanted, host = room.catalog.resources[name].replicas, host_in(name)
    assert host is not None
    if isinstance(wanted, int) and room.count(stem_of(name)) >= wanted:
        return None
    return f"{name} is down, but could run" if room.has_place(name, host) else None


def missing_role(world: World, state: State, room: Room, elections: ElectionWatch, name: str) -> str | None:
    primary, stem = room.catalog.resources[name].primary, stem_of(name)
    assert primary is not None
    hosts = [host for host in room.open_hosts if room.has_place(name, host)]
    if primary.sync is not None:
        hosts = [host for host in hosts if host in safe_hosts(world, state, room, name)]
    elif primary.promote:
        eligible = elections.surely_eligible(stem)
        hosts = [host for host in hosts if host in eligible]
        if primary.position:
            hosts = [host for host in hosts if not elections.may_be_refused(stem, host)]
    else:
        hosts = [host for host in hosts if (world.data.of(stem, host).score or 0) > 0]
    if hosts:
        return f"Nobody holds {name}, though {stem}@{hosts[0]} could"
    return None if resource_status(state, name).reason else f"Nobody holds {name}, and no reason is given"


def strays(world: World, room: Room) -> Iterator[str]:
    """Finds the replicas that do not follow their primary."""
    for name, replicas in world.data.sets.items():
        primary = room.placed.get(f"{name}/primary") if f"{name}/primary" in room.wanted else None
        for host, data in replicas.items():
            runs = data.replica is not None and f"{name}@{host}" in room.wanted
            if runs and primary not in (None, host, data.source):
                yield f"{name}@{host} does not follow {name}@{primary}."
