"""From a resource's target, and its copies, to orders."""

from collections.abc import Collection, Container
from dataclasses import dataclass

from msgspec.structs import replace

from hacore.config.model import Resource, Wanted
from hacore.records.events import Level
from hacore.records.orders import Action, Restart, Status
from hacrm.decide import dependencies, migration, newcomers, targets
from hacrm.decide.claims import Claims
from hacrm.decide.cluster import holding_back
from hacrm.decide.draft import RUNS, Copy, Draft
from hacrm.decide.halts import migrating_partner, moves_live
from hacrm.decide.nodes import watchdog_problem
from hacrm.decide.probes import is_probed


@dataclass(frozen=True)
class Traffic:
    """What other resources are doing."""

    claims: Claims
    migrating: Collection[str]
    planned: Container[str]  # those whose steps have not begun


def adopt_found(draft: Draft, resource: Resource) -> None:
    """What already runs is adopted where it is."""
    name, record = resource.name, draft.record(resource.name)
    if draft.copy(name, Action.WATCH) is None or draft.main(name) or migration.is_migrating(draft, name):
        return
    if draft.directive.disarmed or not _may_keep(draft, resource):
        return
    found = [copy for copy in draft.copies(name) if _is_keepable(draft, resource, copy)]
    ready = [copy for copy in found if draft.state.locks[copy.node].terms.promise is not None]
    ready = [copy for copy in ready if not newcomers.outlasts_the_wait(draft, copy.node)]
    if ready:
        node = min(ready, key=lambda copy: copy.node != record.last).node
        draft.issue(node, Action.ADOPT, resource)
        targets.aim(draft, name, node, "it was found running there")


def give_orders(draft: Draft, name: str, traffic: Traffic) -> str:
    """Returns what holds the next order back, if anything does."""
    if migration.is_migrating(draft, name):
        migration.advance(draft, name)
        return ""
    if draft.wanted(name) is Wanted.IGNORED:
        _let_go(draft, name)
        return ""
    if draft.directive.disarmed:
        return ""
    _stop_strays(draft, name)
    main, resource, record = draft.main(name), draft.resource(name), draft.record(name)
    if main is not None and record.halt:
        return _stop(draft, name, main)
    if resource is None:
        return ""
    if main is not None:
        _refresh(draft, resource, main)
        if record.target in (None, main.node) or not draft.reachable(main):
            return ""
        if not moves_live(draft, resource):
            return f"it follows to {record.target} once {migrating_partner(draft, name) or 'its unit'} has migrated"
        return migration.begin(draft, resource, main, record.target or main.node, traffic.migrating)
    return "" if record.target is None or draft.orders(name) else _start(draft, resource, record.target, traffic)


def _start(draft: Draft, resource: Resource, node: str, traffic: Traffic) -> str:
    """Only when no node has an order for it: every earlier copy is confirmed stopped, or its epoch has ended."""
    if rival := traffic.claims.rival_of(draft, resource):
        return f"{rival.name} has to stop first: {rival.why}"
    if not is_probed(draft, resource):
        return ""
    if waits := holding_back(draft) or dependencies.start_waits_for(draft, resource, traffic.planned):
        return waits
    draft.issue(node, Action.START, resource, restart=_restart_of(draft, resource))
    return ""


def _stop(draft: Draft, name: str, main: Copy) -> str:
    if follower := dependencies.stop_waits_for(draft, name):
        return f"{follower} has to stop first"
    draft.issue(main.node, Action.STOP, main.order.resource)
    if (record := draft.record(name)).target == main.node:
        draft.update(name, why=f"it was stopped because {record.halt}")
    return ""


def _refresh(draft: Draft, resource: Resource, main: Copy) -> None:
    """A change of policy restarts nothing."""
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


def _let_go(draft: Draft, name: str) -> None:
    """Not on a newcomer: a wiped store could forget that node, and no promise would end the copy."""
    for copy in draft.copies(name):
        if copy.action is not Action.WATCH and copy.node not in draft.directive.newcomers:
            draft.issue(copy.node, Action.WATCH, copy.order.resource)
        elif copy.action in RUNS and copy.order.restart is not Restart.NEVER:
            # Whoever stops it by hand may start it elsewhere.
            draft.set_order(copy.node, replace(copy.order, restart=Restart.NEVER))


def _stop_strays(draft: Draft, name: str) -> None:
    resource, record, main = draft.resource(name), draft.record(name), draft.main(name)
    for copy in draft.copies(name):
        if copy.action is not Action.WATCH or copy.status not in (Status.RUNNING, Status.FAILED):
            continue
        spare = main is None or bool(record.halt)  # it may be the one to keep
        if resource is not None and spare and _may_keep(draft, resource) and _is_keepable(draft, resource, copy):
            continue
        if draft.reachable(copy):
            draft.issue(copy.node, Action.STOP, copy.order.resource)
            draft.tell("stray", _why_stray(name, copy, main), Level.WARNING, node=copy.node, resource=name)


def _why_stray(name: str, copy: Copy, main: Copy | None) -> str:
    if copy.status is Status.FAILED:
        return f"the remains of {name} were found on {copy.node}, and are cleaned up: {copy.detail}"
    where = f"it belongs on {main.node}" if main else "it should not run there"
    return f"a copy of {name} that the cluster did not start was found on {copy.node}, and is stopped: {where}"


def _may_keep(draft: Draft, resource: Resource) -> bool:
    return draft.wanted(resource.name) is Wanted.STARTED and not draft.record(resource.name).given_up


def _is_keepable(draft: Draft, resource: Resource, copy: Copy) -> bool:
    if copy.action is not Action.WATCH or copy.status is not Status.RUNNING or not draft.reachable(copy):
        return False
    return copy.order.resource.run == resource.run and not watchdog_problem(draft, copy.node)
