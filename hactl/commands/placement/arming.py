"""A disarmed cluster does nothing, so `hactl plan` and `hactl arm` look ahead to when it is armed."""

from collections import defaultdict

from msgspec.structs import replace

from hacore.cluster.catalog import digest_of
from hacore.cluster.state import State
from hacore.cluster.status import live_locks
from hacore.config.model import Wanted
from hacore.records.orders import Action, Status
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


def stopped_for_want_of_a_watchdog(state: State) -> dict[str, list[str]]:
    """Returns, by node, the copies that arming would stop because it cannot adopt them without a watchdog."""
    if not state.directive.disarmed or state.manager_state.stopped:
        return {}
    draft, doomed = Draft(state, state.manager_state.time), defaultdict(list)
    for name in sorted(state.orders):
        resource = draft.resource(name)
        if resource is None or not resource.exclusive or draft.own_wanted(name) is not Wanted.STARTED:
            continue
        if draft.main(name):
            continue  # The cluster has a copy of its own, so any other is stopped, with a watchdog or without.
        for copy in draft.copies(name):
            runs = copy.action is Action.WATCH and copy.status is Status.RUNNING and draft.reachable(copy)
            if runs and watchdog_problem(draft, copy.node):
                doomed[copy.node].append(name)
    return doomed
