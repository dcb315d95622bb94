"""Carries out a plan as the manager would, and checks every state on the way. It shares no code with the solver."""

from msgspec.structs import replace

from hacore.config.model import Affinity, NodeAffinity
from hacore.config.selectors import matches
from hacrm.placement.problem import Access, Grip


class World:
    def __init__(self, problem):
        self.problem = problem
        self.items = {item.name: item for item in problem.items}
        self.sites = {site.name: site for site in problem.sites}
        self.under_way = []
        self.stops = 0
        self.moves = 0

    def now(self):
        return replace(self.problem, items=tuple(self.items.values()))

    def placement(self):
        return {name: item.node for name, item in self.items.items()}

    def adopt(self, plan):
        for name, item in self.items.items():
            if item.grip is Grip.RESERVED and plan.placement[name] != item.node:
                self.items[name] = replace(item, node=None, grip=Grip.DISPLACED)

    def begin(self, step):
        for name in step.resources:
            item = self.items[name]
            assert item.grip not in (Grip.PINNED, Grip.LINGERING), f"{name} may not be moved"
            assert item.node != step.node, f"{name} is there already"
            assert item.node or step.node
            leaving = (*item.leaving, item.node) if item.node else item.leaving
            if step.node:
                grip = Grip.PINNED if item.live and item.node else Grip.RESERVED
                self.moves += item.node is not None
            else:
                grip = Grip.DISPLACED
                self.stops += 1
            self.items[name] = replace(item, node=step.node, grip=grip, leaving=leaving)
        if step.node:
            self._check_arrival(step)
        self.under_way.append(step)

    def finish(self, step):
        self.under_way.remove(step)
        for name in step.resources:
            item = self.items[name]
            if not any(name in other.resources for other in self.under_way):
                self.items[name] = replace(item, leaving=(), grip=Grip.RUNNING if item.node else item.grip)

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
        site = self.sites[step.node]
        assert site.access is Access.OPEN
        here = [item for item in self.items.values() if step.node in (item.node, *item.leaving)]
        for kind in ("cpu", "memory"):
            factor = getattr(self.problem.settings.overcommit, kind)
            if factor is not None and any(getattr(self.items[name], kind) for name in step.resources):
                assert sum(getattr(item, kind) for item in here) <= getattr(site, kind) * factor, f"{kind}: {step}"
        for name, rule in self.problem.rules.items():
            for resource in set(step.resources) & set(rule.resources):
                assert resource not in site.unfit
                assert self._allows(rule, resource, step.node), f"{name}: {step}"

    def _allows(self, rule, resource, node):
        if not rule.strict:
            return True
        if isinstance(rule, NodeAffinity):
            return node in rule.nodes or matches(rule.selector, self.sites[node].labels)
        others = [self.items[name] for name in rule.resources if name != resource and name in self.items]
        others = [other for other in others if other.grip is not Grip.LINGERING]
        if rule.affinity is Affinity.NEGATIVE:
            taken = {self.zone(rule, at) for other in others for at in (other.node, *other.leaving) if at}
            return self.zone(rule, node) not in taken
        # A set that is kept in one zone changes zones one unit at a time, so only the end can be checked.
        return rule.topology or all(other.node in (None, node) for other in others)

    def zone(self, rule, node):
        return self.sites[node].labels.get(rule.topology) if rule.topology else node

    def check_end(self, plan):
        assert self.placement() == plan.placement
        for before in self.problem.items:
            item = self.items[before.name]
            assert item.node or before.grip is not Grip.RUNNING, f"{item.name} was left stopped"
            assert item.node or plan.reasons[item.name]
            if item.node and not before.node:
                assert all(self.items[name].node for name in item.requires)
            if item.node and item.node != before.node:
                for rule in self.problem.rules.values():
                    if item.name in rule.resources and rule.strict and getattr(rule, "affinity", "") == "positive":
                        others = [self.items[name] for name in rule.resources]
                        nodes = [each.node for each in others if each.node and each.grip is not Grip.LINGERING]
                        assert len({self.zone(rule, node) for node in nodes}) <= 1
