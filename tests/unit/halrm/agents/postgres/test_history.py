import pytest

from halrm.agents.postgres.history import (
    Copy,
    Descent,
    Step,
    as_primary,
    before_promotion,
    position_of,
    read_history,
    step_to_follow,
)

SYSTEM, LINEAGE = 7, 99


def copy(timeline, end, terms, ancestors=None, *, lineage=LINEAGE, system=SYSTEM, promoted=False, later=None):
    histories = ({timeline: ancestors} if ancestors else {}) | (later or {})
    return Copy(system, Descent(lineage, terms, promoted), timeline, end, histories)


# Timeline 2 was the first that the cluster knew, and timeline 3 forked from it at 500.
PRIMARY = copy(3, 900, {2: 10, 3: 20}, {1: 100, 2: 500})
CASES = {
    "a standby that lags": (copy(3, 700, {2: 10, 3: 20}, {1: 100, 2: 500}), Step.STREAM),
    "one that is exactly at the fork": (copy(2, 500, {2: 10}, {1: 100}), Step.STREAM),
    "one that is beyond the fork": (copy(2, 501, {2: 10}, {1: 100}), Step.REWIND),
    "an old primary that is further than the new one": (copy(2, 9000, {2: 10}, {1: 100}), Step.REWIND),
    "one that has followed the archive": (copy(3, 600, {2: 10}, {1: 100, 2: 500}), Step.STREAM),
    "a standby from before hacrm": (copy(1, 50, {}, lineage=0), Step.STREAM),
    "the same, beyond the fork": (copy(1, 150, {}, lineage=0), Step.OTHER_DATA),
    "another initdb": (copy(1, 50, {}, lineage=0, system=8), Step.OTHER_DATA),
    "a primary from the same image": (copy(1, 50, {}, lineage=5), Step.OTHER_DATA),
    "one that is ahead of its primary": (copy(3, 901, {2: 10, 3: 20}, {1: 100, 2: 500}), Step.NEWER_DATA),
    "one of a later term": (copy(4, 800, {2: 10, 3: 20, 4: 30}, {1: 100, 2: 500, 3: 700}), Step.NEWER_DATA),
    "another timeline 3, from the same fork": (copy(3, 600, {2: 10, 3: 15}, {1: 100, 2: 500}), Step.CLONE),
    "the same, never recorded": (copy(3, 600, {2: 10}, {1: 100, 2: 500}, promoted=True), Step.CLONE),
    "the history of another timeline 3": (copy(2, 300, {2: 10}, {1: 100}, later={3: {1: 100, 2: 400}}), Step.CLONE),
    "a promotion that never happened": (copy(2, 500, {2: 10}, {1: 100}, promoted=True), Step.STREAM),
}


@pytest.mark.parametrize("case", CASES)
def test_what_a_copy_needs_in_order_to_follow(case):
    own, step = CASES[case]
    assert step_to_follow(own, PRIMARY) is step


def test_a_later_term_outranks_a_longer_log_and_a_higher_timeline():
    old = copy(5, 9000, {5: 10}, {1: 100})
    assert position_of(old) < position_of(PRIMARY)


def test_a_promotion_that_was_never_recorded_counts_only_up_to_its_fork():
    standby = copy(2, 500, {2: 10, 3: 20}, {1: 100})  # It was to follow timeline 3, and never got there.
    promoted = Copy(SYSTEM, before_promotion(standby, 1), 3, 9000, {3: {1: 100, 2: 500}})
    assert position_of(promoted) == position_of(standby) == (LINEAGE, 10, 2, 500)


def test_a_primary_enters_each_new_timeline_once_and_under_a_term_that_grows():
    twice = copy(4, 900, {2: 10}, {1: 100, 2: 500, 3: 600}, promoted=True)
    entered = as_primary(twice, 4, lineage=1)
    assert entered == Descent(LINEAGE, {2: 10, 3: 11, 4: 11})
    assert as_primary(Copy(SYSTEM, entered, 4, 950, twice.histories), 50, lineage=1) == entered
    assert as_primary(copy(6, 900, {}, {5: 100}, lineage=0), 4, lineage=1) == Descent(1, {6: 4})


def test_a_history_file_is_read_with_its_blank_lines_and_comments():
    text = "1\t0/3000148\tno recovery target specified\n\n# a note\n2\t1/A0\tbefore 2026-01-01 00:00:00+00\n"
    assert read_history(text) == {1: 0x3000148, 2: 2**32 + 0xA0}
