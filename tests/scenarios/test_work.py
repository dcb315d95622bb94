"""The manager's work follows the change, and not the size of the cluster. These tests count it, and time nothing."""

from collections import Counter

import pytest

from hacrm.decide import round
from hacrm.decide.draft import Draft
from hacrm.decide.groups import review
from hacrm.decide.node import states
from hacrm.placement.search.indexed_problem import IndexedProblem
from hactl.sim import runner
from hactl.sim.scenario.reader import parse_scenario
from hactl.sim.scenario.writer import to_toml
from tests.bench.rounds import STACK_STEPS, busy_cluster, events_among, stack_of

NODES, RESOURCES = 20, 400


def work_by_step(patch, document, steps):
    counts = [Counter()]

    def count(owner, name, kind, amount=lambda *_: 1):
        real = getattr(owner, name)

        def counting(*arguments, **options):
            counts[-1][kind] += amount(*arguments)
            return real(*arguments, **options)

        patch.setattr(owner, name, counting)

    count(round, "observe", "resources")
    count(Draft, "record", "records")
    count(states, "review_node", "nodes")
    count(review._Review, "run", "groups")
    count(IndexedProblem, "__init__", "workloads", lambda _, problem, *more: len(problem.workloads))
    patch.setattr(runner, "unmet", lambda *_: counts.append(Counter()) or [])
    text = to_toml(document | {"sim": document["sim"] | {"steps": steps}})
    outcome = runner.run_scenario(parse_scenario("work.toml", text)).outcome
    assert outcome.ok, outcome.problems
    return counts[:-1], outcome.steps


def test_a_move_or_an_attribute_costs_less_than_one_pass_over_the_resources(monkeypatch):
    events = events_among(RESOURCES, 1)
    steps = [{"wait": 8}, *({"do": [line], "wait": 2} for line, _ in events.values())]
    counts, outcomes = work_by_step(monkeypatch, busy_cluster(NODES, RESOURCES), steps)
    assert [each.exits for each in outcomes[1:]] == [[status] for _, status in events.values()]
    assert sum(not hosts for hosts in outcomes[-1].running.values()) == RESOURCES // 100 + 2
    work = dict(zip(events, counts[1:], strict=True))
    assert work["evicting attribute"]["resources"] and not work["unread attribute"]["workloads"]
    for name, done in work.items():
        assert done["workloads"] < RESOURCES / 5 and done["resources"] < RESOURCES / 10, (name, done)
        assert done["nodes"] <= 1 and not done["groups"], (name, done)


def test_four_times_the_instances_in_a_stack_cost_little_more_than_four_times_the_work():
    work = []
    for instances in (12, 48):
        with pytest.MonkeyPatch.context() as patch:
            counts, outcomes = work_by_step(patch, stack_of(instances), STACK_STEPS)
        assert all(len(hosts) == 1 for outcome in outcomes for hosts in outcome.running.values())
        work.append(sum(counts, Counter()))
    assert work[1]["resources"] < 5 * work[0]["resources"] and work[1]["records"] < 5 * work[0]["records"]
