"""Gives the manager a slow plan in two instalments, so that it can order the first starts before the long search."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from hacrm.placement.model import Plan, Problem, Workload
from hacrm.placement.solver import Solution


class Instalment(NamedTuple):
    plan: Plan
    begun: int  # So many of its first steps were in the last instalment.
    more: bool  # Begin its steps, which wait for nothing, and ask again.


class Instalments:
    """The last instalment is the plan that `solve` makes of the first problem, if only the starts have changed it."""

    def __init__(self) -> None:
        self._paused: tuple[Problem, Solution, Plan] | None = None

    @property
    def paused(self) -> bool:
        return self._paused is not None

    def next(self, problem: Problem, solver: Callable[[Problem], Solution] = Solution) -> Instalment:
        paused, self._paused = self._paused, None
        if paused is not None:
            before, solution, opening = paused
            if _follows(problem, before, opening):
                return Instalment(solution.plan(), len(opening.steps), more=False)
        solution = solver(problem)
        if first := solution.opening():
            self._paused = problem, solution, first
            return Instalment(first, 0, more=True)
        return Instalment(solution.plan(), 0, more=False)


def _follows(now: Problem, before: Problem, opening: Plan) -> bool:
    """Whether the starts have been begun, and all else is the same."""
    started = {name: step.node for step in opening.steps for name in step.resources}
    nodes = {workload.name: workload.node for workload in now.workloads}
    return all(nodes.get(name) == node for name, node in started.items()) and (
        _lasting(now, started) == _lasting(before, started)
    )


def _lasting(problem: Problem, started: dict[str, str | None]) -> Problem:
    """Leaves out what a start changes, and the measured use, which changes all the time and is no cause to plan."""

    def bare(each: Workload) -> Workload:
        if each.name in started:
            return Workload(each.name, cpu=each.cpu, memory=each.memory, avoid=each.avoid, limits=each.limits)
        return replace(each, used_cpu=None, used_memory=None)

    node_infos = tuple(replace(each, other_cpu=0.0, other_memory=0) for each in problem.node_infos)
    return replace(problem, node_infos=node_infos, workloads=tuple(map(bare, problem.workloads)))
