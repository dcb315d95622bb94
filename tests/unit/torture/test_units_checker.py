"""Proof that the torture of real units would notice each thing that it looks for."""

import pytest

from tests.torture.outages import Kind
from tests.torture.units.checker import EXCLUSIVE, findings

END = 200.0


def kinds(copies=(), causes=(), story=(), troubles=(), warnings=()):
    causes = [[*cause, []] if len(cause) == 4 else cause for cause in causes]
    record = {"began": 0.0, "end": END, "copies": copies, "causes": causes, "story": story, "troubles": troubles}
    return [finding.kind for finding in findings(record | {"warnings": warnings})]


def moved(name, stops, starts):
    return [[name, "node1", 1.0, stops], [name, "node2", starts, END]]


@pytest.mark.parametrize("name", EXCLUSIVE)
@pytest.mark.parametrize(("starts", "found"), [(50.1, []), (49.9, ["twice"])])
def test_two_at_once(name, starts, found):
    assert kinds(moved(name, 50.0, starts), [[Kind.ASKED, 49.0, 51.0, [], [name]]]) == found


def test_a_second_copy_that_was_seen_only_once():
    assert "twice" in kinds([["guest", "node1", 1.0, END], ["guest", "node2", 50.01, 50.0]])


def test_replicas_may_run_side_by_side():
    assert kinds([[f"kv@{node}", node, 1.0, END] for node in ("node1", "node2")]) == []


@pytest.mark.parametrize(
    ("fault", "wrong"),
    [
        ([Kind.FROZEN, 42.0, 50.0, ["node1"]], False),
        ([Kind.NODE, 42.0, 48.0, ["node1"]], False),
        ([Kind.CUT, 42.0, 55.0, ["node1", "node2", "node3"]], True),
        ([Kind.FROZEN, 42.0, 50.0, ["node2"]], True),
        ([Kind.FROZEN, 20.0, 30.0, ["node1"]], True),
    ],
)
def test_a_reset_needs_a_hang(fault, wrong):
    assert ("power" in kinds(causes=[fault, [Kind.RESET, 50.0, 53.0, ["node1"]]])) == wrong


@pytest.mark.parametrize(("cut", "found"), [(42.0, []), (49.0, ["power"])])
def test_a_fence_needs_a_silence(cut, found):
    causes = [[Kind.CUT, cut, 55.0, ["node1", "node2", "node3"]], [Kind.FENCED, 50.0, 53.0, ["node1"]]]
    assert kinds(causes=causes) == found


@pytest.mark.parametrize(("name", "found"), [("forker", []), ("proxy@node1", ["stop"])])
def test_a_lost_lock_explains_no_stop_of_a_replica(name, found):
    copies = [[name, "node1", 1.0, 50.0], [name, "node1", 53.0, END]]
    assert kinds(copies, [[Kind.CUT, 46.0, 52.0, ["node1", "node2", "node3"]]]) == found


@pytest.mark.parametrize(("pause", "found"), [(0.3, []), (3.0, ["stop"])])
def test_a_timer_must_go_on_starting_jobs(pause, found):
    assert kinds([["job", "node1", 1.0, 50.0], ["job", "node1", 50.0 + pause, END]]) == found


@pytest.mark.parametrize(("node", "found"), [("node1", []), ("node3", ["stop"])])
def test_an_address_goes_only_with_the_replica_beside_it(node, found):
    proxy = [[f"proxy@{node}", node, 1.0, 50.0], [f"proxy@{node}", node, 51.0, END]]
    killed = [Kind.KILLED, 50.0, 50.0, [node], [f"proxy@{node}"]]
    assert kinds([*proxy, *moved("proxy-ip", 50.1, 50.5)], [killed]) == found


@pytest.mark.parametrize(("away", "found"), [([], ["late"]), ([[Kind.OFF, 40.0, 80.0, ["node3"]]], [])])
def test_arming_delays_a_recovery_only_if_a_node_is_away(away, found):
    causes = [[Kind.PAUSED, 45.0, 50.0, []], [Kind.KILLED, 50.0, 50.0, ["node1"], ["forker"]], *away]
    assert kinds(moved("forker", 50.0, 61.0), causes) == found


@pytest.mark.parametrize(("incoming", "found"), [([["incoming", "node2", 49.0, 50.0]], []), ([], ["stop"])])
def test_a_guest_may_move_only_live(incoming, found):
    assert kinds([*moved("guest", 50.0, 50.1), *incoming]) == found


@pytest.mark.parametrize(
    ("blows", "found"),
    [
        ([[Kind.OFF, 50.1, 53.0, ["node2"]]], []),
        ([[Kind.KILLED, 50.1, 50.1, ["node2"], ["guest"]]], []),
        ([[Kind.KILLED, 50.1, 50.1, ["node3"], ["guest"]]], ["stop"]),
        ([], ["stop"]),
    ],
)
def test_a_migration_that_does_not_arrive_needs_a_blow(blows, found):
    guest = [["guest", "node1", 1.0, 50.0], ["incoming", "node2", 49.0, 50.0], ["guest", "node1", 52.0, END]]
    assert kinds(guest, blows, [[48.0, "node3", "hacrm[7]: guest is migrating from node1 to node2"]]) == found


