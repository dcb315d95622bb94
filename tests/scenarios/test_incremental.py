"""A round that looks only at what has changed decides what a fresh decider would, which looks at everything.

Every round of a simulated history is decided twice. The store does not hold the plan or the autoscaling samples, so the
fresh decider is given a copy of those. What this round's own commit affects may be left to the next round.
"""

import copy
from pathlib import Path

import pytest
from msgspec.structs import replace

from hacore.records import keys
from hacore.records.codec import decode
from hacore.records.orders import Order
from hacore.store.base import Put
from hacrm.decide.dirty_set import DirtySet
from hacrm.decide.round import Decider
from hactl.sim.random.generator import make_up
from hactl.sim.runner import run_scenario
from hactl.sim.scenario.reader import parse_scenario, read_scenario

FOLDER = Path(__file__).parent
TOPICS = ("config", "failures", "groups", "migration", "replicas")
FILES = sorted(path for topic in TOPICS for path in FOLDER.glob(f"{topic}/*.toml"))


class FreshDecider(Decider):
    def __init__(self, other):
        super().__init__()
        self.state, self._windows, self._told_damaged = other.state, other._windows, set(other._told_damaged)
        vars(self._planner).update({name: copy.copy(value) for name, value in vars(other._planner).items()})
        self._attributes = copy.copy(other._attributes)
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
    real, found, rounds = Decider.decide, [], []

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
        if expected == written and [each.events for each in fresh.commits] != [e.events for e in decision.commits]:
            found.append((facts.now, "tells other events"))
        rounds.append(missed)
        return decision

    monkeypatch.setattr(Decider, "decide", decide)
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
    monkeypatch.setattr(DirtySet, "_neighbours", lambda self, state: set())
    found = differences(monkeypatch, read_scenario(str(FOLDER / "placement/dependencies-across-nodes.toml")))
    assert any(isinstance(each, tuple) and each[1] == "misses" for each in found)
