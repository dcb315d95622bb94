"""Whether a unit may be sent to a node right now, and would stay there."""

from msgspec.structs import replace

from hacrm.placement.board import Board
from hacrm.placement.cluster import UP, Cluster, Unit
from hacrm.placement.lifelines import lifelines, stops
from hacrm.placement.obstacles import Obstacles
from hacrm.placement.problem import Grip, Problem, Purpose, Refusal, Step
from hacrm.placement.reasons import Reasons, preferring_rule
from hacrm.placement.solver import Solution, as_it_is
from hacrm.placement.traffic import EARLIER, Present, Traffic


def check_move(problem: Problem, resource: str, node: str) -> Step | Refusal:
    """The step lists the members that are not there yet: none, if there is nothing to do."""
    cluster = Cluster(problem)
    if node not in cluster.number:
        return Refusal(f"{node} is not a node of this cluster")
    unit = cluster.unit_of.get(resource)
    if unit is None:
        return Refusal(f"{resource} is not running, and is not meant to")
    board, target = as_it_is(cluster), cluster.number[node]
    names = tuple(item.name for item in unit.items if item.node != node)
    refusal = names and (refusal_now(board, unit, target) or refusal_later(board, unit, target))
    return refusal or Step(names, node, Purpose.STAY, f"moved by hand ({Reasons(board).tally(unit, target)})")


def refusal_now(board: Board, unit: Unit, node: int) -> Refusal | None:
    cluster = board.cluster
    name = cluster.sites[node].name
    if required := cluster.blocked.get(unit.items[0].name):
        return Refusal(f"{unit.items[0].name} requires {required}, which is not running")
    if obstacle := Obstacles(board).at(unit, node):
        return Refusal(f"{name}: {obstacle.why}", obstacle.rule)
    traffic = Traffic(Present(cluster), {**board.changed, unit: node})
    for bond, stay in traffic.rivals(unit, node):
        other = stay.piece.items[0].name
        where = cluster.sites[stay.node].name
        return Refusal(f"{name}: rule {bond.name} does not allow it while {other} is still on {where}", bond.name)
    comers = cluster.piece_of([item for item in unit.items if item.node != name])
    for stay in traffic.crowd(unit, node, comers, {EARLIER: True}):
        return Refusal(f"{name}: not enough memory or cpu until {stay.piece.items[0].name} has left")
    return None


def refusal_later(board: Board, unit: Unit, node: int) -> Refusal | None:
    """If the solver would take it away again, or something that requires it would be lost."""
    cluster = board.cluster
    name, first = cluster.sites[node].name, unit.items[0].name
    items = dict(cluster.items)
    for item in unit.items:
        grip = item.grip if item.grip in UP else Grip.RESERVED
        items[item.name] = replace(item, node=name, grip=grip, purpose=Purpose.STAY, home=None, leaving=())
    after = Solution(replace(cluster.problem, items=tuple(items.values())))
    needed = lifelines(after.board)
    for item in unit.items:
        if item.name in needed and stops(cluster, item, node):
            return Refusal(needed[item.name].replace(" it,", f" {item.name},", 1))
    moved = after.cluster.unit_of[first]
    final = after.board.choice_of(moved)
    if final == node:
        return None
    if not final:
        return Refusal(f"{first} could not start on {name}: {after.plan().reasons[first]}")
    back = cluster.sites[final].name
    if rule := preferring_rule(after.board, moved, final, node):
        fix = "change the rule, or set failback = false"
        return Refusal(f"failback would move it to {back}, which rule {rule} prefers to {name}: {fix}", rule)
    step = next((step for step in after.plan().steps if first in step.resources), None)
    return Refusal(f"it would be moved on to {back}" + (f": {step.why}" if step else ""), step.rule if step else None)
