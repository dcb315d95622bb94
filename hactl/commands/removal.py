"""`hactl node remove` and `hactl forget`."""

import click

from hacore.cluster.state import State
from hacore.cluster.status import node_names
from hacore.cluster.tombstones import tombstones_of
from hacore.cluster.two_hosts import hosts_of_two
from hacore.config.node import NodeConfig
from hacore.records.nodes import Removal
from hacore.records.requests import Forget, RemoveNode
from hacore.records.resources import ResourceState
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.failure import Failure
from hactl.client import goals
from hactl.client.goals import Progress
from hactl.commands import etcd_members
from hactl.commands.change import Change, Outcome, Result, changing, waits
from hactl.commands.names import node_named, resources_named
from hactl.commands.words import sentence


@command(output=Outcome)
@click.argument("node")
@click.option("--force", is_flag=True, help="Do not drain it, or wait for it. This never counts as a fence.")
@waits
async def remove(call: Call, node: str, force: bool, timeout: float | None, no_wait: bool) -> Outcome:
    """Drain a node and take it out of the cluster, with its etcd member unless that would cost the majority.

    A witness has only the member. The host stays out until it runs `hactl join` again.

    With --force, a tombstone keeps what the node ran from starting elsewhere until it is known to be stopped.
    """
    host = await call.host()
    async with changing(call, timeout, no_wait) as change:
        state = change.state
        if node not in (*node_names(state), *state.manager_state.awaited) and await etcd_members.is_member(host, node):
            change.say(await etcd_members.remove_member(host, node, change.warn, required=True))
            _tell_of_keys(change, host.config, node)
            return change.outcome(Result.DONE, ())
        if host.config.two_hosts is None and node in hosts_of_two(state) and await etcd_members.is_member(host, node):
            # Its manager would take the loss of its member for this host's silence, and fence this host.
            raise Failure(f"{node} still acts as one of two hosts. First run `hactl prepare-third` there.")
        names = (await change.ask(RemoveNode(node_named(state, node), force))).resources
        change.disturbs(names, "stops" if force else "moves")
        if force:
            _warn_of_tombstone(change, "node", node)
        elif no_wait:
            if await etcd_members.is_member(host, node):
                change.warn(f"Its etcd member stays. Once {node} is gone from `hactl status`, run this again.")
            _tell_of_keys(change, host.config, node)
            return change.outcome(Result.ACCEPTED, names)
        else:
            await change.wait(lambda state: _removed(state, node, names), names, f"{node} has left the cluster.")
        if done := await etcd_members.remove_member(host, node, change.warn, required=False):
            change.say(done, also=True)
        _tell_of_keys(change, host.config, node)
        return change.outcome(Result.DONE, names)


@command(output=Outcome)
@click.argument("resource")
@waits
async def forget(call: Call, resource: str, timeout: float | None, no_wait: bool) -> Outcome:
    """Force the removal of a resource that has left the config, or whose instance is leaving, but will not stop.

    A tombstone goes on trying to stop it. Until then nothing with its name, address, unit or domain starts.
    """
    async with changing(call, timeout, no_wait) as change:
        for name in resources_named(change.state, [resource]):
            await change.ask(Forget(name))
            _warn_of_tombstone(change, "resource", name)
        return change.outcome(Result.DONE, ())


def _tell_of_keys(change: Change, config: NodeConfig, node: str) -> None:
    if config.store.cert is not None:
        change.warn(
            f"{node} still has keys that make it root on every node. Unless its disk is wiped or stays in your hands, "
            "replace them: see `hactl cert rotate --help`."
        )


def _warn_of_tombstone(change: Change, kind: str, name: str) -> None:
    for each in tombstones_of(change.state):
        if (each.kind, each.name) == (kind, name) and (each.holds or name in change.state.manager_state.awaited):
            change.warn(sentence(f"the tombstone of {name} stays for now: {each.waits_for}"))


def _removed(state: State, node: str, names: tuple[str, ...]) -> Progress:
    record = state.nodes.get(node)
    if record is not None and record.removal is None:
        return Progress(failures=[f"A later command called off the removal of {node}."])
    progress = goals.settle_all(state, names)
    if record is None:
        return progress
    left = [name for name in names if node in state.orders.get(name, {})]
    if record.removal is Removal.DRAINING and progress.final and (stuck := [n for n in left if _is_stuck(state, n)]):
        choice = f"Use --force, or call the removal off with `hactl node maintenance {node} off`."
        return Progress(failures=[*(goals.describe(state, name) for name in stuck), f"{node} is not empty. {choice}"])
    progress.awaited.append(f"{node} to {'be empty' if left else 'release its lock'}")
    return progress


def _is_stuck(state: State, name: str) -> bool:
    record = state.resources.get(name)
    return record is not None and (record.status.state is ResourceState.ERROR or bool(record.placement.move_failure))
