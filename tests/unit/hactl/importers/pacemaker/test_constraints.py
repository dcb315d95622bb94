import pytest

from hacore.config.selectors import matches
from tests.unit.hactl.importers.pacemaker.cibs import (
    Imported,
    clone,
    colocation,
    group,
    location,
    members,
    meta,
    node,
    order,
    params,
    plain,
    primitive,
    promotable,
    rule,
    xml,
)

BAN = "-INFINITY"
SITES = [node("ash", site="a"), node("elm", site="B"), node("oak")]


def allowed(result, **at_run_time):
    """The nodes that the strict rules leave."""
    return [
        name
        for name, entry in result.config.nodes.items()
        if all(
            name in each.nodes if each.nodes else matches(each.selector, entry.labels | at_run_time)
            for each in result.config.rules.values()
            if each.strict
        )
    ]


def test_only_minus_infinity_is_strict():
    result = Imported(
        plain("one", "two", "three"),
        location("one", node="ash", score=BAN)
        + location("two", node="ash", score="INFINITY")
        + location("three", node="ash", score=-50),
    )
    assert result.rule_list() == [
        ("node-affinity", ["one"], ["elm", "oak"], True),
        ("node-affinity", ["two"], {"ash": 1_000_000}, False),
        ("node-affinity", ["three"], {"ash": -50, "elm": 0, "oak": 0}, False),
    ]


@pytest.mark.parametrize(
    ("tests", "joint", "nodes"),
    [
        (["#uname ne ELM"], "and", ["elm"]),
        (["site eq a"], "and", ["elm", "oak"]),
        (["site eq b"], "and", ["ash", "oak"]),
        (["site ne a"], "and", ["ash"]),
        (["site not_defined"], "and", ["ash", "elm"]),
        (["site lt b string"], "and", ["elm", "oak"]),
        (["site defined", "#uname ne ash"], "and", ["ash", "oak"]),
        (["site eq a", "#uname eq oak"], "or", ["elm"]),
        (["site defined", rule(None, "#uname eq ash", "#uname eq oak", boolean_op="or")], "and", ["elm", "oak"]),
        ([xml("date_expression", operation="lt", end="2020-01-01 10:00:00 +01:00")], "and", ["ash", "elm", "oak"]),
    ],
)
def test_bans_by_rule(tests, joint, nodes):
    result = Imported(plain("it"), location("it", rule(BAN, *tests, boolean_op=joint)), nodes=SITES)
    assert allowed(result) == nodes and result.left_out == []


def test_a_rule_on_an_attribute_that_an_agent_sets():
    ping = clone("ping", primitive("ping", agent="ocf:pacemaker:ping"))
    result = Imported(ping + plain("it"), location("it", rule(BAN, "pingd not_defined", "pingd lt 1", boolean_op="or")))
    assert result.rule_list() == [("node-affinity", ["it"], "pingd>0", True)] and result.notes == ""


def test_a_comparison_bans_no_node_that_lacks_the_attribute():
    result = Imported(plain("it"), location("it", rule(BAN, "load gte 5", "#uname ne oak")))
    assert [allowed(result, load=load) for load in ("4", "5")] == [["ash", "elm", "oak"], ["oak"]]
    assert allowed(result) == ["ash", "elm", "oak"] and "no node has the label load" in result.notes


@pytest.mark.parametrize(
    "test",
    [
        "#is_dc eq false",
        "v lt 1.2 version",
        xml("date_expression", xml("date_spec", hours="9-16"), operation="date_spec"),
    ],
)
@pytest.mark.parametrize(("score", "ignored"), [(BAN, ["it"]), (100, [])])
def test_a_rule_that_no_selector_can_say(test, score, ignored):
    result = Imported(plain("it"), location("it", rule(score, test), id="odd"))
    assert (result.left_out, result.ignored, result.rules) == (["odd"], ignored, {})


