"""Whether a unit may be sent to a node right now, and would stay there."""

from msgspec.structs import replace

from hacrm.placement.explain.obstacles import Obstacles
from hacrm.placement.explain.reasons import Reasons, preferring_rule
from hacrm.placement.model import Mobility, MoveRefusal, Problem, Purpose, Step
from hacrm.placement.search.board import Board
from hacrm.placement.search.dependents import lifelines, stops
from hacrm.placement.search.indexed_problem import UP, IndexedProblem, PlacementUnit
from hacrm.placement.sequence.occupancy import EARLIER, InitialOccupancy, Occupancy
from hacrm.placement.solver import Solution, as_it_is


def check_move(problem: Problem, resource: str, node: str) -> Step | MoveRefusal:
    """The step lists the members that are not there yet: none, if there is nothing to do."""
    cluster = IndexedProblem(problem)
    if node not in cluster.number:
        return MoveRefusal(f"{node} is not a node of this cluster")
    unit = cluster.unit_of.get(resource)
    if unit is None:
        return MoveRefusal(f"{resource} is not running, and is not meant to")
    board, target = as_it_is(cluster), cluster.number[node]
    names = tuple(workload.name for workload in unit.workloads if workload.node != node)
    refusal = names and (refusal_now(board, unit, target) or refusal_later(board, unit, target))
    return refusal or Step(names, node, Purpose.STAY, f"moved by hand ({Reasons(board).tally(unit, target)})")


def refusal_now(board: Board, unit: PlacementUnit, node: int) -> MoveRefusal | None:
    cluster = board.cluster
    name = cluster.node_infos[node].name
    if required := cluster.blocked.get(unit.workloads[0].name):
        return MoveRefusal(f"{unit.workloads[0].name} requires {required}, which is not running")
    if obstacle := Obstacles(board).at(unit, node):
        return MoveRefusal(f"{name}: {obstacle.why}", obstacle.rule)
    traffic = Occupancy(InitialOccupancy(cluster), {**board.changed, unit: node})
    for bond, stay in traffic.rivals(unit, node):
        other = stay.piece.workloads[0].name
        where = cluster.node_infos[stay.node].name
        return MoveRefusal(f"{name}: rule {bond.name} does not allow it while {other} is still on {where}", bond.name)
    comers = cluster.piece_of([workload for workload in unit.workloads if workload.node != name])
    for stay in traffic.crowd(unit, node, comers, {EARLIER: True}):
        return MoveRefusal(f"{name}: not enough memory or cpu until {stay.piece.workloads[0].name} has left")
    return None


def refusal_later(board: Board, unit: PlacementUnit, node: int) -> MoveRefusal | None:
    """If the solver would take it away again, or something that requires it would be lost."""
    cluster = board.cluster
    name, first = cluster.node_infos[node].name, unit.workloads[0].name
    workloads = dict(cluster.workloads)
    for workload in unit.workloads:
        mobility = workload.mobility if workload.mobility in UP else Mobility.RESERVED
        workloads[workload.name] = replace(
            workload, node=name, mobility=mobility, purpose=Purpose.STAY, home=None, leaving=()
        )
    after = Solution(replace(cluster.problem, workloads=tuple(workloads.values())))
    needed = lifelines(after.board)
    for workload in unit.workloads:
        if workload.name in needed and stops(cluster, workload, node):
            return MoveRefusal(needed[workload.name].replace(" it,", f" {workload.name},", 1))
    moved = after.cluster.unit_of[first]
    final = after.board.choice_of(moved)
    if final == node:
        return None
    if not final:
        return MoveRefusal(f"{first} could not start on {name}: {after.plan().reasons[first]}")
    back = cluster.node_infos[final].name
    if rule := preferring_rule(after.board, moved, final, node):
        fix = "change the rule, or set failback = false"
        return MoveRefusal(f"failback would move it to {back}, which rule {rule} prefers to {name}: {fix}", rule)
    step = next((step for step in after.plan().steps if first in step.resources), None)
    return MoveRefusal(
        f"it would be moved on to {back}" + (f": {step.why}" if step else ""), step.rule if step else None
    )
