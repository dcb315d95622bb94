"""From a resource's phase to its next order. Each round takes a resource one order further towards its target."""

from collections.abc import Collection, Container

from msgspec.structs import replace

from hacore.config.model import Resource
from hacore.config.replicas import configured_name, node_of_replica
from hacore.frozen import Frozen
from hacore.records.orders import Action, Restart, Status
from hacrm.decide.cluster.hold import holding_back
from hacrm.decide.draft import RUNS, Copy, Draft
from hacrm.decide.replicas.duties import duty_of, least_position
from hacrm.decide.replicas.notices.gates import Gates, is_notified
from hacrm.decide.replicas.postgres.listing import holds_up_stop
from hacrm.decide.replicas.standings import is_kept_in_maintenance, is_role, sync_of
from hacrm.decide.resource import dependencies, migration
from hacrm.decide.resource.causes import Wait, WaitCause
from hacrm.decide.resource.claims import Claims
from hacrm.decide.resource.found import can_promise, stop_strays
from hacrm.decide.resource.order_reasons import forget_asker, why_stopped, why_there
from hacrm.decide.resource.phase import ResourcePhase, phase_of
from hacrm.decide.resource.probes import is_probed
from hacrm.decide.resource.stops import move_waits_for
from hacrm.decide.resource.transitions.election import poll_ended
from hacrm.decide.resource.transitions.placement import stop_ordered_in_place


class OtherResources(Frozen, frozen=True):
    """What the other resources are doing, as far as it can hold an order back."""

    claims: Claims
    migrating: Collection[str]
    planned: Container[str]  # These have a step in the plan that has not begun.
    gates: Gates


def give_orders(draft: Draft, name: str, others: OtherResources) -> Wait | None:
    """Returns what holds the next order back, if anything does."""
    phase = phase_of(draft, name)
    if phase is ResourcePhase.MIGRATING:
        migration.advance(draft, name)
        return None
    if phase is ResourcePhase.IGNORED:
        _only_watch(draft, name)
        return None
    if draft.directive.disarmed:
        return None
    stray_waits = stop_strays(draft, name, others.gates)
    main, resource, target = draft.main(name), draft.resource(name), draft.placement(name).target
    match phase:
        case ResourcePhase.PLACED if resource and target:
            return _start(draft, resource, target, others)
        case ResourcePhase.STARTING if resource and main and is_role(resource) and _changes_sync(resource, main):
            pass  # Until the term begins, the order has to tell whether the promotion made commits wait.
        case ResourcePhase.STARTING | ResourcePhase.RUNNING if resource and main:
            _update_policy(draft, resource, main)
        case ResourcePhase.MOVE_DUE if resource and main:
            _update_policy(draft, resource, main)
            if wait := move_waits_for(draft, resource, main):
                return wait
            if target is not None and draft.reachable(main):
                return migration.begin(draft, resource, main, target, others.migrating)
        case ResourcePhase.STOP_DUE if main:
            return _stop(draft, name, main, others.gates)
    # In the other phases the resource waits for a node's report, for the planner or for an operator.
    return stray_waits


def _start(draft: Draft, resource: Resource, node: str, others: OtherResources) -> Wait | None:
    """No node has an order for it, so every earlier copy is confirmed stopped, or its epoch has ended."""
    if rival := others.claims.rival_of(draft, resource):
        return Wait(WaitCause.RIVAL, rival.name)
    if not is_probed(draft, resource):
        return None  # The end of its round of probes brings it up again.
    if holding_back(draft):
        return Wait(WaitCause.HELD_BACK)
    if wait := dependencies.start_waits_for(draft, resource, others.planned):
        return wait
    if is_role(resource) and node not in draft.election(resource.name).winners:
        return Wait(WaitCause.ELECTION)
    if node in draft.overdue:
        return Wait(WaitCause.HEARTBEAT, node)  # If the node is dead, an order would bind it there for a whole promise.
    if wait := others.gates.wait_for(resource, Action.START, node):
        return wait
    reason = why_there(draft, resource.name, node)
    forget_asker(draft, resource.name)
    if is_role(resource):
        draft.issue(node, Action.START, resource, at_least=least_position(draft, resource, node), reason=reason)
        draft.change_election(resource.name, poll_ended)
    else:
        restart, duty = _restart_of(draft, resource), duty_of(draft, resource)
        draft.issue(node, Action.START, resource, restart=restart, duty=duty, reason=reason)
    return None


