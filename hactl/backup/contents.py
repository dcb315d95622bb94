"""Pure functions choose what goes into a backup, and what a restore writes.

A backup holds what people decided. Where things run is left out, because only the hosts can say that.
"""

from collections.abc import Mapping

from msgspec.structs import replace

from hacore.cluster.attribute_edits import record_of
from hacore.cluster.attributes import values_in
from hacore.cluster.state import State
from hacore.cluster.status import node_names
from hacore.records import keys
from hacore.records.attributes import Attribute, Attributes, Scope, Table
from hacore.records.cluster import Identity, ManagerState
from hacore.records.groups import GroupRecord
from hacore.records.nodes import NodeRecord, Removal
from hacore.records.resources import Lifetime, Placement, ResourceRecord
from hacore.store.base import Entry

AS_THEY_ARE = (keys.CONFIG, keys.HISTORY, keys.BLOBS, keys.ENROLMENTS, keys.MACS, keys.REMOVED, keys.INSTANCES)
# A restore deletes the keys under these prefixes that the backup lacks.
REPLACED = (keys.HISTORY, keys.BLOBS, keys.INSTANCES, keys.GROUPS)
# Under these prefixes, the store's records are newer than the backup's.
HOSTS_OWN = (keys.ENROLMENTS, keys.MACS, keys.REMOVED)


def records_to_keep(entries: Mapping[str, Entry], state: State, identity: Identity) -> dict[str, bytes]:
    kept: dict[str, object] = {
        keys.IDENTITY: replace(identity, awaited=_may_run_things(state)),
        keys.MANAGER_STATE: ManagerState(serial=state.manager_state.serial, stopped=state.manager_state.stopped),
    }
    for name, node in state.nodes.items():
        kept[keys.NODES + name] = NodeRecord(
            maintenance=node.maintenance, removal=node.removal, told_boot=node.told_boot
        )
    for name, resource in state.resources.items():
        kept[keys.RESOURCES + name] = ResourceRecord(
            Lifetime(resource.lifetime.uid, resource.lifetime.wish), placement=Placement(last=resource.placement.last)
        )
    for name, group in state.groups.items():
        kept[keys.GROUPS + name] = GroupRecord(group.uid, group.count, group.instances_revision)
    for name in state.enrolments:
        if decided := _decided(values_in(state, table := Table(Scope.NODE, name))):
            kept[table.key] = record_of(state, table, decided)
    records = {key: entry.value for key, entry in entries.items() if key.startswith(AS_THEY_ARE)}
    return dict(sorted((records | {key: state.format.encode(record) for key, record in kept.items()}).items()))


def _decided(values: Mapping[str, Attribute]) -> dict[str, Attribute]:
    """An agent's attributes describe the data as it was. An old score, once restored, could promote a stale replica."""
    return {name: each for name, each in values.items() if not each.agent_on}


def next_identity(saved: Identity, present: State, generation: str) -> Identity:
    """Returns the identity after a restore.

    It awaits every node that the backup or the store knows of, since any of them may be running something.
    """
    found = present.identity
    awaited = {*saved.awaited, *_may_run_things(present), *(found.awaited if found and found.restoring else ())}
    return Identity(saved.uid, generation, max(saved.number, found.number if found else 0) + 1, tuple(sorted(awaited)))


def next_manager_state(saved: ManagerState, present: ManagerState) -> ManagerState:
    return replace(present, step=present.step + 1, serial=max(saved.serial, present.serial), stopped=saved.stopped)


def changes(records: Mapping[str, bytes], present: Mapping[str, Entry]) -> dict[str, bytes | None]:
    """Returns the writes by key, apart from the identity and the manager's state. None deletes a key."""
    state = State.of(present)
    wanted: dict[str, bytes | None] = {key: None for key in present if key.startswith(REPLACED)}
    for key, value in records.items():
        node = key.rpartition("/")[2] if key.startswith((keys.NODES, keys.ENROLMENTS, keys.REMOVED)) else ""
        removed = node in state.nodes and state.nodes[node].removal is not None
        back = key.startswith(keys.REMOVED) and node in state.enrolments
        if not (removed or back or (key.startswith(HOSTS_OWN) and key in present)):
            wanted[key] = value
    wanted |= _attributes(records, state)
    return {
        key: value
        for key, value in sorted(wanted.items())
        if key not in (keys.IDENTITY, keys.MANAGER_STATE) and value != (present[key].value if key in present else None)
    }


def _attributes(records: Mapping[str, bytes], state: State) -> dict[str, bytes | None]:
    """The operators' attributes become the backup's. Those of agents stay as they are in the store."""
    saved = State.of({key: Entry(value, 0) for key, value in records.items() if key.startswith(keys.NODE_ATTRIBUTES)})
    wanted: dict[str, bytes | None] = {}
    for name in {*saved.node_attributes, *state.node_attributes}:
        table, enrolment, old = Table(Scope.NODE, name), state.enrolments.get(name), saved.node_attributes.get(name)
        owner = enrolment.uid if enrolment else (old or state.node_attributes[name]).owner
        values = {key: each for key, each in values_in(state, table).items() if each.agent_on}
        values |= old.values if old and old.owner == owner else {}
        removed = name in state.nodes and state.nodes[name].removal is Removal.DONE
        record = Attributes(dict(sorted(values.items())), owner)
        wanted[table.key] = state.format.encode(record) if values and not removed else None
    return wanted


def _may_run_things(state: State) -> tuple[str, ...]:
    pending = state.identity is not None and state.identity.generation != state.manager_state.generation
    awaited = state.identity.awaited if state.identity and pending else state.manager_state.awaited
    return tuple(sorted({*node_names(state), *awaited}))
