"""Everything that the cluster manages: the config's resources and the groups' instances, with rules resolved."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from hashlib import sha256
from itertools import pairwise

import msgspec
from msgspec.structs import replace

from hacore.cluster.layers import Layers
from hacore.config.model import (
    Affinity,
    Config,
    Group,
    Ip,
    NodeAffinity,
    Postgres,
    Resource,
    ResourceAffinity,
    Stack,
    SystemdUnit,
    Vm,
)
from hacore.config.replicas import node_of_replica, replica_name, replica_of, role_name, role_of
from hacore.config.selectors import keys_of
from hacore.frozen import Frozen
from hacore.records.groups import Instance
from hacore.store.limits import MAX_RECORD, larger_than, too_large

PlacementRule = NodeAffinity | ResourceAffinity

_LINK_LOCAL = re.compile(r"fe[89ab][0-9a-f]:|169\.254\.", re.IGNORECASE)


class Catalog(Frozen, frozen=True, dict=True):
    """Every resource and placement rule in force, with groups, replicas and stacks expanded. `catalog_of` builds it."""

    # Each one's `requires` and `beside` include what stacks add. They may name a replicated resource as a whole.
    resources: Mapping[str, Resource]
    # Only enabled rules are here. They name resources, never groups, and a stack appears as a strict positive rule.
    rules: Mapping[str, PlacementRule]
    followers: Mapping[str, tuple[str, ...]]  # For each resource, these require it, come after it or run beside it.
    # For each resource, this lists the sets of resources with which it must share a node.
    partners: Mapping[str, list[tuple[str, ...]]]
    replicas: Mapping[str, tuple[str, ...]]  # Each replicated resource has these replicas, one for every node.

    def parts(self, name: str) -> tuple[str, ...]:
        """Returns what a name means in a command: all the replicas and the role, or else the resource itself."""
        if name not in self.replicas:
            return (name,)
        return (*self.replicas[name], *[role for role in (role_name(name),) if role in self.resources])

    def on_node(self, name: str, node: str) -> str:
        """Returns what a name under `beside` means on this node."""
        return replica_name(name, node) if name in self.replicas else name

    @cached_property
    def label_readers(self) -> Mapping[str, set[str]]:
        """Maps each label that a rule reads to the resources of those rules."""
        readers: dict[str, set[str]] = {}
        for rule in self.rules.values():
            read = keys_of(rule.selector) if isinstance(rule, NodeAffinity) else filter(None, [rule.topology])
            for key in read:
                readers.setdefault(key, set()).update(rule.resources)
        return readers

    @cached_property
    def electing_readers(self) -> Mapping[str, set[str]]:
        """Has only the roles of `label_readers`, and the replicas under roles."""
        parts = {part for name in self.replicas if role_name(name) in self.resources for part in self.parts(name)}
        return {key: names & parts for key, names in self.label_readers.items()}

    def digest(self, resource: Resource) -> str:
        """Is `digest_of`, which it works out only once for each of its own resources."""
        if self.resources.get(resource.name) is not resource:
            return digest_of(resource)
        if (digest := self._digests.get(resource.name)) is None:
            digest = self._digests[resource.name] = digest_of(resource)
        return digest

    @cached_property
    def _digests(self) -> dict[str, str]:
        return {}

    @cached_property
    def layers(self) -> Layers:
        return Layers(self.resources, self.followers, self.partners)

    @cached_property
    def oversized(self) -> Mapping[str, str]:
        """Maps each resource whose order would not fit in the store to the reason."""
        return {each.name: too_large(each) for each in larger_than(MAX_RECORD, list(self.resources.values()))}


def catalog_of(config: Config, instances: Mapping[str, Instance], nodes: Sequence[str] = ()) -> Catalog:
    """`instances` is keyed by GROUP/INDEX. A replicated resource gets a replica for each of the `nodes`."""
    resources = dict(config.resources)
    members: dict[str, list[str]] = {name: [] for name in config.groups}
    replicas = _expand_replicas(resources, nodes)
    members.update({name: list(each) for name, each in replicas.items()})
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
        if isinstance(rule, Stack):
            # A group is one layer: its instances do not require each other.
            layers = {
                item: [each for each in members.get(item, (item,)) if each in resources] for item in rule.resources
            }
            rules.update(_stack(name, layers, resources, replicas))
        elif members.keys().isdisjoint(rule.resources) and all(map(resources.__contains__, rule.resources)):
            rules[name] = rule  # Most rules name only plain resources, so there is nothing to expand.
        else:
            apart = isinstance(rule, ResourceAffinity) and rule.affinity is Affinity.NEGATIVE
            named = tuple(
                each
                for item in rule.resources
                for each in members.get(item, (item,))
                if each in resources and not (apart and item in members and each in tagging_along)
            )
            rules[name] = replace(rule, resources=named)
    return Catalog(resources, rules, _followers(resources, replicas), _partners(rules), replicas)


def _expand_replicas(resources: dict[str, Resource], nodes: Sequence[str]) -> dict[str, tuple[str, ...]]:
    replicas = {}
    for resource in [each for each in resources.values() if each.replicas]:
        del resources[resource.name]
        parts = [replica_of(resource, node) for node in nodes]
        replicas[resource.name] = tuple(each.name for each in parts)
        if resource.primary is not None and not isinstance(resource.run, Ip | Vm):
            parts.append(role_of(resource))
        resources.update({each.name: each for each in parts})
    return replicas


def _stack(
    name: str, layers: Mapping[str, list[str]], resources: dict[str, Resource], replicas: Mapping[str, Sequence[str]]
) -> Iterator[tuple[str, PlacementRule]]:
    """Ties each layer to the one below it, and yields a rule for each run of layers that has to share a node.

    Where one of two layers is replicated or a role, the upper runs beside the lower, and a new run begins.
    """

    def is_apart(item: str) -> bool:
        return item in replicas or (item in resources and resources[item].primary is not None)

    present = [item for item, layer in layers.items() if layer or item in replicas]
    runs = [[each for item in present[:1] if not is_apart(item) for each in layers[item]]]
    for below, above in pairwise(present):
        beside = is_apart(below) or is_apart(above)
        needed = (below,) if below in replicas else tuple(layers[below])
        for each in map(resources.__getitem__, layers[above]):
            resources[each.name] = (
                replace(each, beside=tuple(dict.fromkeys(each.beside + needed)))
                if beside
                else replace(each, requires=each.requires + needed)
            )
        if beside:
            runs.append([])
        if not is_apart(above):
            runs[-1] += layers[above]
    for number, run in enumerate(runs if len(runs) == 1 else [run for run in runs if len(run) > 1]):
        yield f"{name} (part {number + 1})" if number else name, ResourceAffinity(tuple(run), Affinity.POSITIVE)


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


def _followers(resources: Mapping[str, Resource], replicas: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, ...]]:
    followers = defaultdict(list)
    for resource in resources.values():
        if not (resource.requires or resource.after or resource.beside):
            continue
        for name in resource.requires + resource.after:
            for each in replicas.get(name, (name,)):
                followers[each].append(resource.name)
        for name in resource.beside:
            for each in _within_reach(resource, replicas.get(name, (name,))):
                followers[each].append(resource.name)
    shared: dict[tuple[str, ...], tuple[str, ...]] = {}  # The members of a stack's layer have the same.
    return {name: shared.setdefault(tuple(names), tuple(names)) for name, names in followers.items()}


def _within_reach(resource: Resource, names: Iterable[str]) -> list[str]:
    """A replica can be beside no replica of another node."""
    node = node_of_replica(resource.name)
    return [name for name in names if node is None or node_of_replica(name) in (None, node)]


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
    run = resource.run  # Many passes over all resources ask this, and `match` would take several times as long.
    if isinstance(run, Ip):
        return address_claim(run.address, run.interface)
    if isinstance(run, SystemdUnit):
        return f"unit {run.unit}"
    if isinstance(run, Postgres):
        return f"database {run.cluster or run.data_dir}"
    return f"domain {run.domain}" if isinstance(run, Vm) else None


def address_claim(address: str, link: str | None) -> str:
    """A link-local address means something only on its link, so each link may have its own."""
    bare = address.partition("/")[0]
    return f"address {bare} on {link}" if link and is_link_local(bare) else f"address {bare}"


def is_link_local(address: str) -> bool:
    """Goes by the text, which is fast, and which also works while that holds a placeholder."""
    return _LINK_LOCAL.match(address) is not None


def digest_of(resource: Resource) -> str:
    """Returns a digest of how the resource runs. A change of policy, such as a timeout, does not change it."""
    return sha256(msgspec.json.encode(resource.run, order="sorted")).hexdigest()[:12]
