"""A round that looks only at what has changed decides what a fresh decider would, which looks at everything.

Every round of a simulated history is decided twice. The store does not hold the plan or the autoscaling samples, so the
fresh decider is given a copy of those. It has no workload at rest, no tally, no calm node and no steady group.
What this round's own commit affects may be left to the next round.
"""

import copy
import random
from pathlib import Path

import pytest
from msgspec.structs import replace

from hacore.records import keys
from hacore.records.codec import decode
from hacore.records.orders import Order
from hacore.store.base import Put
from hacrm.decide.dirty_set import DirtySet
from hacrm.decide.draft import Draft
from hacrm.decide.groups.review import SteadyGroups
from hacrm.decide.node import survey
from hacrm.decide.planning import planner
from hacrm.decide.round import Decider
from hacrm.decide.tallies import Tallies
from hacrm.placement.resting.ledger import Ledger
from hacrm.placement.solver import solve
from hactl.sim.random.generator import make_up
from hactl.sim.runner import run_scenario
from hactl.sim.scenario.reader import parse_scenario, read_scenario
from hactl.sim.scenario.writer import to_toml

FOLDER = Path(__file__).parent
TOPICS = ("config", "failures", "groups", "migration", "placement", "replicas")
FILES = sorted(path for topic in TOPICS for path in FOLDER.glob(f"{topic}/*.toml"))


class FreshDecider(Decider):
    def __init__(self, other):
        super().__init__()
        self.state, self._windows, self._told_damaged = other.state, other._windows, set(other._told_damaged)
        vars(self._planner).update({name: copy.copy(value) for name, value in vars(other._planner).items()})
        ledger = self._planner._ledger = Ledger()
        ledger.use_nodes(other._planner.node_infos, {})
        for name, workload in other._planner.workloads.items():
            ledger.put(name, workload)
        self._planner._failed = set(self.state.resources)
        self._attributes._seen = other._attributes._seen
        self._replans = other._dirty.everything

    def _review_cluster(self, draft, facts):
        """It plans afresh only when the other does, since two plans may be equally good."""
        self._dirty.everything = self._replans
        super()._review_cluster(draft, facts)
        self._dirty.everything = True


def writes_of(decision):
    """Ids are left out, since one order more shifts the others'."""
    writes = {each.key: each.value if isinstance(each, Put) else None for c in decision.commits for each in c.writes}
    return {
        key: replace(decode(value, Order), id=0) if value and key.startswith(keys.ORDERS) else value
        for key, value in writes.items()
        if key != keys.MANAGER_STATE and not key.startswith(keys.EVENTS)
    }


def differences(monkeypatch, scenario):
    real, real_plan, found, rounds = Decider.decide, Ledger.solve, [], []

    def decide(self, facts):
        fresh, decision = real(FreshDecider(self), facts), real(self, facts)
        expected, written = writes_of(fresh), writes_of(decision)
        missed = {key for key in expected if written.get(key, ()) != expected[key]}
        wrong = (written.keys() - expected.keys()) | {
            key for key in missed & written.keys() if key.startswith(keys.ORDERS)
        }
        found.extend((facts.now, "differs", key) for key in wrong)
        if missed and (not written or (rounds and missed & rounds[-1])):
            found.append((facts.now, "misses", *sorted(missed)))
        if expected == written and fresh.wake_at != decision.wake_at and not written:
            found.append((facts.now, "wakes at another time"))
        if expected == written and [each.events for each in fresh.commits] != [e.events for e in decision.commits]:
            found.append((facts.now, "tells other events"))
        rounds.append(missed)
        return decision

    def plan(self, amend):
        whole = amend(self.whole())
        expected, made = solve(whole), real_plan(self, amend)
        placement = {each.name: each.node for each in whole.workloads} | made.placement
        if not (self.more or self.begun) and replace(made, placement=placement, exact=expected.exact) != expected:
            found.append((len(rounds), "plans otherwise"))
        return made

    monkeypatch.setattr(Decider, "decide", decide)
    monkeypatch.setattr(Ledger, "solve", plan)
    monkeypatch.setattr(planner, "UNTIDY", 0)
    problems = run_scenario(scenario).outcome.problems
    assert rounds
    return found + problems


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_in_a_scenario(monkeypatch, path):
    assert differences(monkeypatch, read_scenario(str(path))) == []


