"""`hactl node maintenance`, `fence` and `confirm-off`."""

import click

from hacore.records import keys
from hacore.records.requests import ConfirmOff, Fence, Maintenance
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.client import goals
from hactl.commands.change import Change, Outcome, changing, waits
from hactl.commands.names import node_named


@command(output=Outcome)
@click.argument("node")
@click.argument("switch", metavar="on|off", type=click.Choice(["on", "off"]))
@click.option("--force", is_flag=True, help="Go on although something has no place to go. That keeps running there.")
@waits
async def maintenance(call: Call, node: str, switch: str, force: bool, timeout: float | None, no_wait: bool) -> Outcome:
    """Move every resource off a node and keep it empty, also across reboots; or end that, and bring them back."""
    async with changing(call, timeout, no_wait) as change:
        names = (await change.ask(Maintenance(node_named(change.state, node), switch == "on", force))).resources
        if switch == "off":
            return await change.wait(lambda state: goals.settle_all(state, names), names)
        return await change.wait(lambda state: goals.drained(state, names, node, force=force), names)


@command(output=Outcome)
@click.argument("node")
@waits
async def fence(call: Call, node: str, timeout: float | None, no_wait: bool) -> Outcome:
    """Cut a node's power with its fence device, at once. Its resources then start elsewhere."""
    async with changing(call, timeout, no_wait) as change:
        epoch = _epoch(change, node)
        await change.ask(Fence(node, epoch))
        return await change.wait(lambda state: goals.fenced(state, node, epoch))


@command(output=Outcome)
@click.argument("node")
@waits
async def confirm_off(call: Call, node: str, timeout: float | None, no_wait: bool) -> Outcome:
    """Vouch that a silent node is powered off, so that its resources may start elsewhere.

    Look first. If the node is in fact running, its resources will run twice.
    """
    async with changing(call, timeout, no_wait) as change:
        epoch = _epoch(change, node)
        await change.ask(ConfirmOff(node, change.state.revisions.get(keys.LOCKS + node, 0)))
        return await change.wait(lambda state: goals.epoch_ended(state, node, epoch))


def _epoch(change: Change, node: str) -> str:
    lock = change.state.locks.get(node_named(change.state, node))
    return lock.epoch if lock else ""
