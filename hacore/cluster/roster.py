"""The list of nodes that every host writes down, so that a store which was wiped or restored knows whom to wait for.

A node that some other host has not written down is a *newcomer*. The cluster could forget it, and would then give it
only the time that this other host remembers. So a newcomer must not be able to run anything for longer than that.
"""

from functools import cache

from msgspec.structs import replace

from hacore.cluster.state import State
from hacore.config.node import WatchdogConfig
from hacore.records.cluster import Directive, Identity, ManagerState
from hacore.records.locks import Terms


def is_gathering(identity: Identity, manager_state: ManagerState) -> bool:
    """Returns whether this generation is still finding out which nodes it has. Nothing is started until it knows."""
    waiting = manager_state.founding or bool(manager_state.awaited) or manager_state.strangers_until is not None
    return waiting or manager_state.generation != identity.generation


def why_gathering(state: State) -> str:
    if state.identity is not None and state.identity.dated:
        return "the store goes on from a copy that may be out of date"
    founded = state.identity is not None and state.identity.number == 1
    return "the store is new, or was wiped" if founded else "the store was restored or wiped"


def armed_promise(terms: Terms) -> float:
    """Returns the promise that these terms make. If they have no watchdog, the default timeout is assumed."""
    return replace(terms, watchdog=terms.watchdog or WatchdogConfig().timeout).promise or 0.0


def newcomers(state: State) -> dict[str, list[str]]:
    """Maps each newcomer to the nodes that have not written it down.

    A node that runs the first release does not publish its roster, and is assumed to know every node.
    """
    enrolled, unaware = tuple(sorted(state.enrolments)), dict[str, list[str]]()
    lacking = cache(lambda roster: sorted({*enrolled}.difference(roster)))  # Most nodes have the same roster.
    for name in enrolled:
        roster = state.enrolments[name].roster
        if roster is not None and roster != enrolled:
            for missing in lacking(roster):
                if missing != name:
                    unaware.setdefault(missing, []).append(name)
    return unaware


def is_written_down(directive: Directive, node: str) -> bool:
    return node in directive.roster and node not in directive.newcomers


def no_longer_than_allowed(wanted: Terms, current: Terms | None, directive: Directive, node: str) -> Terms:
    """Returns the terms that the node may take.

    A newcomer keeps its current `lock_timeout` and `stop_grace` if the wanted ones would make its promise longer than
    it is, and longer than the other hosts would wait for it.
    """
    if current is None or is_written_down(directive, node):
        return wanted
    kept = replace(wanted, lock_timeout=current.lock_timeout, stop_grace=current.stop_grace)
    return wanted if armed_promise(wanted) <= max(armed_promise(kept), directive.newcomers.get(node, 0.0)) else kept
