"""What each node's loss would leave down. It asks the manager's own solver."""

from collections.abc import Iterator

from msgspec.structs import replace

from hacore.state import State
from hacore.status import ClusterStatus
from hacrm.decide.problem import problem_of
from hacrm.placement.problem import Access, Grip, Item, Problem, Purpose
from hacrm.placement.solver import solve
from hactl.commands.doctor.finding import Remark, fine, problem
from hactl.commands.names import listed


def failover(state: State, status: ClusterStatus) -> Iterator[Remark]:
    if not status.cluster.armed:
        return  # no node takes anything now, which `arming` reports
    present = problem_of(state, state.ledger.time)
    running = [item for item in present.items if item.node is not None and item.grip is not Grip.LINGERING]
    busy = {item.node for item in running}
    safe = []
    for node in (site.name for site in present.sites if site.name in busy):
        plan = solve(_without(present, node))
        if down := [item.name for item in running if plan.placement.get(item.name) is None]:
            why = plan.reasons.get(down[0], "no node fits").rstrip(".")
            yield problem(
                f"If {node} is lost, {listed(down)} would stay down ({down[0]}: {why}).",
                f"Add a node or capacity, or loosen a strict rule. `hactl plan --fail {node}` shows it all.",
            )
        else:
            safe.append(node)
    if safe:
        yield fine(f"Everything keeps running after the loss of {'any one of ' * (len(safe) > 1)}{listed(safe)}.")


def _without(present: Problem, node: str) -> Problem:
    sites = (
        replace(site, access=Access.CLOSED, why="is lost") if site.name == node else site for site in present.sites
    )
    items = (_after_loss(item, node) for item in present.items if (item.node, item.grip) != (node, Grip.LINGERING))
    return replace(present, sites=tuple(sites), items=tuple(items))


def _after_loss(item: Item, node: str) -> Item:
    item = replace(item, leaving=tuple(each for each in item.leaving if each != node))
    return replace(item, node=None, grip=Grip.NONE, purpose=Purpose.RECOVER) if item.node == node else item
