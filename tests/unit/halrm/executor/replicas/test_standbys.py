"""What the manager is told of PostgreSQL's standbys, from what the primary says over time."""

from hacore.records.replication import Lead
from halrm.executor.replicas.standbys import STALL, Standbys
from halrm.seams import Senders


def look(standbys, now, end, flushed, *, serial=1, listed=("b",), in_force=True):
    return standbys.report(Lead(serial, listed), Senders((7, 1, 1, end), 0, in_force, flushed), now)


def test_a_list_is_proved_once_a_listed_standby_has_what_came_before_it_was_in_force():
    standbys = Standbys(1, 0.0)
    assert look(standbys, 0.0, 100, {"b": 100}, in_force=False).proved == 0
    assert look(standbys, 0.1, 200, {"b": 199, "c": 200}).proved == 0
    assert look(standbys, 0.2, 300, {"b": 200}).proved == 1


def test_each_list_has_a_barrier_of_its_own():
    standbys = Standbys(1, 0.0)
    assert look(standbys, 0.0, 100, {"b": 100}).proved == 1
    assert look(standbys, 0.1, 200, {"c": 150}, serial=2, listed=("c",)).proved != 2
    assert look(standbys, 0.2, 300, {"c": 200}, serial=2, listed=("c",)).proved == 2


def test_a_list_that_has_been_out_of_force_is_proved_anew():
    standbys = Standbys(1, 0.0)
    assert look(standbys, 0.0, 100, {"b": 100}).proved == 1
    assert look(standbys, 0.1, 200, {"b": 100}, in_force=False).proved == 0
    assert look(standbys, 0.2, 300, {"b": 200}).proved == 0


def test_a_standby_stalls_only_while_it_is_behind():
    standbys = Standbys(1, 0.0)
    assert look(standbys, 0.0, 100, {"b": 100, "c": 50}).streaming == ("b", "c")
    assert look(standbys, STALL, 100, {"b": 100, "c": 50}).streaming == ("b",)


def test_standbys_get_time_to_connect():
    standbys = Standbys(1, 0.0)
    assert look(standbys, STALL / 2, 100, {}).streaming is None
    assert look(standbys, STALL, 100, {}).streaming == ()
