"""`hactl explain`."""

import click

from hacore.cluster.state import State
from hacore.cluster.status import resource_status
from hacore.config.model import Wanted
from hacrm.decide.planning.problem import problem_of, with_started
from hacrm.placement.explain.verdicts import Explanation
from hacrm.placement.explain.verdicts import explain as explanation_of
from hacrm.placement.model import Mobility, Problem
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.failure import Failure
from hactl.cli.output import Styled, Tone
from hactl.client.reading import read_state
from hactl.commands.names import resource_named
from hactl.commands.words import INEXACT, counted, sentence
from hactl.wording import listed


@command(output=Explanation)
@click.argument("resource")
async def explain(call: Call, resource: str) -> Explanation:
    """Say where RESOURCE belongs, and for each node the rule or shortage that decided.

    A resource that is not meant to run is judged as if it were started now.
    """
    state = await read_state(await call.host())
    if resource_named(state, resource) not in state.catalog.resources:
        raise Failure(f"{resource} has left the config, so it is not placed. See `hactl status`.")
    problem = problem_of(state, state.manager_state.time)
    supposed = _as_if_started(state, problem, resource)
    explanation = explanation_of(supposed or problem, resource)
    if supposed:
        status = resource_status(state, resource)
        why = f" ({status.reason})" if status.reason and status.wanted is Wanted.STARTED else ""
        explanation.reason = f"it is {status.state}{why}; if it were started: {explanation.reason}"
    _show(call, explanation, "would go to" if supposed else "belongs on")
    return explanation


def _as_if_started(state: State, problem: Problem, resource: str) -> Problem | None:
    """Returns the problem with the resource started, or None if it is being placed anyway."""
    own = next((workload for workload in problem.workloads if workload.name == resource), None)
    if own and own.mobility is not Mobility.LINGERING:
        return None
    return with_started(problem, state, state.catalog.resources[resource])


def _show(call: Call, explanation: Explanation, verb: str) -> None:
    name = explanation.resource
    where = f"{verb} {explanation.node}" if explanation.node else "has no node"
    call.out.line(Styled(f"{name} {where}: ", Tone.STRONG), sentence(explanation.reason))
    if others := [each for each in explanation.unit if each != name]:
        call.out.line(f"It is kept together with {listed(others)}, and shares their rules.")
    call.out.line(f"{counted(explanation.evaluated, 'node')} evaluated, {explanation.feasible} feasible.\n")
    rows = [
        (node, Styled("yes", Tone.GOOD) if verdict.feasible else Styled("no", Tone.BAD), verdict.reason)
        for node, verdict in explanation.nodes.items()
    ]
    call.out.table(("node", "feasible", "reason"), rows)
    if not explanation.exact:
        call.out.line("\n", Styled(INEXACT, Tone.WARNING))
