"""What each transition changes, and that it leaves the rest of its section alone."""

import pytest
from msgspec.structs import replace

from hacore.config.model import Resource, Vm, Wanted
from hacore.records.nodes import NodeRecord, NodeState, Removal
from hacore.records.resources import Backoff, Counted, Failures, Held, Lifetime, NodeFailure, Placement, Probes, Wish
from hacrm.decide.node import transitions as node
from hacrm.decide.resource.transitions import failures, lifetime, placement, probes

GUEST = Resource("guest", Vm("guest"), state_revision=3)
# Every field is set, so that one which is cleared by mistake shows.
MOVING = Placement("b", "why", "b", True, "failure", "a", "h", True, True, Held("h"), Backoff(2, 50.0))
MOVE_OVER = {"requested": None, "offline": False, "held": None, "displaced": False}
ON_A, ON_B = NodeFailure("a", 10.0, "exit 1"), NodeFailure("b", 20.0, "exit 1")
FAILING = Failures((5.0, 15.0), (ON_A,), Counted(7, 2), "digest")
NODE = NodeRecord(NodeState.ONLINE, "why", "e", True, True, "e", 4, "broken", "boot", Removal.DRAINING, "clone", 50.0)
STOPPED_BY_HAND = Lifetime("uid", Wish(Wanted.STOPPED, 3))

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
    (placement.node_cannot_wait, Placement(backoff=Backoff(1, 9.0)), (), {"offline": True}),
    (placement.node_cannot_wait, Placement(), (), {}),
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
    (failures.window_moved, Failures(nodes=(ON_A, ON_B), given_up=True), (20.0,), {"nodes": (), "given_up": False}),
    (failures.failures_forgiven, replace(FAILING, given_up=True), (), {"nodes": (), "restarts": (), "given_up": False}),
    (probes.probes_requested, Probes("old"), ("new", 4), {"probed": "", "probing": "new", "round": 4}),
    (probes.probes_completed, Probes("", "new", 4), (), {"probed": "new", "probing": "", "round": None}),
    (probes.probes_outdated, Probes("old", "", 4), (), {"probed": "", "round": None}),
    (lifetime.wish_made, Lifetime("uid"), (Wanted.STOPPED, GUEST), {"wish": Wish(Wanted.STOPPED, 3)}),
    (lifetime.config_seen, STOPPED_BY_HAND, (GUEST,), {}),
    (lifetime.config_seen, STOPPED_BY_HAND, (replace(GUEST, state_revision=4),), {"wish": None}),
    (lifetime.config_seen, STOPPED_BY_HAND, (replace(GUEST, state=Wanted.STOPPED),), {"wish": None}),
    (lifetime.removed_while_ignored, Lifetime("uid"), (), {"wish": Wish(Wanted.IGNORED, 0)}),
    (lifetime.removed_while_ignored, Lifetime("uid", forgotten=True), (), {}),
    (lifetime.removed_while_ignored, STOPPED_BY_HAND, (), {}),
    (lifetime.removed_by_force, STOPPED_BY_HAND, (), {"forgotten": True}),
    (node.state_seen, NODE, (NodeState.UNKNOWN, "", "f"), {"state": NodeState.UNKNOWN, "reason": "", "epoch": "f"}),
    (node.reset_told, NODE, ("next",), {"told_boot": "next"}),
    (node.clone_seen, NODE, ("again", 40.0), {"clone": "again", "clone_until": 70.0}),
    (node.clone_not_seen, NODE, (49.0,), {}),
    (node.clone_not_seen, NODE, (50.0,), {"clone": "", "clone_until": 0.0}),
    (node.fence_device_used, NODE, ("",), {"fence_problem": ""}),
    (node.fence_requested, NODE, ("f", 9), {"fence": "f", "fence_since": 9}),
    (node.fence_request_over, NODE, (), {"fence": None}),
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
