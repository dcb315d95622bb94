"""Which step of a transition comes next."""

from dataclasses import replace

import pytest

from hacore.records.notices import DEAF, Belief, Notice, Operation, Stage, Transition
from hacrm.decide.replicas.notices.steps import Scene, deadline_of, next_notice

DEMOTE, STOP, START, PROMOTE = Operation
NODES = ("a", "b", "c")
CALM = Scene(100, 60, 40, NODES, dict.fromkeys(NODES, 0), NODES, ("a",), up=NODES, promoted=("a",), leading=("a",))
KNOWN = Belief(NODES, ("a",), NODES)
SWITCHOVER = Transition(NODES, NODES, ("a",), demote=("a",), promote=("b",))
RECOVERY = Transition(NODES, NODES, ("a",), ("a",), ("a",), ("a",), ("a",))


def step(last, **changes):
    return next_notice(last, replace(CALM, **changes), 8)


def at(operation, stage, transition=SWITCHOVER, **more):
    told = NODES if stage in (Stage.PRE, Stage.POST) else ()
    return Notice(7, operation, stage, transition, 100, told, **{"belief": KNOWN} | more)


def test_nothing_begins_without_an_order_that_is_ready():
    assert step(None) is None
    assert step(at(DEMOTE, Stage.OVER)) is None


def test_a_planned_move_names_both_ends_from_the_first_step():
    assert step(None, ready={DEMOTE: ("a",)}, successor="b") == Notice(
        8, DEMOTE, Stage.PRE, SWITCHOVER, 100, NODES, (), KNOWN
    )


def test_a_failed_primary_is_planned_to_recover():
    notice = step(None, ready={DEMOTE: ("a",)}, to_stop=("a",), to_return=("a",), successor="a")
    assert notice.transition == RECOVERY


def test_a_failed_primary_that_another_has_replaced_is_not_planned_to_recover():
    notice = step(None, ready={DEMOTE: ("a",)}, to_stop=("a",), to_return=("a",), successor="a", superseded=("a",))
    assert (notice.transition.demote, notice.transition.promote) == (("a",), ())


def test_a_replaced_primary_that_is_elected_against_the_forecast_is_not_told_that_it_recovers():
    plan = step(None, ready={DEMOTE: ("a",)}, to_stop=("a",), to_return=("a",), successor="c", superseded=("a",))
    notice = step(at(START, Stage.OVER, plan.transition), promoted=(), leading=(), ready={PROMOTE: ("a",)})
    assert (notice.transition.promoted, notice.transition.promote) == ((), ("a",))


def test_a_recovery_that_was_planned_is_told_to_its_end():
    notice = step(at(START, Stage.OVER, RECOVERY), promoted=(), leading=(), ready={PROMOTE: ("a",)})
    assert notice.transition == RECOVERY


def test_a_replica_that_is_yet_to_start_is_not_told():
    notice = step(None, heard={"a": 0, "b": DEAF}, up=("a", "b"), ready={START: ("c",)})
    assert (notice.told, notice.transition.active, notice.transition.start) == (("a",), ("a", "b"), ("c",))


@pytest.mark.parametrize(("stage", "following"), [(Stage.PRE, Stage.ACT), (Stage.POST, Stage.OVER)])
def test_a_barrier_holds_until_every_copy_has_answered_or_is_gone(stage, following):
    notice = at(DEMOTE, stage)
    assert step(notice, heard={"a": 7, "b": 7, "c": 6}) is None
    assert step(notice, heard={"a": 7, "b": 7, "c": 7}).stage is following
    assert step(notice, heard={"a": 7, "b": 7}).stage is following


def test_a_hung_notification_is_waited_for_once():
    heard = {"a": 7, "b": 7, "c": 0}
    assert step(at(DEMOTE, Stage.PRE), heard=heard, now=119) is None
    assert step(at(DEMOTE, Stage.PRE), heard=heard, now=120).late == ("c",)
    over = step(at(DEMOTE, Stage.POST, late=("c",)), heard=heard)
    promotion = step(over, ready={PROMOTE: ("b",)})
    assert (promotion.told, promotion.late) == (NODES, ("c",))


