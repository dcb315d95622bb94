"""How a command is declared.

    @command(output=Greeting)
    @click.argument("name")
    async def greet(call: Call, name: str) -> Greeting:
        '''The text of `hactl greet --help`.'''
        host = await call.host()
        call.out.line("Hello, ", Styled(name, Tone.GOOD))
        return Greeting(name)

It also needs a row in `table.py`. What it returns is the document that `--json` prints, and exit status 0. To fail it
raises `Failure`, or lets `StoreError`, `InvalidConfig` or `Damaged` pass. A command that is a plain function runs
outside any event loop, so it may start its own.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import click

from hactl.cli.call import Call
from hactl.cli.completion import PARAMETERS


class Printed(Exception):
    """Ends parsing early, with a text that is the whole answer: the help, or the version."""


class CliCommand(click.Command):
    """A click command that only returns a `ParsedCommand` when it is invoked.

    It runs nothing, because click keeps its context in a global.
    """

    output: Any  # This is the type of its JSON document, or a tuple of the types that it may have.
    simulated: bool  # The command uses only the host's seams, so a scenario may run it.

    def invoke(self, ctx: click.Context) -> "ParsedCommand":
        assert self.callback is not None
        return ParsedCommand(self, self.callback, ctx.params, ctx.meta.get("config"), ctx.meta.get("json", False))


class ParsedCommand(NamedTuple):
    """A command line that has been parsed."""

    command: CliCommand
    function: Callable[..., Any]
    arguments: dict[str, Any]
    config_path: str | None
    json: bool

    def begin(self, call: Call) -> Any:
        """Calls the command, and returns its document or a coroutine that gives it."""
        return self.function(call, **self.arguments)


def command(*, output: Any, simulated: bool = True) -> Callable[[Callable[..., Any]], CliCommand]:
    def declare(function: Callable[..., Any]) -> CliCommand:
        made = click.command(cls=CliCommand, add_help_option=False)(function)
        made.output, made.simulated = output, simulated
        for parameter in made.params:
            if parameter.type is click.STRING:
                parameter.type = PARAMETERS.get(parameter.name or "", click.STRING)
        made.params += common_options()
        return made

    return declare


def common_options() -> list[click.Parameter]:
    """Returns the options that every command takes. They may also come before the command's name."""
    return [
        click.Option(
            ["--config"],
            metavar="FILE",
            type=click.Path(readable=False),
            expose_value=False,
            callback=_remember,
            help="This host's node.toml. Default: $HACRM_CONFIG, else /etc/hacrm/node.toml.",
        ),
        click.Option(["--json"], is_flag=True, expose_value=False, callback=_remember, help="Print JSON."),
        click.Option(
            ["-h", "--help"], is_flag=True, is_eager=True, expose_value=False, callback=_help, help="Show this help."
        ),
    ]


def _remember(ctx: click.Context, option: click.Parameter, value: object) -> None:
    if value not in (None, False):
        ctx.meta[option.opts[0].removeprefix("--")] = value


def _help(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted and not ctx.resilient_parsing:
        raise Printed(ctx.get_help())


class Duration(click.ParamType[float]):
    """A duration is written as in the config: 500ms, 5s, 10m, 1h, or a number of seconds."""

    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        from hacore.config.quantities import parse_duration

        try:
            return parse_duration(value)
        except ValueError as error:
            self.fail(f"{str(error).rstrip('.')}.", param, ctx)
