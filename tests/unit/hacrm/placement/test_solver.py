"""One test for each clause of docs/placement.md."""

import random
from collections import Counter

import pytest
from msgspec.structs import replace

from hacore.config.model import NodeAffinity, Overcommit, Scheduler, Settings
from hacrm.placement.model import Mobility, Purpose
from hacrm.placement.search.indexed_problem import IndexedProblem
from hacrm.placement.sequence.occupancy import InitialOccupancy
from hacrm.placement.sequence.order import Itinerary
from hacrm.placement.solver import solve
from tests.unit.hacrm.placement.build import (
    GIB,
    apart,
    closed,
    draining,
    large_problem,
    node_info,
    only,
    prefer,
    problem,
    running,
    together,
    without,
    workload,
)
from tests.unit.hacrm.placement.checker import World


def solved(*arguments, **rules):
    """The plan, once it has been carried out under the checker's eyes."""
    world = World(problem(*arguments, **rules))
    plan = solve(world.problem)
    world.carry_out(plan, random.Random(0))
    world.check_end(plan)
    assert plan.exact and not solve(world.now()).steps
    return plan


def where(*arguments, **rules):
    return solved(*arguments, **rules).placement


def route(plan):
    return [(" ".join(step.resources), step.node, step.after) for step in plan.steps]


def sized(*memories):
    return [node_info(f"n{number}", memory) for number, memory in enumerate(memories, 1)]


def zoned(*zones):
    return [node_info(f"n{number}", labels={"zone": zone} if zone else {}) for number, zone in enumerate(zones, 1)]


def test_an_empty_cluster():
    assert solve(problem(0)).steps == ()
    assert solve(problem(0, workload("a"))).reasons == {"a": "the cluster has no nodes"}


def test_starts_are_spread_and_ties_go_by_name():
    plan = solved(3, workload("a"), workload("b"), workload("c", "n1"))
    assert plan.placement == {"a": "n2", "b": "n3", "c": "n1"}
    assert plan.steps[0].why == "it should run (3 nodes evaluated, 3 feasible)"


def test_a_healthy_resource_moves_to_make_room():
    lost = workload("b", purpose=Purpose.RECOVER)
    plan = solved(2, workload("a", "n2"), lost, pin=only("b", "n2"), rivals=apart("a b"))
    assert route(plan) == [("a", "n1", ()), ("b", "n2", (0,))]
    assert [(step.purpose, step.rule) for step in plan.steps] == [(Purpose.STAY, "rivals"), (Purpose.RECOVER, None)]


def test_nothing_running_is_stopped_even_for_a_higher_priority():
    plan = solved(sized(8), workload("low", "n1", 8), workload("high", memory=1, priority=9))
    assert plan.placement == {"low": "n1", "high": None}
    assert plan.reasons == {"high": "no node fits (n1: not enough memory for 1GiB)"}


def test_no_number_of_lower_priorities_outweighs_a_higher():
    small = [workload(f"s{number}", memory=1) for number in range(8)]
    assert Counter(where(sized(8), workload("big", memory=8, priority=1), *small).values()) == {None: 8, "n1": 1}
    assert Counter(where(sized(8), workload("big", memory=8), *small).values()) == {None: 1, "n1": 8}


@pytest.mark.parametrize(("priority", "node"), [(0, None), (1, "n1"), (2, "n1")])
def test_a_running_resource_moves_only_for_one_of_no_lower_priority(priority, node):
    assert (
        where(sized(8, 4), workload("a", "n1", 4, priority=1), workload("b", memory=8, priority=priority))["b"] == node
    )


def test_a_lower_priority_may_use_room_that_a_higher_leaves_by_itself():
    workloads = workload("a", "n1", 4, priority=1), workload("b", memory=8)
    assert where(sized(8, 4), *workloads, near=prefer("a", n2=1)) == {"a": "n2", "b": "n1"}


def test_cpu_is_a_limit_only_if_overcommit_says_so():
    workloads = workload("a", cpu=20), workload("b", cpu=20, memory=100)
    assert where(1, *workloads) == {"a": "n1", "b": None}
    assert where(1, *workloads, settings=Settings(overcommit=Overcommit(None, 2.0))) == {"a": "n1", "b": "n1"}
    assert "not enough cpu" in solved(1, *workloads, settings=Settings(overcommit=Overcommit(1.0, None))).reasons["a"]


