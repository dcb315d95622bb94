"""`hactl start`, `stop`, `restart`, `ignore`, `clear`, `move` and `promote`."""

from collections.abc import Callable

import click

from hacore.cluster.state import State
from hacore.cluster.status import resource_status
from hacore.config.model import Wanted
from hacore.records.requests import Clear, Move, Promote, Restart, SetState
from hacore.records.resources import ResourceState
from hacore.store.limits import in_parts
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.client import goals
from hactl.commands.change import Change, Outcome, changing, waits
from hactl.commands.names import movable_named, node_named, resources_named, role_named

REQUEST_BYTES = 400_000

some_resources = click.argument("resources", metavar="RESOURCE...", nargs=-1, required=True)


@command(output=Outcome)
@some_resources
@waits
async def start(call: Call, resources: tuple[str, ...], timeout: float | None, no_wait: bool) -> Outcome:
    """Start resources, or manage ignored ones again.

    This is a wish: it outranks `state` in the config, until that agrees with it or is next changed. The name of a
    group, or GROUP/INDEX, stands for all its members.
    """
    return await _wish(call, resources, Wanted.STARTED, timeout, no_wait)


@command(output=Outcome)
@some_resources
@waits
async def stop(call: Call, resources: tuple[str, ...], timeout: float | None, no_wait: bool) -> Outcome:
    """Stop resources, and keep them stopped until `hactl start`. What requires them stops first.

    This is a wish: it outranks `state` in the config, until that agrees with it or is next changed. The name of a
    group, or GROUP/INDEX, stands for all its members.
    """
    return await _wish(call, resources, Wanted.STOPPED, timeout, no_wait)


@command(output=Outcome)
@some_resources
@waits
async def restart(call: Call, resources: tuple[str, ...], timeout: float | None, no_wait: bool) -> Outcome:
    """Stop resources, and start them again on the same node. What requires them stops first, and starts again.

    The manager carries it out, so it goes on if this command is interrupted. It does not count as a failure. The name
    of a group, or GROUP/INDEX, stands for all its members, which restart at the same time.
    """
    async with changing(call, timeout, no_wait) as change:
        named = to_restart(change.state, resources)
        before = goals.running_orders(change.state, named)
        names = tuple(dict.fromkeys(named + await _ask_in_parts(change, named, Restart)))
        change.disturbs(names, "restarts")
        return await change.wait(lambda state: goals.restarted(state, names, before), names)


def to_restart(state: State, given: tuple[str, ...]) -> tuple[str, ...]:
    """Of a replicated resource, the replicas that run are restarted. The role stops and starts with its replica."""
    names: list[str] = []
    for name in given:
        parts, replicas = resources_named(state, [name]), state.catalog.replicas.get(name, ())
        running = [each for each in replicas if resource_status(state, each).state is ResourceState.STARTED]
        names += running or parts
    return tuple(dict.fromkeys(names))


@command(output=Outcome)
@some_resources
@waits
async def ignore(call: Call, resources: tuple[str, ...], timeout: float | None, no_wait: bool) -> Outcome:
    """Leave resources as they are: not stopped, not recovered, and left out of every rule.

    `hactl start` or `hactl stop` manages them again, after probing for them on every node.
    """
    return await _wish(call, resources, Wanted.IGNORED, timeout, no_wait)


async def _wish(call: Call, given: tuple[str, ...], wanted: Wanted, timeout: float | None, no_wait: bool) -> Outcome:
    async with changing(call, timeout, no_wait) as change:
        names = resources_named(change.state, given)
        moved = await _ask_in_parts(change, names, lambda part: SetState(part, wanted))
        if wanted is Wanted.STOPPED:
            change.disturbs(names, "stops", managed=names)
        return await change.wait(lambda state: goals.reach(state, names, wanted), names + moved)


async def _ask_in_parts(
    change: Change, names: tuple[str, ...], request: Callable[[tuple[str, ...]], SetState | Clear | Restart]
) -> tuple[str, ...]:
    """The members of a large group may not fit in one request. Returns what was set in motion."""
    answers = [await change.ask(request(tuple(part))) for part in list(in_parts(names, REQUEST_BYTES)) or [[]]]
    return tuple(name for answer in answers for name in answer.resources)


@command(output=Outcome)
@some_resources
@waits
async def clear(call: Call, resources: tuple[str, ...], timeout: float | None, no_wait: bool) -> Outcome:
    """Forget the failures of resources, so that one in error is tried again at once."""
    async with changing(call, timeout, no_wait) as change:
        names = resources_named(change.state, resources)
        moved = await _ask_in_parts(change, names, Clear)
        return await change.wait(lambda state: goals.settle(state, names), names + moved)


@command(output=Outcome)
@click.argument("resource")
@click.argument("node")
@click.option("--offline", is_flag=True, help="Stop it and start it, even if it could migrate live.")
@waits
async def move(call: Call, resource: str, node: str, offline: bool, timeout: float | None, no_wait: bool) -> Outcome:
    """Move a resource to a node, with everything that is strictly kept with it.

    It leaves no pin behind. It is refused if it would break a strict rule, or if failback would undo it.
    """
    async with changing(call, timeout, no_wait) as change:
        request = Move(movable_named(change.state, resource, node), node_named(change.state, node), offline)
        there = {name for name, orders in change.state.orders.items() if node in orders}
        names = tuple(dict.fromkeys((resource, *(await change.ask(request)).resources)))
        change.disturbs(set(names) - there, "moves")
        return await change.wait(lambda state: goals.moved(state, names, resource, node), names)


@command(output=Outcome)
@click.argument("resource")
@click.argument("node")
@click.option("--accept-loss", is_flag=True, help="Promote it although it may lack writes, which are then lost.")
@waits
async def promote(
    call: Call, resource: str, node: str, accept_loss: bool, timeout: float | None, no_wait: bool
) -> Outcome:
    """Make the replica on a node the primary.

    It is refused if that could lose data, unless you accept the loss. Even then it waits until the old primary is
    demoted, stopped or fenced.
    """
    async with changing(call, timeout, no_wait) as change:
        role = role_named(change.state, resource)
        there = {name for name, orders in change.state.orders.items() if node in orders}
        answer = await change.ask(Promote(role, node_named(change.state, node), accept_loss))
        names = tuple(dict.fromkeys((role, *answer.resources)))
        change.disturbs(set(names) - there, "moves")
        return await change.wait(lambda state: goals.promoted(state, names, role, node), names)
