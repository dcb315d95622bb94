"""Which resource waits for which, by `after` and `requires`.

A follower of a resource lists it under either key. A dependent is a follower that lists it under `requires`. A unit is
the set of resources that strict rules keep on one node, and its members are each other's partners.
"""

from collections.abc import Container

from hacore.config.model import Resource, Wanted
from hacore.records.orders import Action, Status
from hacrm.decide.cluster.hold import holding_back
from hacrm.decide.draft import Draft
from hacrm.decide.resource.causes import Wait, WaitCause
from hacrm.decide.resource.probes import is_probed


def requirements(draft: Draft, resource: Resource) -> tuple[str, ...]:
    """An ignored resource is left out of every rule."""
    if not resource.requires:  # Most require nothing, and this is asked of every resource.
        return ()
    return tuple(name for name in resource.requires if draft.wanted(name) is not Wanted.IGNORED)


def is_up(draft: Draft, name: str) -> bool:
    main = draft.main(name)
    if main is None or draft.record(name).stop.due or not draft.reachable(main):
        return False
    return main.action is Action.MIGRATE or main.status in (Status.RUNNING, Status.UNKNOWN)


def is_down(draft: Draft, name: str) -> bool:
    """Whether it is known not to run, or is about to be stopped. While that is unknown, it is neither up nor down."""
    resource = draft.resource(name)
    if resource is None or draft.wanted(name) is Wanted.STOPPED or draft.record(name).stop.due:
        return True
    if any(order.action is not Action.STOP for order in draft.orders(name).values()):
        return False
    # After a cold start it may yet be found on a node that has not joined.
    return bool(draft.orders(name)) or (is_probed(draft, resource) and not holding_back(draft))


def hopeless_requirement(draft: Draft, resource: Resource) -> str | None:
    """Returns a requirement that no placement can bring up."""
    for name in requirements(draft, resource):
        record = draft.record(name)
        stuck = draft.stuck(name) and not is_up(draft, name)
        if draft.wanted(name) is Wanted.STOPPED or record.failures.given_up or record.placement.held or stuck:
            return name
    return None


def start_waits_for(draft: Draft, resource: Resource, planned: Container[str]) -> Wait | None:
    """`planned` holds the resources whose steps have not begun."""
    for name in requirements(draft, resource):
        if not is_up(draft, name):
            return Wait(WaitCause.REQUIREMENT, name)
    for name in resource.after:
        if not is_up(draft, name) and (name in planned or _is_coming(draft, name)):
            return Wait(WaitCause.PREDECESSOR, name)
    for name in _dependents(draft, resource.name):
        if _is_stoppable(draft, name):
            return Wait(WaitCause.DEPENDENT_STOPS, name)
    target = draft.placement(resource.name).target
    for name in (name for together in draft.catalog.partners.get(resource.name, ()) for name in together):
        if any(node != target for node in draft.orders(name)) and (
            _is_stopping(draft, name) or _is_bound_for(draft, name, target)
        ):
            return Wait(WaitCause.PARTNER_LEAVES, name)
    return None


def stop_waits_for(draft: Draft, name: str) -> str | None:
    for follower in _dependents(draft, name):
        if _is_stoppable(draft, follower) or draft.stuck(follower):
            return follower
    return next(
        (each for each in _followers(draft, name) if _is_stopping(draft, each) and not stuck_dependent(draft, each)),
        None,
    )


def unit_of(draft: Draft, name: str) -> list[str]:
    """Returns the resource, and then all that strict rules keep with it, directly or through others."""
    unit, rules = {name: None}, set()
    for member in (queue := [name]):
        for together in draft.catalog.partners.get(member, ()):
            if id(together) not in rules:
                rules.add(id(together))
                queue += [each for each in together if each not in unit]
                unit.update(dict.fromkeys(together))
    return queue


def is_required(draft: Draft, name: str) -> bool:
    return bool(_dependents(draft, name))


def stuck_dependent(draft: Draft, name: str) -> str | None:
    """Returns a resource that requires this one, directly or not, and whose stop has failed."""
    queue, seen = [name], {name}
    for each in queue:
        for dependent in _dependents(draft, each):
            if draft.stuck(dependent):
                return dependent
            if dependent not in seen and draft.orders(dependent):
                seen.add(dependent)
                queue.append(dependent)
    return None


def _followers(draft: Draft, name: str) -> list[str]:
    return [each for each in draft.catalog.followers.get(name, ()) if draft.wanted(each) is not Wanted.IGNORED]


def _dependents(draft: Draft, name: str) -> list[str]:
    return [each for each in _followers(draft, name) if name in draft.catalog.resources[each].requires]


def _is_stoppable(draft: Draft, name: str) -> bool:
    return any(copy.action is not Action.WATCH and copy.status is not Status.STOP_FAILED for copy in draft.copies(name))


def _is_stopping(draft: Draft, name: str) -> bool:
    if not draft.orders(name) or draft.stuck(name):
        return False
    return draft.record(name).stop.due if draft.main(name) else draft.copy(name, Action.STOP) is not None


def _is_bound_for(draft: Draft, name: str, node: str | None) -> bool:
    main = draft.main(name)
    return main is not None and main.node != node and draft.placement(name).target == node and not draft.stuck(name)


def _is_coming(draft: Draft, name: str) -> bool:
    resource, record = draft.resource(name), draft.record(name)
    if resource is None or draft.wanted(name) is not Wanted.STARTED or draft.stuck(name):
        return False
    if not all(map(draft.reachable, draft.copies(name))):
        return False
    return record.placement.target is not None or (record.probes.round is not None and not is_probed(draft, resource))
