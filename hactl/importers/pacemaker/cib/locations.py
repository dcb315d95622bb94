"""Reads location constraints: one entry for each resource and each score that a constraint gives it."""

from collections.abc import Iterator
from typing import NamedTuple

from hactl.importers.pacemaker.cib import values
from hactl.importers.pacemaker.cib.cluster import Cib
from hactl.importers.pacemaker.cib.document import Element
from hactl.importers.pacemaker.cib.pairs import sets_or_named
from hactl.importers.pacemaker.cib.resources import Resource


class Location(NamedTuple):
    constraint: Element
    resource: Resource
    role: str
    rule: Element  # This says which nodes get the score. A constraint that names a node gets a rule made for it.
    submatches: tuple[str, ...] = ()

    @property
    def is_exclusive(self) -> bool:
        """Whether the resource may run only on the nodes of such constraints."""
        return self.constraint.get("resource-discovery") == "exclusive"


def locations(cib: Cib, constraint: Element) -> Iterator[Location]:
    """Raises NoCounterpart if its pattern cannot be read."""
    for resource, set_role, submatches in _resources(cib, constraint):
        for rule in rules_of(constraint):
            role = values.role(rule.get("role") or set_role or constraint.get("role"))
            yield Location(constraint, resource, role, rule, submatches)


def rules_of(constraint: Element) -> list[Element]:
    if not constraint.get("node"):
        return constraint.all("rule")
    test = Element("expression", {"attribute": "#uname", "operation": "eq", "value": constraint.get("node")})
    return [Element("rule", {"score": constraint.get("score")}, constraint.line, [test])]


def _resources(cib: Cib, constraint: Element) -> Iterator[tuple[Resource, str, tuple[str, ...]]]:
    yield from ((resource, role, ()) for resource, role in sets_or_named(cib, constraint))
    if written := constraint.get("rsc-pattern"):
        pattern = values.pattern(written.removeprefix("!"))
        for resource in cib.tops:
            if bool(match := pattern.search(resource.id)) != written.startswith("!"):
                yield resource, "", (match[0], *match.groups("")) if match else ()
