"""Says what each group, colocation and order asks of the resources' names, before any conflict is looked at."""

from collections.abc import Iterator
from enum import Enum, auto
from itertools import pairwise, product
from typing import NamedTuple

from hacore.config.replicas import role_name
from hactl.importers.pacemaker.cib import values
from hactl.importers.pacemaker.cib.cluster import Cib
from hactl.importers.pacemaker.cib.document import Element
from hactl.importers.pacemaker.cib.pairs import Colocation, Order, colocations, orders
from hactl.importers.pacemaker.cib.resources import Resource
from hactl.importers.pacemaker.cib.values import INFINITY, NoCounterpart
from hactl.importers.pacemaker.convert.draft import Draft

_UP = {"start": "started", "promote": "promoted"}
_DOWN = {"stop": "started", "demote": "promoted"}
_FIRST, _LAST, _ALL = slice(1), slice(-1, None), slice(None)


class Kind(Enum):
    """Where links conflict, an earlier kind wins."""

    STACKED = auto()
    REQUIRES = auto()
    BESIDE = auto()
    SAME_ZONE = auto()
    APART = auto()
    AFTER = auto()
    RATHER_TOGETHER = auto()
    RATHER_APART = auto()

    @property
    def is_mandatory(self) -> bool:
        return self.value <= Kind.APART.value


class Link(NamedTuple):
    kind: Kind
    dependent: str
    anchor: str
    origin: Element
    topology: str = ""
    score: int = 0  # This is the weight of a preference.


def wanted_links(cib: Cib, draft: Draft) -> list[Link]:
    """What cannot be said as a link is left out here."""
    links = [each for group in cib.resources.values() if group.kind == "group" for each in _of_group(cib, draft, group)]
    for order in orders(cib):
        try:
            links += _of_order(draft, order)
        except NoCounterpart as why:
            stops = order.first_action in _DOWN and order.symmetrical
            bound = [order.then, order.first] if stops else [order.then]
            draft.leave_out(order.constraint, why, draft.names(bound) if order.kind == "mandatory" else ())
    for colocation in colocations(cib):
        try:
            links += _of_colocation(draft, colocation)
        except NoCounterpart as why:
            bound = [colocation.dependent] + [colocation.anchor] * (colocation.score == -INFINITY)
            draft.leave_out(colocation.constraint, why, draft.names(bound) if _is_mandatory(colocation) else ())
    return sorted(dict.fromkeys(links), key=lambda link: link.kind.value)


def _is_mandatory(colocation: Colocation) -> bool:
    return colocation.score is None or abs(colocation.score) == INFINITY


def _has(resource: Resource, option: str) -> bool:
    groups = (each for each in resource.descendants() if each.kind == "group")
    return all(values.boolean(each.own_meta.get(option), True) for each in groups)


def _of_group(cib: Cib, draft: Draft, group: Resource) -> Iterator[Link]:
    ordered, together = _has(group, "ordered"), _has(group, "collocated") or group.clone is not None
    if not ordered and not together:
        return
    kind = Kind.STACKED if ordered and together else Kind.REQUIRES if ordered else Kind.BESIDE
    names = draft.names([group])
    if gap := next((each for each in group.services if each.id not in names), None):
        for each in group.services[group.services.index(gap) :]:
            draft.ignore(each.id, f"it comes after {gap.id}, which is left out")
    try:
        draft.raise_if_refused(group.element)
    except NoCounterpart as why:
        draft.leave_out(group.element, why, names)
        return
    for anchor, dependent in pairwise(names):
        # A stack would pass over a member that is ignored, and start the next one without it.
        is_gap = (
            kind is Kind.STACKED and cib.manages(cib.resources[dependent]) and not cib.manages(cib.resources[anchor])
        )
        yield Link(Kind.BESIDE if is_gap else kind, dependent, anchor, group.element)
        if group.is_promotable:
            yield Link(Kind.BESIDE, role_name(dependent), role_name(anchor), group.element)


def _ends(draft: Draft, resource: Resource, role: str, end: slice) -> list[str]:
    """A stack's first member carries what the group depends on, and its last is up only if all are."""
    names = draft.names([resource])
    if not names or (end is not _FIRST and len(names) < len(resource.services)):
        raise NoCounterpart(f"so is {resource.id}")
    names = names[end] if _has(resource, "ordered") and _has(resource, "collocated") else names
    return list(map(role_name, names)) if role == "promoted" and resource.is_promotable else names


