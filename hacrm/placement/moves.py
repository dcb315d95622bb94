"""Checks whether a unit may be sent to a node right now, and whether it would stay there."""

from collections.abc import Callable

from msgspec.structs import replace

from hacrm.placement.explain.obstacles import Obstacles
from hacrm.placement.explain.reasons import Reasons, preferring_rule
from hacrm.placement.model import UP, Mobility, MoveRefusal, Problem, Purpose, Step
from hacrm.placement.search.board import Board
from hacrm.placement.search.dependents import must_keep_running, stops
from hacrm.placement.search.indexed_problem import IndexedProblem, PlacementUnit
from hacrm.placement.sequence.occupancy import EARLIER, InitialOccupancy, Occupancy
from hacrm.placement.solver import Solution, current_board
from hacrm.placement.ties.passes import tied

Solver = Callable[[Problem], Solution]


def check_move(problem: Problem, resource: str, node: str, solver: Solver = Solution) -> Step | MoveRefusal:
    """Returns the move or its refusal. The step lists the members that are not there yet, which may be none."""
    # An operator may move what an ignored resource requires.
    workloads = (
        replace(each, requires=()) if each.mobility is Mobility.LINGERING else each for each in problem.workloads
    )
    indexed = IndexedProblem(tied(replace(problem, workloads=tuple(workloads))))
    if node not in indexed.number:
        return MoveRefusal(f"{node} is not a node of this cluster")
    unit = indexed.unit_of.get(resource)
    if unit is None:
        return MoveRefusal(f"{resource} is not running, and is not meant to")
    board, target = current_board(indexed), indexed.number[node]
    names = tuple(workload.name for workload in unit.workloads if workload.node != node)
    refusal = names and (refusal_now(board, unit, target) or refusal_later(board, unit, target, solver))
    return refusal or Step(names, node, Purpose.STAY, f"moved by hand ({Reasons(board).tally(unit, target)})")


def refusal_now(board: Board, unit: PlacementUnit, node: int) -> MoveRefusal | None:
    """Refuses a move that a rule, capacity, a requirement or a move under way does not allow at present."""
    indexed = board.indexed
    name = indexed.node_infos[node].name
    if required := indexed.blocked.get(unit.workloads[0].name):
        return MoveRefusal(f"{unit.workloads[0].name} requires {required}, which is not running")
    if obstacle := Obstacles(board).at(unit, node):
        return MoveRefusal(f"{name}: {obstacle.why}", obstacle.rule)
    occupancy = Occupancy(InitialOccupancy(indexed), {**board.changed, unit: node})
    for constraint, stay in occupancy.rivals(unit, node):
        other = stay.piece.workloads[0].name
        where = indexed.node_infos[stay.node].name
        return MoveRefusal(
            f"{name}: rule {constraint.name} does not allow it while {other} is still on {where}", constraint.name
        )
    arriving = indexed.piece_of([workload for workload in unit.workloads if workload.node != name])
    for stay in occupancy.must_wait_for(unit, node, arriving, {EARLIER: True}):
        return MoveRefusal(f"{name}: not enough memory or cpu until {stay.piece.workloads[0].name} has left")
    return None


def refusal_later(board: Board, unit: PlacementUnit, node: int, solver: Solver = Solution) -> MoveRefusal | None:
    """Refuses a move that the solver would undo, or that would leave a dependent resource stopped."""
    indexed = board.indexed
    name, first = indexed.node_infos[node].name, unit.workloads[0].name
    workloads = dict(indexed.workloads)
    for workload in unit.workloads:
        mobility = workload.mobility if workload.mobility in UP else Mobility.RESERVED
        workloads[workload.name] = replace(
            workload, node=name, mobility=mobility, purpose=Purpose.STAY, home=None, leaving=()
        )
    after = solver(replace(indexed.problem, workloads=tuple(workloads.values())))
    after.finish()
    needed = must_keep_running(after.board)
    for workload in unit.workloads:
        if workload.name in needed and stops(indexed, workload, node):
            return MoveRefusal(needed[workload.name].replace(" it,", f" {workload.name},", 1))
    moved = after.indexed.unit_of[first]
    final = after.board.choice_of(moved)
    if final == node:
        return None
    if not final:
        return MoveRefusal(f"{first} could not start on {name}: {after.plan().reasons[first]}")
    back = indexed.node_infos[final].name
    if rule := preferring_rule(after.board, moved, final, node):
        fix = "change the rule, or set failback = false"
        return MoveRefusal(f"failback would move it to {back}, which rule {rule} prefers to {name}: {fix}", rule)
    step = next((step for step in after.plan().steps if first in step.resources), None)
    return MoveRefusal(
        f"it would be moved on to {back}" + (f": {step.why}" if step else ""), step.rule if step else None
    )
