"""Clusters that are over 99% full without one of their nodes: the solver beside CP-SAT, the manager, and `doctor`."""

import json
import random
import time
from collections import defaultdict
from unittest.mock import patch

from hacore.records import keys
from hacrm.decide.round import Decider
from hacrm.placement.solver import solve
from tests.unit.hacrm.placement.puzzles import LOST, before_the_loss, moved, packed, puzzle, simulated

SEEDS = range(20)
IN_THE_MANAGER = (5, 6, 9, 15, 19)  # one of each size, and the slowest
FOR_DOCTOR = [
    (16, {"spread": 2}),
    (32, {"spread": 1}),
    (32, {"spread": 3, "rules": True}),
    (32, {"spread": 4, "cpu": True}),
    (32, {"spread": 0, "cpu": True, "rules": True, "priorities": True}),
]


def moves():
    """The sums are over the puzzles for which CP-SAT finds an answer. The solver must find one for all."""
    from tests.bench.cp_sat import fewest_moves

    ours, theirs, cpu = 0, 0, []
    for seed in SEEDS:
        problem, began = puzzle(seed), time.process_time()
        plan = solve(problem)
        cpu.append(time.process_time() - began)
        assert all(plan.placement.values()), seed
        if (fewest := fewest_moves(problem)[0]) is not None:
            ours, theirs = ours + len(moved(problem, plan)), theirs + fewest
    return {"ours": [ours], "cp-sat": [theirs], "cpu": cpu}


def first_starts():
    """The simulated manager's CPU time for the round that orders the first starts, and all in the second before it."""
    return {"slowest": [max(_first_starts(before_the_loss(seed)) for seed in IN_THE_MANAGER)]}


def _first_starts(problem):
    lost = {each.name for each in problem.workloads if each.node == LOST}
    decide, rounds = Decider.decide, []

    def timed(self, facts):
        began = time.process_time()
        decision = decide(self, facts)
        written = {write.key for commit in decision.commits for write in commit.writes}
        ordered = (key for key in written if key.startswith(keys.ORDERS) and f"/{LOST}/" not in key)
        rounds.append((facts.now, time.process_time() - began, any(key.rpartition("/")[2] in lost for key in ordered)))
        return decision

    with simulated(problem) as cluster:
        cluster.boot()
        foreseen = json.loads(cluster.hactl(f"plan --fail {LOST} --json", wait=1))["placement"]
        with patch.object(Decider, "decide", timed):
            cluster.do(f"power {LOST} off", wait=25)
        assert cluster.running() == {name: [node] for name, node in foreseen.items()}
    first = [starts for _, _, starts in rounds].index(True)
    return sum(cpu for now, cpu, _ in rounds[: first + 1] if now > rounds[first][0] - 1)


def doctor():
    """The whole command in a simulated cluster, less what that cluster uses meanwhile. Python's start is left out."""
    samples = defaultdict(list)
    for nodes, traits in FOR_DOCTOR:
        with simulated(packed(random.Random(1), nodes, 500, **traits)) as cluster:
            cluster.boot()
            began = time.process_time()
            cluster.do(wait=2)
            idle = time.process_time() - began
            printed = cluster.hactl("doctor", wait=2)
            samples["cpu"].append(time.process_time() - began - 2 * idle)
        assert "Everything runs again after the loss of any one of" in printed and "would stay down" not in printed
    return samples
