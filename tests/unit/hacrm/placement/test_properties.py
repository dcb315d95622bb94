"""Random clusters, held to an independent model and an independent checker."""

import random

import pytest
from msgspec.structs import replace

from hacrm.placement.model import Access
from hacrm.placement.solver import solve
from tests.unit.hacrm.placement.build import only, random_problem, running, without
from tests.unit.hacrm.placement.checker import World
from tests.unit.hacrm.placement.oracle import Model, measure


def after_a_loss(rng):
    """A valid placement that pays no heed to preferences, less one node. Only what waits has a priority."""
    problem = random_problem(rng)
    strict = replace(problem, rules={name: rule for name, rule in problem.rules.items() if rule.strict})
    problem = without(running(problem, solve(strict, steps=2000).placement), rng.choice(problem.node_infos).name)
    return replace(
        problem,
        workloads=tuple(replace(workload, priority=0) if workload.node else workload for workload in problem.workloads),
    )


def carried_out(problem, rng):
    world, plan = World(problem), solve(problem)
    world.carry_out(plan, rng)
    world.check_end(plan)
    return world, plan


def test_200_clusters_in_which_everything_could_still_run():
    rng, count = random.Random(1), 0
    while count < 200:
        problem = after_a_loss(rng)
        problem = replace(
            problem,
            workloads=tuple(replace(workload, priority=0) for workload in problem.workloads),
            rules={name: rule for name, rule in problem.rules.items() if rule.strict},
        )
        model = Model(problem)
        if any(workload.node is None for workload in problem.workloads) and model.can_run_all():
            count += 1
            _, plan = carried_out(problem, rng)
            assert None not in plan.placement.values()
            moves = sum(workload.node not in (None, plan.placement[workload.name]) for workload in problem.workloads)
            assert [-moves] == model.best([model.stillness])


@pytest.mark.parametrize("seed", range(60))
def test_it_agrees_with_cp_sat(seed):
    rng = random.Random(seed)
    problem = after_a_loss(rng)
    _, plan = carried_out(problem, rng)
    model = Model(problem)
    found = measure(problem, plan.placement)
    assert found[:-2] == model.best(model.running)
    best = model.best([model.preferences, model.stillness])
    if found[-2:] != best:
        # The model knows nothing of cycles, and a preference may not turn one that has no spare node.
        assert found[-2:] < best and needs_a_stop(problem, model.placement)


def needs_a_stop(problem, placement):
    pins = {f"pin-{name}": only(name, node or "nowhere") for name, node in placement.items()}
    return any(step.node is None for step in solve(replace(problem, rules=problem.rules | pins)).steps)


def wild(rng):
    problem = random_problem(rng, 5, 10, wild=True)
    if rng.random() < 0.3:
        return replace(
            problem, node_infos=(replace(problem.node_infos[0], access=Access.DRAINING), *problem.node_infos[1:])
        )
    return problem


def test_no_state_on_the_way_breaks_a_rule_and_the_end_is_stable():
    for seed in range(1000):
        rng = random.Random(seed)
        world, _ = carried_out(wild(rng), rng)
        # The manager plans once more, for a member that could not move its partners and may now join them.
        again = solve(world.now())
        assert not any(world.workloads[name].node for step in again.steps for name in step.resources), seed
        world.carry_out(again, rng)
        assert not solve(world.now()).steps, seed


def test_solving_again_after_every_step_converges():
    for seed in (*range(400), 4185):  # the last has a cycle with two spare nodes that are equally good
        rng = random.Random(seed)
        world = World(wild(rng))
        for _ in range(6 * len(world.workloads)):
            plan = solve(world.now())
            if not plan.steps and not world.under_way:
                break
            world.carry_out(plan, rng, interrupt=True)
            if world.under_way:
                world.finish(rng.choice(world.under_way))
        else:
            pytest.fail(f"seed {seed} flaps")
        assert all(
            world.workloads[workload.name].node
            for workload in world.problem.workloads
            if workload.node and not workload.requires
        ), seed