@pytest.mark.parametrize("seed", range(40, 60))
def test_in_a_random_history(monkeypatch, seed):
    assert differences(monkeypatch, parse_scenario("random.toml", make_up(seed))) == []


def test_a_decider_that_overlooks_what_requires_a_resource_is_caught(monkeypatch):
    monkeypatch.setattr(DirtySet, "_neighbours", lambda *_: set())
    found = differences(monkeypatch, read_scenario(str(FOLDER / "placement/dependencies-across-nodes.toml")))
    assert any(isinstance(each, tuple) and each[1] == "misses" for each in found)


def tall_stack(seed):
    """Two groups that are large enough for tallies, between two single resources, and what may befall them."""
    rng, serve = random.Random(seed), {"type": "process", "command": ["serve"]}
    members = {"base": serve, "app": serve | {"requires": ["base"]}}
    names = ["db", "top", *(f"{group}/{index}/app" for group in ("back", "front") for index in (0, 4, 7))]

    def upset():
        name, host = rng.choice(names), f"n{rng.randrange(3)}"
        commands = [f"{verb} {name}" for verb in ("stop", "start", "ignore", "restart", "clear")]
        commands += [f"move {name} {host}", f"scale front {rng.randint(8, 9)}", f"node maintenance {host} on"]
        return rng.choice([f"crash {name}", f"power {host} off", *(f"hactl {each} --no-wait" for each in commands)])

    faults = {rng.choice(names): {"start_time": 1, "stop_time": 1}, rng.choice(names): {"stop_fails": seed % 2 == 1}}
    steps = [{"wait": 8}, *({"do": [upset()], "wait": rng.choice([0.05, 0.5, 5])} for _ in range(5)), {"wait": 20}]
    document = {
        "cluster": {"join_wait": 2},
        "resources": {"db": serve, "top": serve},
        "groups": {
            "back": {"instances": 8, "max": 9, "members": members},
            "front": {"instances": 8, "max": 9, "members": {"app": serve}},
        },
        "rules": {"site": {"type": "stack", "resources": ["db", "back", "front", "top"]}},
        "sim": {"hosts": ["n0", "n1", "n2"], "faults": faults, "steps": steps},
    }
    return parse_scenario("stack.toml", to_toml(document))


@pytest.mark.parametrize("seed", range(4))
def test_in_a_stack_of_large_groups(monkeypatch, seed):
    real = Draft.first

    def first(draft, names, test, *args, backwards=False):
        answer = real(draft, names, test, *args, backwards=backwards)
        assert answer in ([name for name in names if test(draft, name, *args)] or [None])
        return answer

    monkeypatch.setattr(Draft, "first", first)
    assert differences(monkeypatch, tall_stack(seed)) == []


@pytest.mark.parametrize(
    ("owner", "name", "fault", "scenario"),
    [
        (Tallies, "have_turned", lambda *_: False, lambda: tall_stack(0)),
        (survey, "_read_for_the_directive", lambda _: (), lambda: parse_scenario("random.toml", make_up(40))),
        (Ledger, "use_nodes", lambda self, nodes, _: setattr(self, "node_infos", nodes), "maintenance"),
        (SteadyGroups, "note", lambda self, index, name, _: self._records.update(index.draft.state.groups), "groups"),
    ],
)
def test_a_decider_that_keeps_something_for_too_long_is_caught(monkeypatch, owner, name, fault, scenario):
    monkeypatch.setattr(owner, name, fault)
    paths = [] if callable(scenario) else sorted(FOLDER.glob(f"{scenario}/*.toml"))
    for each in (read_scenario(str(path)) for path in paths) if paths else [scenario()]:
        with monkeypatch.context() as patch:
            if any(isinstance(found, tuple) for found in differences(patch, each)):
                return
    pytest.fail("no round differed")
