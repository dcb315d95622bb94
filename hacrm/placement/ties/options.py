"""Where each workload could run, by its rules and the nodes' fitness alone."""

from collections.abc import Collection, Iterator
from functools import cached_property

from hacrm.placement.model import Problem, Workload
from hacrm.placement.search.costs import avoided_by
from hacrm.placement.search.indexed_problem import IndexedProblem, PlacementUnit
from hacrm.placement.sequence.occupancy import InitialOccupancy


class Options:
    """Indexes a problem by replicated resource and by anchor. Sets of nodes are masks, as in `indexed`."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.indexed = IndexedProblem(problem)
        self.workloads = self.indexed.workloads
        self.families: dict[str, dict[str, Workload]] = {}  # Each replicated resource's replicas go by node.
        self.followers: dict[str, list[Workload]] = {}  # These go by the name under their `beside`.
        for workload in problem.workloads:
            if workload.replica:
                self.families.setdefault(workload.replica.of, {})[workload.replica.node] = workload
            for anchor in workload.beside if workload.name in self.indexed.unit_of else ():
                self.followers.setdefault(anchor, []).append(workload)
        self._usable: dict[str, int] = {}
        self._roomy: dict[PlacementUnit, int] = {}

    def replicas(self) -> Iterator[Workload]:
        for family in self.families.values():
            yield from family.values()

    def usable(self, workload: Workload) -> int:
        """Returns the nodes on which the workload can run with its partners, and if possible with its followers."""
        if workload.name not in self._usable:
            self._usable[workload.name] = nodes = self._usable_alone(workload)
            for follower in self.followers.get(workload.name, ()):
                nodes = nodes & self.usable(follower) or nodes
            self._usable[workload.name] = nodes & self._large_enough(workload) or nodes
        return self._usable[workload.name]

    def _large_enough(self, workload: Workload) -> int:
        """Returns the nodes that have room for all that `beside` keeps on one node with the workload."""
        indexed = self.indexed
        if workload.replica or (own := indexed.unit_of.get(workload.name)) is None:
            return indexed.everywhere
        if own not in self._roomy:
            company = {own: None}
            for unit in (queue := [own]):
                for member in unit.workloads:
                    followers = (each.name for each in self.followers.get(member.name, ()) if not each.replica)
                    for other in map(indexed.unit_of.get, (*member.beside, *followers)):
                        if other is not None and other not in company:
                            company[other] = None
                            queue.append(other)
            self._roomy.update(dict.fromkeys(company, self._with_room_for(company)))
        return self._roomy[own]

    def _with_room_for(self, units: Collection[PlacementUnit]) -> int:
        """What else is on a node is supposed to stay there."""
        cpu, memory = sum(each.cpu for each in units), sum(each.memory for each in units)
        if not cpu and not memory:
            return self.indexed.everywhere
        free_cpu, free_memory = list(self._occupancy.free_cpu), list(self._occupancy.free_memory)
        for node, piece in (each for unit in units for each in unit.footprint(unit.current_node)):
            free_cpu[node] += piece.cpu
            free_memory[node] += piece.memory
        nodes = self.indexed.number.values()
        return sum(1 << node for node in nodes if cpu <= max(free_cpu[node], 0) and memory <= max(free_memory[node], 0))

    @cached_property
    def _occupancy(self) -> InitialOccupancy:
        return InitialOccupancy(self.indexed)

    def _usable_alone(self, workload: Workload) -> int:
        indexed = self.indexed
        if (unit := indexed.unit_of.get(workload.name)) is None:
            return indexed.everywhere
        nodes = indexed.mask_of((workload.replica.node,)) if workload.replica else indexed.everywhere
        nodes &= ~avoided_by(indexed, unit)
        for rule in unit.node_rules:
            nodes &= rule.listed if rule.strict else -1
        for member in unit.workloads:
            wavering = indexed.wavering.get(member.name, 0) & ~indexed.mask_of((member.node,))
            nodes &= ~indexed.unfit.get(member.name, 0) & ~wavering
            for limit in member.limits:
                nodes &= indexed.mask_of(limit.nodes)
            for anchor in filter(self.families.__contains__, member.beside):
                nodes &= sum(self.usable(each) & indexed.mask_of((at,)) for at, each in self.families[anchor].items())
        return nodes
