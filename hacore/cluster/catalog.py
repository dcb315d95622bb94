"""Everything that the cluster manages: the config's resources and the groups' instances, with rules resolved."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from itertools import pairwise

import msgspec
from msgspec.structs import replace

from hacore.config.model import (
    Affinity,
    Config,
    Group,
    Ip,
    NodeAffinity,
    Resource,
    ResourceAffinity,
    Stack,
    SystemdUnit,
    Vm,
)
from hacore.records.groups import Instance
from hacore.store.limits import too_large

PlacementRule = NodeAffinity | ResourceAffinity


@dataclass(frozen=True)
class Catalog:
    """Every resource and placement rule in force, with groups and stacks expanded. `catalog_of` builds it."""

    resources: Mapping[str, Resource]  # Each one's `requires` includes the dependencies that stacks add.
    # Only enabled rules are here. They name resources, never groups, and a stack appears as a strict positive rule.
    rules: Mapping[str, PlacementRule]
    followers: Mapping[str, list[str]]  # For each resource, this lists those that require it or come after it.
    # For each resource, this lists the sets of resources with which it must share a node.
    partners: Mapping[str, list[tuple[str, ...]]]

    @cached_property
    def oversized(self) -> Mapping[str, str]:
        """Maps each resource whose order would not fit in the store to the reason."""
        return {name: why for name, each in self.resources.items() if (why := too_large(each))}


def catalog_of(config: Config, instances: Mapping[str, Instance]) -> Catalog:
    """`instances` is keyed by GROUP/INDEX."""
    resources = dict(config.resources)
    members: dict[str, list[str]] = {name: [] for name in config.groups}
    for key in sorted(instances):
        for member in instances[key].members:
            resources[member.name] = member
            members.setdefault(key.partition("/")[0], []).append(member.name)

    rules: dict[str, PlacementRule] = {}
    for name, group in config.groups.items():
        rules.update(_group_rules(name, group, instances))
    # To keep a group apart is to keep its instances apart, not the members of one.
    tagging_along = {each for name, rule in rules.items() if "/together-" in name for each in rule.resources[1:]}
    for name, rule in config.rules.items():
        if not rule.enabled:
            continue
        apart = isinstance(rule, ResourceAffinity) and rule.affinity is Affinity.NEGATIVE
        named = tuple(
            each
            for item in rule.resources
            for each in members.get(item, (item,))
            if each in resources and not (apart and item in members and each in tagging_along)
        )
        if isinstance(rule, Stack):
            rules[name] = ResourceAffinity(named, Affinity.POSITIVE)
            # A group is one layer: its instances do not require each other.
            layers = ([each for each in members.get(item, (item,)) if each in resources] for item in rule.resources)
            for below, layer in pairwise(filter(None, layers)):
                for above in layer:
                    resources[above] = replace(resources[above], requires=(*resources[above].requires, *below))
        else:
            rules[name] = rule if named == rule.resources else replace(rule, resources=named)
    return Catalog(resources, rules, _followers(resources), _partners(rules))


def _group_rules(name: str, group: Group, instances: Mapping[str, Instance]) -> Iterator[tuple[str, PlacementRule]]:
    firsts = []
    for key in sorted(key for key in instances if key.partition("/")[0] == name):
        names = [member.name for member in instances[key].members]
        sets = [names] if group.together is None else [[f"{key}/{m}" for m in each] for each in group.together]
        for number, each in enumerate(sets):
            if len(kept := tuple(member for member in each if member in names)) > 1:
                yield f"{key}/together-{number}", ResourceAffinity(kept, Affinity.POSITIVE)
        firsts += names[:1]
    if group.spread != "none" and len(firsts) > 1:
        topology = None if group.spread == "node" else group.spread
        yield f"{name}/spread", ResourceAffinity(tuple(firsts), Affinity.NEGATIVE, strict=False, topology=topology)


def _followers(resources: Mapping[str, Resource]) -> dict[str, list[str]]:
    followers = defaultdict(list)
    for resource in resources.values():
        for name in resource.requires + resource.after:
            followers[name].append(resource.name)
    return dict(followers)


def _partners(rules: Mapping[str, PlacementRule]) -> dict[str, list[tuple[str, ...]]]:
    partners = defaultdict(list)
    for rule in rules.values():
        if (
            isinstance(rule, ResourceAffinity)
            and rule.affinity is Affinity.POSITIVE
            and rule.strict
            and not rule.topology
        ):
            for name in rule.resources:
                partners[name].append(rule.resources)
    return dict(partners)


def claim_of(resource: Resource) -> str | None:
    """Returns the address, unit or domain that the resource must hold alone, or None if it needs no such thing."""
    match resource.run:
        case Ip(address=address):
            return f"address {address.partition('/')[0]}"
        case SystemdUnit(unit=unit):
            return f"unit {unit}"
        case Vm(domain=domain):
            return f"domain {domain}"
    return None


def digest_of(resource: Resource) -> str:
    """Returns a digest of how the resource runs. A change of policy, such as a timeout, does not change it."""
    return sha256(msgspec.json.encode(resource.run, order="sorted")).hexdigest()[:12]
