"""A move does not begin while it needs a node whose heartbeat is overdue. That node may be dead."""

from collections.abc import Iterator

from hacrm.decide.draft import Draft
from hacrm.decide.planning.node_infos import must_empty
from hacrm.decide.resource.dependencies import dependents_above, requirements
from hacrm.decide.resource.migration import moves_live


def overdue_for_move(draft: Draft, name: str) -> str | None:
    """Returns such a node. A resource waits with what it requires, or else it would be stopped twice."""
    if not draft.overdue or draft.record(name).stop.due:  # What requires it may have stopped for it already.
        return None
    queue = list(unit := draft.catalog.layers.unit(name))
    seen = set(queue)
    for each in queue:
        if (resource := draft.resource(each)) is None:
            continue
        matters = each in unit or not moves_live(draft, resource)  # A migration stops nothing that requires the guest.
        if matters and (node := next((node for node in _needed_by_move(draft, each) if node in draft.overdue), None)):
            return node
        if _can_wait(draft, name):
            queue += (new := [required for required in requirements(draft, resource) if required not in seen])
            seen.update(new)
    return None


def _needed_by_move(draft: Draft, name: str) -> Iterator[str]:
    """Yields its target, and the nodes that have to stop something first, unless the move has begun."""
    resource, main, target = draft.resource(name), draft.main(name), draft.placement(name).target
    if resource is None or main is None or target is None or target == main.node or draft.record(name).stop.due:
        return
    yield target
    if _can_wait(draft, name) and not moves_live(draft, resource):
        yield main.node
        yield from (node for dependent in dependents_above(draft, name) for node in draft.orders(dependent))


def _can_wait(draft: Draft, name: str) -> bool:
    """A silent target is replaced, but a stop may take a whole promise. A node that leaves has no time for that."""
    main = draft.main(name)
    return main is not None and not must_empty(draft, main.node)
