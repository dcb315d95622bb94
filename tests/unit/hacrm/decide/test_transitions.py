"""What each transition changes, and that it leaves the rest of its section alone."""

import pytest
from msgspec.structs import replace

from hacore.config.model import Resource, Vm, Wanted
from hacore.records.nodes import NodeRecord, NodeState, Removal
from hacore.records.resources import (
    Arrival,
    Backoff,
    Counted,
    Election,
    Failures,
    Handover,
    Held,
    Lifetime,
    NodeFailure,
    Placement,
    Probes,
    Shun,
    Wish,
)
from hacrm.decide.node import transitions as node
from hacrm.decide.resource.transitions import election, failures, lifetime, placement, probes

GUEST = Resource("guest", Vm("guest"), state_revision=3)
# Every field is set, so that one which is cleared by mistake shows.
MOVING = Placement("b", "why", "b", True, "failure", "a", "h", True, True, True, Held("h"), Backoff(2, 50.0))
MOVE_OVER = {"requested": None, "offline": False, "held": None, "displaced": False, "insisted": False}
ON_A, ON_B = NodeFailure("a", 10.0, "exit 1"), NodeFailure("b", 20.0, "exit 1")
FAILING = Failures((5.0, 15.0), (ON_A,), Counted(7, 2), "digest")
RETRYING = Failures((), (ON_A, ON_B), Counted(7, 2), "digest", False, 2, 30.0, (Shun("a", 30.0), Shun("b", 40.0)))
NODE = NodeRecord(NodeState.ONLINE, "why", "e", True, True, "e", 4, "broken", "boot", Removal.DRAINING, "clone", 50.0)
STOPPED_BY_HAND = Lifetime("uid", Wish(Wanted.STOPPED, 3))
ARRIVED = {"b": Arrival(Counted(3, 0), None)}
LED = Election(
    primary="a",
    term=5,
    ended=2,
    following=("b", "c"),
    straying={"c": 9.0},
    joining={"d": 8},
    arrivals={**ARRIVED, "c": Arrival(Counted(4, 0), 9.0)},
    poll=7,
    answered=4.0,
    awaited=("c",),
    unhealthy=("c",),
    winners=("b",),
    pinned=True,
    handover=Handover("b", 30.0, (10,)),
    handed_by=Counted(1, 0),
    final=(9,),
    behind=(Shun("c", 50.0, 1),),
    accepted="b",
    vetoes=1,
)
DEMOTED = replace(LED, term=0, handover=Handover("b", 30.0, (10,), cleared=True))
POLL_OVER = {"poll": 0, "answered": None, "awaited": (), "winners": (), "pinned": False}
HANDOVER_OFF = {**POLL_OVER, "handover": None, "handed_by": None, "final": ()}

