from math import inf

import pytest
from msgspec.structs import replace

from hacore.config.model import FenceDevice, Process, Resource
from hacore.records.locks import Ending, Lock, Terms
from hacore.records.nodes import NodeRecord
from hacore.records.orders import Action, Order
from hacore.store.base import Entry
from hacrm.fencing import policy
from hacrm.fencing.policy import NO_REQUEST, TEST_INTERVAL, DeviceTest
from hacrm.liveness.failure_detector import LastHeartbeat

DEVICE = FenceDevice("fence_ipmilan")
EDITED = replace(DEVICE, params={"ip": "bmc2"})
LOCK = Lock("epoch", "generation", Terms(0, lock_timeout=10.0, stop_grace=2.0, watchdog=2.0))
MARKED = replace(LOCK, fence_mark=40)
ENDED = replace(LOCK, ended=Ending.EXPIRED)
DISARMED = replace(LOCK, terms=replace(LOCK.terms, watchdog=None))


def heartbeat(lock=LOCK, *, heard=True, silent=False):
    return LastHeartbeat(lock, Entry(b"", 50), 100.0, heard, silent)


def order(action=Action.START, epoch="epoch"):
    return Order(1, epoch, action, Resource("db", Process(("serve",))))


def due_at(lock=LOCK, request=NO_REQUEST, **changes):
    """By default, the node owns a resource, was last heard at 100, and should have been fenced at 110."""
    usual = {"devices": [DEVICE], "worth_fencing": True, "store_committing": True, "orders": [order()]}
    return policy.fence_due_at(lock, request, **{**usual, "quiet_since": 100.0, "now": 120.0, **changes})


def test_a_fence_is_due_after_the_lock_timeout_and_the_longest_delay():
    assert due_at(now=101.0) == due_at(now=110.0) == due_at() == 110.0
    assert due_at(devices=[replace(DEVICE, delay=5.0), replace(EDITED, delay=15.0)]) == 125.0


@pytest.mark.parametrize("change", [{"devices": []}, {"lock": ENDED}, {"lock": DISARMED}, {"worth_fencing": False}])
def test_what_silence_never_fences_is_fenced_on_request(change):
    assert due_at(**change) == inf
    assert due_at(request=7, **change) == 120.0


def test_a_mark_that_was_left_behind_is_taken_up_at_once():
    assert due_at(MARKED, devices=[], worth_fencing=False, store_committing=False, orders=[]) == 120.0


@pytest.mark.parametrize("orders", [[], [order(Action.WATCH)], [order(epoch="earlier")]])
def test_a_node_that_owns_nothing_is_looked_at_again_later(orders):
    assert due_at(orders=orders) == 121.0
    assert due_at(orders=[*orders, order(Action.STOP)]) == 110.0


def test_no_fence_begins_while_the_store_is_away():
    assert policy.is_store_committing(now=104.9, last_commit=100.0, lock_timeout=10.0)
    assert not policy.is_store_committing(now=105.0, last_commit=100.0, lock_timeout=10.0)
    assert due_at(store_committing=False) == 121.0


@pytest.mark.parametrize("change", [{"now": 109.0}, {"store_committing": False}, {"devices": []}, {"request": 7}])
def test_orders_are_not_read_unless_they_decide(change):
    orders = iter([order()])
    due_at(orders=orders, **change)
    assert list(orders)


@pytest.mark.parametrize(
    ("last", "returned", "worth"),
    [
        (heartbeat(), None, True),
        (heartbeat(), 50, True),
        (heartbeat(), 51, False),
        (heartbeat(heard=False), None, False),
        (heartbeat(MARKED, heard=False), None, True),
        (heartbeat(MARKED), 39, True),
        (heartbeat(MARKED), 45, False),  # it returned after the last heartbeat, and before the mark was written
    ],
)
def test_a_host_is_worth_fencing_if_it_was_seen_up_and_has_not_booted_since(last, returned, worth):
    assert policy.is_worth_fencing(last, returned, own_host=False, stepped_down_for=()) is worth


def test_a_manager_gives_up_on_its_own_host_once_it_has_stepped_down_for_it():
    def worth(own_host, *fences):
        return policy.is_worth_fencing(heartbeat(), None, own_host=own_host, stepped_down_for=fences)

    assert not worth(True, ("epoch", NO_REQUEST))
    assert worth(True, ("earlier", NO_REQUEST), ("epoch", 7))
    assert worth(False, ("epoch", NO_REQUEST))


def steps_down(lock=LOCK, request=NO_REQUEST, **changes):
    usual = {"own_host": True, "devices": [DEVICE], "stepped_down_for": ()}
    return policy.should_step_down(lock, request, **{**usual, **changes})


def test_a_manager_steps_down_only_if_a_device_would_switch_off_its_own_host():
    assert steps_down() and steps_down(MARKED, 7)
    assert not steps_down(own_host=False)
    assert not steps_down(devices=[])
    assert not steps_down(MARKED)


def test_a_manager_steps_down_once_for_each_fence():
    done = {("epoch", NO_REQUEST), ("epoch", 7)}
    assert not steps_down(stepped_down_for=done)
    assert not steps_down(request=7, stepped_down_for=done)
    assert steps_down(request=8, stepped_down_for=done)
    assert steps_down(replace(LOCK, epoch="next"), stepped_down_for=done)


def test_a_request_is_tried_once_and_only_for_the_epoch_that_it_names():
    record = NodeRecord(fence="epoch", fence_since=7)
    assert policy.pending_request(record, LOCK, last_tried=6) == 7
    assert policy.pending_request(record, LOCK, last_tried=7) == NO_REQUEST
    assert policy.pending_request(record, replace(LOCK, epoch="next"), last_tried=0) == NO_REQUEST


def test_a_manager_that_takes_over_switches_on_what_may_have_been_left_off():
    assert policy.may_be_left_off(replace(MARKED, ended=Ending.FENCED), [DEVICE])
    assert policy.may_be_left_off(MARKED, [DEVICE, EDITED])
    assert not policy.may_be_left_off(MARKED, [DEVICE])


def test_an_epoch_is_over_once_its_lock_is_ended_replaced_or_gone():
    assert not policy.is_epoch_over(heartbeat(MARKED), "epoch")
    assert policy.is_epoch_over(heartbeat(ENDED), "epoch")
    assert policy.is_epoch_over(heartbeat(), "earlier")
    assert policy.is_epoch_over(None, "epoch")


def test_a_device_is_tested_when_it_is_new_or_edited_and_then_at_intervals():
    def due(device, last, now):
        return policy.is_test_due([device], last, heartbeat(), being_fenced=False, now=now)

    last = DeviceTest([DEVICE], 100.0)
    assert due(DEVICE, None, 0.0)
    assert due(EDITED, last, 101.0)
    assert not due(DEVICE, last, 99.0 + TEST_INTERVAL)
    assert due(DEVICE, last, 100.0 + TEST_INTERVAL)


def test_a_device_is_not_tested_while_a_fence_may_need_it():
    assert not policy.is_test_due([DEVICE], None, heartbeat(), being_fenced=True, now=0.0)
    assert not policy.is_test_due([DEVICE], None, heartbeat(silent=True), being_fenced=False, now=0.0)
    assert policy.is_test_due([DEVICE], None, heartbeat(ENDED, silent=True), being_fenced=False, now=0.0)
    assert policy.is_test_due([DEVICE], None, None, being_fenced=False, now=0.0)
