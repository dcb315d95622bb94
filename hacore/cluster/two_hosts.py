"""Tells from the store which hosts still act as one of two with no witness."""

from hacore.cluster.state import State


def hosts_of_two(state: State) -> list[str]:
    """A lock counts after it has ended too, because the keeper of a host that is down comes back with it."""
    keepers = {name for name, candidate in state.candidates.items() if candidate.keeper and name in state.enrolments}
    return sorted(keepers | {name for name, lock in state.locks.items() if lock.boot})
