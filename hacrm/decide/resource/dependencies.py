"""Which resource waits for which, by `after`, `requires` and `beside`.

A follower of a resource lists it under one of those keys. A dependent is a follower that cannot do without it: it
requires it, or runs beside it. A unit is the set of resources that strict rules keep on one node, and its members are
each other's partners. Under `after` and `requires`, a replicated resource stands for any one of its replicas.
"""

from collections.abc import Callable, Container, Iterator
from itertools import filterfalse

from hacore.config.model import Resource, Wanted
from hacore.config.replicas import configured_name, node_of_replica, role_name
from hacore.records.orders import Action, Status
from hacrm.decide.cluster.hold import holding_back
from hacrm.decide.draft import Draft
from hacrm.decide.resource.anchors import anchor_not_up, is_anchor_of
from hacrm.decide.resource.causes import Wait, WaitCause
from hacrm.decide.resource.probes import is_probed

Test = Callable[[Draft, str], object]


def requirements(draft: Draft, resource: Resource) -> tuple[str, ...]:
    """An ignored resource is left out of every rule."""
    if not resource.requires:  # Most require nothing, and this is asked of every resource.
        return ()
    if draft.first(resource.requires, _is_ignored) is None:
        return resource.requires
    return tuple(filterfalse(set(draft.those(resource.requires, _is_ignored)).__contains__, resource.requires))


def _is_ignored(draft: Draft, name: str) -> bool:
    return any(draft.wanted(each) is Wanted.IGNORED for each in any_of(draft, name))


def any_of(draft: Draft, name: str) -> tuple[str, ...]:
    """Returns the resources of which one has to be up for the name's sake."""
    return draft.catalog.replicas.get(name, (name,))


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


def has_failed(draft: Draft, name: str) -> bool:
    """Whether it is down, or about to be stopped, through no command of an operator's."""
    if (main := draft.main(name)) is None:
        return draft.wanted(name) is Wanted.STARTED
    if main.action is Action.ADOPT and main.status is Status.STOPPED:
        return True
    return main.action is not Action.MIGRATE and main.has_failed


def hopeless_requirement(draft: Draft, resource: Resource) -> str | None:
    """Returns a requirement that no placement can bring up."""
    return draft.first(requirements(draft, resource), _all_hopeless) if resource.requires else None


def requirements_down(draft: Draft, resource: Resource) -> Iterator[str]:
    return draft.those(requirements(draft, resource), _all_down)


def _all_hopeless(draft: Draft, name: str) -> bool:
    return all(_is_hopeless(draft, each) for each in any_of(draft, name))


def _all_down(draft: Draft, name: str) -> bool:
    return all(is_down(draft, each) for each in any_of(draft, name))


def _none_up(draft: Draft, name: str) -> bool:
    return not any(is_up(draft, each) for each in any_of(draft, name))


def _is_hopeless(draft: Draft, name: str) -> bool:
    record, stuck = draft.record(name), draft.stuck(name) and not is_up(draft, name)
    return bool(draft.wanted(name) is Wanted.STOPPED or record.failures.given_up or record.placement.held or stuck)


def start_waits_for(draft: Draft, resource: Resource, planned: Container[str]) -> Wait | None:
    """`planned` holds the resources whose steps have not begun."""
    target = draft.placement(resource.name).target
    if target is not None and (anchor := anchor_not_up(draft, resource, target)):
        return Wait(WaitCause.ANCHOR, anchor)
    if required := draft.first(requirements(draft, resource), _none_up, backwards=True):
        return Wait(WaitCause.REQUIREMENT, required)
    for name in resource.after:
        if _none_up(draft, name) and any(each in planned or _is_coming(draft, each) for each in any_of(draft, name)):
            return Wait(WaitCause.PREDECESSOR, name)
    for name in _dependents(draft, resource.name, _is_stoppable):
        if not _stays_up(draft, name):
            return Wait(WaitCause.DEPENDENT_STOPS, name)
    for together in draft.catalog.partners.get(resource.name, ()):
        if partner := draft.first(together, _leaves_another_node, target, backwards=True):
            return Wait(WaitCause.PARTNER_LEAVES, partner)
    return None


def _leaves_another_node(draft: Draft, name: str, target: str | None) -> bool:
    elsewhere = any(node != target for node in draft.orders(name))
    return elsewhere and (_is_stopping(draft, name) or _is_bound_for(draft, name, target))


