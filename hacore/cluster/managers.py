"""Which hosts may be the manager."""

from hacore.cluster.attributes import values_in
from hacore.cluster.state import State
from hacore.config.selectors import matches
from hacore.records.attributes import Scope, Table


def may_manage(state: State, node: str) -> bool:
    """Attributes that last until reboot do not count, or a power cut could leave the cluster without a manager."""
    if not (selectors := state.config.cluster.managers):
        return True
    labels = entry.labels if (entry := state.config.nodes.get(node)) else {}
    if node in state.node_attributes:
        labels = {name: each.value for name, each in values_in(state, Table(Scope.NODE, node)).items()} | labels
    return matches(selectors, labels)
