"""Copies that a probe found. One is adopted where it runs, and any other is a stray and is stopped."""

from hacore.config.model import Resource, Wanted
from hacore.records.events import Level
from hacore.records.orders import Action, Status
from hacrm.decide.draft import Copy, Draft
from hacrm.decide.node import newcomers
from hacrm.decide.node.states import watchdog_problem
from hacrm.decide.resource.phase import is_migrating
from hacrm.decide.resource.transitions.placement import target_set


def adopt_found(draft: Draft, resource: Resource) -> None:
    name = resource.name
    if draft.copy(name, Action.WATCH) is None or draft.main(name) or is_migrating(draft, name):
        return
    if draft.directive.disarmed or not _should_run(draft, resource):
        return
    found = [copy.node for copy in draft.copies(name) if _is_adoptable(draft, resource, copy)]
    if ready := [node for node in found if draft.has_promised(node) and not newcomers.outlasts_the_wait(draft, node)]:
        last = draft.placement(name).last
        node = last if last is not None and last in ready else ready[0]
        draft.issue(node, Action.ADOPT, resource)
        draft.change_placement(name, target_set, node, "it was found running there")


def stop_strays(draft: Draft, name: str) -> None:
    resource, main = draft.resource(name), draft.main(name)
    needs_a_copy = main is None or draft.record(name).stop.due
    for copy in draft.copies(name):
        if copy.action is not Action.WATCH or copy.status not in (Status.RUNNING, Status.FAILED):
            continue
        if resource and needs_a_copy and _should_run(draft, resource) and _is_adoptable(draft, resource, copy):
            continue
        if draft.reachable(copy):
            draft.issue(copy.node, Action.STOP, copy.order.resource)
            draft.tell("stray", _why_stray(name, copy, main), Level.WARNING, node=copy.node, resource=name)


def _why_stray(name: str, copy: Copy, main: Copy | None) -> str:
    if copy.status is Status.FAILED:
        return f"the remains of {name} were found on {copy.node}, and are cleaned up: {copy.detail}"
    where = f"it belongs on {main.node}" if main else "it should not run there"
    return f"a copy of {name} that the cluster did not start was found on {copy.node}, and is stopped: {where}"


def _should_run(draft: Draft, resource: Resource) -> bool:
    return draft.wanted(resource.name) is Wanted.STARTED and not draft.record(resource.name).failures.given_up


def _is_adoptable(draft: Draft, resource: Resource, copy: Copy) -> bool:
    if copy.action is not Action.WATCH or copy.status is not Status.RUNNING or not draft.reachable(copy):
        return False
    return copy.order.resource.run == resource.run and not watchdog_problem(draft, copy.node)
