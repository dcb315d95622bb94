"""Works out whether each node is online, silent or offline, from its lock and its heartbeats."""

from msgspec.structs import replace

from hacore.records import keys
from hacore.records.events import Level
from hacore.records.locks import Ending, Leaving, Lock
from hacore.records.nodes import NodeState
from hacore.records.orders import Action
from hacrm.decide.draft import Draft
from hacrm.decide.facts import Facts
from hacrm.decide.node.transitions import (
    clone_not_seen,
    clone_seen,
    fence_device_used,
    fence_request_over,
    fence_requested,
    reset_told,
    state_seen,
)

ENDINGS = {
    Ending.EXPIRED: "it went silent, and its promise has run out",
    Ending.FENCED: "its fence device confirmed that the power was off",
    Ending.CONFIRMED: "an operator confirmed that it is off",
}
DEPARTURES = {
    None: "it lost its lock, and stopped everything",
    Leaving.STOP: "halrm was stopped",
    Leaving.SHUTDOWN: "it was shut down",
    Leaving.REBOOT: "it is rebooting",
}


def review_node(draft: Draft, name: str, facts: Facts) -> None:
    before, lock = draft.node(name), draft.live_lock(name)
    state, reason = _state_of(draft, name, silent=name in facts.silent)
    alive = state in (NodeState.ONLINE, NodeState.MAINTENANCE)
    epoch = lock.epoch if lock is not None and alive else before.epoch
    draft.change_node(name, state_seen, state, reason, epoch)
    if state is not before.state or epoch != before.epoch:
        ended = draft.state.locks[name].ended if name in draft.state.locks else None
        kind = "fence" if ended in ENDINGS else f"node-{state}"
        level = Level.INFO if alive or ended is Ending.RELEASED else Level.WARNING
        draft.tell(kind, f"{name} is {_in_words(state)}{reason and ': '}{reason}", level, node=name)
    _tell_reset(draft, name)
    _review_clone(draft, name)
    _review_fence(draft, name, facts)
    if lock is None or state is not NodeState.UNKNOWN or lock.terms.promise is not None:
        return
    if lock.terms.by_fence and (name not in facts.lapsed or _is_to_be_fenced(draft, name)):
        return
    if _frees_nothing(draft, name):
        draft.ended_locks[name] = replace(lock, ended=Ending.EXPIRED)


def _in_words(state: NodeState) -> str:
    return {NodeState.MAINTENANCE: "in maintenance", NodeState.UNKNOWN: "silent"}.get(state, state)


def _state_of(draft: Draft, name: str, *, silent: bool) -> tuple[NodeState, str]:
    lock = draft.state.locks.get(name)
    if keys.LOCKS + name in draft.state.damaged:
        return NodeState.UNKNOWN, f"its lock is damaged; stop halrm there, then run `hactl node confirm-off {name}`"
    if lock is None:
        return NodeState.OFFLINE, "it holds no lock"
    if lock.ended is Ending.EXPIRED and lock.terms.promise is None:
        return NodeState.OFFLINE, "it went silent, and owned nothing"
    if lock.ended is Ending.REBOOTED:
        return NodeState.OFFLINE, "it has booted again"
    if lock.ended is not None:
        return NodeState.OFFLINE, ENDINGS.get(lock.ended) or DEPARTURES[lock.leaving]
    if silent or lock.fence_mark is not None or lock.generation != draft.manager_state.generation:
        return NodeState.UNKNOWN, _awaited(draft, name, lock)
    state = NodeState.MAINTENANCE if draft.node(name).maintenance else NodeState.ONLINE
    if lock.leaving:
        return state, f"it is leaving ({lock.leaving})"
    if problem := watchdog_problem(draft, name):
        return state, f"it takes no resources: {problem}"
    return state, f"end it with `hactl node maintenance {name} off`" if state is NodeState.MAINTENANCE else ""


