"""The keys of a group."""

from itertools import islice
from typing import Any, NamedTuple

from hacore.config.mistakes import Findings, Path
from hacore.config.model import Autoscale, Group
from hacore.config.quantities import parse_size
from hacore.config.schema.resources import MEMBER
from hacore.config.selectors import KEY_PATTERN
from hacore.config.syntax.scalars import NAME, SIZE, duration, integer, number, patterned
from hacore.config.syntax.shapes import Key, ListOf, MapOf, Scalar, Table
from hacore.config.templates import placeholders
from hacore.config.templates.pools import Span, parse_span, values_of

MAX_INSTANCES = 1000

_COUNT = integer(0, MAX_INSTANCES)
_NUMBER = number(-1e18)
_LEVEL = Scalar(
    lambda value: float(parse_size(value)) if isinstance(value, str) else _NUMBER.convert(value),
    {"anyOf": [_NUMBER.schema(), SIZE.schema()]},
)
_POOL_NAME = patterned(
    placeholders.NAME_PATTERN, "a pool's name", "use letters, digits, _ and -, and start with a letter"
)
_POOL = ListOf(Scalar(parse_span, {"type": ["string", "integer"]}), '["8000-8009", 9000]', filled=True, or_one=True)
_TOGETHER = ListOf(ListOf(NAME, '["vm1", "port1"]', filled=True, unique=True), '[["vm1", "port1"], ["vm2", "port2"]]')


class ReadGroup(NamedTuple):
    """A group as it was read, with what only the checks need."""

    group: Group
    spans: dict[str, tuple[Span, ...]]  # These are the whole pools. `group` holds only the first `max` values.


def _autoscale(values: dict[str, Any], written: dict[str, Any], path: Path, found: Findings) -> Autoscale:
    autoscale = Autoscale(**values)
    if autoscale.below >= autoscale.above:
        message = f"below ({autoscale.below:g}) is not less than above ({autoscale.above:g}), so the group would flap"
        found.error((*path, "below"), message, "lower below, or raise above")
    return autoscale


def _group(values: dict[str, Any], written: dict[str, Any], path: Path, found: Findings) -> ReadGroup:
    spans: dict[str, tuple[Span, ...]] = values.pop("pools", {})
    sizes = {name: sum(span.size for span in pool) for name, pool in spans.items()}
    instances = values.setdefault("instances", values.get("min") or min(1, values.get("max", 1)))
    least = values.setdefault("min", min(1, instances))
    most = values.setdefault("max", max(instances, least, min(*sizes.values(), MAX_INSTANCES) if sizes else 1))
    if least > most:
        found.error((*path, "min"), f"min ({least}) is more than max ({most})", "lower min, or raise max")
    elif not least <= instances <= most:
        message = f"{instances} is not between min ({least}) and max ({most})"
        found.error((*path, "instances"), message, "change it, or widen the limits")
    for name, size in sizes.items():
        if name in (*placeholders.BUILT_IN, placeholders.NODE):
            found.error((*path, "pools", name), f"{{{{{name}}}}} already has a meaning", "rename the pool")
        if size < most:
            message = f"the pool has {size} value{'s' * (size != 1)}, and the group can have {most} instances"
            found.error((*path, "pools", name), message, f"add {most - size} more, or set max = {size}")
    if not written["members"]:
        found.error((*path, "members"), "the group has no members", f"add a table [groups.{path[-1]}.members.NAME]")
    if "autoscale" in values and least == most:
        found.warn((*path, "autoscale"), f"min and max are both {most}, so it never scales", "raise max")
    pools = {name: tuple(islice(values_of(pool), most)) for name, pool in spans.items()}
    return ReadGroup(Group(pools=pools, **values), spans)


_AUTOSCALE = {
    "metric": Key(NAME, "cpu, memory, net_rx, net_tx, or the name of a number published on MQTT.", '"cpu"'),
    "above": Key(_LEVEL, "Add instances when the mean is above this.", "0.8"),
    "below": Key(_LEVEL, "Remove instances when the mean is below this.", "0.3"),
    "member": Key(NAME, "Measure this member only."),
    "window": Key(duration(), "The time over which the mean is taken."),
    "cooldown": Key(duration(0), "The wait after each change."),
    "step": Key(integer(1, MAX_INSTANCES), "Instances added or removed at a time."),
}

GROUP = Table(
    {
        "instances": Key(_COUNT, "How many to run. By default min, or 1."),
        "min": Key(_COUNT, "The fewest instances. By default 1."),
        "max": Key(_COUNT, "The most instances. By default the size of the smallest pool, or else instances."),
        "spread": Key(
            patterned(KEY_PATTERN, "a label's key", 'use "node", "none" or a key like "zone"'),
            "Prefer to keep instances apart by node, by this label, or none.",
        ),
        "pools": Key(MapOf(_POOL_NAME, _POOL), "Ranges or lists; each instance gets its own value from each."),
        "together": Key(_TOGETHER, "The members that share a node. By default all."),
        "autoscale": Key(Table(_AUTOSCALE, _autoscale), "Scale on a metric."),
        "members": Key(MapOf(NAME, MEMBER), "The resources of each instance.", '{ app = { type = "process", ... } }'),
    },
    _group,
)