@pytest.mark.parametrize(
    ("notice", "failing_over", "limit"),
    [
        (at(DEMOTE, Stage.PRE), True, 160),
        (at(START, Stage.ACT, RECOVERY), True, 160),
        (at(STOP, Stage.ACT, RECOVERY), True, 140),
        (at(START, Stage.ACT, Transition(start=("c",))), False, 160),
        (at(START, Stage.ACT, Transition(start=("c",))), True, 105),
        (at(PROMOTE, Stage.POST), False, 120),
        (at(PROMOTE, Stage.POST), True, 105),
    ],
)
def test_how_long_a_step_may_take(notice, failing_over, limit):
    assert deadline_of(notice, replace(CALM, failing_over=failing_over)) == limit


def test_post_follows_the_operation():
    assert step(at(DEMOTE, Stage.ACT), under_way={DEMOTE: ("a",)}, now=9999) is None
    assert step(at(DEMOTE, Stage.ACT)) == Notice(8, DEMOTE, Stage.POST, SWITCHOVER, 100, NODES, (), KNOWN)


def test_the_lists_stay_as_they_were_planned():
    notice = step(at(DEMOTE, Stage.OVER), promoted=(), ready={PROMOTE: ("b",), START: ("d",)})
    assert (notice.operation, notice.transition) == (PROMOTE, SWITCHOVER)


def test_the_operations_keep_their_order():
    assert step(at(STOP, Stage.OVER, RECOVERY), ready={PROMOTE: ("b",), START: ("a",)}).operation is START


def test_a_promotion_names_the_node_that_was_elected_and_only_copies_that_are_up():
    notice = step(at(START, Stage.OVER, RECOVERY), up=("b", "c"), ready={PROMOTE: ("c",)})
    assert notice.transition == Transition(NODES, ("b", "c"), promote=("c",))


def test_an_old_plan_is_not_taken_up_again():
    notice = step(at(DEMOTE, Stage.OVER), promoted=(), ready={PROMOTE: ("a",)}, now=161)
    assert notice.transition == Transition(NODES, NODES, promote=("a",))


def test_a_promotion_that_failed_is_not_announced_and_leaves_no_primary_in_the_lists():
    failed = step(at(PROMOTE, Stage.ACT), promoted=("b",), leading=())
    assert (failed.stage, failed.told) == (Stage.FAILED, ())
    demotion = step(failed, promoted=("b",), ready={DEMOTE: ("b",)}, successor="c")
    assert demotion.transition == Transition(NODES, NODES, demote=("b",))


def story(last, **changes):
    """Takes every step that needs no order, with copies that answer at once. Returns the notices that were told."""
    scene, told = replace(CALM, **changes), []
    while notice := next_notice(last, replace(scene, heard=dict.fromkeys(scene.up, last.number)), last.number + 1):
        told += [notice] if notice.told else []
        if notice.stage is Stage.ACT and scene.ready.get(notice.operation):
            break
        last = notice
    return told


def named(notices):
    return [f"{each.stage}-{each.operation} {''.join(each.told)}" for each in notices]


def test_the_survivors_are_told_of_a_lost_primary_before_the_promotion():
    rest = {"up": ("b", "c"), "promoted": (), "leading": ()}
    assert story(at(PROMOTE, Stage.OVER), **rest) == []  # It is only silent so far.
    told = story(at(PROMOTE, Stage.OVER), **rest, owners=("b", "c"), role_owners=(), ready={PROMOTE: ("b",)})
    assert named(told) == ["pre-demote bc", "post-demote bc", "pre-stop bc", "post-stop bc", "pre-promote bc"]
    assert {each.transition for each in told} == {Transition(NODES, NODES, ("a",), ("a",), ("a",), (), ("b",))}


def test_a_copy_that_was_cut_off_is_announced_and_hears_of_the_promotion_that_it_missed():
    told = story(at(PROMOTE, Stage.OVER, belief=Belief(("a", "b"), ("a",), ("a", "b"))))
    assert named(told) == ["pre-start ab", "post-start abc", "post-promote c"]
    assert told[-1].transition.promote == ("a",)


def test_copies_that_are_adopted_together_are_told_nothing():
    first = step(None, calm=True)
    assert (first.told, first.belief) == ((), KNOWN)
    assert story(first) == []
