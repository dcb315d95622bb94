"""Replicas and `beside`, as the solver sees them."""

import random

import pytest
from msgspec.structs import replace

from hacrm.placement.model import UP, Access, Limit, Mobility, MoveRefusal, Readiness, Replica
from hacrm.placement.moves import check_move
from hacrm.placement.solver import solve
from hacrm.placement.whatif import left_down
from tests.unit.hacrm.placement.build import (
    closed,
    draining,
    node_info,
    only,
    prefer,
    problem,
    random_problem,
    running,
    workload,
)

NODES = ("n1", "n2", "n3")
PROXIES = "proxy@n1 proxy@n2 proxy@n3"


def replica(node, of="proxy", runs=True, memory=0, beside=(), **facts):
    usual = {"readiness": Readiness.UP, "seniority": int(node[1:])} if runs else {}
    details = Replica(of, node, **usual | facts)
    return workload(f"{of}@{node}", node if runs else None, memory, replica=details, exclusive=False, beside=beside)


def replicas(**more):
    return [replica(node, **more) for node in NODES]


def vip(node=None, beside="proxy", **more):
    return workload("vip", node, beside=(beside,), **more)


def placed(plan, of="proxy"):
    return [node for name, node in plan.placement.items() if name.startswith(f"{of}@") and node]


def test_each_replica_gets_its_own_node_or_is_spare():
    nodes = [node_info("n1"), draining("n2"), closed("n3"), node_info("n4")]
    all_four = [*replicas(runs=False), replica("n4", runs=False)]
    plan = solve(problem(nodes, *all_four, edge=only(f"{PROXIES} proxy@n4", "n1 n2 n3")))
    assert placed(plan) == ["n1"]
    assert {name: plan.reasons[name] for name in plan.spare} == {
        "proxy@n2": "n2 is in maintenance",
        "proxy@n3": "n3 is offline",
        "proxy@n4": "rule edge does not allow it on n4",
    }


def test_a_replica_that_does_not_fit_is_not_spare_and_says_why():
    nodes = [node_info("n1", 1), node_info("n2"), node_info("n3")]
    plan = solve(problem(nodes, *replicas(runs=False, memory=2)))
    assert not plan.spare
    assert plan.reasons == {"proxy@n1": "it cannot start on n1: not enough memory for 2GiB"}


def test_a_number_of_replicas_goes_by_preference_and_finds_a_stand_in():
    two, rule = replicas(runs=False, count=2, memory=2), prefer(PROXIES, n3=2, n2=1)
    assert placed(solve(problem(3, *two, near=rule))) == ["n2", "n3"]
    nodes = [node_info("n1"), node_info("n2"), node_info("n3", 1)]
    assert placed(solve(problem(nodes, *two, near=rule))) == ["n1", "n2"]


def test_no_preference_stops_a_replica_and_the_newest_is_the_one_too_many():
    three = [replica("n1", count=2, seniority=9), replica("n2", count=2), replica("n3", count=2)]
    assert solve(problem(3, *three, near=prefer(PROXIES, n1=1))).spare == {"proxy@n1"}


def test_a_replica_with_the_data_displaces_an_empty_stand_in():
    three = [replica("n1", runs=False, count=2, needed=True), replica("n2", count=2), replica("n3", count=2)]
    assert placed(solve(problem(3, *three))) == ["n1", "n2"]


def test_a_node_without_a_watchdog_takes_only_what_is_not_exclusive():
    bare = node_info("n1", access=Access.DRAINING, why="has no working watchdog", faulty=True, unwatched=True)
    plan = solve(problem([bare], replica("n1", runs=False), workload("cache", exclusive=False), workload("db")))
    assert plan.placement == {"proxy@n1": "n1", "cache": "n1", "db": None}


@pytest.mark.parametrize(
    ("first", "second", "follower", "expected"),
    [
        (Readiness.DOWN, Readiness.COMING, vip("n1"), "n3"),
        (Readiness.COMING, Readiness.UP, vip("n1"), "n1"),
        (Readiness.COMING, Readiness.COMING, vip(), "n3"),
        (Readiness.COMING, Readiness.UP, vip("n1", mobility=Mobility.RESERVED), "n1"),
    ],
)
def test_a_follower_takes_a_replica_that_is_up_unless_it_has_one_that_is_coming(first, second, follower, expected):
    three = [replica("n1", readiness=first), replica("n2", readiness=second), replica("n3")]
    assert solve(problem(3, *three, follower, near=prefer("vip", n1=2))).placement["vip"] == expected


