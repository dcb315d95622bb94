"""`hactl start`, `stop`, `ignore`, `clear` and `move`."""

from collections.abc import Callable

import click

from hacore.config.model import Wanted
from hacore.records.requests import Clear, Move, SetState
from hacore.store.limits import in_parts
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.client import goals
from hactl.commands.change import Change, Outcome, changing, waits
from hactl.commands.names import node_named, resource_named, resources_named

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
async def ignore(call: Call, resources: tuple[str, ...], timeout: float | None, no_wait: bool) -> Outcome:
    """Leave resources as they are: not stopped, not recovered, and left out of every rule.

    `hactl start` or `hactl stop` manages them again, after probing for them on every node.
    """
    return await _wish(call, resources, Wanted.IGNORED, timeout, no_wait)


async def _wish(call: Call, given: tuple[str, ...], wanted: Wanted, timeout: float | None, no_wait: bool) -> Outcome:
    async with changing(call, timeout, no_wait) as change:
        names = resources_named(change.state, given)
        moved = await _ask_in_parts(change, names, lambda part: SetState(part, wanted))
        return await change.wait(lambda state: goals.reach(state, names, wanted), names + moved)


async def _ask_in_parts(
    change: Change, names: tuple[str, ...], request: Callable[[tuple[str, ...]], SetState | Clear]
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
        request = Move(resource_named(change.state, resource), node_named(change.state, node), offline)
        names = tuple(dict.fromkeys((resource, *(await change.ask(request)).resources)))
        return await change.wait(lambda state: goals.moved(state, names, resource, node), names)
