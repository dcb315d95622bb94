"""Moves by hand, rebalancing, and what is said about a placement."""

import random
from statistics import mean, pstdev

import pytest
from msgspec.structs import replace

from hacore.config.model import Rebalance, Scheduler, Settings
from hacrm.placement.balance import imbalance, rebalance
from hacrm.placement.explain.audit import audit
from hacrm.placement.explain.verdicts import explain
from hacrm.placement.model import Mobility, MoveRefusal, Plan, Purpose, Step
from hacrm.placement.moves import check_move
from hacrm.placement.solver import solve
from hacrm.placement.whatif import left_down
from tests.unit.hacrm.placement.build import (
    apart,
    closed,
    draining,
    node_info,
    only,
    prefer,
    problem,
    random_problem,
    running,
    together,
    workload,
)
from tests.unit.hacrm.placement.checker import World

A = workload("a", "n1", 8)


def test_a_move_takes_the_unit_along():
    pair = problem(2, A, workload("b", "n1", home="n1"), pair=together("a b"))
    assert check_move(pair, "b", "n2").resources == ("a", "b")
    assert check_move(pair, "b", "n1").resources == ()


@pytest.mark.parametrize(
    ("cluster", "rule", "words"),
    [
        (problem(1, A), None, "not a node"),
        (problem(2), None, "not running"),
        (problem([node_info("n1"), draining("n2")], A), None, "is in maintenance"),
        (problem([node_info("n1"), node_info("n2", 4)], A), None, "not enough memory"),
        (problem(2, replace(A, mobility=Mobility.PINNED)), None, "cannot be moved"),
        (problem(2, A, pin=only("a", "n1")), "pin", "does not allow"),
        (problem(2, A, workload("b", "n2"), rivals=apart("a b")), "rivals", "apart from b"),
        (problem(3, A, workload("b", "n2", mobility=Mobility.RESERVED), rivals=apart("a b")), "rivals", "apart from b"),
        (problem(3, A, workload("b", "n3", leaving=("n2",)), rivals=apart("a b")), "rivals", "b is still on n2"),
        (problem(3, A, workload("b", "n3", 60, leaving=("n2",))), None, "until b has left"),
        (problem(2, A, near=prefer("a", n1=0)), "near", "failback"),
        (problem(2, A, workload("b", "n1", failback=False), pair=together("a b", strict=False)), "pair", "failback"),
    ],
)
def test_a_move_is_refused(cluster, rule, words):
    refusal = check_move(cluster, "a", "n2")
    assert isinstance(refusal, MoveRefusal) and refusal.rule == rule and words in refusal.why


def test_without_failback_a_move_may_go_against_a_preference():
    assert check_move(problem(2, replace(A, failback=False), near=prefer("a", n1=0)), "a", "n2").node == "n2"


def test_imbalance_counts_only_open_nodes():
    node_infos = [node_info("n1"), node_info("n2", 32), closed("n3")]
    workloads = (
        workload("a", "n1", 16, cpu=16),
        workload("b", "n1"),
        workload("c", "n2", 8),
        workload("d", "n3", mobility=Mobility.PINNED),
    )
    assert imbalance(problem(node_infos, *workloads)) == pytest.approx(1 / 3)
    loads = [(0.5 + 0.25) / 2, 0.25 / 2]
    static = problem(node_infos, *workloads, settings=Settings(scheduler=Scheduler.STATIC))
    assert imbalance(static) == pytest.approx(pstdev(loads) / mean(loads))
    assert imbalance(problem(2)) == imbalance(problem(0)) == 0


def after(cluster, step):
    world = World(cluster)
    world.carry_out(Plan(world.placement(), (step,)), random.Random(0))
    return world.now()


def test_rebalancing_takes_the_fewest_moves_and_then_none():
    cluster = problem(3, *(workload(f"r{number}", f"n{1 + number // 5}") for number in range(9)))
    for _ in range(3):
        step = rebalance(cluster)
        assert step.purpose is Purpose.REBALANCE
        cluster = after(cluster, step)
    assert imbalance(cluster) == 0 and rebalance(cluster) is None