def test_what_a_move_left_behind_gets_a_note():
    def until(year):
        return rule(BAN, "#uname eq ash", xml("date_expression", operation="lt", end=f"{year}-01-01 00:00:00Z"))

    result = Imported(
        plain("one", "two", "three"),
        location("one", id="cli-ban-one-on-ash", node="ash", score=BAN, role="Started")
        + location("two", until(2031), id="cli-ban-two-on-ash")
        + location("three", until(2029), id="cli-ban-three-on-ash"),
    )
    assert list(result.rules) == ["cli-ban-one-on-ash", "cli-ban-two-on-ash"] and result.left_out == []
    assert result.notes.count("left behind") == 3 and "It does not expire here" in result.notes


def test_roles_patterns_tags_and_sets_in_locations():
    result = Imported(
        promotable("kv") + plain("ip-a", "ip-b", "other"),
        location("kv-clone", rule(BAN, "#uname eq ash", role="Master"))
        + location(None, rsc_pattern="^ip-[[:alpha:]]", node="elm", score=BAN)
        + location("both", node="oak", score=BAN)
        + location(None, members("kv-clone", role="Promoted"), node="oak", score=5),
        xml("tags", xml("tag", xml("obj_ref", id="kv"), xml("obj_ref", id="other"), id="both")),
    )
    assert [each[1:3] for each in result.rule_list()] == [
        (["kv/primary"], ["elm", "oak"]),
        (["ip-a", "ip-b"], ["ash", "oak"]),
        (["kv", "other"], ["ash", "elm"]),
        (["kv/primary"], {"oak": 5}),
    ]


def test_an_opt_in_cluster():
    result = Imported(
        group("all", plain("one", "two")) + plain("uninvited"),
        location("all", node="ash", score=0) + location("all", node="elm", score=10),
        symmetric_cluster="false",
    )
    assert result.rules["all-nodes"] == {
        "type": "node-affinity",
        "resources": ["one", "two"],
        "nodes": ["ash", "elm"],
        "strict": True,
    }
    assert (
        result.having("state") == {"uninvited": "stopped"} and result.rules["uninvited-nodes"]["selector"] == "nowhere"
    )


def test_exclusive_discovery_confines():
    constraint = location("it", rule(0, "site eq a"), resource_discovery="exclusive")
    assert allowed(Imported(plain("it"), constraint, nodes=SITES)) == ["ash"]


def test_scores_from_an_attribute():
    nodes = [node("ash", worth="10"), node("elm", worth="20"), node("oak", worth=BAN)]
    result = Imported(plain("it"), location("it", rule(None, "worth defined", score_attribute="worth")), nodes=nodes)
    assert [each[2:] for each in result.rule_list()] == [(["ash", "elm"], True), ({"ash": 10, "elm": 20}, False)]


def test_standby_for_good_and_until_reboot():
    state = xml("node_state", xml("transient_attributes", params(standby="true")), uname="oak")
    assert allowed(Imported(plain("it"), nodes=[node("ash", standby="on"), "elm", "oak"], status=state)) == ["elm"]


@pytest.mark.parametrize(
    ("stickiness", "score", "failback"), [(0, 50, True), (20, 50, True), (25, 50, False), (99, "INFINITY", True)]
)
def test_a_groups_stickiness_adds_up_against_its_preference(stickiness, score, failback):
    result = Imported(
        group("all", plain("one", "two")),
        location("all", node="ash", score=score),
        xml("rsc_defaults", meta(resource_stickiness=stickiness)),
    )
    assert [each.failback for each in result.config.resources.values()] == [failback] * 2


def test_colocation_keeps_its_direction():
    result = Imported(
        promotable("kv") + clone("proxy") + group("site", plain("disk", "web")) + plain("vip", "log"),
        colocation("site", "kv-clone", with_rsc_role="Master")
        + order("kv-clone", "site", first_action="promote", then_action="start")
        + colocation("vip", "site")
        + colocation("log", "proxy"),
    )
    assert result.having("beside") == {"disk": ["kv/primary"], "vip": ["web"], "log": ["proxy"]}
    assert result.having("requires") == {} and result.left_out == []


