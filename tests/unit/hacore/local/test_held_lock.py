from math import inf

import pytest
from msgspec.structs import replace

from hacore.local.held_lock import HeldLock, checked, confirmed, granted, proposing, renewed
from hacore.records.locks import LIMIT, Lock, Terms

TERMS = Terms(0, lock_timeout=8.0, stop_grace=2.0, watchdog=2.0, managers={"a": "a:1", "b": "b:1"})
HELD = HeldLock(Lock("epoch", "generation", TERMS), revision=1, renewed=100.0)


def propose(held_lock=HELD, now=100.0, **terms):
    return proposing(held_lock, replace(held_lock.lock, terms=replace(held_lock.lock.terms, **terms)), now)


def commit(held_lock, now=100.0):
    return confirmed(held_lock, held_lock.proposed, held_lock.revision + 1, now)


def test_the_promise_outlasts_the_deadline_and_three_timeouts_on_a_slow_clock():
    assert TERMS.promise == pytest.approx(16.4125)
    assert TERMS.promise > (HELD.deadline - HELD.renewed + 3 * TERMS.watchdog) * 1.01


def test_time_counts_from_the_sending_and_never_goes_back():
    held_lock = renewed(HELD, sent=101.0, now=107.0)
    assert (held_lock.until, held_lock.deadline) == (109.0, 111.0)
    assert renewed(held_lock, sent=100.5, now=107.5).until == 109.0


def test_an_epoch_that_has_run_out_is_over_for_good():
    assert not checked(HELD, 107.999).over
    late = renewed(HELD, sent=107.9, now=108.0)
    assert late.over
    assert late.deadline == HELD.deadline
    assert renewed(late, sent=108.1, now=108.2) == late


def test_terms_that_commit_after_the_end_revive_nothing():
    assert commit(propose(watchdog=None), now=108.0).over


@pytest.mark.parametrize(
    ("terms", "deadline"), [({"lock_timeout": 38.0}, 140.0), ({"stop_grace": 5.0}, 113.0), ({"watchdog": None}, None)]
)
def test_longer_terms_hold_only_once_committed(terms, deadline):
    held_lock = propose(**terms)
    assert held_lock.deadline == HELD.deadline
    assert commit(held_lock).deadline == deadline


def test_shorter_terms_hold_before_they_are_committed():
    assert propose(lock_timeout=4.0).until == 104.0
    assert propose(stop_grace=1.0).deadline == 109.0
    assert propose(watchdog=1.0).watchdog == 1.0
    disarmed = commit(propose(watchdog=None))
    assert disarmed.until == inf
    assert propose(disarmed, watchdog=2.0).deadline == 110.0


def test_a_heartbeat_under_the_old_terms_does_not_withdraw_a_proposal():
    held_lock = propose(lock_timeout=4.0)
    assert confirmed(held_lock, HELD.lock, 2, 100.5).until == 104.0


def test_terms_change_one_at_a_time_and_never_back_to_the_same_bytes():
    held_lock = propose(lock_timeout=38.0)
    assert propose(held_lock, lock_timeout=4.0) is held_lock
    assert commit(propose(commit(held_lock), lock_timeout=8.0)).lock.terms == replace(TERMS, number=2)


def test_shorter_terms_wait_for_a_fresh_heartbeat():
    assert propose(now=103.0, lock_timeout=2.0) is HELD


def test_both_lists_are_asked_while_the_list_changes():
    held_lock = propose(managers={"b": "b:1", "c": "c:1"})
    assert held_lock.managers == ["a:1", "b:1", "c:1"]
    assert commit(held_lock).managers == ["b:1", "c:1"]


@pytest.mark.parametrize("managers", [{}, {"a": "same:1", "b": "same:1"}])
def test_no_grant_counts_unless_each_manager_can_be_asked(managers):
    assert propose(managers=managers).managers == []


LIMITED = {"a": "a:1", LIMIT: "10"}


def test_grants_count_only_up_to_the_limit_after_the_last_heartbeat():
    held_lock = renewed(commit(propose(managers=LIMITED)), sent=100.0, now=100.0)
    assert held_lock.managers == ["a:1"]
    for asked in (105.0, 109.0, 113.0, 117.0):
        held_lock = granted(held_lock, asked, now=asked)
    assert held_lock.until == 118.0
    assert granted(renewed(held_lock, sent=117.0, now=117.0), 121.0, now=121.0).until == 129.0


def test_a_limit_holds_before_it_is_committed_and_until_its_end_is():
    beginning = propose(renewed(HELD, sent=100.0, now=100.0), managers=LIMITED)
    ending = propose(commit(beginning), managers=TERMS.managers)
    assert [each.limit for each in (HELD, beginning, ending, commit(ending))] == [inf, 10, 10, inf]


def test_a_journal_that_an_older_daemon_wrote_gives_no_grants_under_a_limit():
    inherited = commit(propose(managers=LIMITED))
    assert granted(inherited, 105.0, now=105.0) == inherited
