import pytest
from msgspec.structs import replace

from hacore.records.codec import encode
from hacore.records.locks import LIMIT, Ending, Lock, Terms
from hacore.store.base import Entry
from hacrm.liveness.failure_detector import FailureDetector

LOCK = Lock("epoch", "generation", Terms(0, 8.0, 2.0, 2.0, {"a": "a:1", "b": "b:1"}))
PROMISE = LOCK.terms.promise


def seeing(*locks):
    """Each lock at the next revision, from 1, and at that time."""
    detector = FailureDetector(0.0)
    for revision, lock in enumerate(locks, 1):
        detector.see_lock("node", Entry(encode(lock), revision), float(revision))
    return detector


def with_terms(**terms):
    return replace(LOCK, terms=replace(LOCK.terms, **terms))


def test_the_promise_counts_from_when_the_last_revision_was_seen():
    assert seeing(LOCK, LOCK, LOCK).promise_ends("node", "a") == 3 + PROMISE


@pytest.mark.parametrize("lock", [with_terms(watchdog=None), replace(LOCK, ended=Ending.RELEASED)])
def test_time_ends_no_epoch_without_a_promise(lock):
    assert seeing(lock).promise_ends("node", "a") is None


def test_only_a_listed_manager_ends_an_epoch_unless_none_is_listed():
    assert seeing(LOCK).promise_ends("node", "c") is None
    assert seeing(with_terms(managers={})).promise_ends("node", "c") == 1 + PROMISE


def test_a_fence_mark_does_not_restart_the_wait_unless_a_heartbeat_was_missed():
    assert seeing(LOCK, replace(LOCK, fence_mark=1)).promise_ends("node", "a") == 1 + PROMISE
    assert seeing(LOCK, LOCK, replace(LOCK, fence_mark=7)).promise_ends("node", "a") == 3 + PROMISE


def test_a_damaged_lock_has_no_timer():
    detector = seeing(LOCK)
    detector.see_lock("node", Entry(b"{", 2), 2.0)
    assert detector.heartbeats == {}


@pytest.mark.parametrize("epoch", ["epoch", "one that is not seen yet"])
def test_a_grant_restarts_the_timer(epoch):
    detector = seeing(LOCK)
    assert detector.grant("node", epoch, 10.0)
    assert detector.promise_ends("node", "a") == 10 + PROMISE


def test_no_grant_for_an_epoch_that_may_be_over():
    ending = seeing(LOCK)
    ending.heartbeats["node"].ending = True
    for detector in (ending, seeing(replace(LOCK, ended=Ending.EXPIRED)), seeing(replace(LOCK, fence_mark=1))):
        assert not detector.grant("node", "epoch", 10.0)


def test_after_an_outage_silence_counts_from_the_stores_return():
    detector = seeing(LOCK)
    for now in (60.0, 63.0):
        detector.see_commit(now, 8.0)
    assert detector.quiet_since(detector.heartbeats["node"]) == 60.0
    assert detector.silent() == frozenset()
    detector.see_commit(64.0, 8.0)
    assert detector.silent() == {"node"}


def test_under_a_limit_any_manager_ends_an_epoch_that_much_later():
    detector = seeing(with_terms(managers={"a": "a:1", LIMIT: "100"}))
    assert detector.promise_ends("node", "a") == 1 + PROMISE
    assert detector.promise_ends("node", "c") == pytest.approx(1 + 101 + PROMISE)