def test_strict_node_rules_intersect_and_preferences_add_up():
    assert where(3, workload("a"), one=only("a", "n1 n3"), two=only("a", "n2 n3")) == {"a": "n3"}
    assert where(3, workload("a"), one=prefer("a", n1=3, n3=2), two=prefer("a", n2=3, n3=2)) == {"a": "n3"}
    assert where(3, workload("a"), low=prefer("a", n2=-5)) == {"a": "n2"}


def test_a_changed_label_moves_it_even_without_failback():
    rule = NodeAffinity(("a",), True, selector=("zone=b",))
    plan = solved(zoned("a", "b"), workload("a", "n1", failback=False), site_b=rule)
    assert route(plan) == [("a", "n2", ())] and plan.steps[0].rule == "site_b"


def test_a_node_that_is_unfit_is_left_and_not_chosen():
    node_infos = [node_info("n1", unfit={"a": "no such unit"}), node_info("n2")]
    assert where(node_infos, workload("a", "n1")) == where(node_infos, workload("a")) == {"a": "n2"}


def test_failback():
    assert where(2, workload("a", "n1"), near=prefer("a", n2=0)) == {"a": "n2"}
    assert where(2, workload("a", "n1", failback=False), near=prefer("a", n2=0)) == {"a": "n1"}
    assert where(2, workload("a", failback=False), near=prefer("a", n2=0)) == {"a": "n2"}


@pytest.mark.parametrize(("failback", "node"), [(True, "n2"), (False, "n1")])
def test_anothers_preference_moves_only_what_has_failback(failback, node):
    workloads = workload("a", "n1"), workload("b", "n2", failback=failback)
    assert where(3, *workloads, near=prefer("a", n2=0), rivals=apart("a b"))["a"] == node


def test_home_ranks_below_preferences_but_needs_no_failback():
    assert where(2, workload("a", "n1", home="n2", failback=False)) == {"a": "n2"}
    assert where(2, workload("a", "n1", home="n2"), near=prefer("a", n1=0)) == {"a": "n1"}
    assert where(2, workload("a", "n1", home="n2", failback=False), near=prefer("a", n1=0)) == {"a": "n2"}
    assert where([node_info("n1"), draining("n2")], workload("a", "n1", home="n2")) == {"a": "n1"}


def test_it_starts_where_it_last_ran():
    workloads = workload("a", last="n2"), workload("b", "n2")
    assert where(2, *workloads)["a"] == "n2"
    assert where(2, *workloads, settings=Settings(rebalance_on_start=True))["a"] == "n1"
    assert where(2, *workloads, near=prefer("a", n1=0))["a"] == "n1"


def test_an_avoided_node_outranks_preferences():
    assert where(2, workload("a", avoid=("n1",)), near=prefer("a", n1=9)) == {"a": "n2"}
    assert where(2, workload("a", "n2", avoid=("n1",)), near=prefer("a", n1=9)) == {"a": "n2"}
    assert where(2, workload("a", "n1", avoid=("n1",))) == {"a": "n1"}


def test_if_no_other_node_fits_the_try_is_spent_where_it_is():
    assert where(2, workload("a", avoid=("n1",)), workload("b", "n2"), rivals=apart("a b")) == {"a": "n1", "b": "n2"}


def test_a_unit_moves_when_one_member_fails_to_start():
    workloads = workload("a", "n1", failback=False), workload("b", purpose=Purpose.RETRY, avoid=("n1",))
    plan = solved(2, *workloads, pair=together("a b"))
    assert route(plan) == [("a b", "n2", ())] and plan.steps[0].purpose is Purpose.RETRY


def test_with_every_node_tried_it_takes_the_one_where_it_failed_longest_ago():
    assert where(3, workload("a", avoid=("n2", "n3", "n1")), near=prefer("a", n1=9, n3=5)) == {"a": "n2"}


