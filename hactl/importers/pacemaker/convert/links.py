"""Writes groups, colocations and orders as `beside`, `requires`, `after` and rules.

Pacemaker keeps place and order apart, and `beside` means both. So where a colocation points against an order, or two
point at each other, their resources become one unit instead.
"""

from collections import defaultdict
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

from hacore.config.mistakes import listed
from hacore.config.replicas import configured_name, role_name
from hactl.importers.pacemaker.cib.cluster import Cib
from hactl.importers.pacemaker.cib.document import Element
from hactl.importers.pacemaker.convert.draft import Draft, Table
from hactl.importers.pacemaker.convert.graph import Units, Waits, reached
from hactl.importers.pacemaker.convert.wishes import Kind, Link, wanted_links
from hactl.importers.writing import Value


class Links(NamedTuple):
    """The links that were kept, other than optional orders."""

    needs: list[Link]  # The cluster stops the dependent if the anchor is down.
    loose: list[Link]  # It keeps the two together, but runs the dependent even if the anchor is stopped.
    apart: list[Link]
    preferences: list[Link]

    def anchors(self) -> dict[str, list[str]]:
        """Maps each resource to those that it needs on its own node."""
        anchors = defaultdict(list)
        for link in (each for each in self.needs if each.kind in (Kind.STACKED, Kind.BESIDE)):
            anchors[link.dependent].append(link.anchor)
        return anchors


def add_links(cib: Cib, draft: Draft) -> Links:
    wanted = [link for link in wanted_links(cib, draft) if link.dependent != link.anchor]
    linker = _Linker(cib, draft, wanted)
    # A role has no keys of its own, so an order on it holds only if the other links imply it.
    on_roles = [link for link in wanted if link.kind is Kind.REQUIRES and _is_role(link.dependent)]
    for link in wanted:
        if link.kind in (Kind.STACKED, Kind.BESIDE, Kind.SAME_ZONE) or (
            link.kind is Kind.REQUIRES and link not in on_roles
        ):
            linker.admit(link)
    for link in on_roles:
        linker.expect_implied(link)
    linker.write()
    for link in wanted:
        if link.kind is Kind.AFTER:
            linker.add_after(link)
        elif link.kind in (Kind.APART, Kind.RATHER_TOGETHER, Kind.RATHER_APART):
            linker.add_affinity(link)
    return linker.kept


def _is_role(name: str) -> bool:
    return configured_name(name) != name


