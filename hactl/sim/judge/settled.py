"""Checks that a cluster without faults has come to rest: all that can run does, and nothing else."""

from collections.abc import Iterator, Mapping

from hacore.cluster.state import State
from hacore.cluster.status import resource_status
from hacore.config.model import Wanted
from hacore.records.nodes import NodeState
from hacore.records.resources import ResourceState
from hactl.sim.judge.room import Room
from hactl.sim.judge.steps import belief
from hactl.sim.world.world import World

AT_REST = (ResourceState.STOPPED, ResourceState.WAITING)


def unsettled(world: World) -> Iterator[str]:
    """Finds what is not at rest. Of the manager's records, it trusts only the operator's wishes."""
    state, running = world.observer.state(), world.copies.running()
    yield from _cluster(world, state)
    yield from _nodes(world, state)
    wishes = {name: resource_status(state, name).wanted for name in state.catalog.resources}
    if state.manager_state.stopped:
        wishes = {name: wish if wish is Wanted.IGNORED else Wanted.STOPPED for name, wish in wishes.items()}
    room = Room(
        state.config,
        state.catalog,
        wanted=frozenset(name for name, wish in wishes.items() if wish is Wanted.STARTED),
        open_hosts=[name for name, host in world.hosts.items() if host.up and not _in_maintenance(state, name)],
        placed={name: hosts[0] for name, hosts in running.items()},
    )
    for name, wish in wishes.items():
        if wish is not Wanted.IGNORED and (problem := _resource(state, room, running, name)):
            yield f"{problem}. {belief(state, name)}"
    for name in state.resources:
        if name not in wishes:
            yield f"{name} has left the config, but its record stays. {belief(state, name)}"


def _cluster(world: World, state: State) -> Iterator[str]:
    if state.leader is None or state.leader.node not in world.network.up:
        yield "No manager is at work."
    if state.head is None or state.manager_state.config_revision != state.head.revision:
        yield "The manager has not taken up the newest config."
    if state.directive.disarmed or state.manager_state.disarm:
        yield "The cluster is disarmed."
    for name, group in state.groups.items():
        if not group.settled and not group.obstacle:
            yield f"The group {name} has not settled, and does not say why."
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


def _resource(state: State, room: Room, running: Mapping[str, list[str]], name: str) -> str | None:
    hosts, status = running.get(name, []), resource_status(state, name)
    if len(hosts) > 1 or (hosts and name not in room.wanted):
        return f"{name} still runs on {' and '.join(hosts)}"
    if hosts:
        return (
            None if (status.state, status.node) == (ResourceState.STARTED, hosts[0]) else f"{name} runs on {hosts[0]}"
        )
    if name in room.wanted and (way := room.way_to_run(name)):
        return f"{name} is down, but could run with " + ", ".join(f"{each} on {host}" for each, host in way.items())
    return None if status.state in AT_REST else f"{name} runs nowhere"


def _in_maintenance(state: State, host: str) -> bool:
    return host in state.nodes and state.nodes[host].maintenance
