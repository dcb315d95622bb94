"""Carries out a plan as the manager would, and checks every state on the way. It shares no code with the solver."""

from msgspec.structs import replace

from hacore.config.model import Affinity, NodeAffinity
from hacore.config.selectors import matches
from hacrm.placement.model import Access, Mobility


class World:
    def __init__(self, problem):
        self.problem = problem
        self.workloads = {workload.name: workload for workload in problem.workloads}
        self.node_infos = {node_info.name: node_info for node_info in problem.node_infos}
        self.under_way = []
        self.stops = 0
        self.moves = 0

    def now(self):
        return replace(self.problem, workloads=tuple(self.workloads.values()))

    def placement(self):
        return {name: workload.node for name, workload in self.workloads.items()}

    def adopt(self, plan):
        for name, workload in self.workloads.items():
            if workload.mobility is Mobility.RESERVED and plan.placement[name] != workload.node:
                self.workloads[name] = replace(workload, node=None, mobility=Mobility.DISPLACED)

    def begin(self, step):
        for name in step.resources:
            workload = self.workloads[name]
            assert workload.mobility not in (Mobility.PINNED, Mobility.LINGERING), f"{name} may not be moved"
            assert workload.node != step.node, f"{name} is there already"
            assert workload.node or step.node
            leaving = (*workload.leaving, workload.node) if workload.node else workload.leaving
            if step.node:
                mobility = Mobility.PINNED if workload.live and workload.node else Mobility.RESERVED
                self.moves += workload.node is not None
            else:
                mobility = Mobility.DISPLACED
                self.stops += 1
            self.workloads[name] = replace(workload, node=step.node, mobility=mobility, leaving=leaving)
        if step.node:
            self._check_arrival(step)
        self.under_way.append(step)

    def finish(self, step):
        self.under_way.remove(step)
        for name in step.resources:
            workload = self.workloads[name]
            if not any(name in other.resources for other in self.under_way):
                self.workloads[name] = replace(
                    workload, leaving=(), mobility=Mobility.RUNNING if workload.node else workload.mobility
                )

    def carry_out(self, plan, rng, interrupt=False):
        """Begin all that is ready, finish one at random, and so on. If interrupted, stop after the first."""
        self.adopt(plan)
        begun, done = set(), set()
        while len(done) < len(plan.steps):
            for index, step in enumerate(plan.steps):
                assert all(each < index for each in step.after)
                if index not in begun and done.issuperset(step.after):
                    begun.add(index)
                    self.begin(step)
            if interrupt:
                return
            index = rng.choice(sorted(begun - done))
            self.finish(plan.steps[index])
            done.add(index)

    def _check_arrival(self, step):
        node_info = self.node_infos[step.node]
        assert node_info.access is Access.OPEN
        here = [workload for workload in self.workloads.values() if step.node in (workload.node, *workload.leaving)]
        for kind in ("cpu", "memory"):
            factor = getattr(self.problem.settings.overcommit, kind)
            if factor is not None and any(getattr(self.workloads[name], kind) for name in step.resources):
                assert sum(getattr(workload, kind) for workload in here) <= getattr(node_info, kind) * factor, (
                    f"{kind}: {step}"
                )
        assert node_info.unfit.keys().isdisjoint(step.resources)
        for name, rule in self.problem.rules.items():
            for resource in set(step.resources) & set(rule.resources):
                assert self._allows(rule, resource, step.node), f"{name}: {step}"

    def _allows(self, rule, resource, node):
        if not rule.strict:
            return True
        if isinstance(rule, NodeAffinity):
            return node in rule.nodes or matches(rule.selector, self.node_infos[node].labels)
        others = [self.workloads[name] for name in rule.resources if name != resource and name in self.workloads]
        others = [other for other in others if other.mobility is not Mobility.LINGERING]
        if rule.affinity is Affinity.NEGATIVE:
            taken = {self.zone(rule, at) for other in others for at in (other.node, *other.leaving) if at}
            return self.zone(rule, node) not in taken
        # A set that is kept in one zone changes zones one unit at a time, so only the end can be checked.
        return rule.topology or all(other.node in (None, node) for other in others)

    def zone(self, rule, node):
        return self.node_infos[node].labels.get(rule.topology) if rule.topology else node

    def check_end(self, plan):
        assert self.placement() == plan.placement
        for before in self.problem.workloads:
            workload = self.workloads[before.name]
            assert workload.node or before.mobility is not Mobility.RUNNING, f"{workload.name} was left stopped"
            assert workload.node or plan.reasons[workload.name]
            if workload.node and not before.node:
                assert all(self.workloads[name].node for name in workload.requires)
            if workload.node and workload.node != before.node:
                for rule in self.problem.rules.values():
                    if workload.name in rule.resources and rule.strict and getattr(rule, "affinity", "") == "positive":
                        others = [self.workloads[name] for name in rule.resources]
                        nodes = [each.node for each in others if each.node and each.mobility is not Mobility.LINGERING]
                        assert len({self.zone(rule, node) for node in nodes}) <= 1