def test_with_every_node_tried_it_moves_no_running_partner():
    workloads = workload("a", "n2", wary=("n1",)), workload("b", avoid=("n1", "n2"))
    assert where(2, *workloads, pair=together("a b"), near=prefer("b", n1=9)) == {"a": "n2", "b": "n2"}


def test_a_retry_that_a_rule_keeps_from_its_partner_fetches_it_unless_that_outranks_it():
    retried, rules = workload("b", avoid=("n1", "n2")), {"pair": together("a b"), "pin": only("b", "n1")}
    assert where(2, workload("a", "n2", wary=("n1",)), retried, **rules) == {"a": "n1", "b": "n1"}
    plan = solved(2, workload("a", "n2", priority=1), retried, **rules)
    assert plan.placement == {"a": "n2", "b": None} and "moves no running partner" in plan.reasons["b"]


@pytest.mark.parametrize(("requires", "node"), [((), "n1"), (("b",), "n2")])
def test_a_lower_priority_moves_a_running_partner_only_if_that_requires_it(requires, node):
    major, nodes = (
        workload("a", "n1", priority=1, requires=requires),
        [node_info("n1", unfit={"b": "x"}), node_info("n2")],
    )
    assert where(2, major, workload("b", avoid=("n1",)), pair=together("a b")) == {"a": node, "b": node}
    plan = solved(nodes, major, workload("b", "n1"), pair=together("a b"))
    assert plan.placement == {"a": node, "b": node}
    assert plan.reasons == (
        {} if requires else {"b": "n1 is unfit for it: x; but it moves no partner of higher priority"}
    )


@pytest.mark.parametrize("doubt", ["wavering", "newly_fit"])
def test_no_preference_moves_what_runs_to_a_node_in_doubt_but_a_drain_does(doubt):
    doubted = node_info("n2", **{doubt: ("a",)})
    assert where([node_info("n1"), doubted], workload("a", "n1"), near=prefer("a", n2=9)) == {"a": "n1"}
    assert where([draining("n1"), doubted], workload("a", "n1")) == {"a": "n2"}


@pytest.mark.parametrize(("doubt", "node"), [("wavering", "n1"), ("newly_fit", "n2")])
def test_an_unfit_node_is_left_for_a_newly_fit_one_and_not_for_a_wavering_one(doubt, node):
    nodes = [node_info("n1", unfit={"a": "x"}), node_info("n2", **{doubt: ("a",)})]
    assert where(nodes, workload("a", "n1", failback=False)) == {"a": node}


def test_what_an_ignored_resource_requires_leaves_only_a_node_that_was_asked_to_drain():
    workloads = (
        workload("lvm", "n1"),
        workload("fs", "n1", requires=("lvm",)),
        workload("db", "n1", mobility=Mobility.LINGERING, requires=("fs",)),
    )
    for first, node in ((node_info("n1"), "n1"), (draining("n1", faulty=True), "n1"), (draining("n1"), "n2")):
        placement = where([first, node_info("n2")], *workloads, near=prefer("lvm fs", n2=1))
        assert placement == {"lvm": node, "fs": node, "db": "n1"}


def test_what_an_ignored_resource_keeps_in_breach_says_so():
    workloads = workload("fs", "n1"), workload("db", "n1", mobility=Mobility.LINGERING, requires=("fs",))
    assert solved(2, *workloads, pin=only("fs", "n2")).reasons == {
        "fs": "it may not stay on n1: rule pin does not allow it, but db requires it, and runs ignored"
    }


def test_a_unit_recovers_without_only_those_minor_members_that_keep_it_down():
    nodes = [node_info("n1", unfit={"m2": "x"}), node_info("n2", unfit={"m1": "x", "m2": "x"})]
    workloads = workload("db", priority=1, purpose=Purpose.RECOVER), workload("m1"), workload("m2")
    assert where(nodes, *workloads, unit=together("db m1 m2")) == {"db": "n1", "m1": "n1", "m2": None}
    assert not any(where(nodes, *workloads, unit=together("db m1 m2"), pin=only("m2", "n3")).values())


def test_a_unit_is_a_chain_that_inherits_rules_and_runs_whole_or_waits():
    workloads, chain = (
        (workload("a", memory=3), workload("b"), workload("c", memory=3)),
        {"x": together("a b"), "y": together("b c")},
    )
    assert set(where(3, *workloads, **chain, pin=only("c", "n3")).values()) == {"n3"}
    assert set(where(sized(4, 4), *workloads, **chain).values()) == {None}


