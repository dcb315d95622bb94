"""Each invariant refuses the decision that breaks it, and a refusal costs nothing else."""

import pytest
from msgspec.structs import replace

from hacore.cluster.catalog import digest_of
from hacore.cluster.state import State
from hacore.config.model import Config, Primary, Resource, Role, SystemdUnit, Vm, Wanted
from hacore.records.locks import Ending, Lock, Terms
from hacore.records.orders import Action, Order, Report, Standing, Status
from hacore.records.requests import SetState
from hacore.records.resources import Election, Lifetime, Probes, ResourceRecord
from hacrm.decide.draft import Draft
from hacrm.decide.invariants import Breach, breaches_of
from hacrm.decide.planning.planner import Planner
from hacrm.decide.requests.dispatch import answer
from hacrm.decide.resource.transitions.probes import probes_completed, probes_outdated, probes_requested
from hactl.sim.history import Fault
from hactl.sim.scenario.verbs import parse_action
from tests.scenarios import mutations
from tests.unit.simulated import DB, VIP, Cluster

GUEST = Resource("guest", Vm("guest"))
LOCK = Lock("epoch", "generation", Terms(0, 8.0, 2.0, 2.0))


def draft_with(action=None, *, report=None, lock=LOCK, unprotected=False, resource=GUEST, probed=True):
    """Node `a` has an order with this action, if there is one. Node `b` has none."""
    order = action and Order(-1, "epoch", action, resource, unprotected=unprotected)
    state = State(
        locks={"b": LOCK} | ({"a": lock} if lock else {}),
        orders={resource.name: {"a": order}} if order else {},
        reports={resource.name: {"a": report}} if report else {},
        resources={"guest": ResourceRecord(Lifetime("uid"), probes=Probes(digest_of(GUEST) if probed else ""))},
    )
    return Draft(state, 0.0)


def started(draft):
    draft.issue("b", Action.START, GUEST)
    return breaches_of(draft).get("guest")


def freed(draft):
    draft.withdraw("guest", "a")
    return breaches_of(draft).get("guest")


@pytest.mark.parametrize("action", Action)
def test_no_start_while_any_other_order_exists(action):
    assert started(draft_with(action)) is Breach.SECOND_COPY


def test_a_start_needs_probes_and_a_free_claim():
    assert started(draft_with()) is None
    assert started(draft_with(probed=False)) is Breach.UNPROBED
    assert started(draft_with(Action.STOP, resource=Resource("old", Vm("guest")))) is Breach.CLAIM_HELD
    assert started(draft_with(Action.START, resource=Resource("other", Vm("other")))) is None


@pytest.mark.parametrize(("action", "breach"), [(Action.START, Breach.TWO_MAIN_COPIES), (Action.STOP, None)])
def test_a_copy_is_adopted_only_while_no_other_is_to_run(action, breach):
    draft = draft_with(action)
    draft.issue("b", Action.ADOPT, GUEST)
    assert breaches_of(draft).get("guest") is breach


def test_only_a_confirmed_stop_or_an_ended_epoch_frees_it():
    stopped, expired = Report("epoch", -1, Status.STOPPED), replace(LOCK, ended=Ending.EXPIRED)
    assert freed(draft_with(Action.STOP, report=stopped)) is None
    assert freed(draft_with(Action.START, lock=expired)) is None
    assert freed(draft_with(Action.WATCH, lock=replace(LOCK, ended=Ending.FENCED), unprotected=True)) is None
    for early in (
        draft_with(Action.STOP),
        draft_with(Action.STOP, report=replace(stopped, status=Status.STOP_FAILED)),
        draft_with(Action.STOP, report=replace(stopped, order=-2)),
        draft_with(Action.START, report=stopped),
        draft_with(Action.START, lock=None),
    ):
        assert freed(early) is Breach.FREED_EARLY
    assert freed(draft_with(Action.WATCH, lock=expired, unprotected=True)) is Breach.FREED_EARLY


def test_an_order_keeps_its_meaning_under_one_id():
    draft = draft_with(Action.STOP)
    draft.set_order("a", replace(draft.orders("guest")["a"], action=Action.START))
    assert breaches_of(draft) == {"guest": Breach.ORDER_REWRITTEN}


