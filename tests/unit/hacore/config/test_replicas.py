import pytest

from hacore.config.reader import parse
from hacore.config.templates.rendering import render_in_order
from tests.unit.hacore.config.configs import (
    apart,
    config_of,
    only_mistake,
    pin,
    process,
    processes,
    rule,
    together,
    warnings_of,
)

ALL = 'replicas = "all"\n'
COMMANDS = 'primary = { promote = ["p"], demote = ["d"], is_primary = ["i"] }\n'
KV = process("kv", ALL + COMMANDS)
IP = '[resources.vip]\ntype = "ip"\naddress = "192.0.2.10/24"\n'
VM = '[resources.guest]\ntype = "vm"\ndomain = "guest"\n'
OCF = '[resources.db]\ntype = "ocf"\nagent = "heartbeat:IPaddr2"\nparams.ip = "192.0.2.9"\n'
ZONE = 'topology = "zone"'
GROUP = '[groups.g]\ninstances = 1\nmax = 2\n{}\nmembers.a = {{ type = "process", command = ["a"] }}\n'
MEMBER = 'members.b = { type = "process", command = ["b"], beside = ["a", "kv/primary"] }\n'


def beside(name, *anchors):
    return process(name, f"beside = {list(anchors)}")


REFUSED = [
    (process("kv", COMMANDS), "resources.kv.primary", 'add replicas = "all"'),
    (process("kv", ALL + "primary = true"), "resources.kv.primary", "only an OCF agent"),
    (process("kv", ALL + 'primary = "true"'), "resources.kv.primary", "without quotes"),
    (process("kv", 'replicas = "2"\n' + COMMANDS), "resources.kv.replicas", "without quotes"),
    (process("kv", "replicas = 0"), "resources.kv.replicas", "not a number of replicas"),
    (IP + ALL, "resources.vip.replicas", "beside"),
    (IP + ALL + COMMANDS, "resources.vip.replicas", "one node at a time"),
    (IP + COMMANDS, "resources.vip.primary", "one node at a time"),
    (OCF + ALL, "resources.db.replicas", "one node at a time"),
    (VM + ALL, "resources.guest.replicas", "use a group"),
    (VM + "exclusive = false", "resources.guest.exclusive", "ruin its disks"),
    (process("kv", ALL) + beside("a", "kv/primary"), "resources.a.beside[0]", "give kv the key primary"),
    (KV + beside("a", "kw/primary"), "resources.a.beside[0]", 'did you mean "kv/primary"'),
    (KV + beside("a", "kv@one"), "resources.a.beside[0]", "is one replica"),
    (KV + pin("p", ["kv@one"], "1"), "rules.p.resources[0]", 'name "kv"'),
    (beside("a", "a"), "resources.a.beside[0]", "names itself"),
    (beside("a", "b") + beside("b", "a"), "resources.a.beside", "a -> b -> a"),
    (beside("a", "b") + process("b", 'after = ["a"]'), "resources.b.after", "cycle"),
    (process("kv", ALL + COMMANDS + 'requires = ["kv/primary"]'), "resources.kv.requires", "resources.kv.primary"),
    (process("kv", ALL + COMMANDS + 'after = ["a"]') + beside("a", "kv/primary"), "resources.kv.after", "cycle"),
    (KV + process("a") + rule("s", "stack", ["kv/primary", "a", "kv"]), "rules.s", "cycle"),
    (KV + process("a") + together("t", ["a", "kv"]), "rules.t.resources[1]", 'beside = ["kv"]'),
    (KV + process("a") + together("t", ["a", "kv/primary"]), "rules.t.resources[1]", 'beside = ["kv/primary"]'),
    (KV + process("a") + apart("x", ["a", "kv"]), "rules.x.resources[1]", "no node is apart"),
    (KV + process("a") + apart("x", ["a", "kv"], ZONE), "rules.x.resources[1]", "apart by zone"),
    (KV + apart("x", ["kv"], ZONE), "rules.x.resources[0]", "only a number of them"),
    (KV + beside("a", "kv/primary") + apart("x", ["a", "kv/primary"]), "rules.x", "resources.a.beside"),
    (KV + beside("a", "kv") + pin("p", ["kv"], "1") + apart("x", ["a", "kv"]), "resources.a.beside", "rules.x keeps"),
    (KV + pin("p", ["kv"], "1") + apart("x", ["kv", "kv/primary"]), "resources.kv.primary", "rules.x keeps"),
    (processes("ab") + beside("c", "a", "b") + apart("x", "ab"), "rules.x", "resources.c.beside"),
    (process("a") + beside("b", "a") + beside("c", "a") + apart("x", "bc"), "rules.x", "resources.b.beside"),
    (
        KV + process("a") + rule("s", "stack", ["kv/primary", "a"]) + apart("x", ["a", "kv/primary"]),
        "rules.x",
        "rules.s",
    ),
    (
        KV + beside("a", "kv/primary") + pin("p", ["kv"], "12") + pin("q", ["kv/primary"], "3"),
        "resources.kv.primary",
        "leave no node where kv/primary can run beside kv",
    ),
    (
        processes("ab") + beside("c", "a", "b") + pin("p", "a", "1") + pin("q", "b", "2"),
        "resources.c.beside",
        "rules.q",
    ),
    (process("a") + beside("b", "a") + together("t", "ab"), "resources.b.beside", "also tied to it by rules.t"),
    (process("a") + beside("b", "a") + beside("c", "b") + together("t", "ac"), "resources.c.beside", "in turn follows"),
    (KV + GROUP.format("") + MEMBER, "groups.g.members.b.beside", "groups.g.together"),
]


