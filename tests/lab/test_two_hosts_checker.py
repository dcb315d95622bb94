"""Proof that the torture of two hosts would notice a needless restart."""

import pytest

from tests.lab.witness import Copy
from tests.torture.postgres.checker import Spell
from tests.torture.two_hosts.checker import disturbed, disturbed_primaries

UP = {"home": [], "away": []}


@pytest.mark.parametrize(
    ("old", "new", "downs", "wrong"),
    [
        ("home", "home", {}, True),
        ("home", "away", {}, True),
        ("away", "away", {}, True),
        ("home", "home", {"away": [(20, 21)]}, True),
        ("home", "home", {"home": [(5, 6), (40, 41)]}, True),
        ("away", "away", {"home": [(12, 13)]}, True),
        ("home", "away", {"home": [(19, 31)]}, False),
        ("home", "home", {"home": [(20, 21)]}, False),
        ("away", "home", {}, False),
        ("away", "away", {"home": [(20, 21)]}, False),
    ],
)
def test_a_copy_that_is_replaced(old, new, downs, wrong):
    copies = [Copy("web", old, 1, 1, 10, 20, "stopped"), Copy("web", new, 1, 2, 25, 50, "alive")]
    assert bool(disturbed(copies, {"web": "home"}, UP | downs)) == wrong


@pytest.mark.parametrize(
    ("node", "server", "downs", "wrong"),
    [
        ("home", "first", {}, False),
        ("home", "second", {}, True),
        ("away", "second", {"away": [(20, 21)]}, True),
        ("home", "second", {"home": [(12, 13)]}, True),
        ("away", "second", {"home": [(20, 21)]}, False),
    ],
)
def test_a_primary_that_is_replaced(node, server, downs, wrong):
    spells = [Spell("home", "first", 10, 20), Spell(node, server, 25, 50)]
    assert bool(disturbed_primaries(spells, UP | downs)) == wrong
