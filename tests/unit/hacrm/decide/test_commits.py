"""Every decision becomes commits that the store takes, in an order that is safe wherever it is cut off."""

from hacore.cluster.state import State
from hacore.cluster.status import status_of
from hacore.config.model import Process, Resource
from hacore.records import keys
from hacore.records.locks import Ending, Lock, Terms
from hacore.records.nodes import NodeRecord, Removal
from hacore.records.orders import Action, Order
from hacore.records.requests import Answer
from hacore.records.resources import Failures, Lifetime, NodeFailure, ResourceRecord, ShownStatus
from hacore.store.base import AtRevision, Entry, HasValue, Put
from hacore.store.limits import check
from hacrm.decide.commits import commits_of
from hacrm.decide.draft import Draft
from hacrm.decide.requests.removal import review_removals
from hacrm.decide.resource.transitions.probes import probes_requested

CALLERS = [HasValue(keys.LEADER, b"x" * 300), AtRevision(keys.MANAGER_STATE, 1)]


def order(action, size, name="big"):
    return Order(1, "epoch", action, Resource(name, Process(("x" * size,))))


def committed(draft):
    """The keys of each commit, other than the manager's state and the events. The draft's state takes them in."""
    commits = commits_of(draft, 0.0)
    for commit in commits:
        check([*CALLERS, *commit.guards], commit.writes)
        for write in commit.writes:
            draft.state.apply(write.key, Entry(write.value, 1) if isinstance(write, Put) else None)
    written = [{each.key for each in commit.writes if not each.key.startswith(keys.EVENTS)} for commit in commits]
    return [each - {keys.MANAGER_STATE} for each in written if each != {keys.MANAGER_STATE}]


def change_of_owner(stop_size, start_size):
    state = State(orders={"big": {"b": order(Action.START, 1), "c": order(Action.START, stop_size)}})
    draft = Draft(state, 0.0)
    draft.set_order("a", order(Action.START, start_size))
    draft.withdraw("big", "b")
    draft.set_order("c", order(Action.STOP, stop_size))
    draft.change_probes("big", probes_requested, "digest", 7)
    draft.set_order("a", order(Action.START, 1, "other"))
    return draft


def test_a_start_is_committed_after_the_stops_and_withdrawals_and_those_with_the_record():
    assert committed(change_of_owner(890_000, 890_000)) == [
        {f"{keys.ORDERS}c/big"},
        {f"{keys.ORDERS}b/big", f"{keys.RESOURCES}big"},
        {f"{keys.ORDERS}a/big"},
        {f"{keys.ORDERS}a/other"},
    ]


def test_a_stop_that_cannot_be_committed_takes_the_start_with_it_and_holds_up_nothing_else():
    draft = change_of_owner(1_100_000, 1)
    assert committed(draft) == [{f"{keys.ORDERS}a/other"}]
    assert any(f"{keys.ORDERS}c/big would be over" in each for each in status_of(draft.state).warnings)

    again = Draft(draft.state, 1.0)
    again.issue("c", Action.STOP, draft.state.orders["big"]["c"].resource)
    again.tell("stopping", "big is stopping")
    assert commits_of(again, 0.0) == []

    committed(Draft(draft.state, 2.0))
    assert not draft.state.manager_state.uncommitted


def test_a_removed_nodes_lock_outlasts_its_last_order():
    lock = Lock("epoch", "g", Terms(0, 8.0, 2.0, 2.0), ended=Ending.CONFIRMED)
    orders = {f"r{number}": {"a": order(Action.START, 1, f"r{number}")} for number in range(200)}
    draft = Draft(State(locks={"a": lock}, nodes={"a": NodeRecord(removal=Removal.DONE)}, orders=orders), 0.0)
    for name in orders:
        draft.withdraw(name, "a")
    review_removals(draft)
    first, *rest = committed(draft)
    assert rest and keys.LOCKS + "a" not in first

    draft = Draft(draft.state, 1.0)
    review_removals(draft)
    assert keys.LOCKS + "a" in committed(draft)[0]


def test_whatever_else_a_decision_holds_fits():
    draft, wide = Draft(State(), 0.0), "\x01" * 2_000_000
    for number in range(300):
        draft.tell("failed", wide[:5000], resource="r" * 400)
        draft.answers[f"unreadable{number}"] = Answer(False, "no")
        draft.ended_locks[f"node{number}"] = Lock("e", "g", Terms(0, 8.0, 2.0, 2.0), ended=Ending.EXPIRED)
    draft.answers["real"] = Answer(True, wide, tuple(f"{number:0128}" for number in range(20_000)))
    draft.changed_records["r"] = ResourceRecord(
        Lifetime("uid"), ShownStatus(reason=wide), failures=Failures(nodes=(NodeFailure("a", 0.0, wide[:500]),) * 500)
    )
    draft.set_order("a", order(Action.START, 985_000))
    commits = commits_of(draft, 0.0)
    committed(draft)
    state = draft.state
    assert sum(len(commit.events) for commit in commits) == 300
    assert (
        state.answers["real"].accepted and len(state.locks) == 300 and len(state.resources["r"].failures.nodes) == 500
    )
    assert "big" in state.orders and not state.manager_state.uncommitted
