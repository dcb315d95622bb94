"""`hactl start`, `stop`, `ignore`, `clear` and `move`."""

import click

from hacore.config.model import Wanted
from hacore.records.requests import Clear, Move, SetState
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.commands import goals
from hactl.commands.change import Outcome, changing, waits
from hactl.commands.names import node_named, resource_named, resources_named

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
async def ignore(call: Call, resources: tuple[str, ...], timeout: float | None, no_wait: bool) -> Outcome:
    """Leave resources as they are: not stopped, not recovered, and left out of every rule.

    `hactl start` or `hactl stop` manages them again, after probing for them on every node.
    """
    return await _wish(call, resources, Wanted.IGNORED, timeout, no_wait)


async def _wish(call: Call, given: tuple[str, ...], wanted: Wanted, timeout: float | None, no_wait: bool) -> Outcome:
    async with changing(call, timeout, no_wait) as change:
        names = resources_named(change.state, given)
        answer = await change.ask(SetState(names, wanted))
        return await change.wait(lambda state: goals.reach(state, names, wanted), names + answer.resources)


@command(output=Outcome)
@some_resources
@waits
async def clear(call: Call, resources: tuple[str, ...], timeout: float | None, no_wait: bool) -> Outcome:
    """Forget the failures of resources, so that one in error is tried again at once."""
    async with changing(call, timeout, no_wait) as change:
        names = resources_named(change.state, resources)
        answer = await change.ask(Clear(names))
        return await change.wait(lambda state: goals.settle(state, names), names + answer.resources)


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
        request = Move(resource_named(change.state, resource), node_named(change.state, node), offline)
        names = tuple(dict.fromkeys((resource, *(await change.ask(request)).resources)))
        return await change.wait(lambda state: goals.moved(state, names, resource, node), names)
