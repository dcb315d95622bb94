"""`hactl restart`. The record names the order whose copy is to stop. The target stays, so it starts there again."""

from collections.abc import Sequence

from hacore.config.model import Wanted
from hacore.records.resources import ResourceState
from hacrm.decide.cluster.hold import why_held_back
from hacrm.decide.draft import Copy, Draft
from hacrm.decide.planning.planner import Planner
from hacrm.decide.requests.refusal import RequestRefused
from hacrm.decide.resource.dependencies import depends_on
from hacrm.decide.resource.phase import is_migrating
from hacrm.decide.resource.probes import is_probed
from hacrm.decide.resource.transitions.lifetime import asked_by, restart_requested


def restart(draft: Draft, planner: Planner, names: Sequence[str]) -> tuple[str, ...]:
    """Restarts all of them, or none. Returns them, and what stops and starts with them."""
    if why := why_held_back(draft):
        raise RequestRefused(f"nothing can be restarted now: {why}")
    orders = {name: _running_copy(draft, name).order.id for name in names}
    causes = _with_dependents(draft, names)
    for name, cause in causes.items():
        if why := _why_not_back(draft, planner, name):
            subject = "it" if name == cause else f"{name} requires it, and"
            raise RequestRefused(f"{cause} cannot be restarted now: {subject} {why}")
    for name, order in orders.items():
        draft.change_lifetime(name, restart_requested, order)
        draft.change_lifetime(name, asked_by, draft.author)
    return tuple(name for name in causes if draft.wanted(name) is Wanted.STARTED)


def _running_copy(draft: Draft, name: str) -> Copy:
    record, wanted, main = draft.record(name), draft.wanted(name), draft.main(name)
    status = record.status
    if wanted is not Wanted.STARTED:
        start = "hactl cluster start" if draft.own_wanted(name) is Wanted.STARTED else f"hactl start {name}"
        raise RequestRefused(f"{name} is {wanted}, so it cannot be restarted; run `{start}`")
    if record.failures.given_up:
        raise RequestRefused(f"{name} is in error, so use `hactl clear {name}` to try it again now: {status.reason}")
    if status.state is ResourceState.ERROR:
        raise RequestRefused(f"{name} is in error, and cannot be restarted: {status.reason}")
    if is_migrating(draft, name) or (record.placement.target is not None and record.placement.requested):
        raise RequestRefused(f"{name} is moving to {record.placement.target}; ask again when that is done")
    if main is None or (record.stop.due and record.lifetime.restart != main.order.id):
        raise RequestRefused(f"{name} is {status.state}, so it cannot be restarted now: {status.reason}")
    return main


def _with_dependents(draft: Draft, names: Sequence[str]) -> dict[str, str]:
    """Maps each resource that has to stop to the named one for whose sake it does."""
    causes = {name: name for name in names}
    for name in (queue := list(names)):
        for each in draft.catalog.followers.get(name, ()):
            managed = draft.orders(each) and draft.wanted(each) is not Wanted.IGNORED
            if managed and each not in causes and depends_on(draft, each, name):
                causes[each] = causes[name]
                queue.append(each)
    return causes


def _why_not_back(draft: Draft, planner: Planner, name: str) -> str:
    """Returns why the resource would not stop, or not start again in its place. A restart must not become a stop."""
    if stuck := draft.stuck(name):
        return f"has failed to stop on {stuck.node}"
    if lost := next((copy for copy in draft.copies(name) if not draft.reachable(copy)), None):
        return f"may be running on {lost.node}, which is silent"
    if (target := planner.planned.get(name) or draft.placement(name).target) not in (None, *draft.orders(name)):
        return f"is moving to {target}"
    if (main := draft.main(name)) is None or draft.wanted(name) is not Wanted.STARTED:
        return ""
    if is_migrating(draft, name):
        return "is migrating"
    resource = draft.catalog.resources[name]
    if resource.run != main.order.resource.run:
        return "has a new definition, which restarts it as soon as that can start"
    if not is_probed(draft, resource):
        return "would not start again until every node has probed it"
    node = planner.node_infos[main.node]
    if not node.takes(exclusive=resource.exclusive):
        return f"would not start again on {node.name}, which {node.why}"
    if why := node.unfit.get(name) or planner.reasons.get(name):
        return f"would not start again on {node.name}: {why}"
    return ""
