"""The check of outages can fail: it finds needless stops and late recoveries, also while other faults are active."""

import pytest

from tests.torture.outages import Cause, Copy, Kind, Terms, Tie, unexplained

NODES = ["a", "b", "c"]
TERMS = Terms(NODES, NODES, lock_timeout=8, promise=16, peers=True, settle=1, slack=2)
END = 300


def found(causes, copies, ties=(), terms=TERMS):
    return [finding.kind for finding in unexplained(copies, causes, ties, terms, END)]


def moved(name="web", last=100, back=101, word="stopped", source="a", target="b"):
    return [Copy(name, source, 0, last, word), Copy(name, target, back, END, "alive")]


def cut(node, first, last):
    return Cause(Kind.CUT, first, last, [node, *(other for other in NODES if other != node)])


NO_ETCD = Cause(Kind.MEMBER, 80, 101, NODES)


@pytest.mark.parametrize(
    "causes",
    [
        [],
        [Cause(Kind.OFF, 90, 110, ["c"])],
        [cut("c", 80, 110)],
        [cut("a", 95, 100)],
        [cut("a", 60, 80)],
        [cut("a", 88, 92), cut("a", 96, 100)],
        [Cause(Kind.CUT, 80, 110, ["a", "b"])],
        [Cause(Kind.FROZEN, 97, 100, ["a"])],
        [Cause(Kind.NODE, 96, 100, ["a"])],
        [Cause(Kind.MANAGER, 80, 100, NODES)],
        [Cause(Kind.MEMBER, 80, 110, ["a"])],
        [NO_ETCD],
        [cut("a", 90, 110), Cause(Kind.DISARMED, 80, 120)],
        [Cause(Kind.ASKED, 99, 100, resources=["db"])],
        [Cause(Kind.ASKED, 50, 52, resources=["web"])],
        [Cause(Kind.DRAIN, 99, 120, ["c"])],
    ],
)
def test_these_explain_no_stop(causes):
    assert found(causes, moved()) == ["stop"]


@pytest.mark.parametrize(
    "causes",
    [
        [Cause(Kind.OFF, 100.1, 110, ["a"])],
        [cut("a", 92, 110)],
        [cut("a", 92, 96), Cause(Kind.NODE, 96, 100, ["a"])],
        [Cause(Kind.FROZEN, 100, 111, ["a"]), Cause(Kind.RESET, 111, 115, ["a"])],
        [NO_ETCD, Cause(Kind.MANAGER, 90, 110, ["c"])],
        [Cause(Kind.KILLED, 100, 100, ["a"], ["web"])],
        [Cause(Kind.ASKED, 99, 100, resources=["web"])],
        [Cause(Kind.DRAIN, 99, 120, ["a"])],
        [Cause(Kind.DRAIN, 100.1, 120, ["a"]), Cause(Kind.DISARMED, 80, 120)],
    ],
)
def test_these_explain_a_stop(causes):
    assert found(causes, moved()) == []


def test_without_peers_an_outage_of_the_store_explains_a_stop():
    assert found([NO_ETCD], moved(), terms=TERMS._replace(peers=False)) == []


@pytest.mark.parametrize("kind", [Kind.RESET, Kind.FENCED])
def test_a_reset_or_a_fence_needs_a_reason_itself(kind):
    off = Cause(kind, 100, 105, ["a"])
    assert found([off, cut("a", 97, 100)], moved()) == ["power"]
    assert found([off, cut("a", 91, 100), Cause(Kind.DISARMED, 80, 120)], moved()) == ["power"]
    assert found([off, cut("a", 91, 100)], moved()) == []


def test_a_migration_explains_an_end_only_if_the_guest_goes_on_or_the_hand_over_is_hit():
    assert found([], moved(word="migrated", back=100.1)) == []
    sent, lost = Cause(Kind.SENT, 98, 98, ["b"], ["web"]), moved(word="migrated", back=102, target="a")
    assert found([sent], lost) == ["stop"]
    assert found([sent, Cause(Kind.OFF, 100, 110, ["c"])], lost) == ["stop"]
    assert found([sent, Cause(Kind.OFF, 100, 110, ["b"])], lost) == []
    assert found([sent, Cause(Kind.CUT, 100, 110, ["a", "b"])], lost) == []


def test_what_is_kept_apart_makes_way_only_for_a_partner_that_comes():
    causes = [Cause(Kind.KILLED, 99, 99, resources=["db"]), cut("a", 95, 100)]
    ties = [Tie("apart", ["web", "db"])]
    assert found(causes, moved() + moved("db", 99, 102, source="c", target="a"), ties) == []
    assert found(causes, moved() + moved("db", 99, 102, source="c", target="c"), ties) == ["stop"]


def test_a_planned_stop_does_not_explain_a_crash():
    drain = [Cause(Kind.DRAIN, 99, 120, ["a"])]
    assert found(drain, moved(word="alive")) == ["stop"]
    assert found(drain, moved(word="alive"), [Tie("stubborn", ["web"])]) == []


