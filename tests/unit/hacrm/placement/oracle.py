"""The same criteria as a CP-SAT model, for clusters that begin with no breach. It shares no code with the solver."""

from itertools import combinations

from ortools.sat.python import cp_model

from hacore.config.model import Affinity, NodeAffinity
from hacrm.placement.model import Access


def measure(problem, placement):
    """How many run at each priority, highest first; the preferences that are met; the moves, as a negative number."""
    model = Model(problem)
    for (name, node), chosen in model.at.items():
        model.model.add(chosen == int(placement[name] == node))
    return model.best([*model.running, model.preferences, model.stillness])


class Model:
    def __init__(self, problem):
        self.model = cp_model.CpModel()
        self.node_infos = [node_info for node_info in problem.node_infos if node_info.access is Access.OPEN]
        workloads = problem.workloads
        self.at = {
            (workload.name, node_info.name): self.model.new_bool_var("")
            for workload in workloads
            for node_info in self.node_infos
        }
        self.runs = {
            workload.name: sum(self.at[workload.name, node_info.name] for node_info in self.node_infos)
            for workload in workloads
        }
        for workload in workloads:
            self.model.add(self.runs[workload.name] == 1 if workload.node else self.runs[workload.name] <= 1)
        for node_info in self.node_infos:
            self.model.add(
                sum((workload.memory >> 30) * self.at[workload.name, node_info.name] for workload in workloads)
                <= node_info.memory >> 30
            )
            if problem.settings.overcommit.cpu:
                self.model.add(
                    sum(int(workload.cpu) * self.at[workload.name, node_info.name] for workload in workloads)
                    <= int(node_info.cpu)
                )
        self.preferences = sum(self._rule(rule) for rule in problem.rules.values())
        self.stillness = sum(self.at[workload.name, workload.node] - 1 for workload in workloads if workload.node)
        self.running = [
            sum(self.runs[workload.name] for workload in workloads if workload.priority == priority)
            for priority in sorted({workload.priority for workload in workloads}, reverse=True)
        ]

    def _rule(self, rule):
        """Adds what is strict, and returns the score of what is not."""
        if isinstance(rule, NodeAffinity):
            score = 0
            for name in rule.resources:
                for node_info in self.node_infos:
                    if node_info.name in rule.nodes:
                        score += (rule.nodes[node_info.name] + 1) * self.at[name, node_info.name]
                    elif rule.strict:
                        self.model.add(self.at[name, node_info.name] == 0)
            return score
        zones = {}
        for node_info in self.node_infos:
            zones.setdefault(node_info.labels.get(rule.topology) if rule.topology else node_info.name, []).append(
                node_info.name
            )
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
