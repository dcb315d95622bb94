"""`hactl scale`."""

import click

from hacore.cluster.state import State
from hacore.records.requests import Scale
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.failure import unknown
from hactl.client.group_goals import changing_members, leaving_members, scaled
from hactl.commands.change import Outcome, changing, waits


@command(output=Outcome)
@click.argument("group")
@click.argument("count", type=click.IntRange(0, 1_000_000))
@waits
async def scale(call: Call, group: str, count: int, timeout: float | None, no_wait: bool) -> Outcome:
    """Set how many instances a group has now, within its `min` and `max`. Autoscaling goes on from there.

    An instance that cannot start is rolled back whole. Unhealthy instances are removed first, then the highest.
    """
    async with changing(call, timeout, no_wait) as change:
        if group not in change.state.config.groups:
            raise unknown("group", group, change.state.config.groups)
        await change.ask(Scale(group, count))
        change.disturbs(leaving_members(change.state, group), "stops")
        concerned: dict[str, None] = {}

        def watched(state: State) -> list[str]:
            concerned.update(dict.fromkeys(changing_members(state, group)))
            return [name for name in concerned if name in state.resources]

        return await change.wait(lambda state: scaled(state, group, count), watched)