def test_rebalancing_heeds_the_margin_and_every_rule():
    workloads = workload("a", "n1"), workload("b", "n1"), workload("c", "n1")
    assert rebalance(problem(2, *workloads, settings=Settings(rebalance=Rebalance(margin=0.9)))) is None
    assert rebalance(problem(2, *workloads, pin=only("a", "n1"), near=prefer("b", n1=0))).resources == ("c",)
    assert rebalance(problem(2, *workloads, trio=together("a b c", strict=False))) is None
    assert rebalance(problem(2, workload("a", "n1"), settings=Settings(rebalance=Rebalance(margin=0)))) is None


def test_rebalancing_spares_what_opts_out_and_goes_to_no_node_in_doubt():
    opted_out, others = workload("a", "n1", rebalance=False), (workload("b", "n1"), workload("c", "n1"))
    assert rebalance(problem(2, opted_out, *others)).resources == ("b",)
    assert rebalance(problem(2, opted_out, *others, pair=together("a b"))).resources == ("c",)
    nodes = [node_info("n1"), node_info("n2", wavering=("a",), newly_fit=("b",))]
    assert rebalance(problem(nodes, workload("a", "n1"), others[0], workload("c", "n1", wary=("n2",)))) is None


def test_no_move_that_is_granted_breaks_a_rule_or_is_undone():
    granted = 0
    for seed in range(150):
        rng = random.Random(seed)
        cluster = random_problem(rng, 5, 8)
        cluster = running(cluster, solve(cluster).placement)
        by_hand = check_move(cluster, rng.choice(cluster.workloads).name, rng.choice(cluster.node_infos).name)
        for step in (by_hand, rebalance(cluster)):
            if isinstance(step, Step) and step.resources:
                granted += 1
                assert solve(after(cluster, step)).placement[step.resources[0]] == step.node
    assert granted > 30


def test_explain_gives_each_node_what_decided():
    node_infos = [closed("n1"), node_info("n2"), node_info("n3"), node_info("n4", 4), node_info("n5"), node_info("n6")]
    rules = {"pin": only("a", "n1 n3 n4 n5 n6"), "rivals": apart("a b"), "near": prefer("a", n6=0)}
    found = explain(problem(node_infos, workload("a", memory=8), workload("b", "n3"), **rules), "a")
    assert (found.node, found.evaluated, found.feasible, found.exact) == ("n6", 6, 2, True)
    assert [(each.feasible, each.reason, each.rule) for each in found.nodes.values()] == [
        (False, "it is offline", None),
        (False, "rule pin does not allow it", "pin"),
        (False, "rule rivals keeps it apart from b", "rivals"),
        (False, "not enough memory for 8GiB", None),
        (True, "rule near prefers n6", "near"),
        (True, "it should run", None),
    ]


def test_explain_has_an_answer_for_everything():
    for seed in range(100):
        cluster = random_problem(random.Random(seed), 4, 6, wild=True)
        for each in cluster.workloads:
            if each.mobility is not Mobility.LINGERING:
                found = explain(cluster, each.name)
                assert found.reason and all(verdict.reason for verdict in found.nodes.values())


def test_audit():
    rules = {
        "kept": apart("a c"),
        "broken": apart("a b"),
        "unmet": prefer("a", n1=1, n2=2),
        "pin": only("gone", "n2"),
        "pair": together("a gone"),
    }
    assert audit(problem(2, workload("a", "n1"), workload("b", "n1"), workload("c", "n2"), **rules)) == {
        "kept": ("kept", ""),
        "broken": ("broken", "a, b are on n1"),
        "unmet": ("unmet", "a is on n1, but it prefers n2"),
        "pin": ("idle", ""),
        "pair": ("kept", "gone is stopped or ignored, so rule pin does not bind the others"),
    }


def test_a_loss_also_takes_down_what_requires_the_lost():
    cluster = problem(3, workload("db", "n1"), workload("web", "n2", requires=("db",)), pin=only("db", "n1"))
    assert {node: list(down) for node, down in left_down(cluster)} == {"n1": ["db", "web"], "n2": []}
