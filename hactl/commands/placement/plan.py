"""`hactl plan`."""

from collections.abc import Awaitable, Sequence

import click

from hacore.cluster.state import State
from hacore.collector import collector_paused
from hacore.config.model import Config
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.failure import Exit, Failure, unknown
from hactl.cli.output import Output, Styled, Tone
from hactl.commands.placement.forecast import Forecast, forecast_of
from hactl.commands.words import INEXACT


@command(output=Forecast)
@click.option("--fail", "lost", metavar="NODE", multiple=True, help="Suppose that this node is lost. May be repeated.")
@click.option("--drain", metavar="NODE", multiple=True, help="Suppose that it goes into maintenance. May be repeated.")
@click.option(
    "--from", "file", metavar="FILE", type=click.Path(readable=False), help="Start from a scenario file instead."
)
def plan(call: Call, lost: Sequence[str], drain: Sequence[str], file: str | None) -> Forecast | Awaitable[Forecast]:
    """Show what would happen, without doing it.

    It looks at the live cluster under this host's config files, so it shows what `hactl apply` would do; or, while the
    cluster is disarmed, what `hactl arm` would. With --from it needs no cluster; `hactl snapshot` makes such a file.
    """
    return _of_cluster(call, lost, drain) if file is None else _of_file(call, file, lost, drain)


# The imports are local because each source needs much that the other does not. A file needs no event loop either.
async def _of_cluster(call: Call, lost: Sequence[str], drain: Sequence[str]) -> Forecast:
    from hactl.commands.placement.live import read_live

    state, config, warnings = await read_live(call)
    with collector_paused():
        show(call.out, forecast := plan_of(state, config, lost, drain, warnings))
    return forecast


@collector_paused()
def _of_file(call: Call, file: str, lost: Sequence[str], drain: Sequence[str]) -> Forecast:
    if not call.real:
        raise Failure("--from reads a file of the real host, which a scenario cannot do.", Exit.USAGE)
    from hactl.commands.placement.scenario_state import state_of
    from hactl.sim.scenario.reader import read_scenario

    scenario = read_scenario(file)
    show(call.out, forecast := plan_of(state_of(scenario), scenario.config, lost, drain, []))
    return forecast


def plan_of(state: State, config: Config, lost: Sequence[str], drain: Sequence[str], warnings: list[str]) -> Forecast:
    nodes = state.node_names()
    for node in (*lost, *drain):
        if node not in nodes:
            raise unknown("node", node, nodes)
    forecast = forecast_of(state, config, lost, drain)
    forecast.warnings = warnings
    return forecast


def show(out: Output, forecast: Forecast) -> None:
    if out.json:
        return
    for warning in forecast.warnings:
        out.warn(warning)
    rows = [
        (each.action, each.resource, f"{each.origin} -> {each.node}" if each.origin else each.node, each.reason)
        for each in forecast.actions
    ]
    if rows:
        out.table(("action", "resource", "node", "reason"), rows)
    else:
        out.line("Nothing would start, stop or move.")
    if forecast.reasons:
        out.line()
    for name, why in sorted(forecast.reasons.items()):
        node = forecast.placement[name]
        lead = (
            Styled(f"{name} would stay on {node}", Tone.WARNING) if node else Styled(f"{name} would be down", Tone.BAD)
        )
        out.line(lead, f": {why}.")
    if not forecast.exact:
        out.line("\n", Styled(INEXACT, Tone.WARNING))