def test_a_member_that_is_no_workload_constrains_nothing():
    rules = {"x": together("a b"), "y": together("b c"), "pin": only("b", "n3")}
    assert route(solved(3, workload("a", "n1"), workload("c", "n2"), **rules)) == []


def test_a_scattered_unit_gathers_where_most_of_it_runs():
    plan = solved(3, workload("a", "n1"), workload("b", "n3"), workload("c", "n3"), trio=together("a b c"))
    assert route(plan) == [("a", "n3", ())] and plan.steps[0].rule == "trio"


def test_a_reason_speaks_of_partners_since_a_user_takes_a_unit_for_systemds():
    rules = {"pair": together("a b"), "here": only("a", "n1")}
    plan = solve(problem(2, workload("a", "n1", 40), workload("b", "n2", 40), **rules))
    assert "rule pair wants it on one node with its partners" in plan.reasons["b"]


def test_a_member_that_fits_nowhere_does_not_keep_the_others_on_a_draining_node():
    plan = solved(
        [draining("n1"), node_info("n2", 4)], workload("a", "n1", 2), workload("b", memory=8), pair=together("a b")
    )
    assert plan.placement == {"a": "n2", "b": None} and "not enough memory" in plan.reasons["b"]


def test_a_unit_pinned_to_a_closed_node_starts_nothing():
    workloads = workload("a", "n1", mobility=Mobility.PINNED), workload("b")
    assert where([closed("n1"), node_info("n2")], *workloads, pair=together("a b")) == {"a": "n1", "b": None}


def test_what_lingers_keeps_its_capacity_and_what_is_pinned_its_rules_too():
    assert where(1, workload("a", "n1", 60, mobility=Mobility.LINGERING), workload("b", memory=8))["b"] is None
    assert where(1, workload("a", "n1", mobility=Mobility.LINGERING), workload("b"), rivals=apart("a b"))["b"] == "n1"
    assert (
        where(
            2, workload("a", "n1", mobility=Mobility.PINNED), workload("b"), rivals=apart("a b"), pin=only("b", "n1")
        )["b"]
        is None
    )


def test_requires_keeps_from_starting_but_evicts_nothing():
    plan = solved(
        1, workload("a", requires=("gone",)), workload("b", requires=("a",)), workload("c", "n1", requires=("a",))
    )
    assert plan.placement == {"a": None, "b": None, "c": "n1"}
    assert plan.reasons["b"] == "it requires a, which is not running"
    assert "requires big" in solved(1, workload("big", memory=99), workload("a", requires=("big",))).reasons["a"]


def test_what_a_high_priority_requires_is_placed_for_it():
    workloads = (
        workload("top", memory=4, priority=9, requires=("base",)),
        workload("base", memory=4),
        workload("mid", memory=4, priority=5),
    )
    assert where(sized(8), *workloads) == {"top": "n1", "base": "n1", "mid": None}


def test_units_may_require_each_other():
    workloads = workload("a", requires=("c",)), workload("b"), workload("c"), workload("d", requires=("b",))
    assert None not in where(2, *workloads, x=together("a b"), y=together("c d")).values()


def test_a_long_chain_of_requirements():
    workloads = [workload(f"r{number}", requires=(f"r{number + 1}",)) for number in range(3000)]
    assert None not in solve(problem(3, *workloads, workload("r3000"))).placement.values()


def test_a_drain_may_move_others():
    node_infos = [draining("n1"), node_info("n2", 8), node_info("n3", 4)]
    plan = solved(node_infos, workload("a", "n1", 8, failback=False), workload("b", "n2", 4))
    assert route(plan) == [("b", "n3", ()), ("a", "n2", (0,))]
    assert plan.steps[1].why.startswith("n1 is in maintenance")