def test_a_store_that_is_wrong_already_can_be_mended():
    draft = draft_with(Action.START)
    draft.state.orders["guest"]["b"] = Order(-2, "epoch", Action.START, GUEST)
    draft.issue("b", Action.STOP, GUEST)
    assert breaches_of(draft) == {}


def test_a_refused_resource_keeps_its_orders_but_still_has_to_be_probed_again():
    draft = Draft(draft_with(Action.START).state, 0.0, refused={"guest"})
    draft.withdraw("guest", "a")
    draft.change_probes("guest", probes_outdated)
    assert (draft.changed_orders, draft.changed_records["guest"].probes) == ({}, Probes())
    draft.change_probes("guest", probes_requested, "digest", 1)
    draft.change_probes("guest", probes_completed)
    assert draft.record("guest").probes == Probes(probing="digest", round=1)


def test_a_wish_that_could_not_be_kept_is_refused():
    state = State(config=Config(resources={"guest": replace(GUEST, uid="new")}))
    given = answer(Draft(state, 0.0, refused={"guest"}), Planner(), SetState(("guest",), Wanted.STOPPED))
    assert not given.accepted and "a bug in hacrm" in given.text


def test_a_breach_is_refused_and_reported_while_the_manager_recovers_the_rest(monkeypatch):
    sim = 'running = { db = "alpha", vip = "gamma" }\n[sim.faults.db]\nstop_fails = true\n'
    with Cluster(DB + VIP, sim) as cluster:
        cluster.boot()
        with monkeypatch.context() as patch:
            mutations.start_without_a_confirmed_stop(patch)
            cluster.operator.run(parse_action("hactl move db beta", str, str))
            cluster.do(wait=200)
            assert any(
                "about db is refused" in each and Breach.FREED_EARLY in each for each in cluster.status().warnings
            )
            assert "a bug in hacrm" in cluster.status().resources["db"].reason
            assert "a bug in hacrm" in cluster.hactl("clear db", status=1)
            cluster.hactl("stop db --no-wait")
            assert cluster.status().resources["db"].wish == "stopped"
            cluster.do("power gamma off", wait=60)
            assert cluster.running()["db"] == ["alpha"] and cluster.running()["vip"] in (["alpha"], ["beta"])
        cluster.hactl("stop vip")
        assert not any("refused" in each for each in cluster.status().warnings)
        assert cluster.status().resources["db"].state == "error"

        problems = cluster.world.history.problems
        assert [each.kind for each in problems] == [Fault.BUG]
        problems.clear()


def test_silence_frees_only_what_is_not_exclusive_by_its_order_and_by_the_config():
    harmless = replace(GUEST, exclusive=False)
    for ordered, configured, lapsed, breach in (
        (harmless, harmless, ["a"], None),
        (harmless, harmless, [], Breach.FREED_EARLY),
        (harmless, GUEST, ["a"], Breach.FREED_EARLY),
        (GUEST, harmless, ["a"], Breach.FREED_EARLY),
    ):
        state = draft_with(Action.START, unprotected=True, resource=ordered).state
        state.use_config(None, Config(resources={"guest": configured}))
        assert freed(Draft(state, 0.0, lapsed=lapsed)) is breach


@pytest.mark.parametrize(
    ("asked", "answered", "breach"), [(7, 7, None), (7, 6, Breach.UNELECTED), (0, 0, Breach.UNELECTED)]
)
def test_a_promotion_needs_an_answer_to_the_stored_poll(asked, answered, breach):
    role = Resource("kv/primary", Role(SystemdUnit("kv.service")), primary=Primary(("promote",)))
    record = ResourceRecord(Lifetime("uid"), probes=Probes(digest_of(role)), election=Election(poll=asked))
    report = Report("epoch", 1, Status.RUNNING, standing=Standing(poll=answered))
    draft = Draft(State(locks={"b": LOCK}, resources={role.name: record}, reports={"kv@b": {"b": report}}), 0.0)
    draft.issue("b", Action.START, role)
    assert breaches_of(draft).get(role.name) is breach