def test_a_strict_rule_explains_no_swap_by_itself():
    swap = moved("web") + moved("db", source="b", target="a")
    assert found([], swap, [Tie("apart", ["web", "db"])]) == ["stop", "stop"]


def test_a_lost_lock_explains_the_end_of_a_replica_only_if_that_was_the_primary():
    replica, causes = moved("kv@a", target="a"), [cut("a", 92, 110)]
    ties = [Tie("not exclusive", ["kv@a"]), Tie("role", ["kv/primary", "kv@a"])]
    assert found(causes, replica + moved("kv/primary"), ties) == []
    assert found(causes, [*replica, Copy("kv/primary", "b", 0, END, "alive")], ties) == ["stop"]


def test_a_tie_passes_a_reason_on_but_makes_none():
    copies, ties = moved("web") + moved("db"), [Tie("together", ["web", "db"])]
    assert found([], copies, ties) == ["stop", "stop"]
    assert found([Cause(Kind.ASKED, 99, 100, resources=["db"])], copies, ties) == []


def test_what_is_required_does_not_stop_for_what_requires_it():
    copies, ties = moved("web") + moved("db"), [Tie("requires", ["web", "db"])]
    assert found([Cause(Kind.KILLED, 100, 100, resources=["db"])], copies, ties) == []
    assert found([Cause(Kind.KILLED, 100, 100, resources=["web"])], copies, ties) == ["stop"]


def test_a_preference_explains_only_a_move_from_a_worse_node():
    assert found([], moved(), [Tie("nodes", ["web"], strict=False, nodes=["b"])]) == []
    assert found([], moved(), [Tie("nodes", ["web"], strict=False, nodes=["a"])]) == ["stop"]
    assert found([], moved(back=100.1, target="a"), [Tie("nodes", ["web"], strict=False, nodes=["b"])]) == ["stop"]


@pytest.mark.parametrize(("lost", "findings"), [(98, []), (100.5, []), (97, ["stop"]), (102, ["stop"])])
def test_a_plan_may_fail_only_for_a_loss_that_the_manager_could_not_know_of(lost, findings):
    loss, in_place = Cause(Kind.FROZEN, lost, 104, ["b"]), moved(back=100.1, target="a")
    assert found([loss], in_place, [Tie("nodes", ["web"], strict=False, nodes=["b"])]) == findings
    required, ties = [Copy("db", "a", 0, END, "alive")], [Tie("requires", ["web", "db"])]
    assert found([loss, Cause(Kind.ASKED, 99, 100, resources=["db"])], in_place + required, ties) == findings
    assert found([loss], in_place + required, ties) == ["stop"]


def test_what_was_drained_returns_once():
    stays = [("a", 0, 50), ("b", 51, 100), ("a", 101, 150), ("b", 151, END)]
    copies = [Copy("web", *stay, "stopped") for stay in stays]
    (finding,) = unexplained(copies, [Cause(Kind.DRAIN, 49, 99, ["a"])], [], TERMS, END)
    assert finding.when == 150


DEATH = Cause(Kind.OFF, 100, 200, ["a"])


@pytest.mark.parametrize(
    ("causes", "in_time", "late"),
    [
        ([DEATH], 117, 120),
        ([DEATH, Cause(Kind.MANAGER, 90, 200, ["c"])], 117, 120),
        ([DEATH, Cause(Kind.MEMBER, 105, 130, ["c"])], 148, 160),
        ([DEATH, Cause(Kind.PAUSED, 90, 150)], 167, 170),
        ([DEATH, Cause(Kind.NODE, 115, 200, ["c"])], 117, 120),
        ([DEATH, Cause(Kind.NODE, 115, 200, ["c"]), Cause(Kind.SENT, 116, 116, ["c"], ["web"])], 133, 136),
        ([DEATH, Cause(Kind.NODE, 115, 200, ["c"]), Cause(Kind.PROBED, 116, 116, resources=["web"])], 133, 136),
        ([Cause(Kind.KILLED, 100, 100, resources=["web"])], 105, 108),
        ([Cause(Kind.HELD, 99, 150, resources=["web"])], 155, 158),
    ],
)
def test_a_late_recovery(causes, in_time, late):
    assert found(causes, moved(back=in_time)) == []
    assert found(causes, moved(back=late)) == ["late"]


def test_one_that_never_comes_back_is_late_unless_no_node_may_have_it():
    copies, forever = moved()[:1], DEATH._replace(last=END)
    assert found([forever], copies) == ["late"]
    assert found([forever], copies, [Tie("nodes", ["web"], nodes=["a"])]) == []


@pytest.mark.parametrize(("back", "findings"), [(137, []), (145, ["late"])])
def test_a_host_that_boots_during_a_hand_over_is_waited_for_until_its_long_promise_ends(back, findings):
    causes = [Cause(Kind.HAND_OVER, 90, 94, ["b"]), Cause(Kind.OFF, 90.1, 94, ["b"])]
    causes += [Cause(Kind.ASKED, 99, 100, resources=["web"]), Cause(Kind.SENT, 100, 100, ["b"], ["web"])]
    assert found(causes, moved(back=back, target="c")) == findings
