"""Large clusters that have to make room. These count moves and steps, and never time."""

import random

import pytest
from msgspec.structs import replace

from hacrm.placement.crowded import sketch
from hacrm.placement.instalments import Instalments
from hacrm.placement.model import Access, Limit, Mobility
from hacrm.placement.search.branch_and_bound import Budget
from hacrm.placement.solver import Solution, solve
from hacrm.placement.whatif import left_down, with_drained, with_lost
from tests.unit.hacrm.placement.build import apart, draining, prefer, workload
from tests.unit.hacrm.placement.checker import World
from tests.unit.hacrm.placement.puzzles import LOST, before_the_loss, full, moved, packed, puzzle

BRIEF = 60_000


@pytest.fixture
def spent(monkeypatch):
    """The steps that have been spent, in pieces."""
    pieces, spend = [], Budget.spend

    def counted(self, steps):
        if self._parent is None:
            pieces.append(steps)
        return spend(self, steps)

    monkeypatch.setattr(Budget, "spend", counted)
    return pieces


def carried_out(problem, plan):
    world = World(problem)
    world.carry_out(plan, random.Random(0))
    world.check_end(plan)
    return world


def down(plan):
    return {name for name, node in plan.placement.items() if node is None}


# CP-SAT proves the first three the best. For the others, it is its best in 15 s.
@pytest.mark.parametrize(("seed", "most"), [(1, 3), (4, 4), (8, 2), (10, 13), (16, 7)])
def test_it_moves_no_more_than_cp_sat(seed, most):
    problem = puzzle(seed)
    plan = solve(problem)
    world = carried_out(problem, plan)
    assert not down(plan) and not world.stops and world.moves <= most


@pytest.mark.parametrize("seed", [2, 6, 9, 15])
def test_what_fits_starts_after_few_steps_and_stays_there(seed, spent):
    problem = puzzle(seed)
    solution = Solution(problem, 200_000)
    first = solution.opening().steps
    assert sum(spent) < 25_000
    world = World(problem)
    for step in first:
        assert not step.after
        world.begin(step)
    assert len(first) >= len(solve(problem, 0).steps) > 0
    plan = solution.plan()
    started = {name for step in first for name in step.resources}
    assert [(each.resources, each.node) for each in plan.steps[: len(first)]] == [(s.resources, s.node) for s in first]
    assert all(started.isdisjoint(step.resources) for step in plan.steps[len(first) :])
    assert plan == solve(replace(problem, workloads=problem.workloads[::-1]), 200_000)


def test_a_lower_priority_does_not_take_the_gaps_that_a_higher_needs():
    small = [workload(f"small{number:02}", memory=4) for number in range(20)]
    whole = full(workload("big", memory=40, priority=1), *small)
    solution = Solution(whole, BRIEF)
    first, plan = solution.opening(), solution.plan()
    assert plan.placement["big"] and len(down(plan)) == 10 and len(moved(whole, plan)) == 9
    assert first.steps and all(plan.placement[step.resources[0]] == step.node for step in first.steps)
    carried_out(whole, plan)


@pytest.mark.parametrize(("priority", "moves"), [(0, 0), (1, 1)])
def test_a_running_resource_moves_only_for_one_of_no_lower_priority(priority, moves):
    whole = full(workload("big", memory=8, priority=priority))
    plan = solve(whole, BRIEF)
    assert len(moved(whole, plan)) == moves == bool(plan.placement["big"])


def test_nothing_lower_starts_early_while_a_higher_may_yet_get_room():
    whole = full(workload("big", memory=44, priority=1), workload("small", memory=1))
    assert Solution(whole, 100).opening() is None
    assert [step.resources for step in Solution(whole).opening().steps] == [("small",)]


def test_room_is_made_for_what_a_high_priority_requires_and_not_for_what_cannot_start():
    whole = full(
        workload("data", memory=8),
        workload("web", priority=1, requires=("data",)),
        workload("huge", memory=50, priority=1),
        workload("on-huge", memory=12, priority=1, requires=("huge",)),
    )
    plan = solve(whole, BRIEF)
    assert down(plan) == {"huge", "on-huge"} and len(moved(whole, plan)) == 1


def test_what_requires_a_hopeless_resource_takes_no_room_from_another():
    whole = full(
        workload("huge", memory=50, priority=1),
        workload("on-huge", priority=1, requires=("huge",)),
        workload("on-top", memory=40, priority=1, requires=("on-huge",)),
        workload("big", memory=44, priority=1),
    )
    assert down(solve(whole, BRIEF)) == {"huge", "on-huge", "on-top"}


def test_what_would_rather_wait_for_a_move_does_not_start_elsewhere_first():
    whole = full(
        workload("fond", memory=4, priority=1),
        workload("pinned", "n03", 4, mobility=Mobility.PINNED),
        workload("big", memory=8, priority=1),
        near=prefer("fond", n03=1),
    )
    solution = Solution(whole, BRIEF)
    assert solution.opening() is None and solution.plan().placement["fond"] == "n03"


