"""Keeps a resource's target true to what has happened to it and to its node. The planner chooses new targets."""

from collections.abc import Mapping

from hacore.config.model import ShutdownPolicy, Wanted
from hacore.config.replicas import node_of_replica
from hacore.records.locks import Ending, Lock
from hacore.records.orders import Action, Status
from hacore.records.resources import Held
from hacrm.decide.draft import RUNS, Draft
from hacrm.decide.planning.node_infos import policy_for
from hacrm.decide.resource.dependencies import unit_of
from hacrm.decide.resource.transitions.failures import node_changed
from hacrm.decide.resource.transitions.placement import (
    arrived,
    drained_from,
    hold_begun,
    hold_ended,
    home_forgotten,
    move_called_off,
    no_longer_wanted,
    node_was_lost,
    target_set,
)
from hacrm.placement.model import Access, NodeInfo


def review_target(draft: Draft, name: str, nodes: Mapping[str, NodeInfo]) -> None:
    _review_node(draft, name, nodes)
    if draft.placement(name).home is not None and not _returns(draft, name):
        draft.change_placement(name, home_forgotten)


def _returns(draft: Draft, name: str) -> bool:
    """A unit moves as one, so no member returns unless all may."""
    return draft.first(draft.catalog.layers.unit(name), _stays_away) is None


def _stays_away(draft: Draft, name: str) -> bool:
    return (resource := draft.resource(name)) is not None and not resource.return_after_maintenance


def _review_node(draft: Draft, name: str, nodes: Mapping[str, NodeInfo]) -> None:
    if (wanted := draft.wanted(name)) is not Wanted.STARTED:
        # After `cluster stop` it still returns to the node that it was drained from.
        keeps_home = draft.own_wanted(name) is Wanted.STARTED
        draft.change_placement(name, no_longer_wanted, f"it is to be {wanted}", keeps_home=keeps_home)
        return
    if (held := draft.placement(name).held) is not None:
        _review_hold(draft, name, held, nodes.get(held.node))
    main = draft.main(name)
    if main is not None and (lock := draft.live_lock(main.node)) is not None and lock.leaving:
        _apply_shutdown_policy(draft, name, main.node, lock)
    if (target := draft.placement(name).target) is None:
        return
    order = draft.orders(name).get(target)
    present = order is not None and order.action in (*RUNS, Action.RECEIVE)
    if not present and not (target in nodes and _takes(draft, nodes[target], name)):
        call_off(draft, name, f"{target} {nodes[target].why if target in nodes else 'is gone'}")
    elif main is not None and main.node == target and main.status is Status.RUNNING:
        draft.change_placement(name, arrived, target)


def _takes(draft: Draft, node: NodeInfo, name: str) -> bool:
    """A draining node takes a role that has nowhere else to go, and what runs beside something that stays there."""
    if node.takes(exclusive=draft.catalog.resources[name].exclusive):
        return True
    anchors = (each for member in unit_of(draft, name) for each in draft.catalog.resources[member].beside)
    stays = draft.election(name).pinned or any(draft.placement(each).target == node.name for each in anchors)
    return stays and node.can_still_run


def call_off(draft: Draft, name: str, why: str) -> None:
    """Gives up the target. What still runs stays where it is."""
    main = draft.main(name)
    draft.change_placement(name, move_called_off, None if main is None else main.node, why)


def lose_node(draft: Draft, name: str, node: str, lock: Lock | None) -> None:
    """The epoch under which the resource ran has ended. `lock` is None if the node has a newer one already."""
    if draft.placement(name).target != node:
        return
    call_off(draft, name, f"{node} is offline")
    if lock is not None and lock.leaving and lock.ended is Ending.RELEASED:
        _apply_shutdown_policy(draft, name, node, lock)
        if policy_for(draft, lock) is ShutdownPolicy.MIGRATE:
            draft.change_placement(name, drained_from, node)
    else:
        draft.change_placement(name, node_was_lost)
        draft.change_failures(name, node_changed)


def _apply_shutdown_policy(draft: Draft, name: str, node: str, lock: Lock) -> None:
    """Under `migrate` the planner drains the node. A replica stops under any policy, once its followers have left."""
    policy, placement = policy_for(draft, lock), draft.placement(name)
    if policy is ShutdownPolicy.MIGRATE or placement.target not in (node, None) or placement.held:
        return
    if node_of_replica(name):
        return
    draft.change_placement(name, target_set, None, f"{node} is shutting down")
    if policy is ShutdownPolicy.FREEZE:
        for_ever = draft.settings.shutdown_policy is ShutdownPolicy.FREEZE
        draft.change_placement(name, hold_begun, node, None if for_ever else draft.now + draft.settings.reboot_wait)


def _review_hold(draft: Draft, name: str, held: Held, node: NodeInfo | None) -> None:
    lock = draft.state.locks.get(held.node)
    if lock is None or node is None or lock.ended in (Ending.FENCED, Ending.CONFIRMED):
        draft.change_placement(name, hold_ended)
    elif node.access is Access.OPEN:
        draft.change_placement(name, target_set, held.node, f"{held.node} is back")
    elif node.access is Access.DRAINING and not lock.leaving:
        draft.change_placement(name, hold_ended, home=held.node)
    elif _is_left_behind(draft, name, held.node):
        draft.change_placement(name, hold_ended)
    elif held.until is not None and draft.now >= held.until:
        draft.change_placement(name, hold_ended)
        draft.change_placement(name, node_was_lost)


def _is_left_behind(draft: Draft, name: str, node: str) -> bool:
    """Whether what it runs beside runs on another node now, so that waiting for this one is pointless."""
    anchors = (each for member in unit_of(draft, name) for each in draft.catalog.resources[member].beside)
    return any(draft.placement(each).target not in (None, node) for each in anchors)
