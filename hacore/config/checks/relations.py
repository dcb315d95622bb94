"""The strict rules in force, over the resources that are not ignored, as the manager will see them."""

from collections import defaultdict
from functools import cached_property
from itertools import pairwise

from msgspec.structs import replace

from hacore.cluster.catalog import Catalog, catalog_of
from hacore.config.checks.graphs import Links
from hacore.config.mistakes import Path
from hacore.config.model import Affinity, Config, NodeAffinity, ResourceAffinity, Stack, Wanted
from hacore.config.replicas import configured_name
from hacore.config.templates.rendering import render_in_order
from hacore.frozen import Frozen
from hacore.records.groups import Instance

_SAMPLED = 2  # Instances are alike, so two of each group are enough to show every contradiction.
_ANY_NODE = "@*"  # Replicas are alike too, so one stands for all, and goes by the name of its resource.
_BESIDE = " beside "


class Relations(Frozen, frozen=True, dict=True):
    """The strict rules and the start order, arranged for the checks. The first three fields are keyed by rule name."""

    together: dict[str, ResourceAffinity]
    apart: dict[str, ResourceAffinity]
    pinned: dict[str, NodeAffinity]
    units: Links  # A unit is a set of resources that must share a node.
    pins: dict[str, list[str]]  # This maps each unit's root to the names of its rules in `pinned`.
    # For each resource, this maps those that come before it to where that is written.
    order: dict[str, dict[str, Path]]
    beside: dict[str, dict[str, Path]]  # This is the part of `order` that must also be on the same node.
    # These must share a node while they all run: the `together` rules, and each `beside` that names a single copy.
    shared: dict[str, ResourceAffinity]
    company: Links  # These are the sets that `shared` makes.
    replicated: frozenset[str]

    def needed_by(self, name: str) -> dict[str, str]:
        """Maps the root of each unit that the resource runs beside, directly or not, to the member that is named."""
        needed: dict[str, str] = {}
        for root in (queue := [self.units.root(name)]):
            for anchor in self._anchors.get(root, ()):
                if (other := self.units.root(anchor)) not in needed:
                    needed[other] = anchor
                    queue.append(other)
        return needed

    @cached_property
    def _anchors(self) -> dict[str, list[str]]:
        anchors: dict[str, list[str]] = defaultdict(list)
        for name, each in self.beside.items():
            anchors[self.units.root(name)] += each
        return anchors


def relations_of(config: Config) -> Relations:
    instances = {
        f"{name}/{index}": Instance("", {}, render_in_order(name, group, index))
        for name, group in config.groups.items()
        for index in range(min(group.max, _SAMPLED))
    }
    catalog = catalog_of(config, instances, [_ANY_NODE[1:]])
    managed = {_plain(name) for name, resource in catalog.resources.items() if resource.state is not Wanted.IGNORED}
    together, apart, pinned = {}, {}, {}
    for name, rule in catalog.rules.items():
        if not rule.strict:
            continue
        named = tuple(each for each in map(_plain, rule.resources) if each in managed)
        if isinstance(rule, NodeAffinity):
            pinned[name] = replace(rule, resources=named)
        elif rule.affinity is Affinity.POSITIVE:
            together[name] = replace(rule, resources=tuple(each for each in named if each not in catalog.replicas))
        else:
            apart[name] = replace(rule, resources=named)
    units = Links({name: rule.resources for name, rule in together.items() if not rule.topology})
    pins = defaultdict(list)
    for name, pin in pinned.items():
        for root in dict.fromkeys(map(units.root, pin.resources)):
            pins[root].append(name)

    order: dict[str, dict[str, Path]] = defaultdict(dict)
    for resource in (*config.resources.values(), *(each for one in instances.values() for each in one.members)):
        if not resource.requires and not resource.after:
            continue
        for key, names in (("requires", resource.requires), ("after", resource.after)):
            for before in names:
                if resource.name in managed and before in managed and before != resource.name:
                    order[resource.name].setdefault(before, (*table_of(resource.name), key))
    for name, rule in catalog.rules.items():
        if isinstance(config.rules.get(name.partition(" ")[0]), Stack):
            for before, after in pairwise(rule.resources):
                if before in managed and after in managed and before != after:
                    order[after].setdefault(before, source_of(name))
    beside, shared = _beside(config, catalog, managed), dict(together)
    for name, anchors in beside.items():
        order[name] = anchors | order[name]
        for anchor in [each for each in anchors if each not in catalog.replicas]:
            source = anchors[anchor]
            key = f"{source[1]} ({name} on {anchor})" if source[0] == "rules" else f"{name}{_BESIDE}{anchor}"
            shared[key] = ResourceAffinity((name, anchor), Affinity.POSITIVE)
    company = Links({name: rule.resources for name, rule in shared.items() if not rule.topology}) if beside else units
    replicated = frozenset(catalog.replicas)
    return Relations(together, apart, pinned, units, dict(pins), dict(order), beside, shared, company, replicated)


def _plain(name: str) -> str:
    return name.removesuffix(_ANY_NODE)


def _beside(config: Config, catalog: Catalog, managed: set[str]) -> dict[str, dict[str, Path]]:
    beside: dict[str, dict[str, Path]] = defaultdict(dict)
    for resource in catalog.resources.values():
        if not resource.beside or (name := _plain(resource.name)) not in managed:
            continue
        for anchor in resource.beside:
            if anchor in managed and anchor != name:
                beside[name][anchor] = _where_beside(config, name, anchor)
    return dict(beside)


def _where_beside(config: Config, name: str, anchor: str) -> Path:
    if anchor == configured_name(name):
        return ("resources", anchor, "primary")
    below, above = (each.partition("/")[0] if each.count("/") == 2 else each for each in (anchor, name))
    for rule_name, rule in config.rules.items():
        if isinstance(rule, Stack) and rule.enabled and (below, above) in pairwise(rule.resources):
            return ("rules", rule_name)
    return (*table_of(name), "beside")


def table_of(resource: str) -> Path:
    parts = resource.split("/")
    return ("groups", parts[0], "members", parts[2]) if len(parts) == 3 else ("resources", resource)


def source_of(rule: str) -> Path:
    """Returns where a rule is written. A name with a slash comes from a group's `together`."""
    if _BESIDE in rule:
        return (*table_of(rule.partition(_BESIDE)[0]), "beside")
    group, slash, _ = rule.partition(" ")[0].partition("/")  # What follows a space tells a stack's parts apart.
    return ("groups", group, "together") if slash else ("rules", group)
