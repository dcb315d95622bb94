"""What concerns the cluster as a whole: generations, cold starts and the directive."""

from msgspec.structs import replace

from hacore.config.model import Config, NodeEntry
from hacore.config.node import WatchdogConfig
from hacore.config.selectors import matches
from hacore.records.events import Level
from hacore.records.locks import Ending, Terms
from hacrm.decide.draft import Draft
from hacrm.decide.facts import Facts
from hacrm.decide.nodes import watchdog_problem

IDS_PER_SECOND = 1000  # more than a cluster uses in the mean, and a token still fits 63 bits


def may_manage(config: Config, node: str) -> bool:
    selectors = config.cluster.managers
    return not selectors or matches(selectors, config.nodes.get(node, NodeEntry()).labels)


def enter_generation(draft: Draft, facts: Facts) -> bool:
    """True if the store is new, or was restored or wiped, since the last decision."""
    state, identity = draft.state, draft.state.identity
    if identity is None or identity.generation == draft.ledger.generation:
        return False
    awaited = tuple(sorted({*identity.awaited, *state.enrolments})) if identity.number > 1 else ()
    # Ids that the store has forgotten must not be used again, and tokens must go on growing.
    ids = (order.id for orders in state.orders.values() for order in orders.values())
    serial = max(draft.ledger.serial, int(facts.wall * IDS_PER_SECOND), *ids)
    founding = not state.nodes and not awaited
    draft.ledger = replace(
        draft.ledger, generation=identity.generation, awaited=awaited, serial=serial, founding=founding
    )
    if identity.number > 1:
        draft.ledger = replace(draft.ledger, strangers_until=draft.now + _longest_promise(draft))
    if awaited:
        text = (
            f"the store was restored or wiped; nothing starts until these have probed or are off: {', '.join(awaited)}"
        )
        draft.tell("generation", text, Level.WARNING)
    return True


def _longest_promise(draft: Draft) -> float:
    """Of a node that neither the store nor the host that noticed has heard of. It can only be told by the others'."""
    usual = Terms(0, draft.settings.lock_timeout, draft.settings.stop_grace, WatchdogConfig().timeout)
    return max(terms.promise or 0.0 for terms in (usual, *(lock.terms for lock in draft.state.locks.values())))


def review_cluster(draft: Draft) -> None:
    """After the nodes have been reviewed."""
    names = draft.node_names()
    awaited = tuple(name for name in draft.ledger.awaited if not _accounted_for(draft, name))
    draft.ledger = replace(draft.ledger, awaited=awaited)
    if _is_cold(draft, names):
        wait_for_nodes(draft)
    until = draft.ledger.join_until
    if until is not None and (draft.now >= until or _all_here(draft, names)):
        draft.ledger = replace(draft.ledger, join_until=None, founding=False)
    if (until := draft.ledger.strangers_until) is not None and draft.now >= until:
        draft.ledger = replace(draft.ledger, strangers_until=None)
    draft.directive = replace(
        draft.directive,
        managers=_managers(draft),
        cloned=tuple(name for name in names if draft.node(name).clone),
        roster=tuple(sorted(draft.state.enrolments)),
        unaccounted=tuple(sorted({*names, *awaited} - draft.state.enrolments.keys())),
    )


def wait_for_nodes(draft: Draft) -> None:
    draft.ledger = replace(draft.ledger, join_until=draft.now + draft.settings.join_wait)


def holding_back(draft: Draft) -> str:
    """Why nothing may be started or moved for now."""
    if draft.directive.disarmed:
        return "the cluster is disarmed; run `hactl arm`"
    if draft.ledger.awaited:
        return (
            f"the store was restored or wiped; waiting until {', '.join(draft.ledger.awaited)} has probed, "
            "or `hactl node confirm-off` says that it is off"
        )
    if draft.ledger.strangers_until is not None:
        return "the store was restored or wiped; waiting out the promise of any node that it has forgotten"
    if draft.ledger.join_until is not None or draft.ledger.founding:
        return "waiting for the other nodes to join"
    return ""


def _accounted_for(draft: Draft, name: str) -> bool:
    lock = draft.state.locks.get(name)
    if lock is None or lock.generation != draft.ledger.generation:
        return False
    return lock.ended in (Ending.FENCED, Ending.CONFIRMED) or draft.surveyed_round(name) is not None


def _is_cold(draft: Draft, names: list[str]) -> bool:
    """Some node is up, and none that is has been up all along."""
    up = [name for name in names if draft.responsive(name)]
    earlier = draft.state.nodes
    return bool(up) and not any(name in earlier and earlier[name].epoch == draft.node(name).epoch for name in up)


def _all_here(draft: Draft, names: list[str]) -> bool:
    def here(name: str) -> bool:
        lock = draft.live_lock(name)
        if lock is None or not draft.responsive(name) or draft.surveyed_round(name) is None:
            return False
        return lock.terms.promise is not None or bool(watchdog_problem(draft, name))

    return not draft.ledger.founding and all(here(name) for name in names if not draft.node(name).removal)


def _managers(draft: Draft) -> dict[str, str]:
    """Those who are asked for time in an outage. They must all answer, so the dead are left out."""
    state = draft.state
    able = {name: each.address for name, each in sorted(state.candidates.items()) if may_manage(state.config, name)}
    leader = state.leader.node if state.leader else None
    live = {name: address for name, address in able.items() if address and (name == leader or draft.live_lock(name))}
    # A list of one would leave nobody to end that manager's own node's epoch.
    alone = not draft.ledger.founding and sum(may_manage(state.config, name) for name in draft.node_names()) <= 1
    return live if len(live) > 1 or alone else {}
