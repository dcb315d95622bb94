"""The strict rules in force, over the resources that are not ignored, as the manager will see them."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

from msgspec.structs import replace

from hacore.cluster.catalog import catalog_of
from hacore.config.checks.graphs import Links
from hacore.config.mistakes import Path
from hacore.config.model import Affinity, Config, NodeAffinity, ResourceAffinity, Stack, Wanted
from hacore.config.templates.rendering import render_in_order
from hacore.records.groups import Instance

_SAMPLED = 2  # Instances are alike, so two of each group are enough to show every contradiction.


@dataclass(frozen=True)
class Relations:
    """The strict rules and the start order, arranged for the checks. The first three fields are keyed by rule name."""

    together: dict[str, ResourceAffinity]
    apart: dict[str, ResourceAffinity]
    pinned: dict[str, NodeAffinity]
    units: Links  # A unit is a set of resources that must share a node.
    pins: dict[str, list[str]]  # This maps each unit's root to the names of its rules in `pinned`.
    # For each resource, this maps those that come before it to where that is written.
    order: dict[str, dict[str, Path]]


def relations_of(config: Config) -> Relations:
    instances = {
        f"{name}/{index}": Instance("", {}, render_in_order(name, group, index))
        for name, group in config.groups.items()
        for index in range(min(group.max, _SAMPLED))
    }
    catalog = catalog_of(config, instances)
    managed = {name for name, resource in catalog.resources.items() if resource.state is not Wanted.IGNORED}
    together, apart, pinned = {}, {}, {}
    for name, rule in catalog.rules.items():
        if not rule.strict:
            continue
        named = tuple(each for each in rule.resources if each in managed)
        if isinstance(rule, NodeAffinity):
            pinned[name] = replace(rule, resources=named)
        elif rule.affinity is Affinity.POSITIVE:
            together[name] = replace(rule, resources=named)
        else:
            apart[name] = replace(rule, resources=named)
    units = Links({name: rule.resources for name, rule in together.items() if not rule.topology})
    pins = defaultdict(list)
    for name, pin in pinned.items():
        for root in dict.fromkeys(map(units.root, pin.resources)):
            pins[root].append(name)

    order: dict[str, dict[str, Path]] = defaultdict(dict)
    for resource in (*config.resources.values(), *(each for one in instances.values() for each in one.members)):
        for key, names in (("requires", resource.requires), ("after", resource.after)):
            for before in names:
                if resource.name in managed and before in managed and before != resource.name:
                    order[resource.name].setdefault(before, (*table_of(resource.name), key))
    for name, rule in catalog.rules.items():
        if isinstance(config.rules.get(name), Stack):
            for before, after in pairwise(rule.resources):
                if before in managed and after in managed and before != after:
                    order[after].setdefault(before, ("rules", name))
    return Relations(together, apart, pinned, units, dict(pins), dict(order))


def table_of(resource: str) -> Path:
    parts = resource.split("/")
    return ("groups", parts[0], "members", parts[2]) if len(parts) == 3 else ("resources", resource)


def source_of(rule: str) -> Path:
    """Returns where a rule is written. A name with a slash comes from a group's `together`."""
    group, slash, _ = rule.partition("/")
    return ("groups", group, "together") if slash else ("rules", rule)
