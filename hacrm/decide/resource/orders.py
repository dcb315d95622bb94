"""From a resource's phase to its next order. Each round takes a resource one order further towards its target."""

from collections.abc import Collection, Container
from dataclasses import dataclass

from msgspec.structs import replace

from hacore.config.model import Resource
from hacore.records.orders import Action, Restart
from hacrm.decide.cluster.hold import holding_back
from hacrm.decide.draft import RUNS, Copy, Draft
from hacrm.decide.resource import dependencies, migration
from hacrm.decide.resource.causes import Wait, WaitCause
from hacrm.decide.resource.claims import Claims
from hacrm.decide.resource.found import stop_strays
from hacrm.decide.resource.phase import ResourcePhase, phase_of
from hacrm.decide.resource.probes import is_probed
from hacrm.decide.resource.transitions.placement import stop_ordered_in_place


@dataclass(frozen=True)
class OtherResources:
    """What the other resources are doing, as far as it can hold an order back."""

    claims: Claims
    migrating: Collection[str]
    planned: Container[str]  # These have a step in the plan that has not begun.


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
    stop_strays(draft, name)
    main, resource, target = draft.main(name), draft.resource(name), draft.placement(name).target
    match phase:
        case ResourcePhase.PLACED if resource and target:
            return _start(draft, resource, target, others)
        case ResourcePhase.STARTING | ResourcePhase.RUNNING if resource and main:
            _update_policy(draft, resource, main)
        case ResourcePhase.MOVE_DUE if resource and main:
            _update_policy(draft, resource, main)
            if target is not None and draft.reachable(main):
                return migration.begin(draft, resource, main, target, others.migrating)
        case ResourcePhase.STOP_DUE if main:
            return _stop(draft, name, main)
    # In the other phases the resource waits for a node's report, for the planner or for an operator.
    return None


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
    draft.issue(node, Action.START, resource, restart=_restart_of(draft, resource))
    return None


def _stop(draft: Draft, name: str, main: Copy) -> Wait | None:
    if follower := dependencies.stop_waits_for(draft, name):
        return Wait(WaitCause.FOLLOWER_STOPS, follower)
    draft.issue(main.node, Action.STOP, main.order.resource)
    if draft.placement(name).target == main.node:
        draft.change_placement(name, stop_ordered_in_place, draft.record(name).stop.reason)
    return None


def _update_policy(draft: Draft, resource: Resource, main: Copy) -> None:
    """The order keeps its id, so a change of policy restarts nothing."""
    order = replace(
        main.order, resource=draft.storable(resource) or main.order.resource, restart=_restart_of(draft, resource)
    )
    if order != main.order:
        draft.set_order(main.node, order)


def _restart_of(draft: Draft, resource: Resource) -> Restart:
    if len(draft.orders(resource.name)) > 1 or not is_probed(draft, resource):
        return Restart.NEVER
    followers = (draft.catalog.resources[name] for name in draft.catalog.followers.get(resource.name, ()))
    return Restart.IN_OUTAGE if any(resource.name in each.requires for each in followers) else Restart.FREELY


def _only_watch(draft: Draft, name: str) -> None:
    """A newcomer keeps its order: a wiped store could forget that node, and then only its promise ends the copy."""
    for copy in draft.copies(name):
        if copy.action is not Action.WATCH and copy.node not in draft.directive.newcomers:
            draft.issue(copy.node, Action.WATCH, copy.order.resource)
        elif copy.action in RUNS and copy.order.restart is not Restart.NEVER:
            # Whoever stops it by hand may start it elsewhere.
            draft.set_order(copy.node, replace(copy.order, restart=Restart.NEVER))
