"""Finds the workloads that must not be moved, for the sake of those that require them.

A move stops what requires the resource. It must not, if one of those cannot stop, or could not start again.
"""

from collections.abc import Container

from msgspec.structs import replace

from hacrm.placement.explain.reasons import Reasons
from hacrm.placement.model import UP, Mobility, Problem, Workload
from hacrm.placement.search.board import Board
from hacrm.placement.search.indexed_problem import IndexedProblem


def must_keep_running(board: Board) -> dict[str, str]:
    """Returns the running workloads that must not be stopped, each with the reason."""
    workloads = board.indexed.workloads
    dependents = [workload for workload in workloads.values() if workload.requires and workload.mobility in UP]
    wrong = Reasons(board).of_workloads() if dependents else {}
    found: dict[str, str] = {}
    for dependent in dependents:
        if dependent.stuck or dependent.name in wrong:
            fate = "has failed to stop" if dependent.stuck else "would have nowhere to start again"
            for name in (queue := list(dependent.requires)):
                if name not in found and name in workloads and workloads[name].mobility in UP:
                    found[name] = f"{dependent.name} requires it, and {fate}"
                    queue += workloads[name].requires
    return found


def wrongly_stopped(board: Board) -> dict[str, str]:
    """Returns the workloads that must keep running, but that the board's moves would stop."""
    indexed = board.indexed
    moved = [
        workload.name
        for unit, node in board.changed.items()
        for workload in unit.workloads
        if stops(indexed, workload, node)
    ]
    needed = must_keep_running(board) if moved else {}
    return {name: needed[name] for name in moved if name in needed}


def stops(indexed: IndexedProblem, workload: Workload, node: int) -> bool:
    """Whether sending the workload to that node costs a stop that staying would not."""
    here = indexed.node_of(workload)
    return (
        workload.mobility is Mobility.RUNNING
        and not workload.live
        and here != node
        and not indexed.node_infos[here].closing
    )


def with_pinned(problem: Problem, names: Container[str]) -> Problem:
    workloads = (
        replace(workload, mobility=Mobility.PINNED) if workload.name in names else workload
        for workload in problem.workloads
    )
    return replace(problem, workloads=tuple(workloads))