def _stop(draft: Draft, name: str, main: Copy, gates: Gates) -> Wait | None:
    if follower := dependencies.stop_waits_for(draft, name) or holds_up_stop(draft, main):
        _update_lead(draft, main)
        return Wait(WaitCause.FOLLOWER_STOPS, follower)
    if wait := gates.wait_for(main.order.resource, Action.STOP, main.node):
        return wait
    # A role may yet report that it has led, and the next election then needs the position at which it was elected.
    reason = why_stopped(draft, name, main)
    draft.issue(main.node, Action.STOP, main.order.resource, at_least=main.order.at_least, reason=reason)
    if draft.record(name).lifetime.restart != main.order.id:
        forget_asker(draft, name)
    if draft.placement(name).target == main.node:
        draft.change_placement(name, stop_ordered_in_place, draft.record(name).stop.reason)
    return None


def _update_lead(draft: Draft, main: Copy) -> None:
    """PostgreSQL's primary takes commits while its stop waits, so it still gets each new list of standbys."""
    old = main.order.duty
    new = duty_of(draft, main.order.resource) if old and old.lead else None
    if old and new and new.lead and new.term == old.term and new.lead != old.lead:
        draft.set_order(main.node, replace(main.order, duty=replace(old, lead=new.lead)))


def _changes_sync(role: Resource, main: Copy) -> bool:
    return sync_of(role) is not sync_of(main.order.resource)


def _update_policy(draft: Draft, resource: Resource, main: Copy) -> None:
    """The order keeps its id, so a change of policy restarts nothing."""
    order, restart, duty = main.order, _restart_of(draft, resource), duty_of(draft, resource)
    if resource.run != order.resource.run:  # The edit waits, and the new health check may not suit the old copy.
        order = order if len(draft.orders(resource.name)) == 1 else replace(order, restart=Restart.NEVER)
        duty = duty if order.resource.primary else None
    elif resource.exclusive == order.resource.exclusive:
        order = replace(order, resource=draft.storable(resource) or order.resource, restart=restart)
    elif main.status is Status.RUNNING and (not resource.exclusive or can_promise(draft, main.node)):
        # The node has to say anew whether its promise covers the copy, so this takes a new id.
        draft.issue(main.node, Action.ADOPT, resource, unprotected=True, restart=restart, duty=duty)
        return
    if (order := replace(order, duty=duty)) != main.order:
        draft.set_order(main.node, order)


def _restart_of(draft: Draft, resource: Resource) -> Restart:
    """A role is never restarted by its node, since there is no way past the election."""
    name = resource.name
    if len(draft.orders(name)) > 1 or not is_probed(draft, resource) or is_role(resource):
        return Restart.NEVER
    if is_kept_in_maintenance(draft, name):
        return Restart.FREELY  # It alone may have the data.
    followers = (draft.catalog.resources[each] for each in draft.catalog.followers.get(name, ()))
    names = {name, configured_name(name)} if node_of_replica(name) else {name}
    needed = any(not names.isdisjoint(each.requires + each.beside) for each in followers)
    return Restart.IN_OUTAGE if needed or is_notified(draft, resource) else Restart.FREELY


def _only_watch(draft: Draft, name: str) -> None:
    """A newcomer keeps its order: a wiped store could forget that node, and then only its promise ends the copy."""
    for copy in draft.copies(name):
        if copy.action is not Action.WATCH and copy.node not in draft.directive.newcomers:
            draft.issue(copy.node, Action.WATCH, copy.order.resource)
        elif copy.action in RUNS and copy.order.restart is not Restart.NEVER:
            # Whoever stops it by hand may start it elsewhere.
            draft.set_order(copy.node, replace(copy.order, restart=Restart.NEVER))