CASES = [
    (placement.target_set, MOVING, ("c", "new"), {**MOVE_OVER, "target": "c", "reason": "new"}),
    (
        placement.move_called_off,
        MOVING,
        ("a", "no"),
        {**MOVE_OVER, "target": "a", "reason": "no", "move_failure": "no"},
    ),
    (placement.move_called_off, Placement("b"), (None, "no"), {"target": None, "reason": "no"}),
    (placement.step_begun, MOVING, ("c", "why"), {**MOVE_OVER, "target": "c", "move_failure": ""}),
    (placement.step_begun, Placement("a"), (None, ""), {"target": None, "displaced": True}),
    (
        placement.move_requested,
        MOVING,
        ("c", False),
        {"requested": "c", "offline": False, "home": None, "backoff": None},
    ),
    (placement.target_set, MOVING, ("b", "why"), {**MOVE_OVER, "insisted": True}),
    (placement.move_insisted_on, Placement("b"), (), {"insisted": True}),
    (placement.stop_ordered_in_place, MOVING, ("it failed",), {"reason": "it was stopped because it failed"}),
    (placement.arrived, MOVING, ("a",), {"requested": None, "offline": False, "recovering": False}),
    (
        placement.arrived,
        Placement(home="h", backoff=Backoff(1, 9.0)),
        ("h",),
        {"last": "h", "home": None, "backoff": None},
    ),
    (placement.failed_on, Placement("a"), ("a", "exit 1"), {"target": None, "reason": "it failed on a"}),
    (placement.node_was_lost, Placement(last="a"), (), {"recovering": True}),
    (placement.drained_from, Placement(), ("a",), {"home": "a"}),
    (placement.drained_from, MOVING, ("a",), {}),
    (placement.home_forgotten, MOVING, (), {"home": None}),
    (placement.hold_begun, MOVING, ("a", 9.0), {"held": Held("a", 9.0)}),
    (placement.hold_ended, MOVING, (), {**MOVE_OVER, "target": None, "reason": ""}),
    (placement.backoff_cleared, MOVING, (), {"backoff": None}),
    (failures.failures_counted, FAILING, (8, 1), {"counted": Counted(8, 1)}),
    (failures.restart_spent, FAILING, ("new", 30.0), {"restarts": (5.0, 15.0, 30.0), "definition": "new"}),
    (failures.node_spent, FAILING, ("digest", ON_B, 2), {"nodes": (ON_A, ON_B), "restarts": ()}),
    (failures.node_spent, FAILING, ("digest", ON_B, 1), {"nodes": (ON_A, ON_B), "restarts": (), "given_up": True}),
    (failures.node_changed, FAILING, (), {"restarts": ()}),
    (failures.window_moved, FAILING, (10.0,), {"restarts": (15.0,), "nodes": ()}),
    (failures.window_moved, Failures(nodes=(ON_A, ON_B), given_up=True), (15.0,), {}),
    (failures.window_moved, RETRYING, (25.0,), {}),
    (failures.node_spent, RETRYING, ("digest", ON_A, 9), {"nodes": (ON_B, ON_A), "given_up": True}),
    (failures.failures_counted, RETRYING, (8, 1), {"counted": Counted(8, 1), "up_since": None}),
    (failures.node_shunned, RETRYING, (Shun("a", 90.0, 1),), {"shunned": (Shun("b", 40.0), Shun("a", 90.0, 1))}),
    (failures.retry_begun, replace(RETRYING, given_up=True), (), {"given_up": False, "retries": 3, "up_since": None}),
    (failures.retry_is_up, RETRYING, (33.0,), {"up_since": 33.0}),
    (failures.retries_ended, RETRYING, (), {"retries": 0, "up_since": None}),
    (failures.failures_forgiven, RETRYING, (), {"nodes": (), "retries": 0, "up_since": None, "shunned": ()}),
    (failures.failures_forgiven, replace(FAILING, given_up=True), (), {"nodes": (), "restarts": (), "given_up": False}),
    (election.term_ended, LED, (11,), {"term": 0, "ended": 11, "straying": {}, "joining": {}}),
    (election.term_ended, DEMOTED, (11,), {"straying": {}, "joining": {}}),
    (election.following_seen, LED, (("b",), {}, {}), {"following": ("b",), "straying": {}, "joining": {}}),
    (election.arrivals_seen, LED, ({},), {"arrivals": {}}),
    (election.node_removed, LED, ("b",), {"following": ("c",)}),
    (election.node_removed, LED, ("a",), {"primary_removed": True}),
    (election.health_seen, LED, ((),), {"unhealthy": ()}),
    (election.poll_begun, LED, (12, 40.0), {**POLL_OVER, "poll": 12, "handover": Handover("b", 40.0, (10,))}),
    (election.first_answered, LED, (6.0,), {"answered": 6.0}),
    (election.ballot_counted, LED, (("c",), (), False), {"winners": ("c",), "awaited": (), "pinned": False}),
    (election.poll_ended, LED, (), POLL_OVER),
    (election.election_suspended, LED, (), {**POLL_OVER, "handover": None, "accepted": None}),
    (
        election.handover_begun,
        LED,
        (Handover("c", 60.0), 12),
        {"handover": Handover("c", 60.0), "poll": 12, "handed_by": None, "final": ()},
    ),
    (election.mark_seen, LED, ((11,),), {"handover": Handover("b", 30.0, (11,))}),
    (
        election.handover_cleared,
        LED,
        (Counted(4, 1),),
        {**POLL_OVER, "handover": DEMOTED.handover, "handed_by": Counted(4, 1), "final": (10,)},
    ),
    (election.final_seen, LED, ((12,),), {"final": (12,)}),
    (election.handover_dropped, LED, (), HANDOVER_OFF),
    (election.handover_dropped, DEMOTED, (), {"handover": None}),
    (election.loss_accepted, LED, ("c",), {"accepted": "c"}),
    (election.acceptance_ended, LED, (), {"accepted": None}),
    (election.promotion_vetoed, LED, (), {"vetoes": 2}),
    (probes.probes_requested, Probes("old"), ("new", 4), {"probed": "", "probing": "new", "round": 4}),
    (probes.edit_probes_requested, Probes("old"), ("new", 4), {"probing": "new", "round": 4}),
    (probes.edit_probes_dropped, Probes("old", "new", 4), (), {"probing": "", "round": None}),
    (probes.probes_completed, Probes("", "new", 4), (), {"probed": "new", "probing": "", "round": None}),
    (probes.survey_spared, Probes("old"), ("survey",), {"probed": "", "probing": "survey", "earlier": "old"}),
    (probes.probes_completed, Probes("", "old", earlier="old"), (), {"probed": "old", "probing": "", "earlier": ""}),
    (probes.definition_changed, Probes("", "new", 4, "old"), (), {"earlier": ""}),
    (probes.probes_outdated, Probes("old", "", 4), (), {"probed": "", "round": None}),
    (lifetime.wish_made, Lifetime("uid"), (Wanted.STOPPED, GUEST), {"wish": Wish(Wanted.STOPPED, 3)}),
    (lifetime.restart_requested, STOPPED_BY_HAND, (7,), {"restart": 7}),
    (lifetime.restart_over, replace(STOPPED_BY_HAND, restart=7), (), {"restart": 0}),
    (lifetime.config_seen, STOPPED_BY_HAND, (GUEST,), {}),
    (lifetime.config_seen, STOPPED_BY_HAND, (replace(GUEST, state_revision=4),), {"wish": None}),
    (lifetime.config_seen, STOPPED_BY_HAND, (replace(GUEST, state=Wanted.STOPPED),), {"wish": None}),
    (lifetime.removed_while_ignored, Lifetime("uid"), (), {"wish": Wish(Wanted.IGNORED, 0)}),
    (lifetime.removed_while_ignored, Lifetime("uid", forgotten=True), (), {}),
    (lifetime.removed_while_ignored, STOPPED_BY_HAND, (), {}),
    (lifetime.removed_while_ignored, Lifetime("uid", to_stop=True), (), {}),
    (lifetime.removed_while_managed, STOPPED_BY_HAND, (), {"to_stop": True}),
    (lifetime.back_in_config, replace(STOPPED_BY_HAND, to_stop=True), (), {"to_stop": False}),
    (lifetime.removed_by_force, STOPPED_BY_HAND, (), {"forgotten": True}),
    (node.state_seen, NODE, (NodeState.UNKNOWN, "", "f"), {"state": NodeState.UNKNOWN, "reason": "", "epoch": "f"}),
    (node.reset_told, NODE, ("next",), {"told_boot": "next"}),
    (node.clone_seen, NODE, ("again", 40.0), {"clone": "again", "clone_until": 70.0}),
    (node.clone_not_seen, NODE, (49.0,), {}),
    (node.clone_not_seen, NODE, (50.0,), {"clone": "", "clone_until": 0.0}),
    (node.fence_device_used, NODE, ("",), {"fence_problem": ""}),
    (node.fence_requested, NODE, ("f", 9, 2), {"fence": "f", "fence_since": 9, "fence_level": 2}),
    (node.fence_request_over, replace(NODE, fence_level=2), (), {"fence": None, "fence_level": None}),
    (node.condemned, NodeRecord(), (), {"condemned": True}),
    (node.spared, NODE, (), {"condemned": False}),
    (node.maintenance_begun, NodeRecord(), (), {"maintenance": True}),
    (node.maintenance_ended, NODE, (), {"maintenance": False}),
    (node.removal_begun, NodeRecord(), (), {"removal": Removal.DRAINING}),
    (node.removal_called_off, NODE, (), {"removal": None}),
    (node.removal_done, NODE, (), {"removal": Removal.DONE}),
]


