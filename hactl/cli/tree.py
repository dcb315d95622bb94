"""The tree of commands, built from the table."""

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

import click

from hacore import __version__
from hactl.cli.command import CliCommand, ParsedCommand, Printed, common_options
from hactl.cli.failure import did_you_mean
from hactl.cli.table import COMMANDS

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

ABOUT = """Operate a hacrm cluster, which keeps services running and never runs one twice.

A command that changes something waits until it has happened. Exit status: 0 done; 1 refused or failed; 2 bad usage or
an invalid config; 3 the store cannot be reached; 4 still under way at the timeout."""


def load(name: str) -> CliCommand:
    module, _, attribute = COMMANDS[name].target.partition(":")
    found: CliCommand = getattr(import_module(module), attribute)
    return found


def name_of(command: CliCommand) -> str:
    assert command.callback is not None
    target = f"{command.callback.__module__}:{command.callback.__name__}"
    return next(name for name, row in COMMANDS.items() if row.target == target)


class Family(click.Group):
    """The commands whose names start with a prefix. Its help comes from the table, and so imports none of them."""

    def __init__(self, name: str, prefix: str, about: str | None = None) -> None:
        super().__init__(name, help=about, params=common_options(), add_help_option=False, invoke_without_command=True)
        self.subcommand_metavar = "COMMAND [ARGS]..."
        self._prefix = prefix
        self._rows = {full.removeprefix(prefix): row for full, row in COMMANDS.items() if full.startswith(prefix)}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(dict.fromkeys(name.split()[0] for name in self._rows))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        full = self._prefix + cmd_name
        return load(full) if full in COMMANDS else Family(cmd_name, f"{full} ")

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, *rest = args
        found = self.get_command(ctx, name)
        if found is None and not ctx.resilient_parsing:
            ctx.fail(f"There is no command {self._prefix + name!r}.{self._suggest(name)}")
        return name, found, rest

    def shell_complete(self, ctx: click.Context, incomplete: str) -> "list[CompletionItem]":
        """click would import every command, for its help."""
        from click.shell_completion import CompletionItem

        names = [name for name in self.list_commands(ctx) if name.startswith(incomplete)]
        commands = [CompletionItem(name, help=row.summary if (row := self._rows.get(name)) else None) for name in names]
        return commands + click.Command.shell_complete(self, ctx, incomplete)

    def _suggest(self, name: str) -> str:
        inside = [each for each in self._rows if each.endswith(f" {name}")]
        families = [each.split()[0] for each in self._rows]
        return did_you_mean(inside[0] if inside else name, {*self._rows, *families})

    def invoke(self, ctx: click.Context) -> ParsedCommand:
        parsed: ParsedCommand | None = super().invoke(ctx)
        if parsed is not None:
            return parsed
        if self._prefix:
            ctx.fail(f"Say which: {', '.join(self._rows)}.")
        if ctx.meta:  # The command line has only options.
            ctx.fail("Name a command.")
        raise Printed(ctx.get_help())

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self._rows))
        for section in dict.fromkeys(row.section for row in self._rows.values()):
            rows = [(name.ljust(width), row.summary) for name, row in self._rows.items() if row.section == section]
            with formatter.section(section):
                formatter.write_dl(rows)


def root() -> Family:
    tree = Family("hactl", "", ABOUT)
    version = click.Option(
        ["--version"], is_flag=True, is_eager=True, expose_value=False, callback=_version, help="Show the version."
    )
    tree.params.insert(-1, version)
    return tree


def _version(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted and not ctx.resilient_parsing:
        raise Printed(f"hactl {__version__}")


def parse(argv: Sequence[str], width: int | None = None) -> ParsedCommand:
    """Parses a command line, or raises `Printed` or one of click's errors.

    Help is wrapped to `width`, which by default is the terminal's.
    """
    for word in argv:
        if any("\ud800" <= letter <= "\udfff" for letter in word):
            raise click.UsageError(f"The argument {word!a} is not valid UTF-8.")
    tree = root()
    with tree.make_context("hactl", list(argv), terminal_width=width, max_content_width=110) as ctx:
        return tree.invoke(ctx)


def asks_for_json(argv: Sequence[str]) -> bool:
    """Returns whether a command line has --json, even if it cannot be parsed."""
    return "--json" in (argv[: argv.index("--")] if "--" in argv else argv)
