"""Keeps a resource's target true to what has happened to it and to its node."""

from collections.abc import Mapping

from hacore.config.model import ShutdownPolicy, Wanted
from hacore.records.locks import Ending, Lock
from hacore.records.orders import Action, Status
from hacore.records.resources import Held
from hacrm.decide.draft import RUNS, Draft
from hacrm.decide.planning.node_infos import policy_for
from hacrm.placement.model import Access, NodeInfo


def review_target(draft: Draft, name: str, node_infos: Mapping[str, NodeInfo]) -> None:
    record = draft.record(name)
    if draft.wanted(name) is not Wanted.STARTED:
        _stand_down(draft, name)
        return
    if record.held is not None:
        _review_hold(draft, name, record.held, node_infos)
    main = draft.main(name)
    if main is not None and (lock := draft.live_lock(main.node)) is not None and lock.leaving:
        _leave(draft, name, main.node, lock)
    target = draft.record(name).target
    if target is None:
        return
    order = draft.orders(name).get(target)
    present = order is not None and order.action in (*RUNS, Action.RECEIVE)
    if not present and (target not in node_infos or node_infos[target].access is not Access.OPEN):
        call_off(draft, name, f"{target} {node_infos[target].why if target in node_infos else 'is gone'}")
    elif main is not None and main.node == target and main.status is Status.RUNNING:
        _arrive(draft, name, target)


def aim(draft: Draft, name: str, node: str | None, why: str) -> None:
    draft.update(name, target=node, why=why, asked=None, offline=False, held=None, displaced=False)


def call_off(draft: Draft, name: str, why: str) -> None:
    """Give up the target. What still runs stays where it is."""
    main = draft.main(name)
    if draft.record(name).asked is not None:
        draft.update(name, move_failure=why)
    aim(draft, name, None if main is None else main.node, why)


def lose_node(draft: Draft, name: str, node: str, lock: Lock | None) -> None:
    """The epoch under which it ran has ended. `lock` is None if the node has a newer one already."""
    if draft.record(name).target != node:
        return
    call_off(draft, name, f"{node} is offline")
    if lock is not None and lock.leaving and lock.ended is Ending.RELEASED:
        _leave(draft, name, node, lock)
        if policy_for(draft, lock) is ShutdownPolicy.MIGRATE:
            draft.update(name, home=draft.record(name).home or node)
    else:
        draft.update(name, lost=True, restarts=())


def _stand_down(draft: Draft, name: str) -> None:
    record = draft.record(name)
    if record.asked is not None:
        draft.update(name, move_failure=f"it is to be {draft.wanted(name)}")
    aim(draft, name, None, "")
    draft.update(name, lost=False, backoff=None)
    if draft.own_wanted(name) is not Wanted.STARTED:
        draft.update(name, home=None)


def _leave(draft: Draft, name: str, node: str, lock: Lock) -> None:
    policy = policy_for(draft, lock)
    if policy is ShutdownPolicy.MIGRATE or draft.record(name).target not in (node, None) or draft.record(name).held:
        return
    aim(draft, name, None, f"{node} is shutting down")
    if policy is ShutdownPolicy.FREEZE:
        patient = draft.settings.shutdown_policy is ShutdownPolicy.FREEZE
        draft.update(name, held=Held(node, None if patient else draft.now + draft.settings.reboot_wait))


def _review_hold(draft: Draft, name: str, held: Held, node_infos: Mapping[str, NodeInfo]) -> None:
    lock, node_info = draft.state.locks.get(held.node), node_infos.get(held.node)
    if lock is None or node_info is None or lock.ended in (Ending.FENCED, Ending.CONFIRMED):
        aim(draft, name, None, "")
    elif node_info.access is Access.OPEN:
        aim(draft, name, held.node, f"{held.node} is back")
    elif node_info.access is Access.DRAINING and not lock.leaving:
        aim(draft, name, None, "")
        draft.update(name, home=held.node)
    elif held.until is not None and draft.now >= held.until:
        aim(draft, name, None, "")
        draft.update(name, lost=True)


def _arrive(draft: Draft, name: str, node: str) -> None:
    record = draft.record(name)
    if record.last != node:
        draft.update(name, last=node, backoff=None)
    draft.update(name, asked=None, offline=False, lost=False, home=None if record.home == node else record.home)
