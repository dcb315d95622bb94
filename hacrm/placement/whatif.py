"""Problems that look ahead: a node is lost or drained."""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from hacrm.placement.problem import Access, Grip, Item, Plan, Problem, Purpose
from hacrm.placement.solver import STEPS, solve


def with_lost(problem: Problem, nodes: Collection[str]) -> Problem:
    sites = (
        replace(site, access=Access.CLOSED, why="is lost") if site.name in nodes else site for site in problem.sites
    )
    kept = (item for item in problem.items if item.node not in nodes or item.grip is not Grip.LINGERING)
    items = (_after_loss(item, nodes) if item.leaving or item.node in nodes else item for item in kept)
    return replace(problem, sites=tuple(sites), items=tuple(items))


def with_drained(problem: Problem, nodes: Collection[str]) -> Problem:
    sites = (
        replace(site, access=Access.DRAINING, why="is being drained")
        if site.name in nodes and site.access is Access.OPEN
        else site
        for site in problem.sites
    )
    return replace(problem, sites=tuple(sites))


def outcome(problem: Problem, steps: int = STEPS) -> Plan:
    """Like `solve`, but what requires something that stays down is stopped, as the manager would do."""
    while True:
        plan = solve(problem, steps)
        doomed = _doomed(problem, plan)
        if not doomed:
            return plan
        items = (_homeless(item, Purpose.START) if item.name in doomed else item for item in problem.items)
        problem = replace(problem, items=tuple(items))


def left_down(problem: Problem) -> Iterator[tuple[str, dict[str, str]]]:
    """For each node that runs something: which of the resources that run now its loss would leave down, and why."""
    running = [item for item in problem.items if item.node and item.grip is not Grip.LINGERING]
    busy = {item.node for item in running}
    for site in problem.sites:
        if site.name in busy:
            plan = outcome(with_lost(problem, (site.name,)))
            yield site.name, {item.name: plan.reasons[item.name] for item in running if not plan.placement[item.name]}


def _doomed(problem: Problem, plan: Plan) -> set[str]:
    dependents: dict[str, list[str]] = {}
    for item in problem.items:
        if item.requires and item.grip is Grip.RUNNING:
            for name in item.requires:
                dependents.setdefault(name, []).append(item.name)
    down = [name for name in dependents if not plan.placement.get(name)]
    doomed: set[str] = set()
    for name in down:
        fresh = [each for each in dependents.get(name, ()) if each not in doomed]
        doomed.update(fresh)
        down += fresh
    return doomed


def _after_loss(item: Item, nodes: Collection[str]) -> Item:
    item = replace(item, leaving=tuple(node for node in item.leaving if node not in nodes))
    return _homeless(item, Purpose.RECOVER) if item.node in nodes else item


def _homeless(item: Item, purpose: Purpose) -> Item:
    return replace(item, node=None, grip=Grip.NONE, purpose=purpose, last=item.node)
