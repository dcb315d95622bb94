"""`hactl disarm`, `arm`, `cluster stop` and `cluster start`."""

import click

from hacore.cluster.state import State
from hacore.cluster.status import resource_status
from hacore.config.model import Wanted
from hacore.records.cluster import Disarm
from hacore.records.requests import SetArmed, SetStopped
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.failure import Failure
from hactl.client import goals
from hactl.commands.change import Outcome, Result, changing, waits
from hactl.wording import listed


@command(output=Outcome)
@click.option(
    "--mode",
    type=click.Choice([mode.value for mode in Disarm]),
    default=Disarm.FREEZE.value,
    show_default=True,
    help="freeze holds the resources as they are. ignore hands them to you, to start and stop by hand.",
)
@waits
async def disarm(call: Call, mode: str, timeout: float | None, no_wait: bool) -> Outcome:
    """Release every watchdog, so that the network or etcd can be worked on without a host being reset.

    Moves and recoveries that are under way finish first. After that nothing is recovered until `hactl arm`.
    """
    async with changing(call, timeout, no_wait) as change:
        await change.ask(SetArmed(Disarm(mode)))
        return await change.wait(goals.disarmed, done="Disarmed. Nothing is recovered until `hactl arm`.")


@command(output=Outcome)
@click.option("--force", is_flag=True, help="Go on although that stops what runs on a node with no working watchdog.")
@waits
async def arm(call: Call, force: bool, timeout: float | None, no_wait: bool) -> Outcome:
    """Arm every watchdog, probe the resources on every node, and manage them again."""
    async with changing(call, timeout, no_wait) as change:
        if not force and (refusal := _why_not_arm(change.state)):
            raise Failure(refusal, document=change.outcome(Result.REFUSED, (), refusal))
        await change.ask(SetArmed(None))
        return await change.wait(goals.armed, done="Armed.")


@command(output=Outcome)
@waits
async def stop(call: Call, timeout: float | None, no_wait: bool) -> Outcome:
    """Stop every resource, in dependency order and with no moves. It holds across power cycles."""
    async with changing(call, timeout, no_wait) as change:
        await change.ask(SetStopped(True))
        names = _managed(change.state)
        change.disturbs(names, "stops")
        return await change.wait(lambda state: goals.stopped(state, names), names)


@command(output=Outcome)
@waits
async def start(call: Call, timeout: float | None, no_wait: bool) -> Outcome:
    """Start the resources again, after `hactl cluster stop`."""
    async with changing(call, timeout, no_wait) as change:
        await change.ask(SetStopped(False))
        names = _managed(change.state)
        return await change.wait(lambda state: goals.settle_all(state, names), names)


def _why_not_arm(state: State) -> str:
    # The import is local because it loads the manager's code, which the other commands here do not need.
    from hactl.commands.placement.arming import stopped_for_want_of_a_watchdog

    lines = [
        f"Arming would stop {listed(names)} on {node}: {state.enrolments[node].watchdog_problem}"
        for node, names in sorted(stopped_for_want_of_a_watchdog(state).items())
    ]
    fix = (
        "Nothing was changed. Mend the watchdog first: `journalctl -u halrm-watchdog` there says more, and another "
        "program, such as sbd, may hold the device. Or go on with `hactl arm --force`."
    )
    return "\n".join([*lines, fix]) if lines else ""


def _managed(state: State) -> list[str]:
    return [name for name in sorted(state.resources) if resource_status(state, name).wanted is not Wanted.IGNORED]
