"""What CP-SAT makes of a puzzle with one worker, in so many seconds of CPU. It shares no code with the solver.

Its task is the easier one: it need not order its moves, and may move a resource for one of lower priority.
"""

import threading
import time
from itertools import combinations

from ortools.sat.python import cp_model

from hacore.config.model import Affinity, NodeAffinity
from hacrm.placement.model import Access

SECONDS = 15


def fewest_moves(problem):
    """The fewest moves found with which everything runs and no preference is lost, or None; and the lower bound."""
    model = cp_model.CpModel()
    nodes = [each for each in problem.node_infos if each.access is Access.OPEN]
    at = {each.name: {node.name: model.new_bool_var("") for node in nodes} for each in problem.workloads}
    for choices in at.values():
        model.add_exactly_one(choices.values())
    for node in nodes:
        here = [(each, at[each.name][node.name]) for each in problem.workloads]
        model.add(sum((each.memory >> 20) * chosen for each, chosen in here) <= node.memory >> 20)
        if problem.settings.overcommit.cpu:
            model.add(sum(int(each.cpu) * chosen for each, chosen in here) <= int(node.cpu))
    for rule in problem.rules.values():
        _add_rule(model, rule, [at[name] for name in rule.resources])
    model.minimize(sum(1 - at[each.name][each.node] for each in problem.workloads if each.node))
    solver, done = cp_model.CpSolver(), threading.Event()
    solver.parameters.num_workers = 1
    threading.Thread(target=_stop_in_time, args=(solver, done)).start()
    found = solver.solve(model) in (cp_model.OPTIMAL, cp_model.FEASIBLE)
    done.set()
    return round(solver.objective_value) if found else None, round(solver.best_objective_bound)


def _add_rule(model, rule, members):
    if isinstance(rule, NodeAffinity):
        for choices in members:
            if listed := [chosen for node, chosen in choices.items() if node in rule.nodes]:
                model.add_exactly_one(listed)
        return
    for one, other in combinations(members, 2):
        for node in one:
            model.add(one[node] + other[node] <= 1 if rule.affinity is Affinity.NEGATIVE else one[node] == other[node])


def _stop_in_time(solver, done):
    """Its own limit goes by the clock, which would give it less on a busy machine."""
    end = time.process_time() + SECONDS
    while not done.wait(0.05):
        if time.process_time() > end:
            solver.stop_search()
