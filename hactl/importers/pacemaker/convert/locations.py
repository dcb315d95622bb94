"""Turns location constraints and tickets into node-affinity rules.

Only -INFINITY is mandatory. Even INFINITY is a preference, since Pacemaker uses another node when that one is down.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

from hacore.config.mistakes import listed
from hacore.config.replicas import role_name
from hacore.config.selectors import Requirement, SelectorOperator
from hactl.importers.pacemaker.cib import values
from hactl.importers.pacemaker.cib.cluster import Cib
from hactl.importers.pacemaker.cib.document import Element
from hactl.importers.pacemaker.cib.locations import Location, locations, rules_of
from hactl.importers.pacemaker.cib.pairs import sets_or_named
from hactl.importers.pacemaker.cib.values import INFINITY, NoCounterpart
from hactl.importers.pacemaker.convert.conditions import Condition, Context, Translator, among, either, spelt
from hactl.importers.pacemaker.convert.draft import Draft, Table
from hactl.importers.pacemaker.convert.nodes import is_label
from hactl.importers.writing import Value

NOWHERE: dict[str, Value] = {"selector": "nowhere", "strict": True}  # No node has this label.

_NAME_LABEL = "node-name"
_LEFT_BEHIND = {
    "cli-ban-": "is a ban that `pcs resource move` or `ban` left behind. Remove it unless you mean it",
    "cli-standby-": "is a ban that `crm_resource --move` left behind. Remove it unless you mean it",
    "cli-prefer-": "is a preference that `pcs resource move` left behind. Remove it unless you mean it",
    "drbd-fence-by-handler-": "says that DRBD's other disk is out of date. Remove it once the two are in step",
}


class Pull(NamedTuple):
    """A preference, which may move a resource that runs unless its stickiness is greater."""

    name: str
    scores: dict[str, int]  # These are by node. Where that is not known yet, there is one under no name.


def add_locations(cib: Cib, draft: Draft) -> tuple[list[Pull], set[str]]:
    """Returns the preferences, and the resources and roles that may run on no node."""
    placer = _Placer(cib, draft)
    read = []
    for constraint in cib.constraints("rsc_location"):
        try:
            read += locations(cib, constraint)
        except NoCounterpart as why:
            draft.leave_out(constraint, why, draft.names(cib.tops) if any(map(_may_ban, rules_of(constraint))) else ())
    placer.add(read)
    placer.confine(read)
    placer.ignore_what_may_be_remote()
    for ticket in cib.constraints("rsc_ticket"):
        holders = draft.names(resource for resource, _ in sets_or_named(cib, ticket))
        draft.leave_out(ticket, "there are no tickets", holders)
    return placer.pulls, placer.nowhere


def _may_ban(rule: Element) -> bool:
    return (values.score(rule.get("score")) or -1) < 0 and rule.get("score") != "0"


class _Placer:
    """Adds the rules, and keeps what they allow each resource."""

    def __init__(self, cib: Cib, draft: Draft) -> None:
        self._cib, self._draft, self._translator = cib, draft, Translator(cib)
        self._allowed: dict[str, list[Condition]] = defaultdict(list)
        self._preferences: Counter[str] = Counter()
        self._rules: dict[tuple[Element | None, str], Table] = {}
        self.pulls: list[Pull] = []
        self.nowhere: set[str] = set()

    def add(self, read: list[Location]) -> None:
        for location in read:
            if values.score(location.rule.get("score")) not in (0, -INFINITY):
                self._preferences[location.resource.lineage[-1].id] += 1
        for location in read:
            names = self._names(location)
            try:
                if names:
                    self._add(location, names)
                elif location.resource.services and not self._draft.names([location.resource]):
                    raise NoCounterpart(f"so is {location.resource.id}")
            except NoCounterpart as why:
                mandatory = values.score(location.rule.get("score")) in (None, -INFINITY)
                self._draft.leave_out(location.constraint, why, names if mandatory else ())

    def _names(self, location: Location) -> list[str]:
        names = self._draft.names([location.resource])
        if location.role != "promoted":
            return names
        return list(map(role_name, names)) if location.resource.is_promotable else []

    def _where(self, location: Location, holds: bool = True) -> Condition:
        context = Context(location.resource, location.submatches, location.constraint.id.startswith("cli-"))
        return self._translator.where(location.rule, context, holds)

    def _add(self, location: Location, names: list[str]) -> None:
        self._draft.raise_if_refused(constraint := location.constraint)
        if not self._cib.members:
            raise NoCounterpart("the file lists no nodes")
        if location.rule.get("score-attribute") and not location.rule.get("score"):
            return self._add_by_attribute(location, names)
        score = values.required_score(location.rule.get("score"))
        if score == -INFINITY:
            rule = self._add_strict(constraint, names, self._where(location, holds=False))
        else:
            rule = self._add_preference(location, names, score) if score else None
        for prefix, meaning in _LEFT_BEHIND.items():
            if constraint.id.startswith(prefix):
                lasting = ". It does not expire here" if location.rule.all("date_expression") else ""
                outcome = f"{meaning}{lasting}" if rule else "was left behind by a command, and has no effect any more"
                self._draft.note(constraint, f"{constraint.id} {outcome}", rule)
        return None

    def _add_strict(self, origin: Element, names: list[str], allowed: Condition, wanted: str = "") -> Table | None:
        keys = self._keys(origin, allowed)
        for name in names:
            self._allowed[name].append(allowed)
        if keys == {"nodes": self._cib.members} and not wanted:
            return None
        if not keys:
            self.nowhere.update(names)
        return self._add_rule(origin, names, keys | {"strict": True} if keys else NOWHERE, wanted)

    def _add_rule(self, origin: Element, names: list[str], keys: dict[str, Value], wanted: str = "") -> Table:
        """A constraint on several resources stays one rule."""
        key = (origin, repr(keys))
        if key not in self._rules:
            written = {"type": "node-affinity", "resources": [], **keys}
            self._rules[key] = self._draft.add_rule(wanted or origin.id, written, None if wanted else origin)
        covered = self._rules[key].values["resources"]
        assert isinstance(covered, list)
        covered += [name for name in names if name not in covered]
        return self._rules[key]

    def _keys(self, origin: Element, condition: Condition) -> dict[str, Value]:
        """Returns `nodes` or `selector`, or nothing if no member can match."""
        members, selectors = self._cib.members, []
        ways = {
            tests: kept for tests, nodes in condition.items() if (kept := [each for each in members if each in nodes])
        }
        if ways.keys() <= {frozenset()} or ways.get(frozenset()) == members:
            return {"nodes": ways[frozenset()]} if ways else {}
        for tests, nodes in ways.items():
            by_name = [Requirement(_NAME_LABEL, SelectorOperator.IN, tuple(nodes))] if nodes != members else []
            for node in nodes if by_name else ():
                if not is_label(_NAME_LABEL, node):
                    raise NoCounterpart(f"no selector can name {node}")
                self._draft.label(node, _NAME_LABEL, node)
            selectors.append(", ".join(map(spelt, [*by_name, *sorted(tests)])))
        for key in sorted({each.key for tests in ways for each in tests if not self._translator.is_label(each.key)}):
            self._draft.note(origin, f"no node has the label {key}, so an agent or `hactl node set` has to set it")
        return {"selector": selectors if len(selectors) > 1 else selectors[0]}

    def _add_preference(self, location: Location, names: list[str], score: int) -> Table | None:
        constraint, members, translator = location.constraint, self._cib.members, self._translator
        condition = self._where(location)
        if not any(nodes.intersection(members) for nodes in condition.values()):
            if condition:
                raise NoCounterpart("it is about remote nodes")
            return None
        if not (names := self._preferring(location, names)):
            return None
        keys = {each.key for tests in condition for each in tests}
        known = all(map(translator.is_label, keys))
        scores = {node: score for node in members if translator.may_match(condition, node)}
        competes = self._preferences[location.resource.lineage[-1].id] > 1
        # A selector has no weight, so among several preferences it is replaced by the nodes that it matches.
        if keys and not (known and competes):
            wanted = self._keys(constraint, condition if score > 0 else self._where(location, holds=False))
        else:
            wanted = {"nodes": dict.fromkeys(members if score < 0 else (), 0) | scores} if scores else {}
        if not wanted:
            return None
        self.pulls += [Pull(name, scores if known else {"": abs(score)}) for name in names]
        rule = self._add_rule(constraint, names, wanted | {"strict": False})
        if competes and not known:
            self._draft.note(constraint, f"{constraint.id} is worth 1 here, and not {abs(score)}", rule)
        if score < 0:
            message = (
                f"{constraint.id} only avoids those nodes. Pacemaker starts nothing where the scores' sum is negative"
            )
            self._draft.note(constraint, message, rule)
        return rule

    def _preferring(self, location: Location, names: list[str]) -> list[str]:
        """Preferences add up, so a group's counts for one member. Where every node has a replica, it places the role."""
        resource = location.resource
        together = all(values.boolean(each.own_meta.get("collocated"), True) for each in resource.descendants())
        names = names[:1] if together else names
        if location.role == "promoted" or not resource.clone:
            return names
        most = values.score(resource.clone.meta.get("clone-max")) or INFINITY
        return (names if most < len(self._cib.members) else []) + list(map(role_name, names * resource.is_promotable))

    def _add_by_attribute(self, location: Location, names: list[str]) -> None:
        key = Context(location.resource, location.submatches).attribute(location.rule.get("score-attribute"))
        condition, translator = self._where(location), self._translator
        if not any(key in node.attributes for node in self._cib.nodes.values()):
            why = f"its scores come from {key} at run time; a rule with a selector such as {key}>0 comes close"
            self._draft.leave_out(location.constraint, why)
            return
        if not all(translator.is_label(each.key) for tests in condition for each in tests):
            raise NoCounterpart("its rule depends on attributes that are set at run time")
        # A node that matches the rule and lacks the attribute is banned.
        matching = [node for name, node in self._cib.nodes.items() if translator.may_match(condition, name)]
        scores = {node.name: values.score(node.attributes.get(key, "-INFINITY")) or 0 for node in matching}
        allowed = [name for name in self._cib.nodes if scores.get(name) != -INFINITY]
        self._add_strict(location.constraint, names, among(allowed))
        weights = {name: scores.get(name, 0) for name in allowed if name in self._cib.members}
        if any(weights.values()) and (names := self._preferring(location, names)):
            self.pulls += [Pull(name, weights) for name in names]
            rule = self._add_rule(location.constraint, names, {"nodes": weights, "strict": False})
            rule.comments[:] = [f"These are the nodes' values of {key} at the import."]

    def confine(self, read: list[Location]) -> None:
        """Without symmetric-cluster, a resource runs only where a constraint invites it. So it does by an exclusive one."""
        inviting: dict[str, list[Location]] = defaultdict(list)
        for location in (each for each in read if each.role != "promoted"):
            inviting[location.resource.id].append(location)
        opt_in = not values.boolean(self._cib.properties.get("symmetric-cluster"), True)
        for name in self._draft.names(self._cib.tops):
            primitive = self._cib.resources[name]
            own = [location for each in primitive.lineage for location in inviting[each.id]]
            exclusive = [each for each in own if each.is_exclusive]
            if not exclusive and not opt_in:
                continue
            top = primitive.lineage[-1]
            try:
                allowed = self._invited(exclusive or own)
                rule = self._add_strict(top.element, [name], allowed, f"{top.id}-nodes")
            except NoCounterpart:
                self._draft.ignore(name, "a constraint that says where it may run is left out")
                continue
            assert rule
            why = "resource-discovery is exclusive" if exclusive else "symmetric-cluster is false"
            rule.comments[:] = [f"Since {why}, only these nodes may run it."]

    def _invited(self, own: Iterable[Location]) -> Condition:
        invitations = [each for each in own if (values.score(each.rule.get("score")) or 0) >= 0]
        if lost := [each.constraint.id for each in invitations if each.constraint.id in self._draft.left_out]:
            raise NoCounterpart(listed(lost))
        return reduce(either, map(self._where, invitations), {})

    def ignore_what_may_be_remote(self) -> None:
        """No probe would find a copy on a remote node, so a second one would be started."""
        remote = [name for name, node in self._cib.nodes.items() if node.is_remote]
        for name in self._draft.names(self._cib.tops) if remote else ():
            possible = [
                node for node in remote if all(self._translator.may_match(each, node) for each in self._allowed[name])
            ]
            if possible:
                self._draft.ignore(name, f"it may be running on {listed(possible, 'or', 3)}, where hacrm cannot look")
