from itertools import count

import pytest
from msgspec.structs import replace

from hacore.local.two_hosts import MemberRecord, Session, Takeover
from hacore.records.locks import Ending
from hacore.records.two_hosts import Stage
from hacrm.two_hosts import rules
from hacrm.two_hosts.rules import Standing

IDS = map(str, count())
PAIRED = MemberRecord(Stage.PAIRED, 3, 7, "data")


def new_id():
    return next(IDS)


def host(name, record=PAIRED, **session):
    return Standing(record, Session(f"{name}1", f"boot of {name}", **session))


def hears(standing, other, *, leaving=False, other_leaves=False):
    own = rules.statement_of(standing.session.id[0], standing, leaving=leaving)
    return rules.heard(standing, own, rules.statement_of(other.session.id[0], other, leaving=other_leaves), new_id)


def test_a_host_is_armed_only_by_a_promise_to_its_own_session():
    a = hears(host("a"), host("b", addressee="a0"))
    assert not a.armed
    assert hears(host("b"), a).armed


def test_a_confirmation_counts_only_if_no_new_promise_has_been_given_since_the_call():
    a = host("a", armed=7, addressee="b0")
    assert rules.switched_off(a, "b0", new_id).record.takeover == Takeover(Ending.FENCED)
    met_again = hears(a, host("b"))
    assert rules.switched_off(met_again, "b0", new_id) == met_again


def test_a_host_that_is_not_armed_goes_alone_only_on_an_operators_word_and_in_a_new_generation():
    a = host("a")
    assert rules.switched_off(a, "", new_id) == a
    assert rules.vouched_for(a, new_id).record.takeover.generation
    assert not rules.vouched_for(host("a", armed=7), new_id).record.takeover.generation


def test_of_two_hosts_that_both_leave_neither_goes_alone():
    a = host("a", armed=7)
    assert hears(a, host("b"), leaving=True, other_leaves=True) == a
    assert hears(a, host("b"), other_leaves=True).record.takeover == Takeover()


def test_old_data_is_kept_until_the_new_is_complete_and_an_invitation_is_for_one_session():
    b = host("b", MemberRecord(Stage.ALONE, 4, 8, "theirs"), serving=True, addressee="a0")
    a = hears(host("a", armed=7), b)
    assert a.record == MemberRecord(Stage.JOINING, 3, fallback="data")
    assert hears(a, b) == a
    a = hears(a, b := rules.inviting(b, 9, "a1"))
    assert (a.record.pairing, a.record.fallback) == (9, "data")
    assert rules.vouched_for(a, new_id).record.data == "data"
    assert hears(a, b._replace(record=replace(b.record, stage=Stage.PAIRED))).record == MemberRecord(
        Stage.PAIRED, 4, 9, a.record.data, "data"
    )


@pytest.mark.parametrize(("a_serves", "a_rank", "loser"), [(True, 4, "b"), (False, 4, "a"), (False, 5, "b")])
def test_of_two_that_are_alone_exactly_one_gives_way(a_serves, a_rank, loser):
    a = host("a", MemberRecord(Stage.ALONE, a_rank, data="x"), serving=a_serves)
    b = host("b", MemberRecord(Stage.ALONE, 5, data="y"))
    stages = {"a": hears(a, b).record.stage, "b": hears(b, a).record.stage}
    assert [name for name, stage in stages.items() if stage is Stage.JOINING] == [loser]


def test_a_host_without_data_founds_a_store_only_if_the_other_has_none_either():
    a, b = host("a", MemberRecord()), host("b", MemberRecord())
    assert hears(a, b).record.takeover.founding
    assert hears(b, a) == b
    with_old_data = host("b", MemberRecord(Stage.JOINING, 1, fallback="old"))
    assert hears(a, with_old_data) == a
    assert hears(with_old_data, a).record.data == "old"


def test_a_member_runs_after_a_boot_only_once_the_other_host_has_heard_this_one():
    a = hears(host("a"), host("b", addressee="a0"))
    assert not rules.may_run_member(a, None)
    assert rules.may_run_member(hears(a, host("b", addressee="a1")), None)