def stop_waits_for(draft: Draft, name: str) -> str | None:
    """What has failed is of no use to a dependent that cannot be stopped, so it does not wait for one."""
    if (node := node_of_replica(name)) is not None and holds_a_role(draft, name, node):
        return role_name(configured_name(name))
    failed = has_failed(draft, name)
    for follower in _dependents(draft, name, _has_yet_to_stop):
        if not (failed and _stays_up(draft, follower)):
            return follower
    return next((each for each in _followers(draft, name, _is_stopping) if not stuck_dependent(draft, each)), None)


def _has_yet_to_stop(draft: Draft, name: str) -> bool:
    return _is_stoppable(draft, name) or draft.stuck(name) is not None


def holds_a_role(draft: Draft, name: str, node: str) -> bool:
    """Whether the role above this replica has yet to be demoted there, even if both have left the config."""
    if node_of_replica(name) is None:
        return False
    role = role_name(configured_name(name))
    if draft.wanted(role) is Wanted.IGNORED:
        return False
    return any(
        copy.node == node
        and copy.status not in (Status.STOP_FAILED, Status.STOPPED)
        and copy.action is not Action.WATCH
        for copy in draft.copies(role)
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
    return any(_dependents(draft, name, Draft.resource))


def stuck_dependent(draft: Draft, name: str) -> str | None:
    """Returns a resource that requires this one, directly or not, and whose stop has failed."""
    if not _any_above(draft, name, Draft.stuck):
        return None
    return next(filter(draft.stuck, dependents_above(draft, name)), None)


def dependents_above(draft: Draft, name: str) -> Iterator[str]:
    """Yields all that may be running, and would have to stop before this resource."""
    queue, seen = [name], {name}
    for each in queue:
        for dependent in _dependents(draft, each, Draft.orders, backwards=False):
            if dependent not in seen:
                yield dependent
                seen.add(dependent)
                queue.append(dependent)


def ignored_dependent(draft: Draft, name: str) -> str | None:
    """Returns a resource that requires this one, directly or not, and is ignored while it may be running."""
    if not _any_above(draft, name, _is_ignored):
        return None
    queue, seen = [name], {name}
    for each in queue:
        for follower in draft.catalog.followers.get(each, ()):
            if follower in seen or each not in draft.catalog.resources[follower].requires or not draft.orders(follower):
                continue
            if draft.wanted(follower) is Wanted.IGNORED:
                return follower
            seen.add(follower)
            queue.append(follower)
    return None


def _any_above(draft: Draft, name: str, test: Test) -> bool:
    """Whether a walk through the followers could find anything. That is rare, and the walk may be long."""
    return name in draft.catalog.followers and draft.first(draft.catalog.layers.above(name), test) is not None


def holds_in_place(draft: Draft, name: str) -> bool:
    """Whether something that cannot be stopped requires it. If it fails, it is restarted only where it is."""
    return name in draft.catalog.followers and bool(stuck_dependent(draft, name) or ignored_dependent(draft, name))


def _stays_up(draft: Draft, name: str) -> bool:
    """Whether it will not be stopped for a requirement that has failed."""
    if draft.stuck(name) or stuck_dependent(draft, name):
        return True
    return draft.main(name) is not None and not draft.record(name).stop.due and bool(ignored_dependent(draft, name))


def _followers(draft: Draft, name: str, test: Test, *, backwards: bool = True) -> Iterator[str]:
    """Yields those that pass the test. What runs beside a replica on another node is no follower of this one."""
    if (followers := draft.catalog.followers.get(name)) is None:
        return iter(())
    node = node_of_replica(name)
    return (
        each
        for each in draft.those(followers, test, backwards=backwards)
        if draft.wanted(each) is not Wanted.IGNORED
        if node is None or node in draft.orders(each) or not is_anchor_of(draft, name, each)
    )


def _dependents(draft: Draft, name: str, test: Test, *, backwards: bool = True) -> Iterator[str]:
    return (each for each in _followers(draft, name, test, backwards=backwards) if depends_on(draft, each, name))


def depends_on(draft: Draft, follower: str, name: str) -> bool:
    """Whether the follower has to stop if this resource does."""
    resource = draft.catalog.resources[follower]
    if name in resource.requires:
        return True
    if is_anchor_of(draft, name, follower):
        return not draft.orders(follower).keys().isdisjoint(draft.orders(name))
    if node_of_replica(name) is None or (whole := configured_name(name)) not in resource.requires:
        return False
    others = (each for each in any_of(draft, whole) if each != name)
    return draft.main(name) is not None and all(is_down(draft, each) for each in others)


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