def test_what_requires_a_resource_that_is_to_move_does_not_start_first():
    big = workload("big", memory=8, priority=1, limits=(Limit(("n00",), "it may not"),))
    on_n00 = tuple(each.name for each in full().workloads if each.node == "n00")
    whole = full(big, workload("user", memory=1, requires=on_n00), workload("other", memory=1, requires=("r001",)))
    assert [step.resources for step in Solution(whole, BRIEF).opening().steps] == [("other",)]


def test_the_scheduler_still_spreads_what_fits():
    small = [workload(f"small{number}", memory=1, priority=1) for number in range(8)]
    plan = solve(full(workload("big", memory=8, priority=1), *small), BRIEF)
    assert len({plan.placement[each.name] for each in small}) == 8


def test_a_rival_is_moved_out_of_the_way_as_well():
    limited = workload("shy", priority=1, limits=(Limit(("n00",), "it may not"),))
    plan = solve(full(workload("big", memory=8, priority=1), limited, rivals=apart("shy r000")), BRIEF)
    assert not down(plan)


def test_a_follower_ends_beside_its_anchor():
    whole = puzzle(4)
    followers = [workload(f"by-{each.name}", each.node, beside=(each.name,)) for each in whole.workloads[::2]]
    plan = solve(replace(whole, workloads=(*whole.workloads, *followers)), BRIEF)
    assert all(plan.placement[each.name] == plan.placement[each.beside[0]] is not None for each in followers)


def test_a_drain_makes_room_too():
    whole = with_drained(before_the_loss(2), [LOST])
    plan = solve(whole, 200_000)
    assert LOST not in plan.placement.values() and not carried_out(whole, plan).stops


def test_a_waiting_resource_of_low_priority_does_not_keep_a_drain_from_making_room():
    whole = with_drained(before_the_loss(4), [LOST])
    workloads = (*(replace(each, priority=1) for each in whole.workloads), workload("low", memory=30))
    plan = Solution(replace(whole, workloads=workloads), BRIEF, who_runs=True).plan()
    assert LOST not in plan.placement.values() and down(plan) == {"low"}


def test_many_first_starts_do_not_each_look_at_every_unit(monkeypatch):
    looks, needy = [], sketch.needy
    monkeypatch.setattr(sketch, "needy", lambda board: looks.append(board) or needy(board))
    whole = full(workload("big", memory=8), *(workload(f"small{number}", memory=1) for number in range(60)))
    assert len(Solution(whole, BRIEF).opening().steps) == 60 and len(looks) < 10


@pytest.mark.parametrize("closing", [False, True])
def test_a_drain_leaves_the_room_that_a_waiting_resource_needs_unless_the_host_shuts_down(closing):
    leavers = [workload(f"leaver{number:02}", "old", 4) for number in range(20)]
    whole = full(workload("big", memory=40, priority=1), *leavers)
    whole = replace(whole, node_infos=(*whole.node_infos, draining("old", memory=80, closing=closing)))
    plan = solve(whole, BRIEF)
    assert (down(plan), list(plan.placement.values()).count("old")) == (({"big"}, 0) if closing else (set(), 10))
    carried_out(whole, plan)


def test_planning_again_after_every_step_comes_to_an_end():
    world, rng = World(puzzle(2)), random.Random(0)
    while (plan := solve(world.now(), BRIEF)).steps or world.under_way:
        world.carry_out(plan, rng, interrupt=True)
        world.finish(rng.choice(world.under_way))
        assert world.moves <= 10
    assert all(world.placement().values())


def test_doctor_needs_few_steps_for_500_resources(spent):
    whole = packed(random.Random(1), 32, 500, spread=2, rules=True)
    assert list(left_down(whole)) == [(each.name, {}) for each in whole.node_infos]
    assert sum(spent) < 400_000


@pytest.mark.parametrize("share", [0.995, 1.03])
def test_doctor_names_what_the_manager_leaves_down(share):
    whole = packed(random.Random(2), 10, 120, spread=1, cpu=True, rules=True, priorities=True, full=share)
    for node in ("n00", "n01", "n02"):
        lost = with_lost(whole, [node])
        plan = solve(lost, BRIEF)
        assert down(Solution(lost, BRIEF, who_runs=True).plan()) == down(plan)
        assert down(plan) or share < 1
        carried_out(lost, plan)


@pytest.mark.parametrize("upset", [False, True])
def test_the_second_instalment_is_made_afresh_if_anything_else_has_changed(upset):
    world, instalments = World(full(workload("big", memory=8, priority=1), workload("a", memory=4))), Instalments()
    first = instalments.next(world.now())
    assert first.more and len(first.plan.steps) == 1
    world.begin(first.plan.steps[0])
    now = world.now()
    if upset:
        target = first.plan.placement["big"]
        shut = (replace(each, access=Access.CLOSED) if each.name == target else each for each in now.node_infos)
        now = replace(now, node_infos=tuple(shut))
    second = instalments.next(now)
    assert (second.begun, second.more) == (0 if upset else 1, False)
    assert second.plan == solve(now if upset else world.problem)
