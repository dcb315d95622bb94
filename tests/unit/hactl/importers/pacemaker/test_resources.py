import pytest

from tests.unit.hactl.importers.pacemaker.cibs import (
    Imported,
    clone,
    colocation,
    device,
    group,
    location,
    meta,
    node,
    ops,
    order,
    pairs,
    params,
    plain,
    primitive,
    promotable,
    rule,
    xml,
)


@pytest.mark.parametrize(
    ("agent", "keys"),
    [
        ("ocf:linbit:drbd", {"type": "ocf", "agent": "linbit:drbd"}),
        ("systemd:nginx", {"type": "systemd", "unit": "nginx.service"}),
        ("systemd:php8.2-fpm", {"type": "systemd", "unit": "php8.2-fpm.service"}),
        ("systemd:srv.mount", {"type": "systemd", "unit": "srv.mount"}),
        ("service:app@one", {"type": "systemd", "unit": "app@one.service"}),
        ("lsb:tgtd", {"type": "ocf", "agent": "hacrm:lsb", "params": {"script": "tgtd"}}),
    ],
)
def test_each_agent_stays_as_it_is(agent, keys):
    result = Imported(primitive("it", agent=agent))
    assert result.resources == {"it": keys} and result.left_out == []


def test_a_comment_names_the_native_type():
    result = Imported(primitive("vip", params(ip="192.0.2.9"), agent="ocf:heartbeat:IPaddr2"))
    assert result.resources["vip"]["params"] == {"ip": "192.0.2.9"}
    assert '# type = "ip" would do too' in result.text and result.notes == ""


def test_own_values_outrank_the_templates_the_parents_and_the_defaults():
    template = xml(
        "template",
        params(a="template", b="template"),
        meta(priority=2),
        ops({"name": "start", "timeout": "5s"}, {"name": "stop", "timeout": "6s"}),
        id="base",
        class_="ocf",
        provider="heartbeat",
        type="Dummy",
    )
    own = xml("primitive", params(a="own"), ops({"name": "start", "timeout": "PT2M"}), id="one", template="base")
    result = Imported(
        template + group("all", own, primitive("two"), params(c="group"), meta(priority=3)) + plain("three"),
        "",
        xml("rsc_defaults", meta(priority=4, migration_threshold=3, failure_timeout="2min")),
        xml("op_defaults", meta(timeout="45")),
    )
    assert result.having("priority") == {"one": 2, "two": 3, "three": 4}
    assert result.resources["one"]["params"] == {"a": "own", "b": "template", "c": "group"}
    assert result.having("start_timeout") == {"one": "2m", "two": "45s", "three": "45s"}
    assert result.resources["one"]["stop_timeout"] == "6s"
    assert (result.resources["two"]["max_restart"], result.resources["two"]["failure_window"]) == (2, "2m")


def test_sets_go_by_score_and_by_reference():
    sets = pairs("instance_attributes", {"a": "low"}, score=1, id="shared") + pairs(
        "instance_attributes", {"a": "high"}, score=2
    )
    result = Imported(primitive("one", sets) + primitive("two", '<instance_attributes id-ref="shared"/>'))
    assert result.having("params") == {"one": {"a": "high"}, "two": {"a": "low"}}


def test_defaults_by_agent_and_by_operation():
    by_agent = xml("rule", xml("rsc_expression", type="Delay"))
    by_operation = xml("rule", xml("op_expression", name="stop"))
    result = Imported(
        plain("one") + primitive("two", agent="ocf:heartbeat:Delay"),
        "",
        xml("rsc_defaults", pairs("meta_attributes", {"priority": 9}, by_agent)),
        xml("op_defaults", pairs("meta_attributes", {"timeout": "7s"}, by_operation)),
    )
    assert result.having("priority") == {"two": 9}
    assert result.having("stop_timeout") == {"one": "7s", "two": "7s"} and result.having("start_timeout") == {}