def _awaited(draft: Draft, name: str, lock: Lock) -> str:
    by_hand = f"once you are sure that it is off, run `hactl node confirm-off {name}`"
    if lock.terms.by_fence:
        return f"waiting for it to come back or be fenced; {by_hand}"
    if lock.terms.promise is None:
        return f"it made no promise, so time frees nothing; {by_hand}"
    listed = lock.terms.grantors
    if listed and not any(_may_be_up(draft, manager) for manager in listed):
        managers = f"the managers on {', '.join(listed)}"
        if (limit := lock.terms.limit) is None:
            return f"only {managers} may end its epoch, and they are gone; {by_hand}"
        longer = f"the wait is {limit:g}s longer than its promise"
        return f"{managers} are gone, and may be granting it time, so {longer}; {by_hand}"
    promise = f"its promise, {lock.terms.promise:.1f}s after its last heartbeat"
    return f"waiting for its fence, or for {promise}" if lock.fence_mark is not None else f"waiting for {promise}"


def _may_be_up(draft: Draft, node: str) -> bool:
    leader = draft.state.leader
    return (leader is not None and leader.node == node) or (node in draft.state.candidates and draft.responsive(node))


def watchdog_problem(draft: Draft, name: str) -> str:
    """Returns why a node with a lock makes no promise, unless that is because the cluster is disarmed."""
    lock, enrolment = draft.live_lock(name), draft.state.enrolments.get(name)
    return enrolment.watchdog_problem if lock and enrolment and lock.terms.promise is None else ""


def _frees_nothing(draft: Draft, name: str) -> bool:
    if any(key.startswith(f"{keys.ORDERS}{name}/") for key in draft.state.damaged):
        return False
    return all(orders[name].unprotected for orders in draft.state.orders.values() if name in orders)


def _is_to_be_fenced(draft: Draft, name: str) -> bool:
    """No node is fenced once its epoch has ended, and only a fence may settle a migration to it."""
    orders = (each[name] for each in draft.state.orders.values() if name in each)
    return any(order.action is not Action.WATCH and order.resource.exclusive for order in orders)


def _tell_reset(draft: Draft, name: str) -> None:
    enrolment = draft.state.enrolments.get(name)
    if enrolment is not None and enrolment.last_reset and enrolment.boot != draft.node(name).told_boot:
        draft.change_node(name, reset_told, enrolment.boot)
        draft.tell("reset", f"{name} was reset: {enrolment.last_reset}", Level.WARNING, node=name)


def _review_clone(draft: Draft, name: str) -> None:
    if (clone := draft.state.clones.get(name)) is not None:
        mac = f", with MAC address {clone.mac}" if clone.mac else ""
        text = f"a clone of {name} is running{mac}; it starts nothing. Switch it off, or give it another name"
        if not draft.node(name).clone:
            draft.tell("clone", text, Level.WARNING, node=name)
        draft.change_node(name, clone_seen, text, draft.now)
        draft.other_records[keys.CLONES + name] = None
    elif draft.node(name).clone:
        draft.change_node(name, clone_not_seen, draft.now)


def _review_fence(draft: Draft, name: str, facts: Facts) -> None:
    record, lock, entry = draft.node(name), draft.state.locks.get(name), draft.state.config.nodes.get(name)
    problem = facts.fence_problems.get(name, record.fence_problem) if entry and entry.fence else ""
    if problem != record.fence_problem:
        draft.change_node(name, fence_device_used, problem)
        if problem:
            draft.tell("fence-device", f"the fence device of {name} has failed: {problem}", Level.ERROR, node=name)
    tried = facts.fence_attempts.get(name, 0) >= record.fence_since
    if record.fence is not None and (tried or lock is None or lock.epoch != record.fence):
        draft.change_node(name, fence_request_over)


def ask_for_fence(draft: Draft, name: str, epoch: str, level: int | None = None) -> None:
    draft.change_node(name, fence_requested, epoch, draft.manager_state.step + 1, level)
