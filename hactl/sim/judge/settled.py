"""Checks that a cluster without faults has come to rest: all that can run does, and nothing else."""

from collections.abc import Iterator

from hacore.cluster.state import State
from hacore.cluster.status import resource_status, why_no_failover
from hacore.records.nodes import NodeState
from hacore.records.resources import ResourceState
from hactl.sim.judge.elections import ElectionWatch
from hactl.sim.judge.postgres.rest import unprotected
from hactl.sim.judge.replicas import misplaced, missing_replica, missing_role, strays
from hactl.sim.judge.room import Room, room_in
from hactl.sim.judge.steps import belief
from hactl.sim.scenario.names import host_in, is_role
from hactl.sim.world.world import World

AT_REST = (ResourceState.STOPPED, ResourceState.WAITING)


def unsettled(world: World, elections: ElectionWatch) -> Iterator[str]:
    """Finds what is not at rest."""
    state = world.observer.state()
    yield from _cluster(world, state)
    yield from _nodes(world, state)
    room = room_in(world, state)
    for name in state.catalog.resources:
        if name not in room.ignored and (problem := _resource(world, state, room, elections, name)):
            yield f"{problem}. {belief(state, name)}"
    yield from strays(world, room)
    yield from unprotected(world, state, room)
    for name in state.resources:
        if name not in state.catalog.resources:
            yield f"{name} has left the config, but its record stays. {belief(state, name)}"


def _cluster(world: World, state: State) -> Iterator[str]:
    if not world.etcd.quorate:
        yield "The store takes no commits, so what it holds may be out of date."
    if state.leader is None or state.leader.node not in world.network.up:
        yield "No manager is at work."
    if state.head is None or state.manager_state.config_revision != state.head.revision:
        yield "The manager has not taken up the newest config."
    if state.directive.disarmed or state.manager_state.disarm:
        yield "The cluster is disarmed."
    for name, group in state.groups.items():
        if not group.settled and not group.obstacle:
            yield f"The group {name} has not settled, and does not say why."
    if world.network.up.issuperset(world.hosts):
        yield from (f"Nothing would fail over: {why}." for why in why_no_failover(state) if "fence device" not in why)
    if state.requests:
        yield "A command has not been answered."


def _nodes(world: World, state: State) -> Iterator[str]:
    for name, host in world.hosts.items():
        record = state.nodes.get(name)
        if host.leaving or host.up != host.powered:
            yield f"{name} is still {'going down' if host.leaving else 'booting'}."
        elif host.up and (record is None or record.state not in (NodeState.ONLINE, NodeState.MAINTENANCE)):
            yield f"{name} is up, but the cluster says: {f'{record.state}, {record.reason}' if record else 'nothing'}."
        elif not host.up and record and record.state in (NodeState.ONLINE, NodeState.MAINTENANCE):
            yield f"{name} is off, but the cluster says that it is {record.state}."


def _resource(world: World, state: State, room: Room, elections: ElectionWatch, name: str) -> str | None:
    hosts, status = sorted(copy.host for copy in world.copies.of(name)), resource_status(state, name)
    if len(hosts) > 1 or (hosts and name not in room.wanted):
        return f"{name} still runs on {' and '.join(hosts)}"
    if hosts:
        shown = (status.state, status.node) == (ResourceState.STARTED, hosts[0])
        return misplaced(state, room, name, hosts[0]) if shown else f"{name} runs on {hosts[0]}"
    if name in room.wanted and (problem := _down(world, state, room, elections, name)):
        return problem
    return None if status.state in AT_REST else f"{name} runs nowhere"


def _down(world: World, state: State, room: Room, elections: ElectionWatch, name: str) -> str | None:
    if host_in(name):
        return missing_replica(room, name)
    if is_role(name):
        return missing_role(world, state, room, elections, name)
    if way := room.way_to_run(name):
        return f"{name} is down, but could run with " + ", ".join(f"{each} on {host}" for each, host in way.items())
    return None
