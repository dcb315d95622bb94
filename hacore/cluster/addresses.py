"""Where one node's replica reaches another's."""

from hacore.cluster.state import State


def address_for(state: State, node: str, seen_from: str) -> str:
    """Returns the node's address, or an empty string if none is known that leads to it from the other node."""
    if (entry := state.config.nodes.get(node)) and entry.address:
        return entry.address
    own, other = state.enrolments.get(node), state.enrolments.get(seen_from)
    if own is None or (own.loopback and not (other and other.loopback == own.loopback)):
        return ""
    return own.address
