"""`hactl plan`."""

from collections.abc import Iterator
from enum import StrEnum

import click
from msgspec import Struct

from hacrm.placement.model import Plan, Problem
from hacrm.placement.whatif import outcome, with_drained, with_lost
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.failure import Exit, Failure, unknown
from hactl.cli.output import Styled, Tone
from hactl.commands.placement.outlook import INEXACT, PlanInput, outlook_of


class Verb(StrEnum):
    START = "start"
    STOP = "stop"
    MOVE = "move"  # a stop and a start
    MIGRATE = "migrate"  # live
    RESTART = "restart"


class PlannedAction(Struct, rename={"origin": "from"}):
    action: Verb
    resource: str
    node: str  # where it goes, or for a stop where it was
    origin: str | None
    reason: str
    rule: str | None = None


class Forecast(Struct):
    placement: dict[str, str | None]
    actions: list[PlannedAction]  # in an order in which they can be done
    reasons: dict[str, str]  # why a resource that should run has no node, or stays where it should not
    exact: bool  # false if the search ran out of steps
    warnings: list[str] = []  # that `apply` would not commit the local files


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
    outlook = await _outlook(call, file)
    nodes = [node_info.name for node_info in outlook.problem.node_infos]
    for node in (*lost, *drain):
        if node not in nodes:
            raise unknown("node", node, nodes)
    problem = with_drained(with_lost(outlook.problem, lost), drain)
    result = outcome(problem)
    placement = dict(
        sorted({**dict.fromkeys(outlook.idle), **dict.fromkeys(outlook.running), **result.placement}.items())
    )
    running = {name: node for name, node in outlook.running.items() if node not in lost}
    actions = list(_actions(outlook._replace(running=running), problem, result))
    forecast = Forecast(placement, actions, dict(result.reasons), result.exact, list(outlook.warnings))
    _show(call, forecast)
    return forecast


async def _outlook(call: Call, file: str | None) -> PlanInput:
    # Each way imports much that the other does not need.
    if file is None:
        from hactl.commands.placement.live import live_outlook

        return await live_outlook(call)
    if not call.real:
        raise Failure("--from reads a file of the real host, which a scenario cannot do.", Exit.USAGE)
    from hactl.sim.scenario.reader import read_scenario

    return outlook_of(read_scenario(file))


def _actions(outlook: PlanInput, problem: Problem, result: Plan) -> Iterator[PlannedAction]:
    at = dict(outlook.running)
    for name in outlook.running:
        if not result.placement.get(name):
            why = result.reasons.get(name) or outlook.idle.get(name, "it has left the config")
            yield PlannedAction(Verb.STOP, name, at.pop(name), None, why)
    live = {workload.name for workload in problem.workloads if workload.live}.difference(outlook.changed)

    def arrival(name: str, node: str, why: str, rule: str | None = None) -> PlannedAction:
        origin, at[name] = at.get(name), node
        verb = Verb.START if origin is None else Verb.MIGRATE if name in live else Verb.MOVE
        return PlannedAction(verb, name, node, origin, why, rule)

    for step in result.steps:
        for name in step.resources:
            if step.node and at.get(name) != step.node:
                yield arrival(name, step.node, step.why, step.rule)
            elif not step.node and name in at:
                yield PlannedAction(Verb.STOP, name, at.pop(name), None, step.why, step.rule)
    for name, target in result.placement.items():
        if target and at.get(name) != target:
            yield arrival(name, target, "it is on its way, or waits for a move that is")
    for name in outlook.changed:
        if name in at and at[name] == outlook.running.get(name):
            yield PlannedAction(Verb.RESTART, name, at[name], None, "its definition changes")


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
