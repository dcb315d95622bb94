"""A store that is new, restored or wiped begins a generation. Nothing starts until its nodes are accounted for."""

from msgspec.structs import replace

from hacore.cluster import roster
from hacore.records.events import Level
from hacore.records.locks import Ending, Terms
from hacrm.decide.draft import Draft
from hacrm.decide.facts import Facts

IDS_PER_SECOND = 1000  # A cluster uses fewer than this on average, and a token still fits 63 bits.


def enter_generation(draft: Draft, facts: Facts) -> bool:
    """Returns whether the store is new, or was restored or wiped, since the last decision."""
    state, identity = draft.state, draft.state.identity
    if identity is None or identity.generation == draft.manager_state.generation:
        return False
    awaited = tuple(sorted({*identity.awaited, *(state.enrolments if identity.number > 1 else ())}))
    # Ids that the store has forgotten must not be used again, and tokens must go on growing.
    ids = (order.id for orders in state.orders.values() for order in orders.values())
    serial = max(draft.manager_state.serial, int(facts.wall * IDS_PER_SECOND), *ids)
    draft.manager_state = replace(
        draft.manager_state,
        generation=identity.generation,
        began=draft.now,
        awaited=awaited,
        accounted=(),
        serial=serial,
        founding=not state.nodes and (identity.number == 1 or not awaited),
    )
    if identity.number > 1:
        longest = max([usual_promise(draft), *(lock.terms.promise or 0.0 for lock in state.locks.values())])
        draft.manager_state = replace(draft.manager_state, strangers_until=draft.now + longest)
    if awaited:
        text = f"{roster.why_gathering(state)}; nothing starts until these have probed or are off: {', '.join(awaited)}"
        draft.tell("generation", text, Level.WARNING if identity.number > 1 else Level.INFO)
    return True


def usual_promise(draft: Draft) -> float:
    """Returns the longest promise that a node makes under the config, with the usual watchdog or with any node's."""
    settings, watchdogs = draft.settings, {None, *(lock.terms.watchdog for lock in draft.state.locks.values())}
    return max(roster.armed_promise(Terms(0, settings.lock_timeout, settings.stop_grace, each)) for each in watchdogs)


def is_gathering(draft: Draft) -> bool:
    return draft.state.identity is None or roster.is_gathering(draft.state.identity, draft.manager_state)


def review_gathering(draft: Draft) -> None:
    """Each host that comes back adds what it remembers to the identity. That counts until the wait is over."""
    identity, manager_state = draft.state.identity, draft.manager_state
    if identity is None or not is_gathering(draft):
        return
    known = {*manager_state.awaited, *manager_state.accounted}
    if added := sorted({*identity.awaited} - known):
        text = f"a host remembers more nodes; nothing starts until these have probed or are off: {', '.join(added)}"
        draft.tell("generation", text, Level.WARNING)
    awaited = {name for name in (*manager_state.awaited, *added) if not _accounted_for(draft, name)}
    until = max(
        manager_state.strangers_until or 0.0,
        0.0 if manager_state.began is None else manager_state.began + identity.promise,
    )
    draft.manager_state = replace(
        manager_state,
        awaited=tuple(sorted(awaited)),
        accounted=tuple(sorted({*known, *added} - awaited)),
        strangers_until=until if draft.now < until else None,
    )


def _accounted_for(draft: Draft, name: str) -> bool:
    lock = draft.state.locks.get(name)
    if lock is None or lock.generation != draft.manager_state.generation:
        return False
    return lock.ended in (Ending.FENCED, Ending.CONFIRMED) or draft.finished_round(name) is not None
