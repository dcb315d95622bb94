"""Whatever the input, a parser gives a result or its own error."""

import json
import os
from contextlib import suppress

import tomli
from hypothesis import given, settings
from hypothesis import strategies as st

from hacore.config.mistakes import InvalidConfig, Wrong
from hacore.config.model import Config
from hacore.config.node_reader import parse_node
from hacore.config.quantities import format_duration, format_size, parse_duration, parse_size
from hacore.config.reader import parse
from hacore.config.selectors import matches
from hacore.config.syntax import forms
from hacore.config.syntax.lines import Lines
from hacore.config.templates.pools import parse_span, values_of
from hacore.records.codec import decode, encode
from tests.unit.hacore.config.configs import EXAMPLE
from tests.unit.hacore.config.test_examples import uncommented

EXAMPLES = os.environ.get("FUZZ_EXAMPLES")
fuzz = settings(deadline=None, derandomize=not EXAMPLES, max_examples=int(EXAMPLES or 60), database=None)

NODE = uncommented("node.toml")
PIECES = [
    *"[]{}()=,.:/-#!<>@%\"'\\ \n\r\t\0019aé",
    *('"""', "'''", "{{", "}}", "{{index}}", "{{port}}", "::", "192.0.2.", "52:54:00:", "http://", " in ", "ms", "GiB"),
    *("<domain>", "</domain>", "<name>", "</name>", "fe80::1", "web", "api", "app", "db1", "inf", "[[", "]]"),
]
TEXT = st.lists(st.sampled_from(PIECES), max_size=8).map("".join) | st.text(max_size=10)
SCALARS = TEXT | st.integers(-2, 9) | st.integers() | st.floats() | st.booleans() | st.dates()
KEYS = st.sampled_from(["type", "xml", "pools", "members", "check", "selector", "together", "max", "a", "vm"]) | TEXT
VALUES = st.recursive(
    SCALARS, lambda each: st.lists(each, max_size=3) | st.dictionaries(KEYS, each, max_size=3), max_leaves=5
)


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml(key)} = {toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[\n" + "".join(f"{toml(each)}, # ]\n" for each in value) + "]"
    if isinstance(value, str | bool):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    return str(value)


def document(tables):
    return "".join(f"{toml(key)} = {toml(value)}\n" for key, value in tables.items())


def places(value, path=()):
    for key, each in value.items() if isinstance(value, dict) else enumerate(value):
        yield (*path, key), value
        if isinstance(each, dict | list):
            yield from places(each, (*path, key))


@st.composite
def with_other_values(draw, text):
    tables = tomli.loads(text)
    spots = list(places(tables))
    for number in draw(st.lists(st.integers(0, len(spots) - 1), min_size=1, max_size=3)):
        path, parent = spots[number]
        key = draw(st.just(path[-1]) | KEYS) if isinstance(parent, dict) else path[-1]
        parent[key] = draw(VALUES)
    return document(tables)


@st.composite
def with_typos(draw, text):
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(TEXT) + text[start + draw(st.integers(0, 20)) :]
    return text


def assert_helpful(invalid, text):
    assert invalid.mistakes
    for mistake in invalid.mistakes:
        assert mistake.fix and str(mistake).isprintable()
        assert 0 <= mistake.line <= text.count("\n") + 1


@fuzz
@given(with_other_values(EXAMPLE) | with_typos(EXAMPLE) | TEXT)
def test_cluster_files(text):
    try:
        config = parse({"cluster.toml": text}, nodes=["node1"]).config
    except InvalidConfig as invalid:
        assert_helpful(invalid, text)
    else:
        assert decode(encode(config), Config) == config


@fuzz
@given(with_other_values(NODE) | with_typos(NODE))
def test_node_files(text):
    try:
        assert os.path.isabs(parse_node("/node.toml", text, "host").state_dir)
    except InvalidConfig as invalid:
        assert_helpful(invalid, text)


@fuzz
@given(st.dictionaries(KEYS, VALUES, max_size=4))
def test_every_key_is_found_on_its_line(tables):
    text = document(tables)
    lines, rows = Lines(text), text.split("\n")
    for path, parent in places(tables):
        start = f"{toml(path[-1])} = " if isinstance(parent, dict) else toml(parent[path[-1]]).split("\n")[0]
        assert start in rows[lines.of(path) - 1]


@fuzz
@given(SCALARS)
def test_quantities(value):
    with suppress(Wrong):
        seconds = parse_duration(value)
        assert abs(parse_duration(format_duration(seconds)) - seconds) <= 0.001
    with suppress(Wrong):
        size = parse_size(value)
        assert abs(parse_size(format_size(size)) - size) <= size / 100


@fuzz
@given(TEXT, st.dictionaries(TEXT, TEXT, max_size=2))
def test_selectors(selector, labels):
    with suppress(Wrong):
        assert matches([selector], labels) == matches([f" {selector} , {selector}"], labels)


@fuzz
@given(SCALARS)
def test_pools(value):
    with suppress(Wrong):
        span = parse_span(value)
        assert parse_span(next(values_of([span]))) == span._replace(last=span.first)


@fuzz
@given(TEXT)
def test_a_form_takes_its_own_result(text):
    for form in (forms.address, forms.unit, forms.host_and_port, forms.http_url, forms.endpoint, forms.domain_xml):
        try:
            result = form(text)
        except Wrong:
            continue
        assert form(result) == result
