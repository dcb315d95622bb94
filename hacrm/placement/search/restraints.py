"""What keeps running resources still although a move would be allowed, so that a fault does not spread to them."""

from collections.abc import Iterable, Mapping, Sequence

from hacrm.placement.model import UP, Mobility, Workload


def under_ignored(workloads: Mapping[str, Workload], lingering: Iterable[Workload]) -> dict[str, str]:
    """Maps what running, ignored resources require, directly or not, to one of those."""
    found: dict[str, str] = {}
    for ignored in lingering:
        for name in (queue := list(ignored.requires)):
            if name not in found and name in workloads:
                found[name] = ignored.name
                queue += workloads[name].requires
    return found


def tied_down(workloads: Mapping[str, Workload], holders: Iterable[Workload]) -> dict[str, Workload]:
    """Maps what is down, and last ran beside one of the `holders` that requires it, to that one."""
    return {
        name: holder
        for holder in holders
        for name in under_ignored(workloads, (holder,))
        if workloads[name].mobility not in UP and workloads[name].last == holder.node
    }


def outranked(members: Sequence[Workload]) -> set[str]:
    """Returns the members whose troubles must not move their unit, since a running member has a higher priority."""
    return ranked_below(members, max((each.priority for each in members if each.mobility in UP), default=None))


def ranked_below(members: Sequence[Workload], top: int | None) -> set[str]:
    """A member counts as much as those that require it, since they cannot work without it."""
    minor = {each.name: each for each in members if top is not None and each.priority < top}
    for member in (queue := [each for each in members if each.name not in minor]):
        queue += [minor.pop(name) for name in member.requires if name in minor]
    return set(minor)


def is_retried(workload: Workload) -> bool:
    return workload.mobility is Mobility.NONE and bool(workload.avoid)
