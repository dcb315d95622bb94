"""`hactl demo`."""

import asyncio
import signal
from contextlib import suppress

import click

from hacore.store.sqlite import SqliteStore
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.failure import Exit, Failure
from hactl.demo.cluster import running_cluster
from hactl.demo.show import Demo, Show
from halrm import requirements


@command(output=Demo, simulated=False)
@click.option("--keep", is_flag=True, help="Stay up afterwards, until Ctrl-C, with the cluster's page.")
async def demo(call: Call, keep: bool) -> Demo:
    """Watch a failover in a three-node cluster on this machine.

    The nodes run the real daemons and serve a web page on 127.0.0.1. The demo pulls the plug on the one that serves
    it, and measures the outage. It needs no root and no etcd, and leaves nothing behind.
    """
    if keep and call.out.json:
        raise Failure("--keep is for people: it tells what to type next. Leave out --keep or --json.", Exit.USAGE)
    if problem := requirements.unmet():
        raise Failure(problem)
    task = asyncio.current_task()
    assert task is not None
    # SIGHUP means that the terminal was closed.
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, task.cancel)
    with running_cluster() as cluster:
        store = SqliteStore(str(cluster.folder / "store.db"), "demo")
        try:
            show = Show(call.out, cluster, store)
            result = await show.failover()
            if keep:
                from hactl.demo.api import serving_the_page

                with suppress(asyncio.CancelledError):  # This is how the demo normally ends.
                    async with serving_the_page(cluster) as page, show.narrating():
                        show.invite(result, page)
                        await asyncio.Event().wait()
        finally:
            await store.close()
    call.out.line(
        "Everything is stopped and removed.", "" if keep else " `hactl demo --keep` leaves it up to play with."
    )
    return result
