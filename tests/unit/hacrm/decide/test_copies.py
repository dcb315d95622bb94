"""What frees a resource, and what does not."""

import pytest
from msgspec.structs import replace

from hacore.cluster.state import State
from hacore.config.model import Config, Ocf, Resource, Vm, Wanted
from hacore.records.locks import Ending, Lock, Terms
from hacore.records.orders import Action, Order, Report, Status
from hacore.records.resources import Lifetime, Probes, ResourceRecord, Wish
from hacrm.decide.draft import Draft
from hacrm.decide.resource.claims import Claims
from hacrm.decide.resource.copies import review_copies
from halrm.executor.inbox import Inbox

LOCK = Lock("epoch", "generation", Terms(0, 8.0, 2.0, 2.0))
STOP = Order(5, "epoch", Action.STOP, Resource("guest", Vm("guest")))
STOPPED = Report("epoch", 5, Status.STOPPED)


def reviewed(order, report=None, lock=LOCK):
    state = State(
        locks={"node": lock} if lock else {},
        orders={"guest": {"node": order}},
        reports={"guest": {"node": report}} if report else {},
        resources={"guest": ResourceRecord(Lifetime("uid"), probes=Probes(probed="digest"))},
    )
    draft = Draft(state, 0.0)
    review_copies(draft, "guest", Claims())
    return draft


def frees(*args, **kwargs):
    return not reviewed(*args, **kwargs).orders("guest")


def test_only_stopped_in_answer_to_the_newest_stop_frees_it():
    assert frees(STOP, STOPPED)
    assert not frees(STOP, replace(STOPPED, order=4))
    assert not frees(STOP, replace(STOPPED, epoch="earlier"))
    assert not frees(replace(STOP, action=Action.START), STOPPED)
    assert [status for status in Status if frees(STOP, replace(STOPPED, status=status))] == [Status.STOPPED]


def test_an_ended_epoch_frees_it_and_a_lost_lock_does_not():
    assert all(frees(STOP, lock=replace(LOCK, ended=ending)) for ending in Ending)
    assert not frees(STOP, lock=None)


def test_what_no_promise_covered_is_freed_only_by_the_power_being_off():
    unprotected = replace(STOP, unprotected=True)
    freeing = [ending for ending in Ending if frees(unprotected, lock=replace(LOCK, ended=ending))]
    assert freeing == [Ending.FENCED, Ending.CONFIRMED]


@pytest.mark.parametrize(("watchdog", "unprotected"), [(2.0, False), (None, True)])
def test_a_copy_counts_as_covered_only_under_a_promise(watchdog, unprotected):
    order, report = (
        replace(STOP, action=Action.ADOPT, unprotected=True),
        Report("epoch", 5, Status.RUNNING, covered=True),
    )
    lock = replace(LOCK, terms=replace(LOCK.terms, watchdog=watchdog))
    assert reviewed(order, report, lock).orders("guest")["node"].unprotected is unprotected


@pytest.mark.parametrize("action", [Action.MIGRATE, Action.RECEIVE])
def test_the_loss_of_either_end_of_a_migration_calls_for_probes(action):
    draft = reviewed(replace(STOP, action=action), lock=replace(LOCK, ended=Ending.EXPIRED))
    assert not draft.record("guest").probes.probed


@pytest.mark.parametrize("status", [Status.RUNNING, Status.STOPPED, Status.UNKNOWN])
def test_an_ignored_ocf_copy_passes_only_to_a_new_name_that_sees_it(status):
    old, new = (Resource(name, Ocf("heartbeat:Filesystem", {"directory": "/srv"})) for name in ("old", "new"))
    state = State(
        locks={"node": LOCK},
        orders={each.name: {"node": Order(5, "epoch", Action.WATCH, each, unprotected=True)} for each in (old, new)},
        reports={"old": {"node": Report("epoch", 5, Status.RUNNING)}, "new": {"node": Report("epoch", 5, status)}},
        resources={"old": ResourceRecord(Lifetime("uid", Wish(Wanted.IGNORED, 0)))},
    )
    state.use_config(None, Config(resources={"new": new}))
    draft, claims = Draft(state, 0.0), Claims()
    claims.note(draft, "old")
    for name in ("new", "old"):
        review_copies(draft, name, claims)
    assert draft.orders("new") and bool(draft.orders("old")) is (status is not Status.RUNNING)


def test_a_node_never_goes_back_to_an_older_order():
    inbox = Inbox(STOP)
    inbox.give(replace(STOP, id=4, action=Action.START))
    inbox.take_next()
    assert inbox.order == STOP
