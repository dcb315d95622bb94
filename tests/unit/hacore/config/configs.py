"""Small configs for tests."""

import json
from pathlib import Path

import pytest

from hacore.config.mistakes import InvalidConfig
from hacore.config.reader import parse

ROOT = Path(__file__).parents[4]
EXAMPLE = (ROOT / "etc/examples/cluster.toml").read_text()


def process(name, more=""):
    return f'[resources.{name}]\ntype = "process"\ncommand = ["serve"]\n{more}\n'


def processes(names):
    return "".join(map(process, names))


def rule(name, kind, resources, more=""):
    return f'[rules.{name}]\ntype = "{kind}"\nresources = {json.dumps(list(resources))}\n{more}\n'


def together(name, resources, more=""):
    return rule(name, "resource-affinity", resources, f'affinity = "positive"\n{more}')


def apart(name, resources, more=""):
    return rule(name, "resource-affinity", resources, f'affinity = "negative"\n{more}')


def pin(name, resources, nodes, strict=True):
    return rule(name, "node-affinity", resources, f"nodes = {json.dumps(list(nodes))}\nstrict = {json.dumps(strict)}")


def config_of(text):
    return parse({"cluster.toml": text}).config


def warnings_of(text, nodes=None):
    return [str(warning) for warning in parse({"cluster.toml": text}, nodes=nodes).warnings]


def mistakes_of(text):
    with pytest.raises(InvalidConfig) as caught:
        parse(text if isinstance(text, dict) else {"cluster.toml": text})
    return caught.value.mistakes


def only_mistake(text):
    (mistake,) = mistakes_of(text)
    assert mistake.fix
    return mistake
