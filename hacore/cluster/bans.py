"""An agent may keep its own resource off a node. The ban is an attribute there, and acts as a strict rule."""

from collections import defaultdict

from hacore.cluster.attributes import BAN_PREFIX, attributes_of
from hacore.cluster.state import State
from hacore.config.model import NodeAffinity

NOWHERE = ""  # A rule must list some node, and this is none.


def ban_rules(state: State) -> dict[str, NodeAffinity]:
    """Returns a rule for each resource with a ban. It has the attribute's name, so that reasons lead to that."""
    banned: dict[str, set[str]] = defaultdict(set)
    for node in sorted({*state.node_attributes, *state.boot_attributes}):
        for key in attributes_of(state, node):
            if key.startswith(BAN_PREFIX):
                banned[key].add(node)
    rules = {}
    for key, nodes in banned.items():
        parts = state.catalog.parts(key.removeprefix(BAN_PREFIX))
        if names := tuple(name for name in parts if name in state.catalog.resources):
            rules[key] = NodeAffinity(
                names, True, {each: 0 for each in state.node_names() if each not in nodes} or {NOWHERE: 0}
            )
    return rules
