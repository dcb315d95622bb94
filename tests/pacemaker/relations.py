"""A CIB's mandatory colocations and orders between primitives, with groups, sets and tags written out."""

from dataclasses import dataclass
from itertools import combinations, pairwise, product
from typing import NamedTuple

from tests.pacemaker.cib import PROMOTED, role_of
from tests.pacemaker.expressions import INFINITY, is_true, score_of

INVERSE = {"start": "stop", "stop": "start", "promote": "demote", "demote": "promote"}


class Side(NamedTuple):
    name: str
    role: str | None = None


@dataclass(frozen=True)
class Colocation:
    """`dependent` runs only where `target` does, or only where it does not."""

    id: str
    dependent: Side
    target: Side
    together: bool
    attribute: str = "#uname"


@dataclass(frozen=True)
class Order:
    """`then` takes its action only after all the primitives of one choice have taken theirs."""

    id: str
    choices: tuple[tuple[str, ...], ...]
    first_action: str
    then: str
    then_action: str
    symmetrical: bool = True
    local: bool = False  # Each copy waits for those on its own node.
    copies: int = 1


class _Set(NamedTuple):
    resources: list
    options: dict

    @property
    def sequential(self):
        return is_true(self.options.get("sequential", "true"))


def _members(resource):
    """A fence device is no resource in hacrm. It is always at hand, so nothing waits for it or follows it."""
    return [each.id for each in resource.members if not each.is_fence]


class Relations:
    def __init__(self, cib):
        self._cib = cib
        self.colocations = []
        self.orders = []
        for group in cib.resources.values():
            if group.tag == "group":
                self._read_group(group)
        for constraint in cib.configuration.iterfind("constraints/rsc_colocation"):
            self._read_colocation(constraint)
        for constraint in cib.configuration.iterfind("constraints/rsc_order"):
            self._read_order(constraint)

    def _read_group(self, group):
        for first, then in pairwise(_members(group)):
            if is_true(group.meta.get("collocated", "true")):
                self.colocations.append(Colocation(group.id, Side(then), Side(first), True))
            if is_true(group.meta.get("ordered", "true")):
                self.orders.append(Order(group.id, ((first,),), "start", then, "start", local=group.cloned))
            if group.promotable:
                self.colocations.append(Colocation(group.id, Side(then, PROMOTED), Side(first, PROMOTED), True))

    def _named(self, *written):
        cib = self._cib
        return [cib.resources[name] for each in written for name in cib.tags.get(each, [each]) if name in cib.resources]

    def _sets(self, constraint):
        sets = map(self._cib.expressions.resolved, constraint.findall("resource_set"))
        return [_Set(self._named(*(ref.get("id") for ref in each)), each.attrib) for each in sets]

    def _read_colocation(self, constraint):
        get, sets = constraint.get, self._sets(constraint)
        score = score_of(get("score", "0"))
        for dependent, target in product(self._named(get("rsc")), self._named(get("with-rsc"))):
            self._colocate(constraint, score, dependent, get("rsc-role"), target, get("with-rsc-role"))
        for each in sets:
            own, role = score_of(each.options.get("score", str(score))), each.options.get("role")
            # Within a set, each resource goes with the one before it. Between sets, it is the other way round.
            backwards = own > 0 and each.options.get("ordering", "group") != "group"
            pairs = pairwise(each.resources[:: -1 if backwards else 1]) if own > 0 else combinations(each.resources, 2)
            for target, dependent in pairs if each.sequential else ():
                self._colocate(constraint, own, dependent, role, target, role)
        for left, right in pairwise(sets):
            dependents = left.resources[:1] if left.sequential else left.resources
            for dependent, target in product(dependents, right.resources[-1:] if right.sequential else right.resources):
                self._colocate(
                    constraint, score, dependent, left.options.get("role"), target, right.options.get("role")
                )

    def _colocate(self, constraint, score, dependent, role, target, target_role):
        role, target_role = role_of(role), role_of(target_role)
        if abs(score) < INFINITY or (role and not dependent.promotable) or (target_role and not target.promotable):
            return
        attribute = constraint.get("node-attribute", "#uname")
        if set(_members(dependent)).isdisjoint(_members(target)):
            # To be with a group takes all of it. To be apart from one, its first member is what counts.
            whole = score > 0 or not is_true(target.meta.get("collocated", "true"))
            for name, other in product(_members(dependent), _members(target)[: None if whole else 1]):
                sides = Side(name, role), Side(other, target_role)
                self.colocations.append(Colocation(constraint.get("id"), *sides, score > 0, attribute))

    def _read_order(self, constraint):
        get, sets = constraint.get, self._sets(constraint)
        kind = get("kind") or ("Optional" if score_of(get("score", "INFINITY")) == 0 else "Mandatory")
        for first, then in product(self._named(get("first")), self._named(get("then"))):
            action = get("first-action", "start")
            self._order(constraint, kind, [first], action, then, get("then-action", action))
        for each in sets:
            action = each.options.get("action", "start")
            for first, then in pairwise(each.resources) if each.sequential else ():
                self._order(constraint, each.options.get("kind", kind), [first], action, then, action)
        for left, right in pairwise(sets):
            action, then_action = (each.options.get("action", "start") for each in (left, right))
            any_will_do = not is_true(left.options.get("require-all", "true")) and action in ("start", "promote")
            # Only a set that says in so many words that it is sequential is joined by its end alone.
            lasts = left.resources[-1:] if is_true(left.options.get("sequential")) else left.resources
            thens = right.resources[:1] if is_true(right.options.get("sequential")) else right.resources
            for firsts, then in product([left.resources] if any_will_do else [[each] for each in lasts], thens):
                self._order(constraint, kind, firsts, action, then, then_action)

    def _order(self, constraint, kind, firsts, first_action, then, then_action):
        with_actions = [(each, first_action) for each in firsts] + [(then, then_action)]
        choices = tuple(tuple(_members(each)) for each in firsts)
        if kind.lower() != "mandatory" or not firsts or not all(choices):
            return
        if any(action in ("promote", "demote") and not each.promotable for each, action in with_actions):
            return
        first = firsts[0]
        local = len(firsts) == 1 and first.cloned and then.cloned and is_true(then.top.meta.get("interleave"))
        copies = max(1, score_of(first.meta.get("clone-min", "0"))) if first.cloned and len(firsts) == 1 else 1
        local = local and copies == 1 and is_true(constraint.get("require-all", "true"))
        symmetrical = is_true(constraint.get("symmetrical", "true"))
        for name in _members(then):
            if not any(name in choice for choice in choices):
                how = symmetrical, local, copies if first_action == "start" else 1
                self.orders.append(Order(constraint.get("id"), choices, first_action, name, then_action, *how))
