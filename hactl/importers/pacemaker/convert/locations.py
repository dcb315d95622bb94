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
from hactl.importers.pacemaker.cib.resources import Resource
from hactl.importers.pacemaker.cib.values import INFINITY, NoCounterpart
from hactl.importers.pacemaker.convert.agents import attribute_of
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
    rule: Table


def add_locations(cib: Cib, draft: Draft) -> tuple[list[Pull], set[str]]:
    """Returns the preferences, and the resources and roles that may run on no node."""
    placer = _Placer(cib, draft)
    read: list[Location] = []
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
        self._explained = {attribute_of(cib.resources[name]) for name in draft.names(cib.tops)}
        self._origins: dict[str, Element] = {}  # These stand for the rules that no one constraint gives.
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
                elif not location.resource.only_fences and not self._draft.names([location.resource]):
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
        if constraint.get("resource-discovery") in ("never", "exclusive"):
            message = (
                f"every node is probed for {location.resource.id}, and a copy on one that it may not use is stopped"
            )
            self._draft.note(constraint, message, rule)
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
            self._rules[key] = self._draft.add_rule(wanted or origin.id, written, origin)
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
        for key in sorted({each.key for tests in ways for each in tests} - self._explained):
            self._explained.add(key)
            if not self._translator.is_label(key):
                self._draft.note(origin, f"no node has the label {key}, so an agent or `hactl node set` has to set it")
        return {"selector": selectors if len(selectors) > 1 else selectors[0]}

    def _add_preference(self, location: Location, names: list[str], score: int) -> Table | None:
        constraint, members, translator = location.constraint, self._cib.members, self._translator
        condition = self._where(location)
        if not any(nodes.intersection(members) for nodes in condition.values()):
            if condition:
                raise NoCounterpart("it is about remote nodes")
            return None
        competes = self._preferences[location.resource.lineage[-1].id] > 1
        if score < 0 and location.role != "promoted" and self._is_everywhere(location.resource):
            held = values.score(location.resource.meta.get("resource-stickiness")) or 0
            if competes or score + held >= 0:
                raise NoCounterpart("only a strict rule keeps a replica off a node")
            # Nothing makes up for the score, so Pacemaker runs no instance there.
            return self._add_strict(constraint, names, self._where(location, holds=False))
        if not (names := self._preferring(location, names)):
            return None
        keys = {each.key for tests in condition for each in tests}
        known = all(map(translator.is_label, keys))
        scores = {node: score for node in members if translator.may_match(condition, node)}
        # A selector has no weight, so among several preferences it is replaced by the nodes that it matches.
        if keys and not (known and competes):
            wanted = self._keys(constraint, condition if score > 0 else self._where(location, holds=False))
        else:
            weights = dict.fromkeys(members if score < 0 else (), 0) | scores
            wanted = {"nodes": weights} if scores else {}
        if not wanted:
            return None
        rule = self._add_rule(constraint, names, wanted | {"strict": False})
        self.pulls += [Pull(name, scores if known else {"": abs(score)}, rule) for name in names]
        if competes and not known:
            self._draft.note(constraint, f"{constraint.id} is worth 1 here, and not {abs(score)}", rule)
        if score < 0:
            message = (
                f"{constraint.id} only avoids those nodes. Pacemaker starts nothing where the scores' sum is negative"
            )
            self._draft.note(constraint, message, rule)
        return rule

    def _preferring(self, location: Location, names: list[str]) -> list[str]:
        """Preferences add up, so a group's counts for one member. A clone's also places its role."""
        resource = location.resource
        together = all(values.boolean(each.own_meta.get("collocated"), True) for each in resource.descendants())
        names = names[:1] if together else names
        if location.role == "promoted" or not resource.clone:
            return names
        return ([] if self._is_everywhere(resource) else names) + list(map(role_name, names * resource.is_promotable))

    def _is_everywhere(self, resource: Resource) -> bool:
        clone = resource.clone
        return bool(clone and (values.score(clone.meta.get("clone-max")) or INFINITY) >= len(self._cib.members))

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
            rule = self._add_rule(location.constraint, names, {"nodes": weights, "strict": False})
            self.pulls += [Pull(name, weights, rule) for name in names]
            rule.comments[:] = [f"These are the nodes' values of {key} at the import."]

    def confine(self, read: list[Location]) -> None:
        """Without symmetric-cluster, or by an exclusive constraint, a resource runs only where it is invited."""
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
            origin = self._origins.setdefault(top.id, Element("rule", {"id": f"{top.id} nodes"}, top.element.line))
            try:
                self._draft.raise_if_refused(origin)
                rule = self._add_strict(origin, [name], self._invited(exclusive or own), f"{top.id}-nodes")
            except NoCounterpart as flaw:
                self._draft.leave_out(primitive.element, f"no rule says where it may run: {flaw}", [name])
                continue
            assert rule
            why = "resource-discovery is exclusive" if exclusive else "symmetric-cluster is false"
            rule.comments[:] = [f"Since {why}, only these nodes may run it."]

    def _invited(self, own: Iterable[Location]) -> Condition:
        invitations = [each for each in own if (values.score(each.rule.get("score")) or 0) >= 0]
        if lost := [each.constraint.id for each in invitations if each.constraint.id in self._draft.left_out]:
            raise NoCounterpart(f"{listed(lost)} is left out")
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
