"""These goals say whether a change of a group has taken effect, or has failed. Each is a pure function of the state."""

from hacore.cluster.state import State
from hacore.cluster.tombstones import forgotten_instances, is_forgotten
from hacore.records.groups import Instance, Phase
from hacore.records.orders import Status
from hactl.client.goals import Progress


def scaled(state: State, group: str, count: int) -> Progress:
    record = state.groups.get(group)
    if record is None or group not in state.config.groups:
        return Progress(failures=[f"The group {group} has left the config."])
    if record.count != count and not record.rolled_back:
        return Progress(failures=[f"{group} is now to have {record.count} instances, by a later command or config."])
    failures = [f"{group}: {record.rolled_back}"] if record.rolled_back else []
    if record.settled:
        return Progress(failures=failures)
    if not _is_blocked(state, group):
        return _under_way(state, group)
    if _instances(state, group, Phase.LEAVING) or len(_instances(state, group, *Phase)) != record.count:
        return Progress(failures=[*failures, f"{group}: {record.obstacle}"])
    return Progress(failures=failures, warnings=[f"{group}: {record.obstacle}."])


def reconfigured(state: State, group: str, revision: int) -> Progress:
    """Call this once the manager has taken the revision up. A roll-back under an earlier revision is no failure."""
    record = state.groups.get(group)
    if group not in state.config.groups:
        return Progress() if state.directive.disarmed or _has_wound_down(state, group) else _under_way(state, group)
    if record is None:
        return _under_way(state, group)
    failures = [f"{group}: {record.rolled_back}"] if record.rolled_back and record.rolled_back_under >= revision else []
    if record.settled:
        return Progress(failures=failures)
    if until := _paused_until(state, group):
        return Progress(failures=failures, warnings=[f"The change of {group} goes on once {until}."])
    if _is_blocked(state, group):
        return Progress(failures=[*failures, f"{group}: {record.obstacle}"])
    return _under_way(state, group)


def changing_members(state: State, group: str) -> list[str]:
    """Returns the members of the instances that are new, leaving or rolling."""
    changing = _instances(state, group, Phase.NEW, Phase.ROLLING, Phase.LEAVING)
    return [member.name for each in changing.values() for member in each.members]


def leaving_members(state: State, group: str) -> list[str]:
    return [member.name for each in _instances(state, group, Phase.LEAVING).values() for member in each.members]


def _under_way(state: State, group: str) -> Progress:
    return Progress(busy=changing_members(state, group), awaited=[f"{group} to settle"])


def _paused_until(state: State, group: str) -> str:
    if state.directive.disarmed:
        return "the cluster is armed"
    if not _instances(state, group, Phase.NEW, Phase.ROLLING):
        return ""
    if state.manager_state.stopped:
        return "the cluster is started"
    return "every node has reported, or is confirmed off" if state.manager_state.awaited else ""


def _is_blocked(state: State, group: str) -> bool:
    """Returns whether the group has an obstacle, and has done all that it can in spite of that."""
    record = state.groups[group]
    coming = _instances(state, group, Phase.NEW) or (not record.halted and _instances(state, group, Phase.ROLLING))
    leaving = _instances(state, group, Phase.LEAVING)
    return bool(record.obstacle) and not coming and leaving.keys() <= _stuck_instances(state)


def _has_wound_down(state: State, group: str) -> bool:
    """Returns whether only stuck instances are left. A member that will not stop is reported like any resource."""
    return _instances(state, group, *Phase).keys() <= _stuck_instances(state)


def _stuck_instances(state: State) -> set[str]:
    return {
        name.rpartition("/")[0]
        for name, reports in state.reports.items()
        if any(each.status is Status.STOP_FAILED for each in reports.values()) and not is_forgotten(state, name)
    }


def _instances(state: State, group: str, *phases: Phase) -> dict[str, Instance]:
    ours = [key for key, each in state.instances.items() if each.phase in phases and key.partition("/")[0] == group]
    forgotten = forgotten_instances(state) if ours and Phase.LEAVING in phases else ()
    return {key: state.instances[key] for key in sorted(ours) if key not in forgotten}
