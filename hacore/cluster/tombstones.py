"""What was removed by force and is not gone yet, as `hactl status` lists it. Every field's name is public."""

from typing import Literal

from msgspec import Struct

from hacore.cluster.state import State
from hacore.records.groups import Phase
from hacore.records.nodes import NodeState, Removal


class Tombstone(Struct):
    kind: Literal["node", "resource"]
    name: str
    waits_for: str
    holds: list[str]  # a node's: the resources that may still run there. A resource's: the nodes where it may


def is_removed(state: State, node: str) -> bool:
    return node in state.nodes and state.nodes[node].removal is Removal.DONE


def is_forgotten(state: State, resource: str) -> bool:
    return (
        resource in state.resources
        and state.resources[resource].lifetime.forgotten
        and resource not in state.catalog.resources
    )


def forgotten_instances(state: State) -> set[str]:
    """Those, as GROUP/INDEX, of which only tombstones may still run. They keep their index and values."""
    leaving = {key for key, instance in state.instances.items() if instance.phase is Phase.LEAVING}
    left = [name for name in state.orders if _instance_of(name) in leaving] if leaving else []
    return set(map(_instance_of, left)) - {_instance_of(name) for name in left if not is_forgotten(state, name)}


def _instance_of(resource: str) -> str:
    return resource.rpartition("/")[0]


def tombstones_of(state: State) -> list[Tombstone]:
    nodes = [_of_node(state, name) for name in sorted(state.nodes) if is_removed(state, name)]
    return nodes + [_of_resource(state, name) for name in sorted(state.resources) if is_forgotten(state, name)]


def _of_node(state: State, name: str) -> Tombstone:
    record, lock = state.nodes[name], state.locks.get(name)
    holds = sorted(resource for resource, orders in state.orders.items() if name in orders)
    by_hand = f"once you are sure that it is off, run `hactl node confirm-off {name}`"
    if record.state in (NodeState.ONLINE, NodeState.MAINTENANCE):
        waits_for = "it is alive; waiting for it to stop everything and release its lock"
    elif name in state.manager_state.awaited:
        waits_for = f"it has not reported since the store was restored or wiped; {by_hand}"
    elif record.state is NodeState.UNKNOWN:
        waits_for = f"it is silent; {record.reason}"
    elif lock is not None and lock.fence_mark is not None:
        waits_for = "waiting for the attempt to fence it to end"
    elif holds:
        waits_for = f"no promise covers what may still run there; {by_hand}"
    else:
        waits_for = "waiting for the manager to clear it away"
    return Tombstone("node", name, waits_for, holds)


def _of_resource(state: State, name: str) -> Tombstone:
    holds = sorted(state.orders.get(name, {}))
    waits_for = state.resources[name].status.reason or "waiting for its stop to be confirmed"
    return Tombstone("resource", name, waits_for, holds)
