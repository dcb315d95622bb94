"""The example files, the schema and the manual agree with the readers."""

import re

import pytest
import tomli
from jsonschema import Draft202012Validator

from hacore.config.model import Config, Resource, Settings, SystemdUnit
from hacore.config.node_reader import load_node, parse_node
from hacore.config.schema.json_schema import config_schema, node_schema
from tests.unit.hacore.config.configs import EXAMPLE, ROOT, config_of, mistakes_of, process, warnings_of

MANUAL = ROOT / "docs/config.md"


def uncommented(name):
    return re.sub(r"(?m)^# (?=\[|\w+ = )", "", (ROOT / "etc" / name).read_text())


def keys_in(schema):
    if isinstance(schema, dict):
        yield from schema.get("properties", ())
    if isinstance(schema, dict | list):
        for each in schema.values() if isinstance(schema, dict) else schema:
            yield from keys_in(each)


def test_the_installed_files_load_and_define_nothing():
    assert config_of((ROOT / "etc/cluster.toml").read_text()) == Config()
    assert load_node(str(ROOT / "etc/node.toml")).store.endpoints


def test_their_comments_load_and_show_the_real_defaults():
    config = config_of(uncommented("cluster.toml"))
    assert config.cluster == Settings()
    assert config.resources["web"] == Resource("web", SystemdUnit("nginx.service"))
    assert parse_node("/etc/hacrm/node.toml", uncommented("node.toml"), "host").notify


def test_the_full_example_has_no_warnings():
    assert warnings_of(EXAMPLE, nodes=["node1", "node2", "node3"]) == []


def test_the_page_on_replicas_has_the_redis_example_as_it_is_shipped():
    (redis,) = re.findall(r"(?s)```toml\n(.*?)```", (ROOT / "docs/replicas.md").read_text())
    assert warnings_of(redis) == []
    assert redis in (ROOT / "etc/examples/redis.toml").read_text()
    Draft202012Validator(config_schema()).validate(tomli.loads(redis))


def test_the_examples_fit_the_schemas():
    pairs = [
        (config_schema(), EXAMPLE),
        (config_schema(), uncommented("cluster.toml")),
        (node_schema(), uncommented("node.toml")),
    ]
    for schema, text in pairs:
        Draft202012Validator.check_schema(schema)
        Draft202012Validator(schema).validate(tomli.loads(text))


@pytest.mark.parametrize("key", ["max_restrat = 1", 'unit = "a"', 'memory = "lots"', "priority = true", "cpu = -1"])
def test_the_schema_refuses_what_the_reader_does(key):
    assert mistakes_of(process("a", key))
    assert not Draft202012Validator(config_schema()).is_valid(tomli.loads(process("a", key)))


def test_the_manual_has_every_key():
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`[^`\n]+`", MANUAL.read_text()))))
    assert {*keys_in(config_schema()), *keys_in(node_schema())} - words == set()


def test_the_manuals_examples_are_one_valid_config():
    assert config_of("\n".join(re.findall(r"(?s)```toml\n(.*?)```", MANUAL.read_text()))).groups