def test_monitors_become_one_check():
    deep = xml("op", params(OCF_CHECK_LEVEL=20), name="monitor", interval="5min", timeout="90s")
    others = [
        {"name": "monitor", "interval": "20s", "timeout": "40s"},
        {"name": "monitor", "interval": "1s", "enabled": "false"},
        {"name": "monitor", "interval": "2s", "role": "Stopped"},
        {"name": "monitor", "interval": "0", "timeout": "1h"},
    ]
    result = Imported(primitive("disk", ops(deep, *others)))
    assert result.resources["disk"]["check"] == {"interval": "20s", "timeout": "90s"}
    assert result.resources["disk"]["params"] == {"OCF_CHECK_LEVEL": "20"} and "one monitor" in result.notes


@pytest.mark.parametrize("timeout", ["soon", "-5s", "0", "99999999999h", "1us", ""])
def test_any_timeout_gives_a_valid_config(timeout):
    result = Imported(
        primitive("it", ops({"name": "monitor", "interval": timeout}, {"name": "stop", "timeout": timeout}))
    )
    assert list(result.resources) == ["it"]


def test_a_failed_stop_fences_if_pacemaker_would():
    resources = plain("usual") + primitive("blocks", ops({"name": "stop", "on_fail": "block"}))
    assert Imported(resources + device("vm", "fence_virsh")).having("on_stop_failure") == {"usual": "fence"}
    assert Imported(resources).having("on_stop_failure") == {}


def test_what_was_to_stay_down_is_not_retried():
    result = Imported(primitive("it", ops({"name": "monitor", "interval": "5s", "on_fail": "stop"})))
    assert (result.config.resources["it"].max_restart, result.config.resources["it"].max_relocate) == (0, 0)
    assert result.config.resources["it"].retry_delay > 365 * 86400 and "on-fail was stop" in result.notes


def test_clones():
    result = Imported(
        clone("every")
        + clone("two", clone_max=2)
        + promotable("kv")
        + xml("master", primitive("old"), meta(master_max=1), id="ms-old")
        + clone("layers", group("both", plain("low", "high")))
    )
    assert result.having("replicas") == dict.fromkeys(["every", "kv", "old", "low", "high"], "all") | {"two": 2}
    assert result.having("primary") == {"kv": True, "old": True} and result.having("exclusive") == {"two": True}
    assert result.rule_list() == [("stack", ["low", "high"])] and result.left_out == []


@pytest.mark.parametrize(
    ("resource", "ids"),
    [
        (clone("it", globally_unique="true"), ["it", "it-clone"]),
        (promotable("it", promoted_max=2), ["it", "it-clone"]),
        (xml("master", primitive("it"), meta(master_max=2), id="ms"), ["it", "ms"]),
        (clone("it", primitive("it", agent="ocf:pacemaker:controld")), ["it", "it-clone"]),
        (clone("it", primitive("it", params(ip="192.0.2.9"), agent="ocf:heartbeat:IPaddr2")), ["it", "it-clone"]),
        (primitive("it", params(fstype="gfs2"), agent="ocf:heartbeat:Filesystem"), ["it"]),
        (primitive("it", agent="nagios:check_tcp"), ["it"]),
        (primitive("it", agent="systemd:halrm"), ["it"]),
        (xml("primitive", id="it", template="missing"), ["it"]),
        (xml("bundle", primitive("it"), id="box"), ["box", "it"]),
        (xml("bundle", id="it"), ["it"]),
    ],
)
def test_what_is_left_out_takes_its_dependents_out_of_management(resource, ids):
    constraints = (
        order("it", "next", id="first")
        + colocation("last", "next", id="second")
        + order("it", "free", id="wish", kind="Optional")
    )
    result = Imported(resource + plain("next", "last", "free"), constraints)
    assert sorted(result.left_out) == sorted([*ids, "first", "second", "wish"])
    assert list(result.resources) == ["next", "last", "free"] and result.ignored == ["last", "next"]
    assert all(f"{each} is left out: " in result.notes for each in result.left_out)


def test_members_after_one_that_is_left_out_are_ignored():
    result = Imported(group("all", plain("one"), primitive("two", agent="ocf:heartbeat:clvm"), plain("three")))
    assert result.left_out == ["two", "all"] and result.ignored == ["three"]