@pytest.mark.parametrize(("back", "found"), [(52.0, []), (61.0, ["late"])])
def test_a_crash_must_be_noticed_before_the_next_monitor(back, found):
    guest = [["guest", "node1", 1.0, 50.0], ["guest", "node1", back, END]]
    assert kinds(guest, [[Kind.KILLED, 50.0, 50.0, ["node1"], ["guest"]]]) == found


@pytest.mark.parametrize(("manager", "found"), [("node2", []), ("node3", ["late"])])
def test_only_the_loss_of_the_elected_manager_delays_a_recovery(manager, found):
    causes = [[Kind.KILLED, 50.0, 50.0, ["node1"], ["forker"]], [Kind.MANAGER, 54.0, 55.0, ["node2"]]]
    story = [[2.0, manager, f"hacrm[7]: {manager} is the manager"]]
    assert kinds(moved("forker", 50.0, 60.0), causes, story) == found


@pytest.mark.parametrize(("target", "found"), [("node1", []), ("node3", ["power"])])
def test_the_target_of_a_migration_may_be_reset_without_a_hang(target, found):
    causes = [[Kind.CUT, 42.0, 55.0, ["node1", "node2", "node3"]], [Kind.RESET, 50.0, 53.0, ["node1"]]]
    story = [[41.0, "node2", f"hacrm[7]: guest is migrating from node2 to {target}"]]
    assert kinds(causes=causes, story=story) == found


@pytest.mark.parametrize(("output", "found"), [("Disarmed.", ["stop"]), ("warning: node1 is silent", [])])
def test_a_cut_explains_no_stop_on_a_node_that_has_heard_of_the_disarming(output, found):
    story = [
        [39.0, "node2", "== $ hactl disarm --timeout=6s"],
        [40.0, "node2", f"== hactl disarm --timeout=6s: exit status 0 {output!r}"],
        [60.0, "node2", "== $ hactl arm --no-wait --timeout=3s"],
    ]
    cut = [Kind.CUT, 45.0, 52.0, ["node1", "node2", "node3"]]
    assert kinds(moved("forker", 50.0, 53.0), [cut], story) == found


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("hacrm-hold-nginx.service-23376c0b.service: Failed to open /run/systemd/transient/x", ["error"]),
        ("Configuration file /run/systemd/system/a.service.d/50-hacrm.conf is marked world-inaccessible", ["error"]),
        ("hacrm-etcd.service: Failed with result 'signal'.", []),
    ],
)
def test_systemd_must_not_complain_of_what_halrm_makes(text, found):
    assert kinds(warnings=[[5.0, "node1", f"systemd[1]: {text}"]]) == found


@pytest.mark.parametrize(("disarmed", "found"), [(40.0, []), (5.0, ["late"])])
def test_a_node_without_a_promise_holds_up_starts_only_after_a_disarming(disarmed, found):
    causes = [[Kind.PAUSED, disarmed, disarmed + 5, []], [Kind.KILLED, 50.0, 50.0, ["node1"], ["forker"]]]
    story = [
        [46.0, "node1", "hacrm[7]: node3 is silent: it made no promise, so time frees nothing"],
        [89.0, "node1", "hacrm[7]: node3 is offline: an operator confirmed that it was off"],
    ]
    assert kinds(moved("forker", 50.0, 90.0), causes, story) == found


def test_errors_and_troubles_are_findings():
    story = [[5.0, "node1", "halrm[7]: Internal error in a stop"], [6.0, "node1", "halrm[7]: web has started"]]
    assert kinds(story=story, troubles=[[9.0, "the cluster did not become whole again"]]) == ["error", "trouble"]


def test_a_disarming_that_is_noted_only_after_the_arming_is_over():
    story = [
        [40.0, "node2", "== $ hactl disarm --timeout=6s"],
        [42.0, "node1", "== $ hactl arm --no-wait --timeout=3s"],
        [42.0, "node2", "== hactl disarm --timeout=6s: exit status 0 'Disarmed.'"],
    ]
    assert kinds(moved("forker", 50.0, 51.0), [[Kind.ASKED, 49.0, 51.0, [], ["forker"]]], story) == []


@pytest.mark.parametrize(
    ("earlier", "found"), [([], []), ([[50.5, "node1", "halrm[7]: forker has started on this node"]], ["stop"])]
)
def test_what_systemd_restarted_by_itself_is_stopped_once_for_the_crash(earlier, found):
    copies = [["forker", "node1", first, last] for first, last in [(1.0, 50.0), (50.2, 53.0), (53.2, END)]]
    story = [*earlier, [53.1, "node1", "halrm[7]: forker is stopped on this node: it failed: it was killed"]]
    assert kinds(copies, [[Kind.KILLED, 50.0, 50.0, ["node1"], ["forker"]]], story) == found
