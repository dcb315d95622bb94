"""Workloads are linked by resource affinities, by `requires` and `beside`, and as the replicas of one resource."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from msgspec.structs import replace

from hacore.cluster.catalog import PlacementRule
from hacore.config.model import NodeAffinity
from hacore.config.selectors import keys_of
from hacrm.placement.model import Workload

# Workloads that have the same key are linked. A key is a resource's name, or the number of a rule.
Key = str | int


def links_of(workload: Workload) -> tuple[object, ...]:
    return workload.requires, workload.beside, workload.requires_any, workload.replica and workload.replica.of


class RuleIndex:
    """Finds the rules that name a resource, or that read a label."""

    def __init__(self, rules: Mapping[str, PlacementRule]) -> None:
        self.rules = rules
        self._numbered = list(rules.items())
        self._node_rules: dict[str, list[int]] = {}
        self._linking: dict[str, list[int]] = {}
        for number, rule in enumerate(rules.values()):
            table = self._node_rules if isinstance(rule, NodeAffinity) else self._linking
            for name in rule.resources:
                table.setdefault(name, []).append(number)

    def among(self, names: Iterable[str]) -> dict[str, PlacementRule]:
        """Returns the rules that name any of these, in their order. A node affinity is cut down to them."""
        members: dict[int, list[str]] = {}
        linking: set[int] = set()
        for name in names:
            linking.update(self._linking.get(name, ()))
            for number in self._node_rules.get(name, ()):
                members.setdefault(number, []).append(name)
        rules = {}
        for number in sorted(linking.union(members)):
            name, rule = self._numbered[number]
            rules[name] = rule if number in linking else replace(rule, resources=tuple(members[number]))
        return rules

    def keys_of(self, workloads: Iterable[Workload]) -> Iterator[tuple[str, Key]]:
        """Yields names with their keys. The whole layer of a stack requires the same, which is spelt out only once."""
        first_with: dict[tuple[str, ...], str] = {}
        for workload in workloads:
            name = workload.name
            yield name, name
            for number in self._linking.get(name, ()):
                yield name, number
            if workload.replica:
                yield name, workload.replica.of
            if workload.requires or workload.beside or workload.requires_any:
                for others in filter(None, (workload.requires, workload.beside, workload.requires_any)):
                    first = first_with.setdefault(others, name)
                    yield from ((name, other) for other in (others if first == name else others[:1]))

    @cached_property
    def selectors(self) -> Mapping[str, set[tuple[tuple[str, ...], bool]]]:
        """Maps each label to the selectors that read it, and whether their rules are strict."""
        found: dict[str, set[tuple[tuple[str, ...], bool]]] = {}
        for each in {(rule.selector, rule.strict) for rule in self.rules.values() if isinstance(rule, NodeAffinity)}:
            for label in keys_of(each[0]):
                found.setdefault(label, set()).add(each)
        return found

    @cached_property
    def topologies(self) -> set[str]:
        return {rule.topology for rule in self.rules.values() if not isinstance(rule, NodeAffinity) and rule.topology}


class LinkedSet:
    """Workloads that are linked, directly or through others, with all their keys."""

    __slots__ = ("keys", "names")

    def __init__(self, name: str) -> None:
        self.names = [name]
        self.keys: list[Key] = []


def linked_sets(keys: Iterable[tuple[str, Key]]) -> dict[str, LinkedSet]:
    """Maps each name to its set."""
    sets: dict[str, LinkedSet] = {}
    holder: dict[Key, str] = {}
    for name, key in keys:
        if (own := sets.get(name)) is None:
            own = sets[name] = LinkedSet(name)
        if (first := holder.get(key)) is None:
            holder[key] = name
            own.keys.append(key)
        elif (other := sets[first]) is not own:
            small, large = (own, other) if len(own.names) <= len(other.names) else (other, own)
            large.names += small.names
            large.keys += small.keys
            sets.update(dict.fromkeys(small.names, large))
    return sets