def test_no_preference_takes_a_follower_to_a_replica_that_has_just_failed():
    three = [replica("n1", shaky=True), replica("n2"), replica("n3")]
    for follower in (vip("n2"), vip()):
        assert solve(problem(3, *three, follower, near=prefer("vip", n1=2, n2=1))).placement["vip"] == "n2"


def test_a_chain_of_followers_goes_with_its_anchor_in_one_plan():
    nodes = [draining("n1"), node_info("n2"), node_info("n3")]
    chain = [workload("db", "n1"), workload("app", "n1", beside=("db",)), vip("n1", "app")]
    plan = solve(problem(nodes, *chain, near=prefer("db", n3=1), far=prefer("vip", n2=5)))
    assert set(plan.placement.values()) == {"n3"}


def test_followers_do_not_chase_an_anchor_that_their_load_drives_away():
    nodes = [draining("n1"), node_info("n2"), node_info("n3")]
    followers = [workload(name, "n1", beside=("db",)) for name in ("app", "backup", "cache")]
    assert set(solve(problem(nodes, workload("db", "n1"), *followers)).placement.values()) in ({"n2"}, {"n3"})


def test_an_anchor_prefers_a_node_where_its_follower_can_run_but_is_not_held_back():
    pair = [workload("db"), vip(beside="db")]
    plan = solve(problem(3, *pair, near=prefer("db", n1=100), edge=only("vip", "n3")))
    assert plan.placement == {"db": "n3", "vip": "n3"}
    plan = solve(problem(3, *pair, near=only("db", "n1"), edge=only("vip", "n3")))
    assert plan.placement == {"db": "n1", "vip": None}
    assert "it runs beside db, which is on n1" in plan.reasons["vip"]


def test_a_follower_does_not_crowd_out_its_own_anchor():
    plan = solve(problem(2, workload("db", "n1", 40), vip(beside="db", memory=40)))
    assert (plan.placement, plan.steps) == ({"db": "n1", "vip": None}, ())


def test_an_anchor_stays_under_a_follower_that_cannot_be_stopped():
    stuck = vip("n1", "db", mobility=Mobility.PINNED, stuck=True)
    assert not solve(problem(2, workload("db", "n1"), stuck, near=prefer("db", n2=1))).steps


def test_a_move_away_from_the_anchor_or_beyond_a_limit_is_refused():
    db = workload("db", "n1", limits=(Limit(("n1", "n2"), "its replica does not follow the primary"),))
    both = problem(3, db, vip("n1", "db"))
    assert check_move(both, "vip", "n2") == MoveRefusal("n2: it runs beside db, which is on n1")
    assert check_move(both, "db", "n3") == MoveRefusal("n3: its replica does not follow the primary")
    assert check_move(both, "db", "n2").resources == ("db",)


def test_the_replica_of_a_lost_node_is_not_counted_as_left_down():
    assert dict(left_down(problem(3, *replicas(), vip("n1")))) == {node: {} for node in NODES}


@pytest.mark.parametrize("seed", range(150))
def test_followers_end_up_beside_their_anchors_and_stay_there(seed):
    rng = random.Random(seed)
    base = random_problem(rng, nodes=4, resources=8)
    count = rng.choice([None, 1, 2])
    family = [replica(each.name, runs=False, count=count, memory=rng.choice([0, 2])) for each in base.node_infos]
    names = ["proxy"]
    others = []
    for each in base.workloads:
        others.append(replace(each, beside=(rng.choice(names),)) if rng.random() < 0.5 else each)
        names.append(each.name)
    whole = replace(base, workloads=(*family, *others))
    placement = solve(whole).placement
    for each in others:
        if each.beside and (node := placement[each.name]):
            anchor = f"proxy@{node}" if each.beside == ("proxy",) else each.beside[0]
            assert placement[anchor] == node
    settled = running(whole, placement)
    again = solve(settled).placement
    assert all(again[each.name] for each in settled.workloads if each.mobility in UP and not each.replica)


@pytest.mark.parametrize("seed", range(100))
def test_with_room_and_no_rules_every_follower_gets_a_node(seed):
    rng = random.Random(seed)
    names = [f"r{number}" for number in rng.sample(range(100), 8)]
    nodes = [draining("n1"), *(node_info(f"n{number}") for number in range(2, rng.randint(3, 6)))]
    node = rng.choice([None, "n1"])
    beside = {name: rng.choice(names[:place]) for place, name in enumerate(names) if place and rng.random() < 0.7}
    workloads = [workload(name, node, beside=(beside[name],) if name in beside else ()) for name in names]
    placement = solve(problem(nodes, *workloads)).placement
    assert not {None, "n1"} & set(placement.values())
    assert all(placement[name] == placement[anchor] for name, anchor in beside.items())