def test_with_nowhere_to_go_it_stays_and_is_reported():
    plan = solved([draining("n1"), node_info("n2", 4)], workload("a", "n1", 4), workload("b", "n1", 4, priority=1))
    assert plan.placement == {"a": "n1", "b": "n2"}
    assert plan.reasons == {"a": "n1 is in maintenance, but it has nowhere to go (n2: not enough memory for 4GiB)"}
    plan = solved(1, workload("a", "n1"), workload("b", "n1"), rivals=apart("a b"))
    assert not plan.steps and "rule rivals keeps it apart from b" in plan.reasons["a"]
    assert "rule pin" in solved([node_info("n1"), closed("n2")], workload("a", "n1"), pin=only("a", "n2")).reasons["a"]


def test_an_overfull_node_is_relieved_with_the_fewest_moves():
    workloads = workload("a", "n1", 2), workload("b", "n1", 2), workload("c", "n1", 8)
    assert route(solved(sized(8, 8), *workloads)) == [("c", "n2", ())]
    assert "not enough memory" in solved(sized(8), *workloads).reasons["c"]


def test_topology():
    workloads = workload("a", "n1"), workload("b")
    assert where(zoned("x", "x", "y"), *workloads, zones=apart("a b", topology="zone"))["b"] == "n3"
    assert where(zoned("x", "y", "x"), *workloads, zones=together("a b", topology="zone"))["b"] == "n3"


def test_nodes_without_the_label_are_one_zone():
    assert (
        where(zoned(None, None), workload("a", "n1"), workload("b"), zones=apart("a b", topology="zone"))["b"] is None
    )


def test_rules_that_are_not_strict():
    assert where(1, workload("a"), workload("b"), rivals=apart("a b", strict=False)) == {"a": "n1", "b": "n1"}
    assert where(2, workload("a", "n2"), workload("b"), pair=together("a b", strict=False))["b"] == "n2"
    assert (
        where(sized(4, 4), workload("a", "n2", 4), workload("b", memory=4), pair=together("a b", strict=False))["b"]
        == "n1"
    )


def test_a_large_set_spreads_evenly_with_the_fewest_moves():
    workloads = [workload(f"r{number}", f"n{1 + number % 3 // 2}") for number in range(303)]
    plan = solved(5, *workloads, spread=apart(" ".join(each.name for each in workloads), strict=False))
    assert sorted(Counter(plan.placement.values()).values()) == [60, 60, 61, 61, 61]
    assert len(plan.steps) == 303 - 2 * 61


def test_the_schedulers():
    workloads = (
        workload("a", "n1", 32, used_memory=GIB),
        workload("b", "n2", 1),
        workload("c", "n2", 1),
        workload("new", memory=1),
    )
    node_infos = [node_info("n1"), node_info("n2", other_cpu=8.0)]
    chosen = [where(node_infos, *workloads, settings=Settings(scheduler=each))["new"] for each in Scheduler]
    assert chosen == ["n1", "n2", "n1"]
    assert where(sized(8, 64), workload("a", memory=4), settings=Settings(scheduler=Scheduler.STATIC)) == {"a": "n2"}


SWAP = workload("a", "n1"), workload("b", "n2")


def test_a_cycle_goes_through_a_spare_node():
    plan = solved(3, *SWAP, rivals=apart("a b"), x=prefer("a", n2=0), y=prefer("b", n1=0))
    assert route(plan) == [("b", "n3", ()), ("a", "n2", (0,)), ("b", "n1", (0, 1))]


def test_many_cycles_share_one_spare_place():
    workloads = [workload(f"{side}{number}", f"{side}{number}", 4) for number in range(40) for side in "ab"]
    node_infos = [node_info(name, 4) for name in ("spare", *(each.name for each in workloads))]
    swapped = {each.name: {"a": "b", "b": "a"}[each.name[0]] + each.name[1:] for each in workloads}
    rules = {name: only(name, f"{node} spare") for name, node in swapped.items()}
    indexed = IndexedProblem(problem(node_infos, *workloads, **rules))
    targets = {indexed.unit_of[name]: indexed.number[node] for name, node in swapped.items()}
    assert Itinerary(InitialOccupancy(indexed), targets).disruption == (0, 40)


def test_a_preference_never_costs_a_stop():
    rules = {"rivals": apart("a b"), "x": prefer("a", n2=0), "y": prefer("b", n1=0), "z": prefer("c", n2=0)}
    assert route(solved(2, *SWAP, workload("c", "n1"), **rules)) == [("c", "n2", ())]


