"""`hactl reinit`."""

import click

from hacore.config.replicas import configured_name, is_postgres, node_of_replica
from hacore.records.requests import Reinit
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.failure import Failure
from hactl.client import goals
from hactl.commands.change import Outcome, changing, waits
from hactl.commands.names import resources_named


@command(output=Outcome)
@click.argument("replicas", metavar="NAME@NODE...", nargs=-1, required=True)
@waits
async def reinit(call: Call, replicas: tuple[str, ...], timeout: float | None, no_wait: bool) -> Outcome:
    """Replace the data of PostgreSQL replicas with a clone of the primary's.

    Each replica is stopped, and its data directory is renamed to end in `.old-` and the time. Nothing is deleted. The
    command ends once the replicas stream.
    """
    async with changing(call, timeout, no_wait) as change:
        for name in replicas:
            if not is_postgres(change.state.catalog.resources.get(resources_named(change.state, [name])[0])):
                raise Failure(f"{name} is not PostgreSQL, and only that can be cloned anew.")
            if node_of_replica(name) is None:
                raise Failure(f"Name each replica, as in `hactl reinit {configured_name(name)}@NODE`.")
        names = tuple(dict.fromkeys(replicas))
        before = goals.running_orders(change.state, names)
        await change.ask(Reinit(names))
        return await change.wait(lambda state: goals.cloned(state, before), names)
