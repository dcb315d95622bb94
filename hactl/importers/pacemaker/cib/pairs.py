"""Reads colocations and orders. A constraint with sets, tags or templates becomes the pairs that it stands for."""

from collections.abc import Iterator
from itertools import combinations, islice, pairwise, product
from typing import NamedTuple, TypeVar

from hactl.importers.pacemaker.cib import values
from hactl.importers.pacemaker.cib.cluster import Cib
from hactl.importers.pacemaker.cib.document import Element, Unusable
from hactl.importers.pacemaker.cib.resources import Resource

MAX_PAIRS = 100_000

T = TypeVar("T")


class Colocation(NamedTuple):
    """The dependent is placed with the anchor, or away from it if the score is negative."""

    constraint: Element
    dependent: Resource
    dependent_role: str
    anchor: Resource
    anchor_role: str
    score: int | None  # None means that it cannot be read.
    attribute: str = ""  # They share the value of this node attribute, and not a node.


class Order(NamedTuple):
    constraint: Element
    first: Resource
    first_action: str
    then: Resource
    then_action: str
    kind: str  # This is mandatory, optional or serialize.
    symmetrical: bool
    any_one: bool = False  # Any one of the constraint's firsts is enough.


class _Set(NamedTuple):
    element: Element
    members: list[Resource]
    sequential: bool

    @property
    def heads(self) -> list[Resource]:
        return self.members[:1] if self.sequential else self.members

    @property
    def tails(self) -> list[Resource]:
        return self.members[-1:] if self.sequential else self.members


def colocations(cib: Cib) -> list[Colocation]:
    return _limited(each for constraint in cib.constraints("rsc_colocation") for each in _colocations(cib, constraint))


def orders(cib: Cib) -> list[Order]:
    return _limited(each for constraint in cib.constraints("rsc_order") for each in _orders(cib, constraint))


def sets_or_named(cib: Cib, constraint: Element) -> Iterator[tuple[Resource, str]]:
    """Yields the resources of a location or a ticket, each with the role that its set gives, if any."""
    yield from ((resource, "") for resource in cib.named(constraint.get("rsc")))
    for each in _sets(cib, constraint):
        yield from ((resource, each.element.get("role")) for resource in each.members)


def _limited(pairs: Iterator[T]) -> list[T]:
    if len(listed := list(islice(pairs, MAX_PAIRS + 1))) > MAX_PAIRS:
        raise Unusable(f"The constraints link more than the limit of {MAX_PAIRS:,} pairs. Import it in parts.")
    return listed


def _sets(cib: Cib, constraint: Element) -> list[_Set]:
    return [
        _Set(
            each,
            [resource for reference in each.all("resource_ref") for resource in cib.named(reference.id)],
            values.boolean(each.get("sequential"), True),
        )
        for each in constraint.all("resource_set")
    ]


def _colocations(cib: Cib, constraint: Element) -> Iterator[Colocation]:
    score, attribute = values.score(constraint.get("score", "0")), constraint.get("node-attribute")
    role, with_role = (values.role(constraint.get(key)) for key in ("rsc-role", "with-rsc-role"))
    for dependent, anchor in product(cib.named(constraint.get("rsc")), cib.named(constraint.get("with-rsc"))):
        yield Colocation(constraint, dependent, role, anchor, with_role, score, attribute)
    sets = _sets(cib, constraint)
    for each in (each for each in sets if each.sequential):
        inner = values.score(each.element.get("score")) if each.element.get("score") else score
        role = values.role(each.element.get("role"))
        # Within a set, a member goes with the one before it. Between sets, it is the other way round.
        members = each.members[::-1] if each.element.get("ordering") == "listed" else each.members
        for anchor, dependent in combinations(members, 2) if (inner or 0) < 0 else pairwise(members):
            yield Colocation(constraint, dependent, role, anchor, role, inner)
    for one, other in pairwise(sets):
        role, with_role = (values.role(each.element.get("role")) for each in (one, other))
        for dependent, anchor in product(one.heads, other.tails):
            yield Colocation(constraint, dependent, role, anchor, with_role, score)


def _orders(cib: Cib, constraint: Element) -> Iterator[Order]:
    by_score = "optional" if values.score(constraint.get("score")) == 0 else "mandatory"
    kind = constraint.get("kind", by_score).lower()
    symmetrical = values.boolean(constraint.get("symmetrical"), True)
    action = constraint.get("first-action", "start")
    for first, then in product(cib.named(constraint.get("first")), cib.named(constraint.get("then"))):
        yield Order(constraint, first, action, then, constraint.get("then-action", action), kind, symmetrical)
    sets = _sets(cib, constraint)
    for each in sets:
        inner, action = each.element.get("kind", kind).lower(), each.element.get("action", "start")
        if each.sequential or inner == "serialize":
            for first, then in pairwise(each.members):
                yield Order(constraint, first, action, then, action, inner, symmetrical)
    for one, other in pairwise(sets):
        action, then_action = (each.element.get("action", "start") for each in (one, other))
        any_one = not values.boolean(one.element.get("require-all", constraint.get("require-all")), True)
        firsts, thens = (one.members, other.members) if any_one else (one.tails, other.heads)
        for first, then in product(firsts, thens):
            yield Order(constraint, first, action, then, then_action, kind, symmetrical, any_one and len(firsts) > 1)
