"""Proof that the torture of real units would notice each thing that it looks for."""

import pytest

from tests.torture.outages import Kind
from tests.torture.units_checker import EXCLUSIVE, findings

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


def test_errors_and_troubles_are_findings():
    story = [[5.0, "node1", "halrm[7]: Internal error in a stop"], [6.0, "node1", "halrm[7]: web has started"]]
    assert kinds(story=story, troubles=[[9.0, "the cluster did not become whole again"]]) == ["error", "trouble"]
