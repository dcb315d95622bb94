"""Workloads that wait for want of room, and are alike. While the first finds none, the others need not be tried."""

from collections.abc import Iterator, Mapping

from hacrm.placement.model import Mobility, Plan
from hacrm.placement.resting.links import Key, LinkedSet
from hacrm.placement.search.indexed_problem import IndexedProblem


class Queues:
    def __init__(self) -> None:
        self.behind: dict[Key, list[str]] = {}  # The first of each queue has these behind it.
        self.first_of: dict[Key, str] = {}  # This has those that are behind another.

    def form(self, indexed: IndexedProblem, plan: Plan, sets: Mapping[str, LinkedSet]) -> Iterator[str]:
        """Yields the workloads that it puts behind another."""
        firsts: dict[tuple[object, ...], str] = {}
        for name in sorted(name for name in plan.reasons if name in sets and name not in self.first_of):
            workload, unit = indexed.workloads[name], indexed.unit_of.get(name)
            plain = not (workload.limits or workload.leaving or workload.insisted or name in indexed.troubled)
            waits = workload.mobility is Mobility.NONE and plan.placement[name] is None
            if unit is None or not (waits and plain and sets[name].keys == sets[name].names == [name]):
                continue
            rules = tuple(rule.name for rule in unit.node_rules if rule.strict)
            kind = (workload.cpu, workload.memory, workload.priority, workload.exclusive, rules, plan.reasons[name])
            if (first := firsts.setdefault(kind, name)) != name:
                joining = [name, *self.behind.pop(name, ())]
                self.behind.setdefault(first, []).extend(joining)
                self.first_of.update(dict.fromkeys(joining, first))
                yield name

    def dissolve(self, member: Key) -> list[str]:
        """Ends the queue that it is in, if any. Returns those that were behind the first."""
        names = self.behind.pop(self.first_of.get(member, member), [])
        for name in names:
            del self.first_of[name]
        return names

    def reasons(self, plan: Plan) -> dict[str, str]:
        return {name: plan.reasons[self.first_of[name]] for names in self.behind.values() for name in names}