class _Linker:
    """Admits links one by one, so that the start order never has a cycle, and then writes them."""

    def __init__(self, cib: Cib, draft: Draft, wanted: list[Link]) -> None:
        self._draft = draft
        self._waits, self._units = Waits(), Units()
        # These may have fewer nodes than the rest of their group.
        self._constrained = {each.get("rsc") for each in cib.constraints("rsc_location")}
        self._constrained |= {
            link.dependent for link in wanted if link.kind in (Kind.BESIDE, Kind.SAME_ZONE, Kind.APART)
        }
        self.kept = Links([], [], [], [])
        for name in draft.names(cib.tops):
            self._waits.add(role_name(name), name)

    def _is_single(self, name: str) -> bool:
        return "replicas" not in self._draft.tables["resources", configured_name(name)].values

    def _lose(self, link: Link, why: str) -> None:
        self._draft.leave_out(link.origin, why, [link.dependent] if link.kind.is_mandatory else ())

    def admit(self, link: Link) -> None:
        dependent, anchor = link.dependent, link.anchor
        singles = self._is_single(dependent) and self._is_single(anchor)
        if not self._waits.waits_for(anchor, dependent):
            self._waits.add(dependent, anchor)
            self.kept.needs.append(link)
            if link.kind is Kind.STACKED and singles:
                self._units.join(dependent, anchor)
        elif link.kind in (Kind.BESIDE, Kind.SAME_ZONE) and singles:
            self.kept.loose.append(link)
            if link.kind is Kind.BESIDE:
                self._units.join(dependent, anchor)
        elif link.kind is Kind.BESIDE and link.origin.tag == "rsc_colocation":
            self._lose(
                link, f"{dependent} starts first, so it cannot follow {anchor}, which now runs beside it instead"
            )
            self.kept.needs.append(link._replace(dependent=anchor, anchor=dependent))
        else:
            self._lose(link, f"{anchor} already waits for {dependent}")

    def expect_implied(self, link: Link) -> None:
        if self._waits.waits_for(link.dependent, link.anchor):
            return
        if self._waits.waits_for(link.anchor, link.dependent):
            why = f"{link.anchor} starts after the promotion here, and stops before the demotion"
            why += ". If nothing needs it to stay for the demotion, as replication through it would, manage it as it is"
            self._draft.leave_out(link.origin, why, [link.anchor])
            if link.origin.get("then-action", link.origin.get("first-action")) not in ("stop", "demote"):
                self._lose(link, why)
        else:
            self._lose(link, f"only all replicas can wait for {link.anchor}, and not the promotion alone")

    def write(self) -> None:
        self._join_rings()
        needs = self.kept.needs
        self._write_stacks([link for link in needs if link.kind is Kind.STACKED])
        local = self.kept.anchors()
        for link in needs:
            if link.kind is Kind.BESIDE:
                self._write_beside(link)
            elif link.kind is not Kind.STACKED and link.anchor not in reached([link.dependent], local):
                self._add_to("requires", link)
            if link.kind is Kind.SAME_ZONE:
                self._add_rule(link, "positive")
        for link in self.kept.loose:
            rule = self._add_rule(link, "positive")
            message = f"{link.dependent} starts before {link.anchor}, so it is kept with it, but does not stop with it"
            self._draft.note(link.origin, message, rule)

    def _join_rings(self) -> None:
        """Units that follow each other in a ring have to be one unit."""
        links = [each for each in self.kept.needs if each.kind is Kind.BESIDE and all(map(self._is_single, each[1:3]))]
        while True:
            follows = defaultdict(list)
            for link in links:
                if (one := self._units.root(link.dependent)) != (other := self._units.root(link.anchor)):
                    follows[one].append(other)
            try:
                return TopologicalSorter(follows).prepare()
            except CycleError as ring:
                for one, other in pairwise(ring.args[1]):
                    self._units.join(one, other)

    def _write_stacks(self, links: Sequence[Link]) -> None:
        stacks: list[tuple[Element, list[str]]] = []
        for link in links:
            if not stacks or stacks[-1][1][-1] != link.anchor:
                stacks.append((link.origin, [link.anchor]))
            stacks[-1][1].append(link.dependent)
        for group, names in stacks:
            rule = self._draft.add_rule(group.id, {"type": "stack", "resources": names}, group)
            if self._is_single(names[0]) and (choosy := [name for name in names[1:] if name in self._constrained]):
                message = f"{group.id} starts whole or waits, so the constraints of {listed(choosy)} hold for all of it"
                self._draft.note(group, message, rule)

    def _write_beside(self, link: Link) -> None:
        if link.anchor == configured_name(link.dependent):
            return
        if _is_role(link.dependent):
            keys: dict[str, Value] = {"type": "stack", "resources": [link.anchor, link.dependent]}
            self._draft.add_rule(link.origin.id, keys, link.origin)
        elif self._units.root(link.dependent) == self._units.root(link.anchor):
            self._add_to("requires", link)
            self._add_rule(link, "positive")
        else:
            self._add_to("beside", link)

    def add_after(self, link: Link) -> None:
        if self._waits.waits_for(link.dependent, link.anchor):
            return
        if self._waits.waits_for(link.anchor, link.dependent):
            self._lose(link, f"{link.anchor} has to start after {link.dependent}, and to stop before it")
        elif _is_role(link.dependent):
            self._lose(link, f"only all replicas can wait for {link.anchor}, and not the promotion alone")
        else:
            self._waits.add(link.dependent, link.anchor)
            self._add_to("after", link)

    def add_affinity(self, link: Link) -> None:
        rule = self._add_rule(link, "positive" if link.kind is Kind.RATHER_TOGETHER else "negative")
        if link.kind is Kind.APART:
            self.kept.apart.append(link)
            message = f"if there is room for only one, {link.dependent} is not stopped for {link.anchor}"
            self._draft.note(link.origin, message, rule)
        else:
            self.kept.preferences.append(link)

    def _add_to(self, key: str, link: Link) -> None:
        table = self._draft.tables["resources", link.dependent]
        names = table.values.setdefault(key, [])
        assert isinstance(names, list)
        names += [link.anchor] * (link.anchor not in names)
        table.links.setdefault(key, []).append(link.origin)

    def _add_rule(self, link: Link, affinity: str) -> Table:
        keys: dict[str, Value] = {"affinity": affinity, "resources": [link.dependent, link.anchor]}
        keys |= {"topology": link.topology} if link.topology else {}
        keys |= {} if link.kind.is_mandatory else {"strict": False}
        return self._draft.add_rule(link.origin.id, {"type": "resource-affinity", **keys}, link.origin)
