"""What the manager makes of a resource, or of a group's instance, must fit in one record of the store."""

from collections import Counter
from itertools import pairwise

from hacore.config.mistakes import Findings, Path
from hacore.config.model import Config, Resource, Stack
from hacore.config.templates.rendering import render
from hacore.store.limits import MAX_DEFINITION, json_size, larger_than

_UIDS = 200  # Each member grows by up to this many bytes of uids when its instance is made.
_FIX = "keep large data in a file on the hosts, and give only its name here"


def check_sizes(config: Config, found: Findings) -> None:
    largest = {name: _largest_instance(config, name) for name in config.groups}
    stacked = _added_by_stacks(config, largest)
    for resource in larger_than(MAX_DEFINITION - max(stacked.values(), default=0), list(config.resources.values())):
        _check(("resources", resource.name), "the resource", json_size(resource), stacked[resource.name], found)
    for name, members in largest.items():
        # While an instance is removed, each member also names all that started before it.
        order = (len(members) - 1) * _names_size(members) // 2
        if not _check(("groups", name), "one instance", json_size(members) + order + _UIDS * len(members), 0, found):
            _check(("groups", name), "one member", max(map(json_size, members), default=0), stacked[name], found)


def _check(path: Path, what: str, size: int, stacked: int, found: Findings) -> bool:
    """Reports an error if the size is over the limit, and returns whether it is."""
    limit = f"and the store takes at most {MAX_DEFINITION:,}"
    if size > MAX_DEFINITION:
        fix = f"{_FIX}; or give the group fewer members" if path[0] == "groups" else _FIX
        found.error(path, f"{what} takes {size:,} bytes, {limit}", fix)
    elif size + stacked > MAX_DEFINITION:
        message = f"with the names of all below it in a stack, {what} takes {size + stacked:,} bytes, {limit}"
        found.error(path, message, "lower `max` of the group below it, or use shorter names")
    return size + stacked > MAX_DEFINITION


def _largest_instance(config: Config, name: str) -> tuple[Resource, ...]:
    """Renders an upper bound for the group's instances: the highest index, with the longest value of every pool."""
    group = config.groups[name]
    longest = {pool: max(values, key=json_size) for pool, values in group.pools.items() if values}
    return render(name, group, max(group.max - 1, 0), longest)


def _added_by_stacks(config: Config, largest: dict[str, tuple[Resource, ...]]) -> Counter[str]:
    """Returns the bytes that stacks add to each layer, which requires every resource of the layer below by name."""
    added = Counter[str]()
    for rule in config.rules.values():
        if isinstance(rule, Stack) and rule.enabled:
            for below, above in pairwise(rule.resources):
                group = config.groups.get(below)
                added[above] += group.max * _names_size(largest[below]) if group else json_size(below) + 1
    return added


def _names_size(members: tuple[Resource, ...]) -> int:
    return sum(json_size(member.name) + 1 for member in members)
