import pytest

from hacore.cluster.attributes import INFINITY, labels_of, promotion_score
from hacore.cluster.state import State
from hacore.config.model import Config, NodeEntry
from hacore.records.attributes import Attribute, Attributes
from hacore.records.locks import Ending, Leaving, Lock, Terms
from hacore.records.nodes import Enrolment


def state_with(lasting=(), passing=(), labels=(), uid="uid", holder="boot", **lock):
    def table(values, owner):
        return {"a": Attributes({key: Attribute(value) for key, value in dict(values).items()}, owner)}

    return State(
        config=Config(nodes={"a": NodeEntry(dict(labels))}),
        enrolments={"a": Enrolment(uid, (0,), 1, 4)} if uid else {},
        locks={"a": Lock("epoch", "generation", Terms(0, 8, 2, 2), holder, **lock)} if holder else {},
        node_attributes=table(lasting, "uid"),
        boot_attributes=table(passing, "boot"),
    )


def test_the_config_wins_and_then_what_lasts_until_reboot():
    state = state_with(dict.fromkeys("xyz", "lasting"), dict.fromkeys("yz", "passing"), {"z": "config"})
    assert labels_of(state, "a") == {"x": "lasting", "y": "passing", "z": "config"}
    assert labels_of(state, "b") == {}


@pytest.mark.parametrize(
    ("how", "counting"),
    [
        ({"ended": Ending.RELEASED, "leaving": Leaving.STOP}, {"lasting", "passing"}),
        ({"ended": Ending.RELEASED}, {"lasting", "passing"}),
        ({"ended": Ending.RELEASED, "leaving": Leaving.REBOOT}, {"lasting"}),
        ({"ended": Ending.EXPIRED}, {"lasting"}),
        ({"ended": Ending.FENCED}, {"lasting"}),
        ({"holder": "the next boot"}, {"lasting"}),
        ({"holder": None}, {"lasting"}),
        ({"uid": "a new host", "holder": "its boot"}, set()),
        ({"uid": None}, {"lasting", "passing"}),  # The enrolment is damaged.
    ],
)
def test_which_tables_count(how, counting):
    assert labels_of(state_with({"lasting": ""}, {"passing": ""}, **how), "a").keys() == counting


@pytest.mark.parametrize(
    ("text", "score"),
    [
        *(("0", 0), ("-1000", -1000), ("+5", 5), (" 7 ", 7), ("1.9", 1), ("9" * 20, INFINITY)),
        *(("INFINITY", INFINITY), ("+INFINITY", INFINITY), ("-INFINITY", -INFINITY)),
        *((text, None) for text in ("", "high", "1e3", "--1", "1 2", "\N{ARABIC-INDIC DIGIT ONE}")),
    ],
)
def test_a_score(text, score):
    state = state_with(passing={"master-db": text})
    assert (promotion_score(state, "db", "a"), promotion_score(state, "other", "a")) == (score, None)
