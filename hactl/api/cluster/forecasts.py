"""What an action would do. The manager's own code judges it, on a state that is then thrown away."""

from hacore.cluster.state import State
from hacore.config.model import Wanted
from hacore.records.requests import Clear, Command, Maintenance, Move, Promote, Restart, Scale, SetState
from hacrm.decide.planning.dry_run import suppose_request
from hactl.api.contract import arguments as args
from hactl.cli.failure import Failure
from hactl.commands.names import movable_named, node_named, resources_named, role_named
from hactl.commands.placement.forecast import ON_ITS_WAY, Forecast, forecast_of
from hactl.commands.resources import to_restart
from hactl.commands.words import sentence


def forecast_after(state: State, command: str, arguments: args.ChangeArguments) -> Forecast:
    """Uses the state up. Raises Failure if the manager would refuse the action."""
    answer = suppose_request(state, _request(state, command, arguments))
    if not answer.accepted:
        raise Failure(sentence(answer.text))
    forecast = forecast_of(state, state.config, (), ())
    asked = {each.resource for each in forecast.actions if each.reason == ON_ITS_WAY} & set(answer.resources)
    for action in forecast.actions:
        if action.resource in asked:
            action.reason = "it is moved by hand"
    forecast.actions.sort(key=lambda each: each.resource not in asked)  # The solver's steps follow from that move.
    return forecast


def _request(state: State, command: str, arguments: args.ChangeArguments) -> Command:
    match command, arguments:
        case "start" | "stop", args.ForResources(resources=names):
            return SetState(resources_named(state, names), Wanted.STARTED if command == "start" else Wanted.STOPPED)
        case "restart", args.ForResources(resources=names):
            return Restart(to_restart(state, names))
        case "clear", args.ForResources(resources=names):
            return Clear(resources_named(state, names))
        case _, args.Moving(resource=name, node=node, offline=offline):
            return Move(movable_named(state, name, node), node_named(state, node), offline)
        case _, args.Promoting(resource=name, node=node, accept_loss=accept_loss):
            return Promote(role_named(state, name), node_named(state, node), accept_loss)
        case _, args.Scaling(group=group, count=count):
            return Scale(group, count)
        case _, args.Maintaining(node=node, switch=switch, force=force):
            return Maintenance(node_named(state, node), switch == "on", force)
    raise AssertionError(command)