def test_a_role_beside_a_resource_and_a_resource_beside_a_standby():
    result = Imported(
        promotable("kv") + plain("disk", "reader"),
        colocation("kv-clone", "disk", rsc_role="Promoted")
        + order("disk", "kv-clone", then_action="promote")
        + colocation("reader", "kv-clone", with_rsc_role="Unpromoted"),
    )
    assert result.rule_list() == [
        ("stack", ["disk", "kv/primary"]),
        ("resource-affinity", "negative", ["reader", "kv/primary"]),
    ]
    assert result.having("beside") == {"reader": ["kv"]} and result.left_out == []


def test_a_colocation_against_the_order_makes_a_unit():
    constraints = colocation("disk", "web") + order("disk", "web")
    result = Imported(plain("disk", "web"), constraints)
    assert result.rule_list() == [("resource-affinity", "positive", ["disk", "web"])]
    assert result.having("requires") == {"web": ["disk"]} and "does not stop with it" in result.notes
    stopped = Imported(plain("disk") + primitive("web", meta(target_role="Stopped")), constraints)
    assert stopped.having("state") == {"disk": "stopped", "web": "stopped"}


def test_groups_that_follow_each_other_become_one_unit():
    result = Imported(
        group("x", plain("a", "b")) + group("y", plain("c", "d")), colocation("b", "c") + colocation("d", "a")
    )
    assert result.having("requires") == {"b": ["c"], "d": ["a"]} and result.left_out == []


def test_other_colocations():
    result = Imported(
        plain("a", "b", "c", "d"),
        colocation("a", "b", BAN)
        + colocation("a", "c", -5)
        + colocation("b", "c", 5)
        + colocation("d", "a", node_attribute="site"),
        nodes=SITES,
    )
    assert sorted(each[1:] for each in result.rule_list()) == [
        ("negative", ["a", "b"]),
        ("negative", ["a", "c"], False),
        ("positive", ["b", "c"], False),
        ("positive", ["d", "a"], "site"),
    ]
    assert result.having("requires") == {"d": ["a"]}


def test_what_is_kept_apart_from_an_ignored_resource_is_ignored():
    result = Imported(primitive("a", meta(is_managed="false")) + plain("b", "c"), colocation("a", "b", BAN))
    assert result.ignored == ["a", "b"] and len(result.left_out) == 1


def test_colocation_sets():
    sets = members("a", "b") + members("c", "d", sequential="false") + members("e", "f", ordering="listed")
    result = Imported(plain(*"abcdef"), xml("rsc_colocation", sets, score="INFINITY"))
    assert result.having("beside") == {"a": ["c", "d"], "b": ["a"], "c": ["f"], "d": ["f"], "e": ["f"]}
    apart = Imported(plain(*"abc"), xml("rsc_colocation", members("a", "b", "c"), score=BAN))
    assert [each[2] for each in apart.rule_list()] == [["b", "a"], ["c", "a"], ["c", "b"]]


def test_orders():
    result = Imported(
        plain(*"abcde") + promotable("kv") + clone("low") + clone("high", interleave="true") + clone("any"),
        order("a", "b")
        + order("a", "c", score=0)
        + order("d", "a", first_action="stop")
        + order("e", "kv-clone", first_action="stop", then_action="demote")
        + order("low-clone", "high-clone")
        + order("low-clone", "any-clone"),
    )
    assert result.having("requires") == {"b": ["a"], "d": ["a"], "e": ["kv/primary"], "any": ["low"]}
    assert result.having("after") == {"c": ["a"]} and result.having("beside") == {"high": ["low"]}


def test_order_sets():
    sets = members("a", "b") + members("c", "d", sequential="false") + members("e")
    assert Imported(plain(*"abcde"), xml("rsc_order", sets)).having("requires") == {
        "b": ["a"],
        "c": ["b"],
        "d": ["b"],
        "e": ["c", "d"],
    }


