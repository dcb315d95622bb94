"""`hactl plan`."""

import click

from hacore.cluster.state import State
from hacore.cluster.status import node_names
from hacore.config.model import Config
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.failure import Exit, Failure, unknown
from hactl.cli.output import Styled, Tone
from hactl.commands.placement.forecast import Forecast, forecast_of
from hactl.commands.words import INEXACT


@command(output=Forecast)
@click.option("--fail", "lost", metavar="NODE", multiple=True, help="Suppose that this node is lost. May be repeated.")
@click.option("--drain", metavar="NODE", multiple=True, help="Suppose that it goes into maintenance. May be repeated.")
@click.option(
    "--from", "file", metavar="FILE", type=click.Path(readable=False), help="Start from a scenario file instead."
)
async def plan(call: Call, lost: tuple[str, ...], drain: tuple[str, ...], file: str | None) -> Forecast:
    """Show what would happen, without doing it.

    It looks at the live cluster under this host's config files, so it shows what `hactl apply` would do. With --from it
    needs no cluster; `hactl snapshot` makes such a file.
    """
    state, config, warnings = await _read(call, file)
    nodes = node_names(state)
    for node in (*lost, *drain):
        if node not in nodes:
            raise unknown("node", node, nodes)
    forecast = forecast_of(state, config, lost, drain)
    forecast.warnings = warnings
    _show(call, forecast)
    return forecast


async def _read(call: Call, file: str | None) -> tuple[State, Config, list[str]]:
    # The imports are local because each source needs much that the other does not.
    if file is None:
        from hactl.commands.placement.live import read_live

        return await read_live(call)
    if not call.real:
        raise Failure("--from reads a file of the real host, which a scenario cannot do.", Exit.USAGE)
    from hactl.commands.placement.scenario_state import state_of
    from hactl.sim.scenario.reader import read_scenario

    scenario = read_scenario(file)
    return state_of(scenario), scenario.config, []


def _show(call: Call, forecast: Forecast) -> None:
    if call.out.json:
        return
    for warning in forecast.warnings:
        call.out.warn(warning)
    rows = [
        (each.action, each.resource, f"{each.origin} -> {each.node}" if each.origin else each.node, each.reason)
        for each in forecast.actions
    ]
    if rows:
        call.out.table(("action", "resource", "node", "reason"), rows)
    else:
        call.out.line("Nothing would start, stop or move.")
    if forecast.reasons:
        call.out.line()
    for name, why in sorted(forecast.reasons.items()):
        node = forecast.placement[name]
        lead = (
            Styled(f"{name} would stay on {node}", Tone.WARNING) if node else Styled(f"{name} would be down", Tone.BAD)
        )
        call.out.line(lead, f": {why}.")
    if not forecast.exact:
        call.out.line("\n", Styled(INEXACT, Tone.WARNING))
