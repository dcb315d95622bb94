"""Which resources the strict node-affinity rules keep off a node."""

from collections.abc import Mapping

from hacore.cluster.attributes import BAN_PREFIX, labels_of
from hacore.cluster.state import State
from hacore.config.model import NodeAffinity
from hacore.config.selectors import matches


def barred_from(state: State, node: str, labels: Mapping[str, str]) -> set[str]:
    """Returns the resources that a strict rule names and does not allow on this node, and those banned from it."""
    bans = [key.removeprefix(BAN_PREFIX) for key in labels if key.startswith(BAN_PREFIX)]
    return {name for each in bans for name in state.catalog.parts(each) if name in state.catalog.resources} | {
        name
        for rule in state.catalog.rules.values()
        if isinstance(rule, NodeAffinity)
        and rule.strict
        and not (matches(rule.selector, labels) if rule.selector else node in rule.nodes)
        for name in rule.resources
    }


def barred_with_partners(state: State, node: str) -> set[str]:
    """Adds the resources that must share a node with a barred one."""
    barred = barred_from(state, node, labels_of(state, node))
    queue, seen = list(barred), set[int]()
    for name in queue:
        for partners in state.catalog.partners.get(name, ()):
            if id(partners) not in seen:
                seen.add(id(partners))
                queue += set(partners) - barred
                barred.update(partners)
    return barred
