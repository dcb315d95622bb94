"""Puts the manager's dry run and the solver's plan together as the list of actions that `hactl plan` shows."""

from collections.abc import Collection, Iterator, Mapping
from enum import StrEnum

from msgspec import Struct

from hacore.cluster.state import State
from hacore.config.model import Config, Wanted
from hacore.config.replicas import configured_name
from hacrm.decide.draft import Copy, Draft
from hacrm.decide.planning.dry_run import DryRun, dry_run, due_stops
from hacrm.decide.resource.copies import FOUND
from hacrm.placement.model import Mobility, Plan
from hacrm.placement.whatif import outcome, with_drained, with_lost

REDEFINED = "its definition changes"
ON_ITS_WAY = "it is on its way, or waits for a move that is"


class Verb(StrEnum):
    START = "start"
    STOP = "stop"
    MOVE = "move"  # The resource stops, and starts on the other node.
    MIGRATE = "migrate"  # The guest moves without a stop.
    RESTART = "restart"
    ADOPT = "adopt"  # The cluster takes over a copy that already runs.


class PlannedAction(Struct, rename={"origin": "from"}):
    action: Verb
    resource: str
    node: str  # The resource goes to this node or, for a stop, was on it.
    origin: str | None
    reason: str
    rule: str | None = None


class Forecast(Struct):
    placement: dict[str, str | None]
    actions: list[PlannedAction]  # They can be done in this order.
    reasons: dict[str, str]  # This says why a resource that should run has no node, or stays where it should not.
    exact: bool  # This is false if the search ran out of steps.
    warnings: list[str] = []  # These say what the plan supposes, such as that `apply` commits the local files.


def forecast_of(state: State, config: Config, lost: Collection[str], drained: Collection[str]) -> Forecast:
    """Returns what would happen under `config` if these nodes were lost or drained. It uses `state` up."""
    draft = Draft(state, state.manager_state.time)
    running = {name: _node_of(draft, name) for name in sorted(state.orders)}
    definitions = {name: state.orders[name][node].resource.run for name, node in running.items()}
    known = [*state.catalog.resources, *state.resources]
    several = {name: draft.copies(name) for name, orders in state.orders.items() if len(orders) > 1}

    run = dry_run(state, config)
    plan = outcome(with_drained(with_lost(run.problem, lost), drained))
    resources = state.catalog.resources
    left_running = {
        name: node for name, node in run.left_running.items() if node not in lost and name not in state.catalog.replicas
    }
    placement = {**dict.fromkeys([*known, *resources, *running]), **left_running, **plan.placement}

    managed = {name: node for name, node in running.items() if node not in lost and name not in run.left_running}
    ignored = {each.name for each in run.problem.workloads if each.mobility is Mobility.LINGERING}
    redefined = {name for name, old in definitions.items() if name in resources and resources[name].run != old}
    actions = [
        PlannedAction(Verb.ADOPT, name, node, None, "it already runs there")
        for name, node in sorted(run.adopted.items())
        if node not in lost
    ]
    managed |= {each.resource: each.node for each in actions}
    actions += _stops(state, run, plan, managed)
    staying = {name: node for name, node in managed.items() if plan.placement.get(name)}
    migratable = {each.name for each in run.problem.workloads if each.live} - redefined
    actions += (each for each in _moves(plan, staying, migratable) if each.resource not in ignored)
    actions += list(_restarts(state, run, actions, staying, redefined))
    actions[:0] = (each for each in _second_copies(several, run.adopted) if each.node not in lost)
    if plan.spare:  # A replica stops only after what runs beside it has left.
        actions.sort(key=lambda each: each.resource in plan.spare and each.resource in state.catalog.followers)
    unworried = {*plan.spare, *_back_with_an_anchor(state, actions)}
    reasons = {name: why for name, why in {**run.blocked, **plan.reasons}.items() if name not in unworried}
    return Forecast({name: placement[name] for name in sorted(placement)}, actions, reasons, plan.exact)


def _second_copies(copies: Mapping[str, list[Copy]], adopted: Mapping[str, str]) -> Iterator[PlannedAction]:
    for name in sorted(copies.keys() & adopted.keys()):
        for copy in copies[name]:
            if copy.node != adopted[name] and copy.status in FOUND:
                why = f"it is a second copy, and the one on {adopted[name]} is kept"
                yield PlannedAction(Verb.STOP, name, copy.node, None, why)


def _back_with_an_anchor(state: State, actions: list[PlannedAction]) -> Iterator[str]:
    """Yields what restarts because something that it runs beside does. The solver takes that to be down for good."""
    catalog, restarts = state.catalog, {each.resource: each.node for each in actions if each.action is Verb.RESTART}
    for name, node in restarts.items():
        anchors = catalog.resources[name].beside if name in catalog.resources else ()
        if any(catalog.on_node(anchor, node) in restarts for anchor in anchors):
            yield name


def _node_of(draft: Draft, name: str) -> str:
    """Returns the node that `hactl status` shows for a resource that has an order."""
    if len(orders := draft.state.orders[name]) == 1:
        return next(iter(orders))
    shown = draft.record(name).status.node
    return shown if shown is not None and shown in orders else min(orders)


def _stops(state: State, run: DryRun, plan: Plan, running: Mapping[str, str]) -> Iterator[PlannedAction]:
    draft = Draft(state, state.manager_state.time)
    for name, node in running.items():
        if plan.placement.get(name):
            continue
        if draft.resource(name) is None and configured_name(name) in state.config.resources:
            why = REDEFINED
        elif draft.resource(name) is None:
            why = "it has left the config"
        elif draft.wanted(name) is Wanted.STOPPED:
            why = "it is meant to be stopped"
        else:
            why = plan.reasons.get(name) or run.stopped.get(name) or draft.record(name).status.reason
        yield PlannedAction(Verb.STOP, name, node, None, why)


def _moves(plan: Plan, running: Mapping[str, str], migratable: Collection[str]) -> Iterator[PlannedAction]:
    node_of = dict(running)

    def arrival(name: str, node: str, why: str, rule: str | None = None) -> PlannedAction:
        origin, node_of[name] = node_of.get(name), node
        verb = Verb.START if origin is None else Verb.MIGRATE if name in migratable else Verb.MOVE
        return PlannedAction(verb, name, node, origin, why, rule)

    for step in plan.steps:
        for name in step.resources:
            if step.node and node_of.get(name) != step.node:
                yield arrival(name, step.node, step.why, step.rule)
            elif not step.node and name in node_of:
                yield PlannedAction(Verb.STOP, name, node_of.pop(name), None, step.why, step.rule)
    for name, target in plan.placement.items():
        if target and node_of.get(name) != target:
            yield arrival(name, target, ON_ITS_WAY)


def _restarts(
    state: State, run: DryRun, actions: list[PlannedAction], running: Mapping[str, str], redefined: Collection[str]
) -> Iterator[PlannedAction]:
    """Yields the resources that stop and start again on their node, such as those that require one that moves."""
    moved = {each.resource for each in actions if each.action is not Verb.ADOPT}
    interrupted = [each.resource for each in actions if each.action in (Verb.START, Verb.STOP, Verb.MOVE)]
    for name, why in sorted({**run.stopped, **due_stops(state, interrupted)}.items()):
        if name in running and name not in moved:
            why = REDEFINED if name in redefined else why or "what is left of it is cleaned up"
            yield PlannedAction(Verb.RESTART, name, running[name], None, why)