def _of_order(draft: Draft, order: Order) -> list[Link]:
    constraint, mandatory = order.constraint, order.kind == "mandatory"
    if order.first.only_fences or order.then.only_fences:
        return []  # A fence device is not started here, so it is always ready.
    if order.first_action in _UP and order.then_action in _UP:
        below, above = (order.first, _UP[order.first_action]), (order.then, _UP[order.then_action])
    elif order.first_action in _DOWN and order.then_action in _DOWN:
        below, above = (order.then, _DOWN[order.then_action]), (order.first, _DOWN[order.first_action])
    else:
        raise NoCounterpart(f"nothing can {order.then_action} after another's {order.first_action} here")
    any_copy = not values.boolean(constraint.get("require-all"), True) or values.score(below[0].meta.get("clone-min"))
    interleaved = above[0].clone and below[0].clone and values.boolean(above[0].meta.get("interleave"), False)
    interleaved = interleaved and not any_copy
    kind = Kind.AFTER if not mandatory else Kind.BESIDE if interleaved and below[1] == "started" else Kind.REQUIRES
    # After a failover, no member of a group may start until what comes after the group has stopped.
    anchors, dependents = _ends(draft, *below, _LAST if kind is Kind.BESIDE else _ALL), _ends(draft, *above, _FIRST)
    draft.raise_if_refused(constraint)
    if mandatory and order.any_one:
        raise NoCounterpart("a resource cannot require one of several")
    if mandatory and below[0].clone and (values.score(below[0].clone.meta.get("clone-min")) or 0) > 1:
        raise NoCounterpart(f"one replica of {below[0].id} is enough here, whatever its clone-min")
    if order.kind == "serialize":
        draft.note(constraint, f"{constraint.id} now gives a fixed order, which holds for what starts together")
    elif mandatory and (not order.symmetrical or order.first_action in _DOWN) and above[1] != "promoted":
        message = f"{constraint.id} holds both ways here: {above[0].id} runs only while {below[0].id} does"
        draft.note(constraint, message, draft.resource(dependents[0]))
    return [Link(kind, dependent, anchor, constraint) for dependent, anchor in product(dependents, anchors)]


def _of_colocation(draft: Draft, colocation: Colocation) -> list[Link]:
    constraint, dependent, dependent_role, anchor, anchor_role, score, attribute = colocation
    if score == 0 or dependent.only_fences or anchor.only_fences:
        return []
    if score is None:
        raise NoCounterpart("its score is no number")
    dependents = _ends(draft, dependent, dependent_role, _FIRST)
    anchors = _ends(draft, anchor, anchor_role, _LAST if score == INFINITY else _FIRST)
    draft.raise_if_refused(constraint)
    topology = "" if attribute in ("#uname", "#id") else attribute
    if score == INFINITY:
        kind = Kind.SAME_ZONE if topology else Kind.BESIDE
    else:
        kind = Kind.APART if score == -INFINITY else Kind.RATHER_TOGETHER if score > 0 else Kind.RATHER_APART
    held = sum(values.score(each.meta.get("resource-stickiness")) or 0 for each in dependent.services)
    if (
        kind is Kind.RATHER_TOGETHER
        and anchor_role == "promoted"
        and anchor.is_promotable
        and score > held
        and not topology
    ):
        # A preference would hold the role back as much as it pulls the follower along.
        kind, message = (
            Kind.BESIDE,
            f"{dependent.id} now stops while {anchor.id} has no primary, so that it can follow that",
        )
        draft.note(constraint, message, draft.resource(dependents[0]))
    links = [Link(kind, one, other, constraint, topology, score) for one, other in product(dependents, anchors)]
    with_standby = anchor_role == "unpromoted" and anchor.is_promotable
    if (dependent_role == "unpromoted" and dependent.is_promotable) or (with_standby and kind is not Kind.BESIDE):
        raise NoCounterpart("no rule can name only the replicas that are not the primary")
    roles = _ends(draft, anchor, "promoted", _ALL) if with_standby else []
    return links + [Link(Kind.APART, one, role, constraint) for one, role in product(dependents, roles)]
