"""`hactl scale`."""

import click

from hacore.records.groups import Instance, Phase
from hacore.records.orders import Status
from hacore.records.requests import Scale
from hacore.state import State
from hacore.tombstones import forgotten_instances
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.failure import unknown
from hactl.commands.change import Outcome, changing, waits
from hactl.commands.goals import Verdict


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
        concerned: dict[str, None] = {}

        def watched(state: State) -> list[str]:
            concerned.update(dict.fromkeys(_coming_or_going(state, group)))
            return [name for name in concerned if name in state.resources]

        return await change.wait(lambda state: scaled(state, group, count), watched)


def scaled(state: State, group: str, count: int) -> Verdict:
    record = state.groups.get(group)
    if record is None or group not in state.config.groups:
        return Verdict(failures=[f"The group {group} has left the config."])
    if record.count != count and not record.rolled_back:
        return Verdict(failures=[f"{group} is now to have {record.count} instances, by a later command or config."])
    failures = [f"{group}: {record.rolled_back}"] if record.rolled_back else []
    if record.settled:
        return Verdict(failures=failures)
    changing = _coming_or_going(state, group)
    leaving = _instances(state, group, Phase.LEAVING)
    if not record.obstacle or _instances(state, group, Phase.NEW) or not all(_is_stuck(state, i) for i in leaving):
        return Verdict(busy=changing, awaited=[] if changing else [f"{group} to settle"])
    if changing or len(_instances(state, group, *Phase)) != record.count:
        return Verdict(failures=[*failures, f"{group}: {record.obstacle}"])
    return Verdict(failures=failures, warnings=[f"{group}: {record.obstacle}."])


def _is_stuck(state: State, instance: Instance) -> bool:
    reports = (each for member in instance.members for each in state.reports.get(member.name, {}).values())
    return any(each.status is Status.STOP_FAILED for each in reports)


def _instances(state: State, group: str, *phases: Phase) -> list[Instance]:
    counted = sorted(state.instances.keys() - forgotten_instances(state))
    ours = (state.instances[key] for key in counted if key.partition("/")[0] == group)
    return [each for each in ours if each.phase in phases]


def _coming_or_going(state: State, group: str) -> list[str]:
    return [member.name for each in _instances(state, group, Phase.NEW, Phase.LEAVING) for member in each.members]