def test_a_strict_rule_may_cost_a_stop_of_the_lowest_priority():
    plan = solved(2, workload("a", "n1"), workload("b", "n2", priority=1), rivals=apart("a b"), x=only("b", "n1"))
    assert route(plan) == [("a", None, ()), ("b", "n1", (0,)), ("a", "n2", (0, 1))]


def test_a_waiting_resource_may_cost_a_stop():
    plan = solved(sized(10, 7), workload("a", "n1", 7), workload("b", "n2", 6), workload("c", memory=4))
    assert plan.placement == {"a": "n2", "b": "n1", "c": "n1"}
    assert [step.node for step in plan.steps].count(None) == 1


def test_a_step_that_must_wait_for_a_leaver_is_left_out():
    workloads = (
        workload("a", "n2", 8, leaving=("n1",), mobility=Mobility.PINNED),
        workload("b", memory=8),
        workload("c"),
    )
    plan = solve(problem(sized(8, 8), *workloads))
    assert plan.placement["b"] == "n1" and [step.resources for step in plan.steps] == [("c",)]


def test_a_leaver_that_cannot_start_still_keeps_its_rivals_out():
    leaver = workload("a", "n2", mobility=Mobility.RESERVED, leaving=("n1",), requires=("gone",))
    assert not solve(problem(2, leaver, workload("b"), rivals=apart("a b"), pin=only("b", "n1"))).steps


def test_a_start_does_not_wait_for_the_second_copy_of_what_is_ignored():
    ignored = workload("a", "n1", 4, leaving=("n2",), mobility=Mobility.LINGERING)
    others = workload("b", "n3", 1), workload("c", "n3", 1)
    assert route(solve(problem(sized(8, 8, 8), ignored, *others, workload("d", memory=6)))) == [("d", "n3", ())]


def test_its_own_leaving_does_not_block_it():
    assert route(solve(problem(sized(8), workload("a", memory=8, leaving=("n1",))))) == [("a", "n1", ())]


def test_what_is_reserved_or_displaced_counts_as_running():
    urgent = workload("b", memory=8, priority=9)
    assert solve(problem(sized(8), workload("a", "n1", 8, mobility=Mobility.RESERVED), urgent)).placement["b"] is None
    assert solve(problem(sized(8), workload("a", memory=8, mobility=Mobility.DISPLACED), urgent)).placement["b"] is None


def test_a_reservation_does_not_start_in_breach():
    reserved = workload("a", "n1", mobility=Mobility.RESERVED)
    assert solve(problem([draining("n1")], reserved)).placement == {"a": None}
    plan = solve(problem(2, reserved, workload("b", "n1"), rivals=apart("a b"), pin=only("a", "n1")))
    assert plan.placement == {"a": None, "b": "n2"} and route(plan) == [("b", "n2", ())]


def test_past_the_budget_the_answer_is_valid_but_not_exact():
    tight = problem(sized(8, 4), workload("a", "n1", 4), workload("b", memory=8), workload("c"))
    plan = solve(tight, steps=1)
    assert not plan.exact and plan.placement["a"] == "n1" and plan.placement["c"]


def test_the_order_of_the_input_does_not_matter():
    whole = without(large_problem(8, 200, 1.2, (1, 2, 4)), "n001")
    assert solve(replace(whole, node_infos=whole.node_infos[::-1], workloads=whole.workloads[::-1])) == solve(whole)


def test_a_large_cluster_is_solved_exactly():
    whole = large_problem(64, 10_000)
    plan = solve(without(whole, "n003"))
    assert plan.exact and not plan.reasons and all(step.purpose is Purpose.RECOVER for step in plan.steps)
    plan = solve(running(whole, dict.fromkeys(plan.placement)))
    assert plan.exact and not plan.reasons


def test_room_is_made_in_a_cluster_too_large_to_search_at_once():
    workloads = [workload(f"r{number}", f"n{1 + number % 20}", 2) for number in range(400)]
    plan = solve(problem(sized(*[44] * 20), *workloads, workload("big", memory=8)))
    assert plan.placement["big"] and len(plan.steps) == 3
