"""A disarmed cluster does nothing, so `hactl plan` looks ahead to when it is armed."""

from msgspec.structs import replace

from hacore.cluster.catalog import digest_of
from hacore.cluster.state import State
from hacore.cluster.status import live_locks
from hacore.records.resources import Probes
from hacrm.decide.draft import Draft
from hacrm.decide.node.states import watchdog_problem

WATCHDOG_TIMEOUT = 1.0  # Any value will do, since placement asks only whether a node has a watchdog.


def suppose_armed(state: State) -> None:
    """Changes the state as `hactl arm` would. A node whose watchdog does not work still makes no promise."""
    draft = Draft(state, state.manager_state.time)
    state.directive = replace(state.directive, disarmed=None)
    state.manager_state = replace(state.manager_state, disarm=None)
    for node, lock in live_locks(state).items():
        if not lock.terms.armed and not watchdog_problem(draft, node):
            state.locks[node] = replace(lock, terms=replace(lock.terms, watchdog=WATCHDOG_TIMEOUT))
    # The probes find what the nodes have reported. So the rest is known to be down, and what needs it has to stop.
    for name, resource in state.catalog.resources.items():
        if record := state.resources.get(name):
            state.resources[name] = replace(record, probes=Probes(probed=digest_of(resource)))
