"""A problem in the form that the solver works on: numbered nodes, units, and the bonds between units."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from hacore.config.model import Affinity, NodeAffinity, ResourceAffinity, Scheduler
from hacore.config.selectors import matches
from hacrm.placement.masks import REMAIN, Tiers
from hacrm.placement.problem import Access, Grip, Item, Problem, Site

UP = (Grip.RUNNING, Grip.PINNED)


class NodeRule(Struct, eq=False):
    name: str
    strict: bool
    listed: int
    scores: dict[int, int]  # for each score, the nodes that have it. Unlisted nodes have none


class Bond(Struct, eq=False):
    """A resource affinity between units. A zone is the mask of the nodes that count as one place for it."""

    name: str
    apart: bool
    strict: bool
    topology: str | None
    zones: Sequence[int]  # by node
    units: list["Unit"] = []


class Piece(Struct, eq=False):
    """Some members of one unit, and what they take."""

    items: Sequence[Item]
    cpu: int  # millicores. This and memory are 0 where there is no limit
    memory: int
    used_cpu: int  # as the scheduler counts it
    used_memory: int
    bonds: Sequence[tuple[Bond, int]]  # each with the number of these members that it names


class Unit(Piece, eq=False):
    seat: int = REMAIN  # the node on which all of it runs, if there is one
    pieces: Sequence[tuple[int, Piece]] = ()  # otherwise what runs of it, by node
    allowed: int = 0  # where it may arrive, were the cluster empty
    node_rules: Sequence[NodeRule] = ()
    priority: int = 0
    needs: Sequence["Unit"] = ()  # it gets a node only if these do
    needed_by: Sequence["Unit"] = ()
    tiers: Tiers = []  # what each choice costs, other units aside

    def footprint(self, choice: int) -> Sequence[tuple[int, Piece]]:
        return ((choice, self),) if choice else self.pieces


class Cluster:
    """`left_out` names items to keep from starting: they get no node, and hold nothing else back."""

    def __init__(self, problem: Problem, left_out: Iterable[str] = ()) -> None:
        self.problem = problem
        self.settings = problem.settings
        self.items = {item.name: item for item in problem.items}
        self.sites = [Site(""), *_all_sites(problem)]
        self.number = {site.name: node for node, site in enumerate(self.sites) if node}
        self.everywhere = (1 << len(self.sites)) - 2
        self.open = self.mask_of(site.name for site in problem.sites if site.access is Access.OPEN)
        limits = self.settings.overcommit
        self.cpu = [round(site.cpu * (limits.cpu or 0) * 1000) for site in self.sites]
        self.memory = [int(site.memory * (limits.memory or 0)) for site in self.sites]
        self.blocked = self._blocked(left_out)
        self.bonds: list[Bond] = []
        self._zones: dict[str | None, list[int]] = {None: [1 << node for node in range(len(self.sites))]}
        self._selected: dict[tuple[str, ...], int] = {}
        self._bonds_of: dict[str, list[Bond]] = {}
        self._node_rules_of: dict[str, list[NodeRule]] = {}
        self._joined: dict[str, list[str]] = {}
        self.joining: dict[str, list[str]] = {}  # for each item, the rules that make it part of a unit
        self.unfit: dict[str, int] = {}
        for node, site in enumerate(self.sites):
            for name in site.unfit:
                self.unfit[name] = self.unfit.get(name, 0) | 1 << node
        self._read_rules()
        self.lingering = [item for item in problem.items if item.grip is Grip.LINGERING]
        self.units: list[Unit] = []
        self.unit_of: dict[str, Unit] = {}
        self._form_units()
        self._link_needs()

    def mask_of(self, names: Iterable[str | None]) -> int:
        mask = 0
        for name in names:
            if name in self.number:
                mask |= 1 << self.number[name]
        return mask

    def node_of(self, item: Item) -> int:
        return self.number[item.node] if item.node else REMAIN

    def is_pinned(self, item: Item) -> bool:
        return item.grip is Grip.PINNED or (
            item.grip is Grip.RUNNING and self.sites[self.node_of(item)].access is Access.CLOSED
        )

    def piece_of(self, items: Sequence[Item]) -> Piece:
        return Piece(items, *self._sizes(items), self._bonds(items))

    def _sizes(self, items: Sequence[Item]) -> tuple[int, int, int, int]:
        cpu = memory = used_cpu = used_memory = 0
        measured = self.settings.scheduler is Scheduler.DYNAMIC
        for item in items:
            declared = round(item.cpu * 1000) if item.cpu else 0
            cpu += declared
            memory += item.memory
            used_cpu += round(item.used_cpu * 1000) if measured and item.used_cpu is not None else declared
            used_memory += item.used_memory if measured and item.used_memory is not None else item.memory
        limits = self.settings.overcommit
        return 0 if limits.cpu is None else cpu, 0 if limits.memory is None else memory, used_cpu, used_memory

    def _bonds(self, items: Sequence[Item]) -> Sequence[tuple[Bond, int]]:
        counts: dict[Bond, int] = {}
        for item in items:
            for bond in self._bonds_of.get(item.name, ()):
                counts[bond] = counts.get(bond, 0) + 1
        return tuple(counts.items()) if counts else ()

    def _blocked(self, left_out: Iterable[str]) -> dict[str, str | None]:
        """The items that cannot start whatever is placed, each with what it requires in vain."""
        blocked: dict[str, str | None] = dict.fromkeys(left_out)
        dependents: dict[str, list[str]] = {}
        for item in self.problem.items:
            if item.requires and item.grip not in UP and item.grip is not Grip.LINGERING:
                for name in item.requires:
                    dependents.setdefault(name, []).append(item.name)
        down = [name for name in dependents if name in blocked or not self._is_placeable(name)]
        for name in down:
            for dependent in dependents.get(name, ()):
                if dependent not in blocked:
                    blocked[dependent] = name
                    down.append(dependent)
        return blocked

    def _is_placeable(self, name: str) -> bool:
        return name in self.items and self.items[name].grip is not Grip.LINGERING

    def _read_rules(self) -> None:
        for name, rule in self.problem.rules.items():
            members = [each for each in dict.fromkeys(rule.resources) if self._is_placeable(each)]
            if self.blocked and joins(rule):
                members = [each for each in members if each not in self.blocked]
            if isinstance(rule, NodeAffinity):
                node_rule = self._node_rule(name, rule)
                for member in members:
                    self._node_rules_of.setdefault(member, []).append(node_rule)
            elif len(members) < 2:
                continue
            elif joins(rule):
                self._join(members)
                for member in members:
                    self.joining.setdefault(member, []).append(name)
            else:
                apart = rule.affinity is Affinity.NEGATIVE
                self.bonds.append(Bond(name, apart, rule.strict, rule.topology, self._zones_by(rule.topology)))
                for member in members:
                    self._bonds_of.setdefault(member, []).append(self.bonds[-1])

    def _node_rule(self, name: str, rule: NodeAffinity) -> NodeRule:
        if rule.selector:
            if rule.selector not in self._selected:
                chosen = (site.name for site in self.sites if matches(rule.selector, site.labels))
                self._selected[rule.selector] = self.mask_of(chosen)
            return NodeRule(name, rule.strict, self._selected[rule.selector], {1: self._selected[rule.selector]})
        lift = 1 - min((0, *rule.nodes.values()))
        scores: dict[int, int] = {}
        for node, priority in rule.nodes.items():
            if node in self.number:
                scores[priority + lift] = scores.get(priority + lift, 0) | 1 << self.number[node]
        return NodeRule(name, rule.strict, sum(scores.values()), scores)

    def _zones_by(self, label: str | None) -> list[int]:
        """The nodes that lack the label make up one zone."""
        if label is not None and label not in self._zones:
            masks: dict[str | None, int] = {}
            for node, site in enumerate(self.sites[1:], 1):
                masks[site.labels.get(label)] = masks.get(site.labels.get(label), 0) | 1 << node
            self._zones[label] = [0, *(masks[site.labels.get(label)] for site in self.sites[1:])]
        return self._zones[label]

    def _join(self, members: list[str]) -> None:
        whole = max((self._joined.setdefault(name, [name]) for name in members), key=len)
        for name in members:
            if (part := self._joined[name]) is not whole:
                whole += part
                self._joined.update(dict.fromkeys(part, whole))

    def _form_units(self) -> None:
        for name in sorted(self.items):
            item = self.items[name]
            if name in self.unit_of or item.grip is Grip.LINGERING:
                continue
            joined = self._joined.get(name)
            unit = self._unit([self.items[each] for each in sorted(joined)] if joined else (item,))
            self.units.append(unit)
            for member in unit.items:
                self.unit_of[member.name] = unit
            for bond, count in unit.bonds:
                bond.units.append(unit)
                if count > 1 and bond.apart and bond.strict:
                    unit.allowed = 0

    def _unit(self, items: Sequence[Item]) -> Unit:
        first = items[0]
        unit = Unit(items, *self._sizes(items), self._bonds(items), priority=first.priority)
        allowed = 0 if first.name in self.blocked else self.open
        whole = True
        for item in items:
            whole = whole and item.grip in UP and item.node == first.node
            if item.priority > unit.priority:
                unit.priority = item.priority
            if item.name in self.unfit:
                allowed &= ~self.unfit[item.name]
            if self.is_pinned(item):
                allowed &= 1 << self.node_of(item)
            if rules := self._node_rules_of.get(item.name):
                unit.node_rules = [*unit.node_rules, *rules]
        for rule in unit.node_rules:
            if rule.strict:
                allowed &= rule.listed
        unit.allowed = allowed
        if whole:
            unit.seat = self.node_of(first)
        else:
            unit.pieces = self.pieces_of([item for item in items if item.grip in UP])
        return unit

    def pieces_of(self, items: Iterable[Item]) -> list[tuple[int, Piece]]:
        by_node: dict[int, list[Item]] = {}
        for item in items:
            if item.node:
                by_node.setdefault(self.number[item.node], []).append(item)
        return [(node, self.piece_of(members)) for node, members in by_node.items()]

    def _link_needs(self) -> None:
        links: dict[tuple[Unit, Unit], None] = {}
        for item in self.problem.items:
            if item.requires and item.grip not in UP and item.name in self.unit_of and item.name not in self.blocked:
                for name in item.requires:
                    if self.items[name].grip not in UP and self.unit_of[name] is not self.unit_of[item.name]:
                        links[self.unit_of[item.name], self.unit_of[name]] = None
        needs: dict[Unit, list[Unit]] = {}
        needed_by: dict[Unit, list[Unit]] = {}
        for unit, needed in links:
            needs.setdefault(unit, []).append(needed)
            needed_by.setdefault(needed, []).append(unit)
            unit.needs, needed.needed_by = needs[unit], needed_by[needed]


def joins(rule: NodeAffinity | ResourceAffinity) -> bool:
    """Whether the rule makes its members one unit."""
    return (
        isinstance(rule, ResourceAffinity) and rule.affinity is Affinity.POSITIVE and rule.strict and not rule.topology
    )


def _all_sites(problem: Problem) -> list[Site]:
    sites = {site.name: site for site in problem.sites}
    for item in problem.items:
        if item.node and item.node not in sites:
            sites[item.node] = Site(item.node, Access.CLOSED, "is not in the cluster")
    return [sites[name] for name in sorted(sites)]
