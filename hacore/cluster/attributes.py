"""Which attributes count, and the labels and promotion scores that follow from them."""

import re
from collections.abc import Mapping

from hacore.cluster.catalog import Catalog
from hacore.cluster.state import State
from hacore.config.replicas import role_name
from hacore.records.attributes import Attribute, Attributes, Scope, Table
from hacore.records.locks import Ending, Leaving, Lock

VOCABULARY = 4  # Daemons know attributes from this vocabulary on.
SCORE_PREFIX = "master-"
BAN_PREFIX = "banned-"
INFINITY = 1_000_000  # Pacemaker's agents count on this value, and on no score lying beyond it.

_SCORE = re.compile(r"([+-]?)(?:(INFINITY)|0*([0-9]{1,30})(?:\.[0-9]*)?)", re.IGNORECASE)


def stored(state: State, table: Table) -> Attributes | None:
    """Returns the table's record, whether it counts or not."""
    if table.scope is Scope.CLUSTER:
        return state.cluster_attributes
    return (state.boot_attributes if table.scope is Scope.BOOT else state.node_attributes).get(table.node)


def owner_of(state: State, table: Table) -> str | None:
    """Returns the `owner` that the table must have to count, or None if the node's records do not say."""
    if table.scope is Scope.CLUSTER:
        return ""
    if table.scope is Scope.BOOT:
        return lock.holder if (lock := state.locks.get(table.node)) else None
    return enrolment.uid if (enrolment := state.enrolments.get(table.node)) else None


def values_in(state: State, table: Table) -> Mapping[str, Attribute]:
    """Returns the table's attributes, or none if they are those of a boot that is over or of an earlier node."""
    if (record := stored(state, table)) is None:
        return {}
    owner = owner_of(state, table)
    if table.scope is Scope.BOOT:
        return record.values if record.owner == owner and may_be_up(state.locks[table.node]) else {}
    # Damage to an enrolment must not take the node's labels away, since that would move resources.
    return record.values if owner in (None, record.owner) else {}


def may_be_up(lock: Lock) -> bool:
    """Whether the boot that took the lock is taken to go on. A node that was only cut off takes a new lock."""
    return lock.ended is None or (lock.ended is Ending.RELEASED and lock.leaving in (None, Leaving.STOP))


def attributes_of(state: State, node: str) -> dict[str, Attribute]:
    """Returns the node's attributes. One that lasts until reboot hides a lasting one of the same name."""
    if node not in state.node_attributes and node not in state.boot_attributes:
        return {}  # Every round asks this of every node, and most have none.
    return {**values_in(state, Table(Scope.NODE, node)), **values_in(state, Table(Scope.BOOT, node))}


def labels_of(state: State, node: str) -> dict[str, str]:
    """Returns what selectors and topologies see: the node's attributes, and over them its labels in the config."""
    entry = state.config.nodes.get(node)
    return {name: each.value for name, each in attributes_of(state, node).items()} | (entry.labels if entry else {})


def promotion_score(state: State, name: str, node: str) -> int | None:
    """Returns the score of the replicated resource `name` on the node, or None if it has none that can be read."""
    return score_in(labels_of(state, node).get(score_name(name), ""))


def score_in(text: str) -> int | None:
    found = _SCORE.fullmatch(text.strip())
    if found is None:
        return None
    size = INFINITY if found[2] else min(int(found[3]), INFINITY)
    return -size if found[1] == "-" else size


def has_lasting_score(state: State, name: str, node: str) -> bool:
    """Whether the score was set to outlast a reboot, and so speaks of what is on the node's disk."""
    key = score_name(name)
    return key in values_in(state, Table(Scope.NODE, node)) and key not in values_in(state, Table(Scope.BOOT, node))


def score_name(name: str) -> str:
    """Returns the attribute that holds a replicated resource's score."""
    return SCORE_PREFIX + name


def ban_name(name: str) -> str:
    """Returns the attribute by which an agent keeps its resource off a node."""
    return BAN_PREFIX + name


def labels_in_rules(state: State, node: str) -> dict[str, str]:
    """Returns only the labels that a rule reads and the bans, so that the others can change without a new placement."""
    read = state.catalog.label_readers
    return {key: value for key, value in labels_of(state, node).items() if key in read or key.startswith(BAN_PREFIX)}


def readers_of(catalog: Catalog, attribute: str) -> set[str]:
    """Returns the resources whose placement may depend on the attribute: by a rule, as a score or as a ban."""
    return named_by(catalog, attribute).union(catalog.label_readers.get(attribute, ()))


def named_by(catalog: Catalog, attribute: str) -> set[str]:
    """Returns the resources for which the attribute is a score or a ban."""
    names = set[str]()
    if attribute.startswith(SCORE_PREFIX):
        names.add(role_name(attribute.removeprefix(SCORE_PREFIX)))
    elif attribute.startswith(BAN_PREFIX):
        names.update(catalog.parts(attribute.removeprefix(BAN_PREFIX)))
    return {name for name in names if name in catalog.resources}


def values_by_node(state: State) -> dict[str, dict[str, str]]:
    return {node: {name: each.value for name, each in attributes_of(state, node).items()} for node in state.enrolments}
