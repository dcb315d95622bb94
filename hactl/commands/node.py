"""`hactl node maintenance`, `fence` and `confirm-off`."""

import click

from hacore.cluster.formats import behind
from hacore.cluster.status import node_names
from hacore.config.mistakes import listed
from hacore.config.replicas import replica_name
from hacore.config.vocabulary import FENCING_LEVELS
from hacore.records import keys
from hacore.records.requests import ConfirmOff, Fence, Maintenance
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.failure import Failure
from hactl.client import goals
from hactl.client.maintenance_goals import Drained, Returned
from hactl.client.vouching import NotTaken, vouch
from hactl.commands.change import Change, Outcome, Result, changing, waits
from hactl.commands.names import node_named


@command(output=Outcome)
@click.argument("node")
@click.argument("switch", metavar="on|off", type=click.Choice(["on", "off"]))
@click.option("--force", is_flag=True, help="Go on although something has no place to go. That keeps running there.")
@waits
async def maintenance(call: Call, node: str, switch: str, force: bool, timeout: float | None, no_wait: bool) -> Outcome:
    """Move every resource off a node and keep it empty, also across reboots; or end that, and bring them back.

    The node's replicas do not move. They stop once what runs beside them has left, and start again afterwards.
    """
    async with changing(call, timeout, no_wait) as change:
        names = (await change.ask(Maintenance(node_named(change.state, node), switch == "on", force))).resources
        if switch == "off":
            replicas = (replica_name(name, node) for name in change.state.catalog.replicas)
            names = tuple(dict.fromkeys((*replicas, *names)))
            return await change.wait(Returned(change.clock, node, names), names)
        change.disturbs(names, "moves")
        return await change.wait(Drained(change.clock, node, names, force=force), names)


@command(output=Outcome)
@click.argument("node")
@click.option("--level", type=click.IntRange(1, 99), metavar="N", help="Try only the devices of this level.")
@waits
async def fence(call: Call, node: str, level: int | None, timeout: float | None, no_wait: bool) -> Outcome:
    """Cut a node's power with its fence device, at once. Its resources then start elsewhere."""
    async with changing(call, timeout, no_wait) as change:
        epoch = _epoch(change, node)
        if level is not None and (old := behind(change.state, FENCING_LEVELS)):
            fix = "Upgrade hacrm there and restart both daemons, or leave the option out."
            raise Failure(f"{node} was not fenced, because {listed(old)} would ignore --level. {fix}")
        await change.ask(Fence(node, epoch, level))
        return await change.wait(lambda state: goals.fenced(state, node, epoch))


@command(output=Outcome)
@click.argument("node")
@waits
async def confirm_off(call: Call, node: str, timeout: float | None, no_wait: bool) -> Outcome:
    """Vouch that a silent node is powered off, so that its resources may start elsewhere.

    Look first. If the node is in fact running, its resources will run twice. On one of two hosts with no witness, this
    works without the store.
    """
    try:
        alone = await vouch(await call.host(), node)
    except NotTaken as error:
        raise Failure(f"Nothing was changed, because {error}.") from error
    async with changing(call, timeout, no_wait) as change:
        if alone and node not in (*node_names(change.state), *change.state.manager_state.awaited):
            change.say(f"{node} is confirmed off, and this host holds the store alone")
            return change.outcome(Result.DONE, ())
        epoch = _epoch(change, node)
        await change.ask(ConfirmOff(node, change.state.revisions.get(keys.LOCKS + node, 0)))
        return await change.wait(lambda state: goals.epoch_ended(state, node, epoch))


def _epoch(change: Change, node: str) -> str:
    lock = change.state.locks.get(node_named(change.state, node))
    return lock.epoch if lock else ""
