"""The checker of Pacemaker imports passes a faithful config, and fails one that is wrong on purpose."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest
import tomli_w

import tests.pacemaker.judge
from tests.pacemaker.cib import PROMOTED, Cib
from tests.pacemaker.generator import random_cib
from tests.pacemaker.importing import leaks
from tests.pacemaker.judge import Action, Copy, Judge
from tests.pacemaker.verdict import verdict_on

AGENT = 'class="ocf" provider="pacemaker" type="Dummy"'


def pairs(tag, values):
    return f"<{tag}>" + "".join(f'<nvpair name="{k}" value="{v}"/>' for k, v in values.items()) + f"</{tag}>"


def meta(**values):
    return pairs("meta_attributes", {key.replace("_", "-"): value for key, value in values.items()})


def primitive(name, inner=""):
    return f'<primitive id="{name}" {AGENT}>{inner}</primitive>'


A, B, C = map(primitive, "abc")
CLONE = f'<clone id="all">{B}</clone>'
PROMOTABLE = f'<master id="all">{B}</master>'
FENCE = '<primitive id="f" class="stonith" type="fence_ipmilan">{}</primitive>'


def cib(resources, constraints="", options=None, n1="", n2="", more=""):
    nodes = f'<node id="1" uname="n1">{n1}</node><node id="2" uname="n2">{n2}</node>'
    return (
        f"<cib><configuration><crm_config>{pairs('cluster_property_set', options or {})}</crm_config>"
        f"<nodes>{nodes}</nodes><resources>{resources}</resources><constraints>{constraints}</constraints>"
        f"{more}</configuration></cib>"
    ).encode()


def config(*rules, nodes=None, **resources):
    base = {"type": "ocf", "agent": "pacemaker:Dummy"}
    tables = {name: base | {"params": {"name": name}} | keys for name, keys in resources.items()}
    rules = {f"rule{number}": rule for number, rule in enumerate(rules)}
    return tomli_w.dumps({"nodes": nodes or {}, "resources": tables, "rules": rules})


def on(node, *names, strict=True):
    return {"type": "node-affinity", "resources": list(names), "nodes": [node], "strict": strict}


def prefers(node, *names):
    return on(node, *names, strict=False)


def location(subject, score="-INFINITY", node="n1"):
    return f'<rsc_location id="x" {subject} node="{node}" score="{score}"/>'


def sets(tag, *written, score='score="INFINITY"'):
    inner = ""
    for names, options in written:
        inner += f"<resource_set {options}>" + "".join(f'<resource_ref id="{n}"/>' for n in names) + "</resource_set>"
    return f'<{tag} id="x" {score}>{inner}</{tag}>'


NO_PING = (
    '<rsc_location id="x" rsc="a"><rule score="-INFINITY" boolean-op="or">'
    '<expression attribute="pingd" operation="lte" value="0"/><expression attribute="pingd" operation="not_defined"/>'
    "</rule></rsc_location>"
)
PINGS = {"type": "node-affinity", "resources": ["a"], "selector": "pingd>0", "strict": True}
APART = {"type": "resource-affinity", "resources": ["a", "b"], "affinity": "negative"}
OFF_N2 = {"type": "node-affinity", "resources": ["b"], "selector": "!off", "strict": True}
A_WITH_B = '<rsc_colocation id="x" rsc="a" with-rsc="b" score="INFINITY"/>'
A_NOT_WITH_B = A_WITH_B.replace("INF", "-INF")
B_THEN_A = '<rsc_order id="x" first="b" then="a"/>'
ALL, PRIMARY = {"replicas": "all"}, {"replicas": "all", "primary": True}
STOPPED, IGNORED = {"state": "stopped"}, {"state": "ignored"}
ONLY_N2 = config(on("n2", "a"), a={}), config(prefers("n2", "a"), a={})
ZONES = {"n1": pairs("instance_attributes", {"zone": "x"}), "n2": pairs("instance_attributes", {"zone": "y"})}
ONE_CPU = pairs("utilization", {"cpu": 1})
SIZES = {name: {"memory": "1GiB"} for name in ("n1", "n2")}

# Each has the beginning of the fault, the CIB, a faithful config, and a wrong one.
CASES = {
    "ban": ("location", cib(A, location('rsc="a"')), *ONLY_N2),
    "negative score": ("location", cib(A, location('rsc="a"', "-5")), *ONLY_N2),
    "pattern": ("location", cib(A, location('rsc-pattern="!^b"')), *ONLY_N2),
    "tag": (
        "location",
        cib(A, location('rsc="t"'), more='<tags><tag id="t"><obj_ref id="a"/></tag></tags>'),
        *ONLY_N2,
    ),
    "template": (
        "location",
        cib(f'<template id="t" {AGENT}/><primitive id="a" template="t"/>', location('rsc="t"')),
        *ONLY_N2,
    ),
    "opt-in": ("location", cib(A, location('rsc="a"', "0", "n2"), {"symmetric-cluster": "false"}), *ONLY_N2),
    "exclusive": ("location", cib(A, location('rsc="a" resource-discovery="exclusive"', "0", "n2")), *ONLY_N2),
    "standby": ("location", cib(A, n1=pairs("instance_attributes", {"standby": "on"})), *ONLY_N2),
    "attribute": ("location", cib(A, NO_PING), config(PINGS, a={}), config(PINGS | {"strict": False}, a={})),
    "ban of a role": (
        "location",
        cib(PROMOTABLE, location('rsc="all" role="Master"')),
        config(on("n2", "b/primary"), b=PRIMARY),
        config(b=PRIMARY),
    ),
    "pin": ("pin", cib(A, location('rsc="a"', "INFINITY", "n2")), config(prefers("n2", "a"), a={}), config(a={})),
    "a pin is no ban": ("idle", cib(A, location('rsc="a"', "INFINITY", "n2")), *reversed(ONLY_N2)),
    "colocation": ("colocation", cib(A + B, A_WITH_B), config(a={"beside": ["b"]}, b={}), config(a={}, b={})),
    "direction": (
        "idle",
        cib(primitive("a", meta(target_role="Stopped")) + B, A_WITH_B),
        config(a=STOPPED | {"beside": ["b"]}, b={}),
        config(a=STOPPED, b={"beside": ["a"]}),
    ),
    "apart": (
        "colocation",
        cib(A + B, A_NOT_WITH_B),
        config(APART, a={}, b={}),
        config(APART | {"strict": False}, a={}, b={}),
    ),
    "who yields": (
        "direction",
        cib(A + B, A_NOT_WITH_B, n2=pairs("instance_attributes", {"standby": "on"})),
        config(APART, on("n1", "a"), OFF_N2, nodes={"n2": {"labels": {"off": ""}}}, a={}, b={"priority": 1}),
        config(APART, on("n1", "a"), OFF_N2, nodes={"n2": {"labels": {"off": ""}}}, a={"priority": 1}, b={}),
    ),
    "apart by attribute": (
        "colocation",
        cib(A + B, A_NOT_WITH_B.replace("/>", ' node-attribute="site"/>'), **ZONES),
        config(APART | {"topology": "site"}, a={}, b={"priority": 1}),
        config(APART, a={}, b={}),
    ),
    "with the primary": (
        "colocation",
        cib(
            A + PROMOTABLE, '<rsc_colocation id="x" rsc="a" with-rsc="all" with-rsc-role="Promoted" score="INFINITY"/>'
        ),
        config(a={"beside": ["b/primary"]}, b=PRIMARY),
        config(prefers("n1", "a"), prefers("n2", "b/primary"), a={"beside": ["b"]}, b=PRIMARY),
    ),
    "colocated sets": (
        "colocation",
        cib(A + B + C, sets("rsc_colocation", ("a", ""), ("bc", ""))),
        config(a={"beside": ["c"]}, b={}, c={"beside": ["b"]}),
        config(prefers("n1", "a"), prefers("n2", "b"), a={}, b={}, c={"beside": ["b"]}),
    ),
    "order": ("order", cib(A + B, B_THEN_A), config(a={"requires": ["b"]}, b={}), config(a={}, b={})),
    "an order is more than a sequence": (
        "order",
        cib(A + primitive("b", meta(target_role="Stopped")), B_THEN_A),
        config(a={"requires": ["b"]}, b=STOPPED),
        config(a={"after": ["b"]}, b=STOPPED),
    ),
    "after the promotion": (
        "order",
        cib(A + PROMOTABLE, '<rsc_order id="x" first="all" first-action="promote" then="a" then-action="start"/>'),
        config(a={"requires": ["b/primary"]}, b=PRIMARY),
        config(a={"requires": ["b"]}, b=PRIMARY),
    ),
    "order of stops": (
        "order",
        cib(A + B, '<rsc_order id="x" first="a" first-action="stop" then="b" symmetrical="false"/>'),
        config(a={"after": ["b"]}, b={}),
        config(a={}, b={}),
    ),
    "ordered sets": (
        "order",
        cib(A + B + C, sets("rsc_order", ("bc", 'sequential="false"'), ("a", ""), score="")),
        config(a={"requires": ["b", "c"]}, b={}, c={}),
        config(a={"requires": ["b"]}, b={}, c={"after": ["b"]}),
    ),
    "group": (
        "order",
        cib(f'<group id="g">{A}{B}</group>'),
        config({"type": "stack", "resources": ["a", "b"]}, a={}, b={}),
        config(APART | {"affinity": "positive"}, a={}, b={}),
    ),
    "cloned group": (
        "order",
        cib(f'<clone id="all"><group id="g">{A}{B}</group></clone>'),
        config(a=ALL, b=ALL | {"beside": ["a"]}),
        config(a=ALL, b=ALL),
    ),
    "clone-max": ("copies", cib(f'<clone id="all">{meta(clone_max=1)}{B}</clone>'), config(b={}), config(b=ALL)),
    "too few copies": ("idle", cib(CLONE), config(b=ALL), config(b={"replicas": 1})),
    "no primary": ("idle", cib(PROMOTABLE), config(b=PRIMARY), config(b=ALL)),
    "target-role": (
        "location",
        cib(f'<group id="g">{meta(target_role="Stopped")}{A}</group>'),
        config(a=STOPPED),
        config(a={}),
    ),
    "unmanaged": ("unmanaged", cib(primitive("a", meta(is_managed="false"))), config(a=IGNORED), config(a=STOPPED)),
    "utilization": (
        "utilization",
        cib(
            primitive("a", ONE_CPU) + primitive("b", ONE_CPU), "", {"placement-strategy": "balanced"}, ONE_CPU, ONE_CPU
        ),
        config(nodes=SIZES, a={"memory": "1GiB"}, b={"memory": "1GiB"}),
        config(a={}, b={}),
    ),
    "starts nothing": ("idle", cib(A), config(a={}), config(a=IGNORED)),
    "forgets one": ("missing", cib(A + B), config(a={}, b={}), config(a={})),
    "invalid": ("check", cib(A), config(a={}), config(a={"requires": ["nothing"]})),
}


@pytest.mark.parametrize(("kind", "xml", "right", "wrong"), CASES.values(), ids=CASES)
def test_only_the_wrong_config_fails(kind, xml, right, wrong):
    assert verdict_on(xml, right, []).faults == []
    faults = verdict_on(xml, wrong, []).faults
    assert any(fault.startswith(kind) for fault in faults), faults


def test_what_loses_a_constraint_must_not_start():
    xml = cib(A, location('rsc="a"'))
    assert verdict_on(xml, config(a=IGNORED), ["x"]).faults == []
    assert verdict_on(xml, config(on("n2", "a"), a={}), ["x"]).faults == ["loosened: a loses x, and starts"]


def test_what_is_kept_from_an_ignored_resource_must_not_start():
    faults = verdict_on(cib(A + B, A_NOT_WITH_B), config(APART, a={}, b=IGNORED), ["b"]).faults
    assert faults == ["loosened: a loses x, and starts"]


def test_left_out_names_what_is_in_the_cib_and_all_that_is_gone():
    assert verdict_on(cib(A + FENCE.format("")), config(a={}), ["ghost"]).faults == [
        "left_out: ghost is not in the CIB",
        "missing: the fence device f is on no node, and nothing says so",
    ]


def test_a_note_excuses_a_fence_device_or_a_finite_score_but_no_ban():
    notes = ["f is not needed", "x only avoids n1"]
    assert verdict_on(cib(A + FENCE.format(""), location('rsc="a"', "-5")), ONLY_N2[1], [], notes).faults == []
    assert verdict_on(cib(A, location('rsc="a"')), ONLY_N2[1], [], notes).faults != []


def test_a_second_primary_is_found():
    placement = {Copy("b", role, node) for role in (None, PROMOTED) for node in ("n1", "n2")}
    assert any(fault.startswith("copies: b/primary") for fault in Judge(Cib(cib(PROMOTABLE))).at_rest(placement))


def test_a_stop_must_wait_for_what_came_after():
    judge, a, b = Judge(Cib(cib(A + B, B_THEN_A))), Copy("a", None, "n1"), Copy("b", None, "n2")
    assert not list(judge.on_the_way({a, b}, [Action(0, 1, False, a), Action(1, 2, False, b)]))
    assert list(judge.on_the_way({a, b}, [Action(0, 2, False, a), Action(1, 2, False, b)]))


def test_a_printed_password_is_found():
    xml = cib(FENCE.format(pairs("instance_attributes", {"passwd": "hush"})))
    assert not list(leaks(xml, lambda xml, *flags: ("hush", "")))
    assert list(leaks(xml, lambda xml, *flags: ("", xml.decode())))


def test_the_command_fails_for_a_bad_file_or_too_few_whole_ones(tmp_path):
    def run(*flags):
        command = [sys.executable, "-m", "tests.pacemaker", tmp_path, *flags]
        done = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
        return done.returncode, done.stdout.splitlines()[-1]

    (tmp_path / "good.xml").write_bytes(cib(A))
    assert run("--at-least", "1") == (0, "1 passed, 0 failed")
    assert run("--at-least", "2") == (1, "1 passed, 0 failed")
    (tmp_path / "cut.xml").write_bytes(cib(A)[:-9])
    assert run() == (1, "1 passed, 1 failed")


def test_a_seed_gives_one_cib():
    assert random_cib(7) == random_cib(7) != random_cib(8)


def test_the_checker_shares_no_code_with_the_importer():
    for path in Path(tests.pacemaker.judge.__file__).parent.glob("*.py"):
        imports = [
            each for each in ast.walk(ast.parse(path.read_text())) if isinstance(each, ast.Import | ast.ImportFrom)
        ]
        assert not any("importers" in ast.unparse(each) for each in imports), path
