import re
from itertools import combinations, pairwise, product

from hypothesis import given, settings
from hypothesis import strategies as st

from hacore.config.mistakes import InvalidConfig
from tests.unit.hacore.config.configs import (
    apart,
    config_of,
    mistakes_of,
    only_mistake,
    pin,
    process,
    processes,
    rule,
    together,
    warnings_of,
)

FOUR = processes("abcd")
ZONE = 'topology = "zone"'


def named(mistake):
    return set(re.findall(r"rules\.(\w+)", str(mistake)))


def test_together_and_apart_names_the_shortest_chain():
    rules = together("ab", "ab") + together("bc", "bc") + together("cd", "cd") + rule("bd", "stack", "bd")
    assert named(only_mistake(FOUR + rules + apart("ad", "ad"))) == {"ab", "bd", "ad"}


def test_topologies():
    assert named(only_mistake(FOUR + together("n", "ab") + together("z", "bc", ZONE) + apart("x", "ac", ZONE))) == set(
        "nzx"
    )
    assert config_of(FOUR + together("z", "ab", ZONE) + apart("x", "ab"))
    assert config_of(FOUR + together("z", "ab", ZONE) + apart("x", "ab", 'topology = "rack"'))


def test_what_is_disabled_ignored_or_preferred_contradicts_nothing():
    for off in ("enabled = false", "strict = false"):
        assert config_of(FOUR + together("t", "ab", off) + apart("x", "ab"))
    ignored = processes("ac") + process("b", 'state = "ignored"\nrequires = ["a"]\nafter = ["c"]')
    assert config_of(ignored + together("ab", "ab") + rule("bc", "stack", "bc") + apart("x", "ac"))
    assert config_of(ignored + pin("p", "b", "1") + pin("q", "b", "2"))


def test_disjoint_nodes_name_the_fewest_rules():
    pins = pin("p", "a", "12") + pin("wide", "b", "123") + pin("q", "c", "3")
    mistake = only_mistake(FOUR + together("ab", "ab") + together("bc", "bc") + together("cd", "cd") + pins)
    assert named(mistake) == {"p", "q", "ab", "bc"}
    three = pin("p", "a", "12") + pin("q", "a", "23") + pin("r", "a", "13")
    assert named(only_mistake(FOUR + three)) == set("pqr")


def test_disjoint_nodes_among_more_rules_than_can_be_tried():
    nodes = [f"n{number}" for number in range(20)]
    pins = "".join(pin(node, "a", [other for other in nodes if other != node]) for node in nodes)
    assert named(only_mistake(FOUR + pins)) == set(nodes)


def test_each_ordering_cycle_is_named_by_its_shortest_ring():
    text = process("a", 'after = ["c", "b"]') + processes("bc") + rule("s", "stack", "abc")
    first, second = mistakes_of(text + process("x", 'requires = ["y"]') + process("y", 'after = ["x"]'))
    assert "a -> b -> a, by resources.a.after and rules.s" in first.message
    assert "x -> y -> x" in second.message


def test_chains_longer_than_the_stack():
    names = [f"r{number}" for number in range(3000)]
    chain = "".join(rule(a, "stack", [a, b]) for a, b in pairwise(names))
    ends = [names[-1], names[0]]
    assert len(config_of(processes(names) + chain).rules) == 2999
    assert "and 2969 more" in only_mistake(processes(names) + chain + apart("x", ends)).message
    assert "ordering cycle" in only_mistake(processes(names) + chain + rule("x", "stack", ends)).message


def test_too_few_nodes_is_a_warning_where_it_can_be_known():
    text = FOUR + apart("x", "abc")
    assert warnings_of(text) == warnings_of(text, nodes=["1", "2", "3"]) == []
    assert "3 resources are kept apart on 2 nodes" in warnings_of(text, nodes=["1", "2"])[0]
    assert "2 resources are kept apart on 1 node" in warnings_of(text + pin("p", "ab", "1"))[0]
    zones = '[nodes.1]\nlabels.zone = "a"\n[nodes.2]\nlabels.zone = "a"\n'
    assert "1 value of zone" in warnings_of(zones + FOUR + apart("x", "ab", ZONE))[0]


def test_an_unknown_node_is_a_warning_where_it_can_be_known():
    text = FOUR + pin("p", "a", ["node1", "ndoe2"])
    assert warnings_of(text) == []
    (warning,) = warnings_of(text, nodes=["node1", "node2"])
    assert 'rules.p.nodes: no node "ndoe2" has enrolled' in warning


def test_labels_that_leave_no_node_are_warnings():
    selected = rule("s", "node-affinity", "a", 'strict = true\nselector = "gpu"')
    assert "no node matches" in warnings_of(FOUR + selected)[0]
    assert (
        "leave no node for a" in warnings_of('[nodes.1]\nlabels.gpu = ""\n' + FOUR + selected + pin("p", "a", "2"))[0]
    )
    assert 'no node has the label "zone"' in warnings_of(FOUR + apart("x", "ab", ZONE))[0]


SOME = st.lists(st.sampled_from("abcd"), min_size=2, max_size=3, unique=True)
PLACES = [dict(zip("abcd", nodes, strict=True)) for nodes in product("1234", repeat=4)]


def can_hold(rules):
    """Finds the answer by trying every placement."""

    def holds(kind, names, nodes, place):
        used = {place[name] for name in names}
        return used <= set(nodes) if kind is pin else len(used) == (1 if kind is together else len(names))

    return any(all(holds(*each, place) for each in rules) for place in PLACES)


@settings(deadline=None, derandomize=True)
@given(st.sampled_from([apart, pin]), st.data())
def test_against_trying_every_placement(other, data):
    nodes = st.lists(st.sampled_from("123"), min_size=1, unique=True)
    rules = data.draw(st.lists(st.tuples(st.sampled_from([together, other]), SOME, nodes), max_size=6))
    text = "".join(
        pin(n, names, nodes) if kind is pin else kind(n, names) for n, (kind, names, nodes) in enumerate(rules)
    )
    try:
        config_of(FOUR + text)
    except InvalidConfig as invalid:
        for mistake in invalid.mistakes:
            conflict = [rules[int(number)] for number in named(mistake)]
            assert not can_hold(conflict)
            assert all(map(can_hold, combinations(conflict, len(conflict) - 1)))
    else:
        assert can_hold(rules)
