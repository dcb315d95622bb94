"""Taking nodes and resources out of the cluster. Force takes effect at once, but never counts as a fence."""

from hacore.cluster.managers import may_manage
from hacore.config.replicas import role_name
from hacore.records import keys
from hacore.records.events import Level
from hacore.records.nodes import Removal, Removed
from hacore.records.orders import Action
from hacore.records.requests import Answer, Forget, RemoveNode
from hacrm.decide.draft import Draft
from hacrm.decide.node.transitions import removal_begun, removal_done
from hacrm.decide.planning.planner import Planner
from hacrm.decide.requests.refusal import RequestRefused
from hacrm.decide.requests.relocation import require_room
from hacrm.decide.resource.transitions.election import node_removed
from hacrm.decide.resource.transitions.lifetime import removed_by_force


def remove_node(draft: Draft, planner: Planner, command: RemoveNode) -> Answer:
    name, owned = command.node, draft.owned_by(command.node)
    if draft.node(name).removal is Removal.DONE:
        return Answer(True, f"{name} has been removed already")
    if command.force:
        _strike_off(draft, name)
        return Answer(True, f"{name} is removed by force", owned)
    by_force = (
        f"`hactl node remove {name} --force`, which keeps its resources from starting until it is known to be off"
    )
    if (owned or draft.live_lock(name)) and not draft.responsive(name):
        raise RequestRefused(f"{name} cannot be drained: {draft.node(name).reason}. Wait for that, or use {by_force}")
    if name in draft.manager_state.awaited:
        raise RequestRefused(
            f"{name} has not reported since the store was restored or wiped. "
            f"If it is off, run `hactl node confirm-off {name}` first; or use {by_force}"
        )
    if not any(_can_manage(draft, other) for other in draft.state.candidates if other != name):
        raise RequestRefused(f"no other host runs a manager that could take over from {name}. Start hacrm on one first")
    if ignored := [each for each in owned if draft.orders(each)[name].action is Action.WATCH]:
        raise RequestRefused(
            f"{', '.join(ignored)} is ignored and runs on {name}; stop it, `hactl start` it, or use {by_force}"
        )
    if owned:
        require_room(draft, planner, name, "have them stopped")
    draft.change_node(name, removal_begun)
    return Answer(True, f"{name} is to be drained and removed", owned)


def _can_manage(draft: Draft, name: str) -> bool:
    leader = draft.state.leader
    up = draft.responsive(name) or (leader is not None and leader.node == name)
    return up and not draft.node(name).removal and may_manage(draft.state, name)


def forget(draft: Draft, command: Forget) -> Answer:
    name = command.resource
    resource = draft.resource(name)
    if resource is not None and not resource.is_leaving:
        raise RequestRefused(f"{name} is still in the config; take it out and run `hactl apply --force` first")
    draft.change_lifetime(name, removed_by_force)
    if (stuck := draft.stuck(name)) is not None and stuck.action is Action.STOP:
        draft.issue(stuck.node, Action.STOP, stuck.order.resource, reason=stuck.order.reason)
    return Answer(True, f"{name} is forgotten; nothing with its name, address, unit or domain starts until it is gone")


def review_removals(draft: Draft) -> None:
    """A removed node's record is its tombstone. It keeps the lock, and so the name, until nothing can be left there."""
    for name, record in sorted(draft.state.nodes.items()):
        if record.removal is Removal.DONE:
            for role in filter(draft.resource, map(role_name, draft.catalog.replicas)):
                draft.change_election(role, node_removed, name)
        if record.removal is None or draft.owned_by(name):
            continue
        lock = draft.state.locks.get(name)
        if draft.node(name).removal is Removal.DRAINING:
            _strike_off(draft, name)
        elif record.removal is Removal.DONE and (lock is None or (lock.ended and lock.fence_mark is None)):
            _sweep(draft, name)


def _strike_off(draft: Draft, name: str) -> None:
    draft.change_node(name, removal_done)
    draft.other_records[keys.ENROLMENTS + name] = None
    if draft.state.identity is not None and draft.state.identity.number > 1:
        draft.other_records[keys.REMOVED + name] = Removed()
    draft.tell("node-removed", f"{name} is no longer part of the cluster", Level.WARNING, node=name)


def _sweep(draft: Draft, name: str) -> None:
    damaged = any(key == keys.LOCKS + name or key.startswith(f"{keys.ORDERS}{name}/") for key in draft.state.damaged)
    # Withdrawals may take several commits, and nothing would free an order that outlived the lock.
    owning = any(name in orders for orders in draft.state.orders.values())
    if damaged or owning or name in draft.ended_locks or name in draft.manager_state.awaited:
        return
    for resource, reports in sorted(draft.state.reports.items()):
        if name in reports:
            draft.other_records[f"{keys.REPORTS}{name}/{resource}"] = None
    for prefix in (
        keys.PROBE_ROUNDS,
        keys.USAGE,
        keys.SIZES,
        keys.BOOT_ATTRIBUTES,
        keys.NODE_ATTRIBUTES,
        keys.RETURNS,
        keys.CLONES,
        keys.CANDIDATES,
        keys.ENROLMENTS,
        keys.LOCKS,
        keys.NODES,
    ):
        draft.other_records[prefix + name] = None
    draft.changed_nodes.pop(name, None)
    draft.tell("node-removed", f"nothing of the cluster's is left on {name}, and its name is free", node=name)