@pytest.mark.parametrize(("transition", "before", "arguments", "changes"), CASES, ids=[c[0].__name__ for c in CASES])
def test_a_transition(transition, before, arguments, changes):
    assert transition(before, *arguments) == replace(before, **changes)


def test_a_term_keeps_its_followers_only_under_the_same_primary():
    assert election.term_begun(LED, "b", 12, ("c",)) == Election("b", 12, arrivals=ARRIVED)
    again = Election("a", 12, following=("c",), arrivals=ARRIVED, behind=LED.behind)
    assert election.term_begun(LED, "a", 12, ("c",)) == again


def test_a_history_that_is_lost_or_damaged_leaves_nothing():
    assert (election.history_lost(LED), election.history_damaged(LED)) == (Election(), Election(damaged=True))


@pytest.mark.parametrize(("costly", "pause"), [(False, 10.0), (True, 80.0)])
def test_a_replica_that_falls_behind_again_waits_longer(costly, pause):
    after = election.fell_behind(LED, "c", 100.0, costly=costly)
    assert [(each.node, each.until - 100.0) for each in after.behind] == [("c", pause)]
    assert after == replace(LED, **HANDOVER_OFF, behind=after.behind)


def test_an_operator_who_waits_for_a_move_learns_that_it_failed_there():
    assert placement.failed_on(MOVING, "b", "exit 1").move_failure == "it failed on b: exit 1"


@pytest.mark.parametrize(("keeps_home", "home"), [(True, "h"), (False, None)])
def test_a_resource_that_is_no_longer_wanted_holds_no_node(keeps_home, home):
    after = placement.no_longer_wanted(MOVING, "stopped", keeps_home=keeps_home)
    assert after == Placement(move_failure="stopped", last="a", home=home)


def test_each_failed_migration_doubles_the_pause_up_to_ten_minutes():
    section, pauses = Placement("b"), []
    for _ in range(8):
        section = placement.migration_failed(section, "a", "refused", 100.0)
        pauses.append(section.backoff.until - 100.0)
    assert pauses == [10, 20, 40, 80, 160, 320, 600, 600]
    assert (section.target, section.move_failure) == ("a", "refused")