def test_two_resources_for_one_unit_are_both_kept_from_acting():
    result = Imported(primitive("one", agent="systemd:nginx") + primitive("two", agent="service:nginx.service"))
    assert result.left_out == ["two"] and result.ignored == ["one"]


def test_parameters_that_cannot_be_carried_over():
    by_node = pairs("instance_attributes", {"nic": "eth1"}, rule(0, "#uname eq ash"), score=2)
    result = Imported(primitive("varies", by_node, params(nic="eth0")) + primitive("hidden", params(key="lrm://")))
    assert result.left_out == ["varies", "hidden"] and result.ignored == ["hidden", "varies"]


def test_two_sets_of_one_score_that_disagree():
    result = Imported(primitive("odd", params(a="1"), params(a="2")) + primitive("even", params(a="1"), params(a="1")))
    assert result.ignored == ["odd"]


def test_states():
    result = Imported(
        primitive("off", meta(target_role="Stopped"))
        + group("all", plain("one"), primitive("two", meta(is_managed="false")), plain("three"))
        + clone("none", clone_max=0)
        + promotable("kv", target_role="Slave")
    )
    assert result.having("state") == {"off": "stopped", "two": "ignored", "none": "stopped"}
    assert result.rules["all"]["resources"] == ["one", "two"] and result.having("beside") == {"three": ["two"]}
    assert result.rules["kv-unpromoted"]["resources"] == ["kv/primary"] and result.left_out == []


def test_the_whole_cluster_at_rest():
    assert Imported(plain("it"), stop_all_resources="true").having("state") == {"it": "stopped"}
    assert Imported(plain("it"), maintenance_mode="true").ignored == ["it"]
    assert Imported(plain("it"), nodes=["ash", node("elm", maintenance="on")]).ignored == ["it"]


def test_what_may_run_on_a_remote_node_is_ignored():
    result = Imported(
        primitive("far", agent="ocf:pacemaker:remote") + plain("anywhere", "near", "kind"),
        location("near", node="far", score="-INFINITY") + location("kind", rule("-INFINITY", "#kind ne cluster")),
    )
    assert result.left_out == ["far"] and result.ignored == ["anywhere"] and list(result.nodes) == ["ash", "elm", "oak"]


def test_a_guest_node_and_a_ticket():
    result = Imported(
        primitive("vm", meta(remote_node="guest")) + plain("site"), xml("rsc_ticket", id="t", rsc="site", ticket="a")
    )
    assert result.left_out == ["vm", "t"] and result.ignored == ["site", "vm"]


def test_utilization():
    nodes = [node("ash", pairs("utilization", {"cpu": 4, "memory": 2048})), node("elm")]
    resource = primitive("it", pairs("utilization", {"cpu": 2, "memory": 512}))
    result = Imported(resource, nodes=nodes, placement_strategy="balanced")
    assert (result.resources["it"]["cpu"], result.resources["it"]["memory"]) == (2, "512MiB")
    assert result.nodes == {"ash": {"cpu": 4, "memory": "2048MiB"}, "elm": {"cpu": 0, "memory": "0MiB"}}
    assert result.cluster == {"overcommit": {"cpu": 1.0, "memory": 1.0}, "scheduler": "static"}
    assert Imported(resource, nodes=nodes).config.cluster.overcommit.memory is None


def test_a_third_kind_of_capacity_is_lost_only_if_it_can_run_out():
    def imported(ports):
        nodes = [node("ash", pairs("utilization", {"cpu": 1, "memory": 1, "ports": ports}))]
        needs = pairs("utilization", {"cpu": 1, "memory": 1, "ports": 1})
        resources = primitive("one", needs.replace('id="', 'id="a')) + primitive("two", needs)
        return Imported(resources, nodes=nodes, placement_strategy="utilization")

    assert imported(2).left_out == [] and imported(1).ignored == ["one", "two"]


def test_properties():
    result = Imported(plain("it"), default_action_timeout="300s", shutdown_lock="true", priority_fencing_delay=15)
    assert result.resources["it"]["stop_timeout"] == "5m"
    assert result.cluster == {"race_delay": "15s", "shutdown_policy": "freeze"}
