"""Puts a problem into the form that the search works on: numbered nodes, units, and constraints between units.

Workloads that must share a node are joined into one unit, so the search makes one choice for all of them and cannot
break that rule. Every other resource affinity becomes an `AffinityConstraint`. Sets of nodes are bit masks.
"""

from collections.abc import Container, Iterable, Sequence
from itertools import groupby
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from hacore.config.model import Affinity, NodeAffinity, ResourceAffinity, Scheduler
from hacore.config.selectors import matches
from hacrm.placement.model import NO_BALLAST, UP, Access, Mobility, NodeInfo, Problem, Workload
from hacrm.placement.search.masks import REMAIN, Tiers
from hacrm.placement.search.restraints import is_retried, outranked, tied_down, under_ignored


class NodeRule(Struct, eq=False):
    """A node affinity, with its nodes as masks."""

    name: str
    strict: bool
    listed: int
    scores: dict[int, int]  # for each score, the nodes that have it. Unlisted nodes have none


class AffinityConstraint(Struct, eq=False):
    """A resource affinity between units. A zone is the mask of the nodes that count as one place for it."""

    name: str
    apart: bool
    strict: bool
    topology: str | None
    zones: Sequence[int]  # by node
    units: list["PlacementUnit"] = []


class Piece(Struct, eq=False):
    """Some members of one unit, and the capacity that they take."""

    workloads: Sequence[Workload]
    cpu: int  # millicores. This and memory are 0 where there is no limit
    memory: int
    used_cpu: int  # as the scheduler counts it
    used_memory: int
    constraints: Sequence[tuple[AffinityConstraint, int]]  # each with the number of these members that it names


class PlacementUnit(Piece, eq=False):
    """The workloads that must share a node. The search gives each unit one choice: a node, or REMAIN.

    A unit that runs whole on one node has that as `current_node`. Any other has REMAIN there, and lists what runs of it
    in `pieces`. Either way, choosing `current_node` changes nothing. `Costs.assign` fills in `tiers`.
    """

    current_node: int = REMAIN  # the node on which all of it runs, if there is one
    pieces: Sequence[tuple[int, Piece]] = ()  # otherwise what runs of it, by node
    allowed: int = 0  # where it may arrive, were the cluster empty
    bars: Sequence[tuple[int, str]] = ()  # nodes that `allowed` leaves out to spare running members a move, and why
    outranked: Container[str] = ()  # the members whose troubles do not move it
    node_rules: Sequence[NodeRule] = ()
    priority: int = 0
    requires: Sequence["PlacementUnit"] = ()  # it gets a node only if these do
    required_by: Sequence["PlacementUnit"] = ()
    tiers: Tiers = []  # what each choice costs, other units aside

    def footprint(self, choice: int) -> Sequence[tuple[int, Piece]]:
        """Returns which members are on which node if the unit takes this choice."""
        return ((choice, self),) if choice else self.pieces


