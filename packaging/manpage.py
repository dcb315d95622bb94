"""hactl(1), from the commands' own help."""

import inspect
from collections.abc import Iterator

import click

from hactl.cli import tree
from hactl.cli.command import common_options
from hactl.cli.table import COMMANDS


def hactl_page() -> str:
    return "\n".join(_lines()) + "\n"


def _lines() -> Iterator[str]:
    root = click.Context(tree.root(), info_name="hactl")
    yield from ('.TH HACTL 1 "" hacrm', ".SH NAME", r"hactl \- operate a hacrm cluster")
    yield from (".SH SYNOPSIS", ".B hactl", r".I COMMAND", "[OPTIONS] [ARGUMENTS]", ".SH DESCRIPTION")
    yield from _paragraphs(tree.ABOUT)
    yield ".SH OPTIONS"
    yield from _options(root.command.params, root)
    common = {option.name for option in common_options()}
    for section in dict.fromkeys(row.section for row in COMMANDS.values()):
        yield f".SH {section.upper()}"
        for name in (name for name, row in COMMANDS.items() if row.section == section):
            command = tree.load(name)
            context = click.Context(command, info_name=name, parent=root)
            yield ".SS " + escape(" ".join(["hactl", name, *command.collect_usage_pieces(context)]))
            yield from _paragraphs(command.help or COMMANDS[name].summary)
            yield from _options([each for each in command.params if each.name not in common], context)
    yield from (".SH FILES", "/etc/hacrm/node.toml, /etc/hacrm/cluster.toml, /etc/hacrm/cluster.d/", ".SH SEE ALSO")
    yield from (r".BR hacrm\-cluster.toml (5),", r".BR hacrm\-node.toml (5),")
    yield from (
        ".BR hacrm (8),",
        r".BR hacrm\-api (8),",
        r".BR hactl\-preload (8),",
        ".BR halrm (8),",
        r".BR halrm\-watchdog (8),",
        "and /usr/share/doc/hacrm.",
    )


def _paragraphs(text: str) -> Iterator[str]:
    for paragraph in inspect.cleandoc(text).split("\n\n"):
        yield ".PP"
        if paragraph.startswith("\b"):  # click's mark for lines that must not be joined
            yield from (".nf", *map(escape, paragraph.splitlines()[1:]), ".fi")
        else:
            yield escape(" ".join(paragraph.split()))


def _options(parameters: list[click.Parameter], context: click.Context) -> Iterator[str]:
    for parameter in parameters:
        if record := parameter.get_help_record(context):
            yield from (".TP", rf"\fB{escape(record[0])}\fR", escape(record[1]))


def escape(text: str) -> str:
    return r"\&" + text.replace("\\", r"\e").replace("-", r"\-").replace("`", r"\(ga").replace("'", r"\(aq")
