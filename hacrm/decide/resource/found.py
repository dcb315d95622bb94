"""Copies that a probe found. One is adopted where it runs, and any other is a stray and is stopped."""

from hacore.config.model import Resource, Role, Wanted
from hacore.config.replicas import configured_name, is_postgres, replica_name, role_name
from hacore.records.events import Level
from hacore.records.orders import Action, Status
from hacrm.decide.draft import Copy, Draft
from hacrm.decide.node import newcomers
from hacrm.decide.node.states import watchdog_problem
from hacrm.decide.replicas.notices.gates import Gates
from hacrm.decide.replicas.postgres import adoption
from hacrm.decide.resource.causes import Wait
from hacrm.decide.resource.dependencies import holds_a_role
from hacrm.decide.resource.order_reasons import forget_asker
from hacrm.decide.resource.phase import is_migrating
from hacrm.decide.resource.transitions.placement import target_set


def adopt_found(draft: Draft, resource: Resource) -> None:
    name = resource.name
    if draft.copy(name, Action.WATCH) is None or draft.main(name) or is_migrating(draft, name):
        return
    if draft.directive.disarmed or not _should_run(draft, resource):
        return
    found = [copy.node for copy in draft.copies(name) if _is_adoptable(draft, resource, copy)]
    if _is_postgres_role(resource):
        found = [node for node in found if adoption.may_adopt(draft, resource, node)]
    if ready := [node for node in found if not resource.exclusive or can_promise(draft, node)]:
        last = draft.election(name).primary or draft.placement(name).last
        if resource.exclusive and any(each.node == last and _is_awaited(draft, each) for each in draft.copies(name)):
            return
        if (last if last in found else found[0]) not in ready and draft.manager_state.join_until is not None:
            return  # The nodes are arming, and which copy is kept must not depend on who is first.
        node = last if last is not None and last in ready else ready[0]
        least = adoption.least_to_adopt(draft, resource) if _is_postgres_role(resource) else ()
        draft.issue(node, Action.ADOPT, resource, at_least=least, reason="it was found running here")
        forget_asker(draft, name)
        draft.change_placement(name, target_set, node, "it was found running there")


def _is_awaited(draft: Draft, copy: Copy) -> bool:
    """Whether its node is about to say if this copy runs. A silent node has until the wait for nodes ends."""
    if copy.action is not Action.WATCH:
        return False
    return copy.status is Status.BUSY if draft.reachable(copy) else draft.manager_state.join_until is not None


def can_promise(draft: Draft, node: str) -> bool:
    return draft.has_promised(node) and not newcomers.outlasts_the_wait(draft, node)


def stop_strays(draft: Draft, name: str, gates: Gates | None = None) -> Wait | None:
    """A second primary that works is demoted at once, with no notification first."""
    resource, main, waits = draft.resource(name), draft.main(name), None
    needs_a_copy = main is None or draft.record(name).stop.due
    for copy in draft.copies(name):
        if copy.action is not Action.WATCH or copy.status not in (Status.RUNNING, Status.FAILED):
            continue
        if resource and needs_a_copy and _should_run(draft, resource) and _is_kept(draft, resource, copy):
            continue
        if not draft.reachable(copy) or holds_a_role(draft, name, copy.node) or _is_out_of_turn(draft, name, copy):
            continue
        urgent = copy.order.resource.exclusive and copy.status is Status.RUNNING
        if gates and not urgent and (wait := gates.wait_for(copy.order.resource, Action.STOP, copy.node)):
            waits = wait
            continue
        draft.issue(copy.node, Action.STOP, copy.order.resource, reason=_why_stray(name, copy, main))
        draft.tell("stray", _why_stray(name, copy, main), Level.WARNING, node=copy.node, resource=name)
    return waits


def _is_kept(draft: Draft, resource: Resource, copy: Copy) -> bool:
    """Whether a found copy runs on because it may be adopted."""
    if not _is_adoptable(draft, resource, copy):
        return False
    if not _is_postgres_role(resource):
        return True
    return adoption.is_undecided(draft, resource) or adoption.may_adopt(draft, resource, copy.node)


def _is_postgres_role(resource: Resource) -> bool:
    return isinstance(resource.run, Role) and is_postgres(resource)


def _is_out_of_turn(draft: Draft, name: str, copy: Copy) -> bool:
    """What is left of a primary is demoted once its replica can be notified, and is stopped after that.

    An agent may be able to clean up in no other way.
    """
    service = configured_name(name)
    role, replica = role_name(service), replica_name(service, copy.node)
    if copy.status is not Status.FAILED or name not in (role, replica) or draft.wanted(role) is Wanted.IGNORED:
        return False
    if name == role:
        return any(each.action is Action.WATCH and each.status is Status.BUSY for each in draft.copies(replica))
    return any(each.node == copy.node and each.status in (Status.BUSY, Status.FAILED) for each in draft.copies(role))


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
    return copy.order.resource.run == resource.run and not (resource.exclusive and watchdog_problem(draft, copy.node))