class IndexedProblem:
    """Holds a problem's nodes, units and constraints. Only the units' `tiers` change after it is built.

    Nodes are numbered from 1 in name order, and units are sorted by name. `left_out` names workloads to keep from
    starting: they get no node, and hold nothing else back.
    """

    def __init__(self, problem: Problem, left_out: Iterable[str] = ()) -> None:
        self.problem = problem
        self.settings = problem.settings
        self.workloads = {workload.name: workload for workload in problem.workloads}
        self.node_infos = [NodeInfo(""), *_all_node_infos(problem)]
        self.number = {node_info.name: node for node, node_info in enumerate(self.node_infos) if node}
        self.everywhere = (1 << len(self.node_infos)) - 2
        self.watched = self.mask_of(each.name for each in problem.node_infos if each.access is Access.OPEN)
        self._unwatched = self.mask_of(each.name for each in problem.node_infos if each.unwatched)
        self.open = self.watched  # These take some workload, and the `watched` ones take any.
        if self._unwatched and not all(workload.exclusive for workload in problem.workloads):
            self.open |= self._unwatched
        if any(each.access is Access.DRAINING for each in problem.node_infos):
            self.open |= self.mask_of(workload.admitted for workload in problem.workloads)
        self._closed = {each.name for each in self.node_infos if each.access is Access.CLOSED}
        # Nobody has asked for these nodes to be emptied.
        self._kept = {each.name for each in self.node_infos if each.access is Access.OPEN or each.faulty}
        self._measured = self.settings.scheduler is Scheduler.DYNAMIC
        limits = self.settings.overcommit
        self.cpu = [round(node_info.cpu * (limits.cpu or 0) * 1000) for node_info in self.node_infos]
        self.memory = [int(node_info.memory * (limits.memory or 0)) for node_info in self.node_infos]
        self.ballast = [problem.ballast.get(node_info.name, NO_BALLAST) for node_info in self.node_infos]
        for node, ballast in enumerate(self.ballast if problem.ballast else ()):
            self.cpu[node] -= 0 if limits.cpu is None else ballast.cpu
            self.memory[node] -= 0 if limits.memory is None else ballast.memory
        self.blocked = self._blocked(left_out)
        self.constraints: list[AffinityConstraint] = []
        self._zones: dict[str | None, list[int]] = {None: [1 << node for node in range(len(self.node_infos))]}
        self._selected: dict[tuple[str, ...], int] = {}
        self._constraints_of: dict[str, list[AffinityConstraint]] = {}
        self._node_rules_of: dict[str, list[NodeRule]] = {}
        self._joined: dict[str, list[str]] = {}
        self.joining: dict[str, list[str]] = {}  # for each workload, the rules that make it part of a unit
        self.unfit = _masks_by_name(node_info.unfit for node_info in self.node_infos)
        self.wavering = _masks_by_name(node_info.wavering for node_info in self.node_infos)
        self.newly_fit = _masks_by_name(node_info.newly_fit for node_info in self.node_infos)
        self._read_rules()
        self.lingering = [workload for workload in problem.workloads if workload.mobility is Mobility.LINGERING]
        self.under_ignored = under_ignored(self.workloads, self.lingering)
        # These cannot be stopped, and may still be using what they require. That must not come up on another node.
        holders = [each for each in problem.workloads if each.stuck]
        self._tied = tied_down(self.workloads, [*holders, *(w for w in self.lingering if w.node in self._kept)])
        # A node is unfit for these, or nearly so, or was until lately. That is rare, so the others are spared the look.
        self.troubled = {*self.unfit, *self.wavering, *self.newly_fit}
        self.units: list[PlacementUnit] = []
        self.unit_of: dict[str, PlacementUnit] = {}
        self._form_units()
        self._link_requirements()

    def mask_of(self, names: Iterable[str | None]) -> int:
        mask = 0
        for name in names:
            if name in self.number:
                mask |= 1 << self.number[name]
        return mask

    def node_of(self, workload: Workload) -> int:
        return self.number[workload.node] if workload.node else REMAIN

    def open_for(self, workloads: Sequence[Workload]) -> int:
        if self.open == self.watched:
            return self.watched
        nodes = self.watched | self.mask_of(each.admitted for each in workloads)
        return nodes if any(each.exclusive for each in workloads) else nodes | self._unwatched

    def is_pinned(self, workload: Workload) -> bool:
        if workload.mobility is not Mobility.RUNNING:
            return workload.mobility is Mobility.PINNED
        return workload.node in self._closed or (workload.name in self.under_ignored and workload.node in self._kept)

    def reluctant(self, workload: Workload) -> int:
        """Returns the nodes to which no preference takes the workload."""
        nodes = self.wavering.get(workload.name, 0)
        if not workload.node:
            return nodes
        nodes |= self.newly_fit.get(workload.name, 0) | self.mask_of(workload.wary)
        return nodes & ~(1 << self.node_of(workload))

    def unfit_under(self, unit: PlacementUnit) -> int:
        """Returns the nodes that are unfit for a running member of a unit that is not whole, and would drive it off."""
        nodes = 0
        for workload in unit.workloads if unit.pieces else ():
            if workload.mobility in UP and workload.name not in unit.outranked:
                nodes |= self.unfit.get(workload.name, 0)
        return nodes

    def piece_of(self, workloads: Sequence[Workload]) -> Piece:
        return Piece(workloads, *self._sizes(workloads), self._constraints(workloads))

    def _sizes(self, workloads: Sequence[Workload]) -> tuple[int, int, int, int]:
        cpu = memory = used_cpu = used_memory = 0
        measured = self._measured
        for workload in workloads:
            declared = round(workload.cpu * 1000) if workload.cpu else 0
            cpu += declared
            memory += workload.memory
            used_cpu += round(workload.used_cpu * 1000) if measured and workload.used_cpu is not None else declared
            used_memory += workload.used_memory if measured and workload.used_memory is not None else workload.memory
        limits = self.settings.overcommit
        return 0 if limits.cpu is None else cpu, 0 if limits.memory is None else memory, used_cpu, used_memory

    def _constraints(self, workloads: Sequence[Workload]) -> Sequence[tuple[AffinityConstraint, int]]:
        counts: dict[AffinityConstraint, int] = {}
        for workload in workloads:
            for constraint in self._constraints_of.get(workload.name, ()):
                counts[constraint] = counts.get(constraint, 0) + 1
        return tuple(counts.items()) if counts else ()

    def _blocked(self, left_out: Iterable[str]) -> dict[str, str | None]:
        """Returns the workloads that cannot start whatever is placed, each with the requirement that is down."""
        blocked: dict[str, str | None] = dict.fromkeys(left_out)
        dependents: dict[str, list[str]] = {}
        waiting = (w for w in self.problem.workloads if w.requires and w.mobility not in (*UP, Mobility.LINGERING))
        for requires, alike in groupby(waiting, attrgetter("requires")):  # A stack's whole layer requires the same.
            names = [workload.name for workload in alike]
            for name in requires:
                dependents.setdefault(name, []).extend(names)
        down = [name for name in dependents if name in blocked or not self._is_placeable(name)]
        for name in down:
            for dependent in dependents.get(name, ()):
                if dependent not in blocked:
                    blocked[dependent] = name
                    down.append(dependent)
        return blocked

    def _is_placeable(self, name: str) -> bool:
        return name in self.workloads and self.workloads[name].mobility is not Mobility.LINGERING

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
                self.constraints.append(
                    AffinityConstraint(name, apart, rule.strict, rule.topology, self._zones_by(rule.topology))
                )
                for member in members:
                    self._constraints_of.setdefault(member, []).append(self.constraints[-1])

    def _node_rule(self, name: str, rule: NodeAffinity) -> NodeRule:
        if rule.selector:
            if rule.selector not in self._selected:
                chosen = (node_info.name for node_info in self.node_infos if matches(rule.selector, node_info.labels))
                self._selected[rule.selector] = self.mask_of(chosen)
            return NodeRule(name, rule.strict, self._selected[rule.selector], {1: self._selected[rule.selector]})
        lift = 1 - min((0, *rule.nodes.values()))
        scores: dict[int, int] = {}
        for node, priority in rule.nodes.items():
            if node in self.number:
                scores[priority + lift] = scores.get(priority + lift, 0) | 1 << self.number[node]
        return NodeRule(name, rule.strict, sum(scores.values()), scores)

    def _zones_by(self, label: str | None) -> list[int]:
        """Returns the zone of each node. The nodes that lack the label make up one zone."""
        if label is not None and label not in self._zones:
            masks: dict[str | None, int] = {}
            for node, node_info in enumerate(self.node_infos[1:], 1):
                masks[node_info.labels.get(label)] = masks.get(node_info.labels.get(label), 0) | 1 << node
            self._zones[label] = [0, *(masks[node_info.labels.get(label)] for node_info in self.node_infos[1:])]
        return self._zones[label]

    def _join(self, members: list[str]) -> None:
        whole = max((self._joined.setdefault(name, [name]) for name in members), key=len)
        for name in members:
            if (part := self._joined[name]) is not whole:
                whole += part
                self._joined.update(dict.fromkeys(part, whole))

    def _form_units(self) -> None:
        special = self.troubled.union(self._joined, self._constraints_of, self._node_rules_of, self.under_ignored)
        for name in sorted(self.workloads):
            workload = self.workloads[name]
            if (
                name not in special
                and workload.mobility is Mobility.RUNNING
                and not (workload.avoid or workload.ties or workload.limits or workload.replica)
                and workload.exclusive
                and workload.node not in self._closed
            ):
                unit = self.unit_of[name] = self._plain_unit(workload)
                self.units.append(unit)
                continue
            if name in self.unit_of or workload.mobility is Mobility.LINGERING:
                continue
            joined = self._joined.get(name)
            unit = self._unit([self.workloads[each] for each in sorted(joined)] if joined else (workload,))
            self.units.append(unit)
            for member in unit.workloads:
                self.unit_of[member.name] = unit
            for constraint, count in unit.constraints:
                constraint.units.append(unit)
                if count > 1 and constraint.apart and constraint.strict:
                    unit.allowed = 0

    def _plain_unit(self, workload: Workload) -> PlacementUnit:
        """Is quicker than `_unit` for what most workloads are: running, free to move, and named by no rule."""
        alone = (workload,)
        return PlacementUnit(
            alone, *self._sizes(alone), (), self.node_of(workload), allowed=self.watched, priority=workload.priority
        )

    def _unit(self, workloads: Sequence[Workload]) -> PlacementUnit:
        first = workloads[0]
        unit = PlacementUnit(workloads, *self._sizes(workloads), self._constraints(workloads), priority=first.priority)
        allowed = 0 if first.name in self.blocked else self.open_for(workloads)
        whole, troubled, limited = True, False, False
        for workload in workloads:
            whole = whole and workload.mobility in UP and workload.node == first.node
            if workload.priority > unit.priority:
                unit.priority = workload.priority
            if workload.avoid or workload.name in self.troubled:
                troubled = True
            if self.is_pinned(workload):
                allowed &= 1 << self.node_of(workload)
            if workload.replica:
                allowed &= self.mask_of((workload.replica.node,))
            if workload.ties or workload.limits:
                limited = True
            if rules := self._node_rules_of.get(workload.name):
                unit.node_rules = [*unit.node_rules, *rules]
        for rule in unit.node_rules:
            if rule.strict:
                allowed &= rule.listed
        unit.allowed = allowed
        if whole:
            unit.current_node = self.node_of(first)
        else:
            unit.pieces = self.pieces_of([workload for workload in workloads if workload.mobility in UP])
        for workload in workloads if self._tied else ():
            if holder := self._tied.get(workload.name):
                why = f"{holder.name} requires {workload.name}, and may still be using it on {holder.node}"
                self._bar(unit, ~(1 << self.node_of(holder)), why)
        if troubled:
            unit.outranked = outranked(workloads)
            self._keep_off_unfit(unit)
        if limited:
            self._apply_limits(unit)
        if troubled:
            self._spare_partners(unit)
        return unit

    def _apply_limits(self, unit: PlacementUnit) -> None:
        limits = [(workload, limit) for workload in unit.workloads for limit in workload.limits + workload.ties]
        for workload, limit in sorted(limits, key=lambda each: not each[1].strict):
            if (nodes := self.mask_of(limit.nodes)) & unit.allowed or limit.strict:
                self._bar(unit, ~nodes, limit.why if len(unit.workloads) == 1 else f"{workload.name}: {limit.why}")

    def _keep_off_unfit(self, unit: PlacementUnit) -> None:
        for workload in unit.workloads:
            unfit, here = self.unfit.get(workload.name, 0), 1 << self.node_of(workload)
            if workload.mobility in UP and (workload.name in unit.outranked or not unit.current_node):
                # It neither drives off a higher priority, nor keeps its partners from starting beside it.
                unfit &= ~here
            unit.allowed &= ~unfit
            if workload.mobility is Mobility.RUNNING and self.open_for(unit.workloads) & here:
                # If something that all nodes share fails or recovers, they notice one by one. No move would help.
                why = f"{workload.name} is not moved there yet: it has just had a failed node check, or lost its link"
                self._bar(unit, self.wavering.get(workload.name, 0) & ~here, why)

    def _spare_partners(self, unit: PlacementUnit) -> None:
        """A failed member is retried beside its running partners if they outrank it, or it has tried every node.

        If a strict rule closes their node to the unit, it fetches them, but not to where they have failed themselves.
        They would flee again, and be fetched again at every retry.
        """
        beside = sum(1 << node for node, _ in unit.pieces)
        if not beside or beside & (~self.open_for(unit.workloads) | self.unfit_under(unit)):
            return  # No partner runs, or it has to leave anyway.
        closed = any(rule.strict and not rule.listed & beside for rule in unit.node_rules)
        for workload in filter(is_retried, unit.workloads):
            if workload.name in unit.outranked:
                self._bar(unit, ~beside, f"{workload.name} moves no running partner of higher priority")
            elif closed:
                for partner in (each for each in unit.workloads if each.mobility in UP):
                    why = f"{workload.name} does not move {partner.name} back to where that has failed"
                    self._bar(unit, self.mask_of(partner.avoid) & ~(1 << self.node_of(partner)), why)
            elif not unit.allowed & ~self.mask_of(workload.avoid):
                why = f"{workload.name} has failed on every node, and moves no running partner until `hactl clear`"
                self._bar(unit, ~beside, why)

    def _bar(self, unit: PlacementUnit, nodes: int, why: str) -> None:
        if unit.allowed & nodes:
            unit.bars = [*unit.bars, (unit.allowed & nodes, why)]
            unit.allowed &= ~nodes

    def pieces_of(self, workloads: Iterable[Workload]) -> list[tuple[int, Piece]]:
        by_node: dict[int, list[Workload]] = {}
        for workload in workloads:
            if workload.node:
                by_node.setdefault(self.number[workload.node], []).append(workload)
        return [(node, self.piece_of(members)) for node, members in by_node.items()]

    def lingering_pieces(self) -> list[tuple[int, Piece]]:
        """Nothing stops the further copies of what lingers, so they keep their room too."""
        further = (
            replace(workload, node=node)
            for workload in self.lingering
            for node in workload.leaving
            if node in self.number and node != workload.node
        )
        return self.pieces_of([*self.lingering, *further])

    def _link_requirements(self) -> None:
        links: dict[tuple[PlacementUnit, PlacementUnit], None] = {}
        seen: set[tuple[PlacementUnit, tuple[str, ...]]] = set()
        for workload in self.problem.workloads:
            if (
                workload.requires
                and workload.mobility not in UP
                and workload.name in self.unit_of
                and workload.name not in self.blocked
                and (self.unit_of[workload.name], workload.requires) not in seen
            ):
                seen.add((self.unit_of[workload.name], workload.requires))
                for name in workload.requires:
                    if (
                        self.workloads[name].mobility not in UP
                        and self.unit_of[name] is not self.unit_of[workload.name]
                    ):
                        links[self.unit_of[workload.name], self.unit_of[name]] = None
        requires: dict[PlacementUnit, list[PlacementUnit]] = {}
        required_by: dict[PlacementUnit, list[PlacementUnit]] = {}
        for unit, needed in links:
            requires.setdefault(unit, []).append(needed)
            required_by.setdefault(needed, []).append(unit)
            unit.requires, needed.required_by = requires[unit], required_by[needed]


def joins(rule: NodeAffinity | ResourceAffinity) -> bool:
    """Whether the rule makes its members one unit."""
    return (
        isinstance(rule, ResourceAffinity) and rule.affinity is Affinity.POSITIVE and rule.strict and not rule.topology
    )


def _masks_by_name(names_by_node: Iterable[Iterable[str]]) -> dict[str, int]:
    masks: dict[str, int] = {}
    for node, names in enumerate(names_by_node):
        for name in names:
            masks[name] = masks.get(name, 0) | 1 << node
    return masks


def _all_node_infos(problem: Problem) -> list[NodeInfo]:
    node_infos = {node_info.name: node_info for node_info in problem.node_infos}
    for workload in problem.workloads:
        if workload.node and workload.node not in node_infos:
            node_infos[workload.node] = NodeInfo(workload.node, Access.CLOSED, "is not in the cluster")
    return [node_infos[name] for name in sorted(node_infos)]
