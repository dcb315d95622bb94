"""`hactl explain`."""

import click
from msgspec.structs import asdict

from hacore.cluster.attribute_status import AttributeStatus, node_attributes
from hacore.cluster.attributes import readers_of
from hacore.cluster.state import State
from hacore.cluster.status import resource_status
from hacore.config.model import Wanted
from hacore.config.replicas import replica_name, role_name
from hacore.records.resources import ResourceState
from hacrm.decide.planning.problem import problem_of, with_started
from hacrm.placement.explain.verdicts import Explanation, NodeVerdict
from hacrm.placement.explain.verdicts import explain as explanation_of
from hacrm.placement.model import Mobility, Problem
from hacrm.placement.solver import solve
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.failure import Failure
from hactl.cli.output import Output, Styled, Tone
from hactl.client.reading import read_state
from hactl.commands.attributes_view import show_attributes
from hactl.commands.names import resource_named
from hactl.commands.words import INEXACT, counted, sentence
from hactl.wording import listed


class Explained(Explanation):
    attributes: dict[str, dict[str, AttributeStatus]] = {}  # those that bear on it, by node
    primary: "Explained | None" = None  # for a replicated resource, that of its role
    supposed: bool = False  # it is not meant to run, and is judged as if it were started
    replicated: bool = False  # the verdicts say which nodes have a replica


@command(output=Explained)
@click.argument("resource")
async def explain(call: Call, resource: str) -> Explained:
    """Say where RESOURCE belongs, and for each node the rule or shortage that decided.

    A resource that is not meant to run is judged as if it were started now. For a replicated resource, it says
    which nodes have a replica, and where the primary belongs.
    """
    show(call.out, found := explained(await read_state(await call.host()), resource))
    return found


def explained(state: State, resource: str) -> Explained:
    if resource not in state.catalog.replicas and resource_named(state, resource) not in state.catalog.resources:
        raise Failure(f"{resource} has left the config, so it is not placed. See `hactl status`.")
    problem = problem_of(state, state.manager_state.time)
    if resource not in state.catalog.replicas:
        return _of_one(state, problem, resource)
    explanation = _of_replicas(state, problem, resource)
    if role_name(resource) in state.catalog.resources:
        explanation.primary = _of_one(state, problem, role_name(resource))
    return explanation


def _of_replicas(state: State, problem: Problem, name: str) -> Explained:
    plan, nodes = solve(problem), {}
    placed = {each.name for each in problem.workloads if each.mobility is not Mobility.LINGERING}
    for node in state.node_names():
        replica = replica_name(name, node)
        status = resource_status(state, replica)
        belongs = replica in placed and plan.placement[replica] is not None and status.wanted is Wanted.STARTED
        now = f"it is {_in_words(status.state)}{status.reason and ': '}{status.reason}"
        nodes[node] = NodeVerdict(belongs, now if belongs else plan.reasons.get(replica, now), None)
    chosen = [node for node, verdict in nodes.items() if verdict.feasible]
    reason = f"its replicas belong on {listed(chosen)}" if chosen else "no replica of it is to run now"
    explanation = Explanation(name, None, reason, [name], len(nodes), len(chosen), nodes, plan.exact)
    attributes = _attributes(state, list(state.catalog.replicas[name]))
    return Explained(**asdict(explanation), attributes=attributes, replicated=True)


def _of_one(state: State, problem: Problem, resource: str) -> Explained:
    supposed = _as_if_started(state, problem, resource)
    explanation = explanation_of(supposed or problem, resource)
    if supposed:
        status = resource_status(state, resource)
        why = f" ({status.reason})" if status.reason and status.wanted is Wanted.STARTED else ""
        explanation.reason = f"it is {_in_words(status.state)}{why}; if it were started: {explanation.reason}"
    return Explained(**asdict(explanation), attributes=_attributes(state, explanation.unit), supposed=bool(supposed))


def _in_words(state: ResourceState) -> str:
    return {ResourceState.ERROR: "in error", ResourceState.FENCE: "waiting for a fence"}.get(state, state)


def _attributes(state: State, unit: list[str]) -> dict[str, dict[str, AttributeStatus]]:
    """Returns the attributes that these resources depend on, for each node that has some."""

    def bears(key: str) -> bool:
        return not readers_of(state.catalog, key).isdisjoint(unit)

    by_node = {
        node: {key: each for key, each in node_attributes(state, node).items() if bears(key)}
        for node in state.node_names()
    }
    return {node: each for node, each in by_node.items() if each}


def _as_if_started(state: State, problem: Problem, resource: str) -> Problem | None:
    """Returns the problem with the resource started, or None if it is being placed anyway."""
    own = next((workload for workload in problem.workloads if workload.name == resource), None)
    if own and own.mobility is not Mobility.LINGERING:
        return None
    return with_started(problem, state, state.catalog.resources[resource])


def show(out: Output, found: Explained) -> None:
    if found.replicated:
        out.line(Styled(f"{found.resource}: ", Tone.STRONG), sentence(found.reason), "\n")
    else:
        _show_place(out, found)
    rows = [
        (node, Styled("yes", Tone.GOOD) if verdict.feasible else Styled("no", Tone.BAD), verdict.reason)
        for node, verdict in found.nodes.items()
    ]
    out.table(("node", "replica" if found.replicated else "feasible", "reason"), rows)
    if not found.exact:
        out.line("\n", Styled(INEXACT, Tone.WARNING))
    show_attributes(out, found.attributes)
    if found.primary:
        out.line()
        show(out, found.primary)


def _show_place(out: Output, found: Explained) -> None:
    name, verb = found.resource, "would go to" if found.supposed else "belongs on"
    where = f"{verb} {found.node}" if found.node else "has no node"
    out.line(Styled(f"{name} {where}: ", Tone.STRONG), sentence(found.reason))
    if others := [each for each in found.unit if each != name]:
        out.line(f"It is kept together with {listed(others)}, and shares their rules.")
    out.line(f"{counted(found.evaluated, 'node')} evaluated, {found.feasible} feasible.\n")
