"""A move stops what requires the resource. It must not, if one of those cannot stop, or could not start again."""

from collections.abc import Container

from msgspec.structs import replace

from hacrm.placement.board import Board
from hacrm.placement.cluster import UP, Cluster
from hacrm.placement.problem import Grip, Item, Problem
from hacrm.placement.reasons import Reasons


def lifelines(board: Board) -> dict[str, str]:
    """The running items that must not be stopped, each with why not."""
    items = board.cluster.items
    dependents = [item for item in items.values() if item.requires and item.grip in UP]
    wrong = Reasons(board).of_items() if dependents else {}
    found: dict[str, str] = {}
    for dependent in dependents:
        if dependent.stuck or dependent.name in wrong:
            fate = "has failed to stop" if dependent.stuck else "would have nowhere to start again"
            for name in (queue := list(dependent.requires)):
                if name not in found and name in items and items[name].grip in UP:
                    found[name] = f"{dependent.name} requires it, and {fate}"
                    queue += items[name].requires
    return found


def cut_lifelines(board: Board) -> dict[str, str]:
    """Those that the board moves all the same."""
    cluster = board.cluster
    moved = [item.name for unit, node in board.changed.items() for item in unit.items if stops(cluster, item, node)]
    needed = lifelines(board) if moved else {}
    return {name: needed[name] for name in moved if name in needed}


def stops(cluster: Cluster, item: Item, node: int) -> bool:
    """Whether sending it there costs a stop that staying would not."""
    here = cluster.node_of(item)
    return item.grip is Grip.RUNNING and not item.live and here != node and not cluster.sites[here].closing


def with_pinned(problem: Problem, names: Container[str]) -> Problem:
    items = (replace(item, grip=Grip.PINNED) if item.name in names else item for item in problem.items)
    return replace(problem, items=tuple(items))