@pytest.mark.parametrize(
    ("constraints", "ignored"),
    [
        (xml("rsc_order", members("a", "b", sequential="false", require_all="false"), members("c"), id="lost"), ["c"]),
        (order("a", "b", id="lost", then_action="stop", symmetrical="false"), ["b"]),
        (order("a", "kv-clone", id="lost", then_action="promote"), ["kv"]),
        (order("a", "b") + order("b", "a", id="lost"), ["a", "b"]),
        (colocation("a", "b") + colocation("a", "b", BAN, id="lost"), ["a", "b"]),
        (colocation("a", "b") + order("a", "b", kind="Optional", id="lost"), []),
        (colocation("a", "kv-clone", BAN, with_rsc_role="Slave", id="lost"), ["a", "kv"]),
        (colocation("a", "b", "much", id="lost"), ["a"]),
        (
            colocation("a", "kv-clone", with_rsc_role="Master")
            + order("kv-clone", "a", id="lost", first_action="demote", then_action="stop", symmetrical="false"),
            ["a"],
        ),
    ],
)
def test_what_cannot_be_kept(constraints, ignored):
    result = Imported(plain(*"abc") + promotable("kv"), constraints)
    assert (result.left_out[0], result.ignored) == ("lost", ignored)


def test_a_followers_preference_moves_what_it_follows():
    result = Imported(
        promotable("kv") + clone("proxy") + plain("web", "vip"),
        colocation("vip", "web")
        + colocation("web", "proxy")
        + colocation("web", "kv-clone", with_rsc_role="Master")
        + location("vip", node="elm", score=50),
    )
    assert result.rule_list() == [("node-affinity", ["kv/primary"], {"elm": 50}, False)]


def test_an_order_after_a_group_needs_all_of_it():
    resources = group("all", plain("one", "two")) + plain("far", "near")
    result = Imported(resources, order("all", "far") + order("all", "near") + colocation("near", "all"))
    assert result.having("requires") == {"far": ["one", "two"]} and result.having("beside") == {"near": ["two"]}


def test_a_later_members_ban_gets_a_note():
    result = Imported(group("all", plain("one", "two")), location("two", node="ash", score=BAN))
    assert "the constraints of two hold for all of it" in result.notes


@pytest.mark.parametrize(("score", "follows"), [(2000, True), (500, False)])
def test_a_colocation_that_outweighs_stickiness_is_followed(score, follows):
    result = Imported(
        promotable("kv") + plain("vip", "web", "log"),
        colocation("vip", "kv-clone", score, with_rsc_role="Master") + colocation("log", "web", score),
        xml("rsc_defaults", meta(resource_stickiness=1000)),
    )
    assert ("beside" in result.resources["vip"], result.config.resources["log"].failback) == (follows, follows)


def test_a_node_that_pacemaker_did_not_probe():
    result = Imported(plain("it"), location("it", node="ash", score=BAN, resource_discovery="never"))
    assert "every node is probed for it" in result.notes


def test_a_node_that_is_red_takes_nothing():
    nodes = [node("ash", **{"#health-disk": "red"}), node("elm", **{"#health-disk": "yellow"}), "oak"]
    results = (
        Imported(plain("it"), nodes=nodes, node_health_strategy=each)
        for each in ("none", "migrate-on-red", "only-green")
    )
    assert list(map(allowed, results)) == [["ash", "elm", "oak"], ["elm", "oak"], ["oak"]]


def test_numbers_are_compared_as_numbers():
    nodes = [node("ash", size="3.6"), node("elm", size="03"), node("oak", size="4")]
    assert allowed(Imported(plain("it"), location("it", rule(BAN, "size eq 3 integer")), nodes=nodes)) == ["oak"]


def test_an_opt_in_cluster_whose_only_invitation_is_banned():
    constraints = location("kv-clone", node="ash", score=1) + location("kv-clone", node="ash", score=BAN)
    assert Imported(promotable("kv"), constraints, symmetric_cluster="false").ignored == ["kv"]


def test_a_clone_that_only_avoids_a_node():
    avoid = location("it-clone", node="ash", score=-50, id="avoid")
    assert allowed(Imported(clone("it"), avoid)) == ["elm", "oak"]
    assert Imported(clone("it", resource_stickiness=100), avoid).left_out == ["avoid"]
