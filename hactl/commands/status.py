"""`hactl status`."""

import asyncio
from typing import NoReturn

import click

from hacore.cluster.state import State
from hacore.cluster.status import ClusterStatus, status_of
from hacore.host.seams import Host
from hacore.local import last_known
from hacore.records import keys
from hacore.store.base import StoreError
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.errors import unreachable
from hactl.cli.failure import Exit, Failure
from hactl.client import liveness
from hactl.client.reading import RETRY_FOR, following, read_state
from hactl.client.vouching import obstacle
from hactl.commands import status_view
from hactl.commands.edits import unapplied
from hactl.commands.words import moment

FRAME = 0.2  # This is the shortest time between two frames.


@command(output=ClusterStatus)
@click.option("-w", "--watch", is_flag=True, help="Go on showing it as it changes, until Ctrl-C.")
async def status(call: Call, watch: bool) -> ClusterStatus:
    """Show the nodes and the resources, and why they are as they are.

    While the store is away, it shows what this host's manager last knew, and exits with status 3.
    """
    host = await call.host()
    try:
        if watch:
            await _watch(call, host)
        state = await read_state(host)
    except StoreError as error:
        if (known := last_known.read(host)) is None:
            raise
        stale = stale_status(host, known, error)
        status_view.show(call.out, stale)
        raise Failure(unreachable(error), Exit.UNREACHABLE, document=stale) from error
    current = _current(host, state, silent=await liveness.manager_is_silent(host, state))
    status_view.show(call.out, current)
    return current


def _current(host: Host, state: State, *, silent: bool) -> ClusterStatus:
    current = status_of(state, name=host.config.cluster, silent=silent, now=host.clock.wall())
    if edits := unapplied(host, state.head):
        current.warnings.append(" ".join(edits))
    return current


def stale_status(host: Host, state: State, error: StoreError) -> ClusterStatus:
    stale = status_of(state, name=host.config.cluster, silent=False, now=host.clock.wall())
    stale.stale = True
    stale.warnings.insert(0, f"This is what {host.config.name} last knew, and may be out of date. {unreachable(error)}")
    if why := obstacle(host):
        stale.warnings.insert(1, f"There is no store. Cause: {why.rstrip('.')}.")
    return stale


async def _watch(call: Call, host: Host) -> NoReturn:
    """Shows the status as it changes. Once it has begun, it outlasts an outage of the store."""
    async with following(host) as view:
        state, shown, outage = view.state, None, None
        beat, heard = state.revisions.get(keys.LEADER), host.clock.now()
        if await liveness.manager_is_silent(host, state):
            heard -= liveness.silence_limit(state)
        with call.out.screen():
            while True:
                if outage or beat != state.revisions.get(keys.LEADER):
                    beat, heard = state.revisions.get(keys.LEADER), host.clock.now()
                silent = host.clock.now() - heard >= liveness.silence_limit(state)
                current = stale_status(host, state, outage) if outage else _current(host, state, silent=silent)
                status_view.draw(
                    call.out, current, moment(host.clock.wall(), local=call.real), changed=current != shown
                )
                shown = current
                await asyncio.sleep(FRAME)
                try:
                    await view.advance(max_outage=RETRY_FOR)
                    outage = None
                except StoreError as error:
                    outage = outage or error
