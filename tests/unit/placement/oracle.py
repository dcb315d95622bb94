"""The same criteria as a CP-SAT model, for clusters that begin with no breach. It shares no code with the solver."""

from itertools import combinations

from ortools.sat.python import cp_model

from hacore.config.model import Affinity, NodeAffinity
from hacrm.placement.problem import Access


def measure(problem, placement):
    """How many run at each priority, highest first; the preferences that are met; the moves, as a negative number."""
    model = Model(problem)
    for (name, node), chosen in model.at.items():
        model.model.add(chosen == int(placement[name] == node))
    return model.best([*model.running, model.preferences, model.stillness])


class Model:
    def __init__(self, problem):
        self.model = cp_model.CpModel()
        self.sites = [site for site in problem.sites if site.access is Access.OPEN]
        items = problem.items
        self.at = {(item.name, site.name): self.model.new_bool_var("") for item in items for site in self.sites}
        self.runs = {item.name: sum(self.at[item.name, site.name] for site in self.sites) for item in items}
        for item in items:
            self.model.add(self.runs[item.name] == 1 if item.node else self.runs[item.name] <= 1)
        for site in self.sites:
            self.model.add(
                sum((item.memory >> 30) * self.at[item.name, site.name] for item in items) <= site.memory >> 30
            )
            if problem.settings.overcommit.cpu:
                self.model.add(sum(int(item.cpu) * self.at[item.name, site.name] for item in items) <= int(site.cpu))
        self.preferences = sum(self._rule(rule) for rule in problem.rules.values())
        self.stillness = sum(self.at[item.name, item.node] - 1 for item in items if item.node)
        self.running = [
            sum(self.runs[item.name] for item in items if item.priority == priority)
            for priority in sorted({item.priority for item in items}, reverse=True)
        ]

    def _rule(self, rule):
        """Adds what is strict, and returns the score of what is not."""
        if isinstance(rule, NodeAffinity):
            score = 0
            for name in rule.resources:
                for site in self.sites:
                    if site.name in rule.nodes:
                        score += (rule.nodes[site.name] + 1) * self.at[name, site.name]
                    elif rule.strict:
                        self.model.add(self.at[name, site.name] == 0)
            return score
        zones = {}
        for site in self.sites:
            zones.setdefault(site.labels.get(rule.topology) if rule.topology else site.name, []).append(site.name)
        score = 0
        for one, other in combinations(rule.resources, 2):
            broken = self.model.new_bool_var("")
            score -= broken
            if rule.strict:
                self.model.add(broken == 0)
            for nodes in zones.values():
                first, second = (sum(self.at[name, node] for node in nodes) for name in (one, other))
                if rule.affinity is Affinity.NEGATIVE:
                    self.model.add(first + second <= 1 + broken)
                elif rule.strict and not rule.topology:
                    self.model.add(first == second)
                else:
                    self.model.add(first + self.runs[other] - second <= 1 + broken)
        return score

    def can_run_all(self):
        for runs in self.runs.values():
            self.model.add(runs == 1)
        solver = cp_model.CpSolver()
        solver.parameters.num_workers = 1
        return solver.solve(self.model) == cp_model.OPTIMAL

    def best(self, goals):
        """Maximises each in turn."""
        values = []
        for goal in goals:
            self.model.maximize(goal)
            solver = cp_model.CpSolver()
            solver.parameters.num_workers = 1
            assert solver.solve(self.model) == cp_model.OPTIMAL
            values.append(round(solver.objective_value))
            self.model.add(goal == values[-1])
        self.placement = dict.fromkeys(self.runs) | dict(key for key, at in self.at.items() if solver.value(at))
        return values