@pytest.mark.parametrize(("text", "key", "words"), REFUSED, ids=[f"{key}: {words}" for _, key, words in REFUSED])
def test_what_cannot_work_is_refused_once_with_its_place_and_a_fix(text, key, words):
    mistake = only_mistake(text)
    assert mistake.key == key, mistake
    assert mistake.line
    assert words in str(mistake)


@pytest.mark.parametrize(
    "text",
    [
        KV + IP + 'beside = ["kv/primary"]',
        IP + "exclusive = false",
        '[nodes]\n1.labels.zone = "a"\n2.labels.zone = "b"\n'
        + process("kv", "replicas = 2")
        + apart("x", ["kv"], ZONE),
        OCF + 'params.nic = "lo"\n' + ALL,
        KV + process("a") + apart("x", ["a", "kv/primary"]),
        KV + process("a") + together("t", ["a", "kv/primary"], "strict = false"),
        KV + process("a") + pin("p", ["kv"], "12") + apart("x", ["a", "kv"]),
        process("kv", "replicas = 2") + process("a") + apart("x", ["a", "kv"]),
        KV + beside("a", "kv") + beside("b", "kv") + apart("x", "ab"),
        KV + beside("a", "kv") + apart("x", ["a", "kv/primary"]),
        KV + beside("a", "kv/primary") + beside("b", "kv/primary") + pin("p", "a", "1") + pin("q", "b", "2"),
        KV + processes("ab") + process("c", ALL) + rule("s", "stack", ["c", "kv", "kv/primary", "a", "b"]),
    ],
)
def test_the_common_patterns_pass_without_a_warning(text):
    assert warnings_of(text) == []


def test_a_member_runs_beside_the_member_of_its_own_instance():
    config = config_of(KV + GROUP.format("together = []") + MEMBER)
    assert render_in_order("g", config.groups["g"], 1)[1].beside == ("g/1/a", "kv/primary")


def test_what_may_come_right_with_other_nodes_is_a_warning():
    def only_warning(text, nodes=None):
        (warning,) = warnings_of(text, nodes)
        return warning

    assert "only on 1 and 2" in only_warning(process("kv", "replicas = 3"), ["1", "2"])
    two = process("kv", "replicas = 2") + process("a") + apart("x", ["a", "kv"])
    assert "3 resources are kept apart on 2 nodes" in only_warning(two, ["1", "2"])
    assert 'name "kv/primary"' in only_warning(KV + pin("p", ["kv"], "1", strict=False))
    labelled = '[nodes.1]\nlabels.ssd = ""\n' + rule("s", "node-affinity", ["kv"], 'strict = true\nselector = "ssd"')
    assert "no node where kv/primary is beside kv" in only_warning(labelled + KV + pin("p", ["kv/primary"], "2"))


def test_a_shutdown_has_to_fit_the_demotion_as_well_as_the_stop():
    assert warnings_of(process("kv", ALL + 'stop_timeout = "15m"')) == []
    warnings = warnings_of(process("kv", ALL + COMMANDS + 'stop_timeout = "15m"'))
    assert any("resources.kv.stop_timeout: a shutdown may cut short" in each for each in warnings)


@pytest.mark.parametrize(
    "text", [KV, process("a") + beside("b", "a"), IP + "exclusive = false", '[nodes.a]\naddress = "a"']
)
def test_each_new_key_needs_the_new_vocabulary(text):
    assert 4 in parse({"cluster.toml": text}).needs
