"""The checker of `make torture-postgres` finds what it is there to find, and nothing else."""

import pytest

from tests.torture.postgres.checker import Spell, lost_rows, not_streaming, two_writable


def spells(one, other, node="node2"):
    return [Spell("node1", "a", *one), Spell(node, "b", *other)]


def test_it_finds_a_row_that_one_server_lacks():
    rows = {"node1": {1, 2, 3}, "node2": {1, 3, 4}}
    assert lost_rows({1, 2, 3}, rows) == ["node2 lacks 1 acknowledged rows: [2]"]


def test_a_row_that_was_not_acknowledged_may_be_there_or_not():
    assert lost_rows({1, 3}, {"node1": {1, 2, 3}, "node2": {1, 3}}) == []


@pytest.mark.parametrize(
    "other", [(9, 20), (4, 5), (5.1, 5.0)], ids=["takes over too early", "comes and goes", "answers only once"]
)
def test_it_finds_two_writable_servers(other):
    assert len(two_writable(spells((0, 10), other))) == 1
    assert len(two_writable(spells(other, (0, 10)))) == 1


@pytest.mark.parametrize("other", [(10.1, 20), (12, 9)], ids=["takes over in time", "was asked early and answers late"])
def test_it_accuses_no_server_that_may_have_come_afterwards(other):
    assert two_writable(spells((0, 10), other)) == []
    assert two_writable(spells(other, (0, 10))) == []


def test_two_connections_to_one_host_are_not_two_servers():
    assert two_writable(spells((0, 10), (5, 15), node="node1")) == []


def test_it_finds_a_standby_that_does_not_stream():
    assert not_streaming(["node1", "node2", "node3"], "node1", {"node3"}) == ["node2 does not stream from node1"]
