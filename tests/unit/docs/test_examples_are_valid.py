"""Every `hactl` line and every TOML block of the manual is one that the product accepts."""

import re
import shlex
import textwrap
from pathlib import Path

import click
import pytest
import tomli

from hacore.config.node_reader import parse_node
from hactl.cli.command import Printed
from hactl.cli.table import COMMANDS
from hactl.cli.tree import load, parse, root
from hactl.sim.runner import run_scenario
from hactl.sim.scenario.reader import parse_scenario
from tests.unit.hacore.config.configs import config_of, process

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```")
STORE = '[store]\nendpoints = ["https://192.0.2.1:2379"]\ncert = "node.crt"\nkey = "node.key"\n'
NODE_TABLES = {"store", "watchdog", "peers", "two_hosts", "mqtt", "http", "api", "notify"}


def blocks(page, *languages):
    return [textwrap.dedent(text) for language, text in BLOCK.findall(page.read_text()) if language in languages]


def command_lines(page):
    """The arguments of each `hactl` in a shell block, up to where the shell takes over."""
    shell = "\n".join(blocks(page, "sh")).replace("\\\n", "")
    typed = "\n".join(re.findall(r"(?m)^\$ (.*)", "\n".join(blocks(page, "console"))))
    script = re.sub(r"(?m)(^| )#.*", "", f"{shell}\n{typed}")
    return [shlex.split(line) for line in re.findall(r"""(?<![\w/])hactl ((?:"[^"\n]*"|[^"\n;&|<>)])+)""", script)]


def mentions(page):
    """The words of each `hactl ...` in the prose. They may be placeholders, or only the start of a command."""
    spans = re.findall(r"`([^`]+)`", BLOCK.sub("", page.read_text()))
    return [re.findall(r"[\w-]+", span)[1:] for span in spans if re.match(r"hactl\s", span)]


def unknown_in(words):
    """The words that should name a command or one of its options, and do not."""
    name = next((name for name in COMMANDS if words[: len(name.split())] == name.split()), None)
    if name is None and words[0].islower() and not words[0].startswith("-"):
        return words
    options = {option for parameter in (load(name) if name else root()).params for option in parameter.opts}
    return [word for word in words if word.startswith("--") and word not in options]


def accept(name, text):
    """Raises the product's own error if the block is invalid. It supplies what an excerpt leaves out."""
    if not re.search(r"(?m)^\[", text):  # Each line is one way to write a key of a resource.
        for line in text.splitlines():
            config_of(process("example", line))
        return
    tables = tomli.loads(text)
    if "sim" in tables:
        assert run_scenario(parse_scenario(name, text)).outcome.problems == []
    elif tables.keys() & NODE_TABLES:
        parse_node(name, text + ("" if "store" in tables else STORE), "node1")
    else:
        named = {each.split("/")[0] for rule in tables.get("rules", {}).values() for each in rule["resources"]}
        missing = named - {*tables.get("resources", ()), *tables.get("groups", ())}
        config_of(text + "".join(map(process, sorted(missing))))


def examples(page):
    written = re.findall(r"(?s)cluster\.(?:toml|d/\S+) <<'END'\n(.*?)END\n", "".join(blocks(page, "sh")))
    return blocks(page, "toml") + written


def test_the_manual_is_found():
    for find, least in ((command_lines, 60), (mentions, 200), (examples, 30)):
        assert sum(len(find(page)) for page in PAGES) > least


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_configs(page, monkeypatch):
    monkeypatch.setattr(click.Path, "convert", lambda self, value, *_: value)  # The files are the reader's.
    for words in command_lines(page):
        try:
            parse(words)
        except Printed:
            pass
        except click.UsageError as error:
            pytest.fail(f"hactl {shlex.join(words)}: {error.format_message()}")
    assert [words for words in mentions(page) if unknown_in(words)] == []
    for text in examples(page):
        accept(page.name, text)


def test_the_page_on_commands_has_every_command():
    page = (ROOT / "docs/commands.md").read_text()
    assert [name for name in COMMANDS if not re.search(rf"`{name}[ `]", page)] == []
