"""Attributes as `hactl status --json` and `hactl explain --json` describe them. Every field's name is public."""

from msgspec import Struct

from hacore.cluster.attributes import attributes_of, values_in
from hacore.cluster.state import State
from hacore.records.attributes import Scope, Table


class AttributeStatus(Struct):
    value: str
    set_by: str
    until_reboot: bool = False
    overridden: bool = False  # The config has a label of that name, which wins.


def node_attributes(state: State, node: str) -> dict[str, AttributeStatus]:
    passing, entry = values_in(state, Table(Scope.BOOT, node)), state.config.nodes.get(node)
    return {
        name: AttributeStatus(each.value, each.set_by, name in passing, entry is not None and name in entry.labels)
        for name, each in sorted(attributes_of(state, node).items())
    }


def cluster_attributes(state: State) -> dict[str, AttributeStatus]:
    return {name: AttributeStatus(each.value, each.set_by) for name, each in state.cluster_attributes.values.items()}
