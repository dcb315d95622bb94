"""A short run, and proof that the checker would notice."""

import pytest

from tests.lab.witness import Copy
from tests.torture.checker import Hang, verdicts
from tests.torture.torture import SHAPE, torture
from tests.torture.torturer import Torturer


def test_a_short_run(lab):
    """Outages are judged only in the long run, since on a loaded machine that would be a timed test."""
    lab = lab(**SHAPE)
    torturer = Torturer(lab)
    torture(lab, torturer, seed=1, faults=12)
    assert verdicts(lab.witness.copies(), {host.name: host.resets for host in lab.hosts}, torturer.hangs) == []


def copy(resource, node, first, last, token=None):
    return Copy(resource, node, 1, first if token is None else token, first, last, "alive")


@pytest.mark.parametrize(
    ("copies", "resets", "verdict"),
    [
        ([copy("s40", "node1", 1, 5), copy("s40", "node2", 4, 9)], {}, "two copies ran at once"),
        ([copy("s40", "node1", 1, 5), copy("s40", "node2", 6, 9, token=1)], {}, "HA_TOKEN did not grow"),
        ([copy("s07", "node3", 1, 5)], {}, "a strict rule forbids it"),
        ([copy("s03", "node1", 1, 5), copy("s04", "node1", 4, 9)], {}, "shared a node"),
        ([], {"node2": [105]}, "node2 was healthy"),
        ([], {"node1": [115]}, "node1 was healthy"),
        ([], {"node1": [99]}, "node1 was healthy"),
    ],
)
def test_the_checker_finds(copies, resets, verdict):
    (found,) = verdicts(copies, resets, [Hang("node1", 100, 110)])
    assert verdict in found


def test_the_checker_passes_a_takeover_from_a_hung_host():
    copies = [copy("s40", "node1", 1, 107), copy("s40", "node2", 109, 120)]
    assert verdicts(copies, {"node1": [107]}, [Hang("node1", 100, 110)]) == []
