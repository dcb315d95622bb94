import json
import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hactl.importers.pacemaker.cib import document
from hactl.importers.pacemaker.cib.document import Unusable
from hactl.importers.pacemaker.command import import_cib
from tests.unit.hactl.importers.pacemaker.cibs import (
    NOW,
    Imported,
    cib,
    location,
    members,
    node,
    params,
    plain,
    primitive,
    rule,
    xml,
)

SMALL = cib(plain("web") + xml("bundle", id="box"))


def hactl(*arguments, stdin=""):
    program = os.path.join(os.path.dirname(sys.executable), "hactl")
    return subprocess.run([program, *map(str, arguments)], input=stdin, capture_output=True, text=True)


def test_from_a_pipe_to_a_file_that_passes_check(tmp_path):
    result = hactl("import", "pacemaker", "-", stdin=SMALL)
    assert result.returncode == 0 and result.stderr.startswith("warning: stdin:") and "box is left out" in result.stderr
    (tmp_path / "cluster.toml").write_text(result.stdout)
    assert hactl("check", tmp_path / "cluster.toml").returncode == 0


def test_json(tmp_path):
    (tmp_path / "cib.xml").write_text(SMALL)
    result = json.loads(hactl("import", "pacemaker", tmp_path / "cib.xml", "--json").stdout)
    assert result["left_out"] == ["box"] and "[resources.web]" in result["config"]
    assert [set(note) for note in result["notes"]] == [{"file", "line", "message"}]


def test_an_error_names_the_file_and_the_fix(tmp_path):
    (tmp_path / "cib.xml").write_text(SMALL[:-20])
    for name, words in (("cib.xml", "is cut short"), ("none.xml", "No such file")):
        result = hactl("import", "pacemaker", tmp_path / name)
        assert (result.returncode, result.stdout) == (2, "")
        assert name in result.stderr and words in result.stderr and "cibadmin -Q" in result.stderr


def doubling_rules():
    rules = [xml("rule", xml("expression", attribute="a", operation="defined"), id="r0")]
    rules += [xml("rule", *[f'<rule id-ref="r{each}"/>'] * 2, id=f"r{each + 1}") for each in range(30)]
    return cib(plain("it"), location("it", *rules))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        ("primitive web ocf:heartbeat:apache", "is not XML"),
        ("<pacemaker-result/>", "not a CIB"),
        ("<cib/>", "not a CIB"),
        (SMALL.replace("</nodes>", "</node>"), "not well formed"),
        ('<?xml version="1.0" encoding="klingon"?><cib/>', "encoding"),
        ('<!DOCTYPE cib [<!ENTITY a "aaaa">]>' + SMALL, "entities are not expanded"),
        ("<cib>" * 70, "limit of 64"),
        (cib(plain("it", "it")), "used twice"),
        (cib(primitive("it", '<meta_attributes id-ref="gone"/>')), "gone"),
        (cib(plain("it"), location("it", xml("rule", '<rule id-ref="loop"/>', id="loop"))), "limit of 64"),
        (cib(nodes=["two words"]), "node's name"),
        (doubling_rules(), "limit of 5,000 elements"),
        (
            cib(plain("a", "b"), xml("rsc_order", *[members(*[name] * 400, sequential="false") for name in "ab"])),
            "pairs",
        ),
    ],
    ids=lambda each: each[:20],
)
def test_what_cannot_be_imported(text, words, monkeypatch):
    monkeypatch.setattr(document, "MAX_ELEMENTS", 5000)
    with pytest.raises(Unusable, match=words):
        import_cib("cib.xml", text.encode(), NOW)


def test_a_file_past_the_limit(monkeypatch):
    monkeypatch.setattr(document, "MAX_BYTES", 100)
    with pytest.raises(Unusable, match="larger than the limit"):
        import_cib("cib.xml", SMALL.encode(), NOW)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_windows_saves_it(encoding):
    assert import_cib("cib.xml", SMALL.replace("\n", "\r\n").encode(encoding), NOW).left_out == ["box"]


def test_the_configuration_alone():
    text = SMALL[SMALL.index("<configuration>") : SMALL.index("<status>")]
    assert "[resources.web]" in import_cib("cib.xml", text.encode(), NOW).config


XML_TEXT = st.text(st.characters(min_codepoint=32, exclude_categories=["Cs", "Cn"]) | st.sampled_from('\n\r\t"\\#]'))


@settings(max_examples=40, deadline=None)
@given(XML_TEXT.filter(lambda text: text.lower() != "#default"))
def test_names_and_values_stay_text(text):
    described = primitive("it", params(value=text)).replace(
        "<primitive", xml("primitive", id=None, description=text).partition("></")[0]
    )
    result = Imported(
        described + primitive(f"_{text}"),
        location("it", rule("-INFINITY", "#uname eq ash"), id=text) + location(f"_{text}", node=text, score=1),
        nodes=[node("ash", odd=text), "elm"],
    )
    assert result.having("params") == {"it": {"value": text}} and list(result.resources) == ["it"]
    assert len(result.rules) == 1 and all(line.isprintable() for line in result.text.split("\n"))
