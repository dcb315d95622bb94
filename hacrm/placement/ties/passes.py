"""Repeats the search until the limits on followers agree with where their anchors end up.

A follower is a workload that runs beside another, its anchor. The first pass supposes that no anchor moves.
"""

from collections.abc import Mapping

from msgspec.structs import replace

from hacrm.placement.model import UP, Limit, Mobility, Problem, Workload
from hacrm.placement.ties.anchors import RULE_PREFIX, pinned_anchors, preferences
from hacrm.placement.ties.followers import admitted_to, limits_of, shaky_nodes
from hacrm.placement.ties.options import Options
from hacrm.placement.ties.spares import spares_of

_Limits = dict[str, tuple[Limit, ...]]


def has_ties(problem: Problem) -> bool:
    return any(each.beside or each.replica or each.requires_any for each in problem.workloads)


def tied(problem: Problem) -> Problem:
    """Returns the problem with the limits that hold while every anchor stays where it is."""
    return Passes(problem).problem if has_ties(problem) else problem


class Passes:
    """`problem` is the one to solve next, and `spare` has the replicas that it leaves out, each with the reason."""

    def __init__(self, problem: Problem) -> None:
        rules = {name: rule for name, rule in problem.rules.items() if not name.startswith(RULE_PREFIX)}
        workloads = tuple(replace(each, ties=(), admitted=None) if each.ties else each for each in problem.workloads)
        self._options = options = Options(replace(problem, rules=rules, workloads=workloads))
        self._rules = rules | dict(preferences(options))
        self._pinned = pinned_anchors(options)
        self._unplaced: set[str] = set()  # These replicas were meant to run, and found no room.
        self._nowhere: set[str] = set()  # These had no node in the last pass, for whatever reason.
        self._tried: list[_Limits] = []
        self._placement: Mapping[str, str | None] = {}  # The last pass had this result.
        self._held: dict[str, str] = {}  # These anchors have wavered between two nodes, and are held to this one.
        self._narrowing = False
        self._take(self._limits({each.name: each.node for each in workloads}))

    def revise(self, placement: Mapping[str, str | None]) -> bool:
        """Takes in where the last pass put everything. Returns whether another pass is needed."""
        nowhere = [
            each for each in self._options.replicas() if each.name not in self.spare and not placement[each.name]
        ]
        self._nowhere = {each.name for each in nowhere}
        self._unplaced.update(each.name for each in nowhere if not self._waits_for_a_pass(each))
        self._placement = {**placement, **self._hold_wavering(placement)}
        limits, last = self._limits(self._placement), self._tried[-1]
        # If the passes still go round in circles, a follower keeps only the nodes that all of them allow.
        self._narrowing = self._narrowing or (limits != last and limits in self._tried)
        if self._narrowing:
            limits = {name: tuple(dict.fromkeys(last.get(name, ()) + each)) for name, each in limits.items()}
        if limits == last:
            return False
        self._take(limits)
        return True

    def _hold_wavering(self, placement: Mapping[str, str | None]) -> dict[str, str]:
        """An anchor whose node has changed only because of its followers' load would be chased by them for ever."""
        held = {}
        for name in self._options.followers.keys() - self._held.keys() if self._placement else ():
            before, now = self._placement.get(name), placement.get(name)
            if before and now and before != now and self._tried[-1].get(name) == self._tried[-2].get(name):
                held[name] = now if now == self._options.workloads[name].node else before
        self._held |= held
        return held

    def _waits_for_a_pass(self, replica: Workload) -> bool:
        """Whether it had no node only because of its anchors, which the next pass may see differently."""
        own = replica.replica.node if replica.replica else None
        return any(limit.strict and own not in limit.nodes for limit in self._tried[-1][replica.name])

    def _limits(self, placement: Mapping[str, str | None]) -> _Limits:
        self.spare = spares_of(self._options, placement, self._unplaced)
        absent = self._nowhere | self.spare.keys()
        limits: _Limits = {}
        for workload in self._options.workloads.values():
            if workload.name in self.spare:
                limits[workload.name] = (Limit((), self.spare[workload.name]),)
            elif workload.beside or workload.replica or workload.requires_any:
                limits[workload.name] = tuple(limits_of(self._options, workload, placement, absent))
        for name, node in self._held.items():
            limits[name] = (*limits.get(name, ()), Limit((node,), f"what runs beside it goes to {node}", strict=False))
        return limits

    def _take(self, limits: _Limits) -> None:
        self._tried.append(limits)
        workloads = tuple(self._limited(each, limits) for each in self._options.workloads.values())
        self.problem = replace(self._options.problem, rules=self._rules, workloads=workloads)

    def _limited(self, workload: Workload, limits: _Limits) -> Workload:
        if workload.name in self._pinned and workload.mobility in UP:
            workload = replace(workload, mobility=Mobility.PINNED)
        if workload.name not in limits:
            return workload
        wary = tuple(sorted({*workload.wary, *shaky_nodes(self._options, workload)}))
        admitted = admitted_to(self._options, workload, limits[workload.name])
        return replace(workload, ties=limits[workload.name], wary=wary, admitted=admitted)
