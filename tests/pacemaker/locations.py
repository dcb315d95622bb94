"""Where a CIB lets each primitive run, and where it pins it."""

import re
from collections import defaultdict

from tests.pacemaker.cib import PROMOTED, role_of
from tests.pacemaker.expressions import INFINITY, is_true, score_of, total


class Locations:
    """The keys of its tables are a primitive's id, a role and a node. The role is None or PROMOTED."""

    def __init__(self, cib, admitted):
        """A finite negative score is not mandatory. It may be weakened, if its constraint is among `admitted`."""
        self._cib = cib
        self._admitted, self._excused = admitted, set()
        self._scores = defaultdict(list)
        self._exclusive = {}  # A resource with `resource-discovery="exclusive"` runs only on these nodes.
        self.bans = {}  # The value says what bans it.
        self.pins = {}
        self.shunned = set()  # The score is negative. Pacemaker runs it there only if something else makes up for that.
        self.restricted = defaultdict(set)  # For each constraint, the primitives and roles that it bans somewhere.
        for constraint in cib.configuration.iterfind("constraints/rsc_location"):
            for resource, role, score, match in self._subjects(constraint):
                self._read(constraint, resource, role, score, match)
        for ticket in cib.configuration.iterfind("constraints/rsc_ticket"):
            for resource, role, _, _ in self._subjects(ticket):
                for node in cib.nodes:
                    self._add(ticket.get("id"), resource, role, node, -INFINITY)
        self._linked = {  # A colocation of any strength can add to their scores.
            cib.resources[name].top.id
            for constraint in cib.configuration.iterfind("constraints/rsc_colocation")
            for element in constraint.iter()
            for written in element.attrib.values()
            for name in cib.tags.get(written, [written])
            if name in cib.resources
        }
        for primitive in cib.primitives.values():
            for node in cib.nodes:
                self._conclude(primitive, node)

    def _subjects(self, constraint):
        cib, score = self._cib, constraint.get("score")
        role = constraint.get("role", constraint.get("rsc-role"))
        if pattern := constraint.get("rsc-pattern"):
            for resource in cib.resources.values():
                found = re.search(pattern.removeprefix("!"), resource.id)
                if resource.parent is None and bool(found) != pattern.startswith("!"):
                    yield resource, role, score, dict(enumerate((found[0], *found.groups("")))) if found else {}
        named = [(constraint.get("rsc"), role, score)]
        for each in map(cib.expressions.resolved, constraint.findall("resource_set")):
            named += [(ref.get("id"), each.get("role"), each.get("score", score)) for ref in each]
        for written, role, score in named:
            for name in cib.tags.get(written, [written]):
                if name in cib.resources:
                    yield cib.resources[name], role, score, {}

    def _read(self, constraint, resource, role, score, match):
        nodes, expressions, found = self._cib.nodes, self._cib.expressions, []
        if constraint.get("node") in nodes and score:
            found.append((role, constraint.get("node"), score_of(score)))
        sources = {"param": resource.params, "meta": resource.meta, "match": match}
        for rule in map(expressions.resolved, constraint.findall("rule")):
            for name, node in nodes.items():
                value = rule.get("score") or node.attributes.get(rule.get("score-attribute"), "-INFINITY")
                holds = expressions.holds(rule, node.attributes, sources)
                # A ban that may hold at some time has to be kept at all times.
                if holds or (holds is None and score_of(value) == -INFINITY):
                    found.append((rule.get("role"), name, score_of(value)))
        if constraint.get("resource-discovery") == "exclusive":
            self._exclusive.setdefault(resource.top.id, set()).update(node for _, node, _ in found)
        for role, node, score in found:
            self._add(constraint.get("id"), resource, role, node, score)

    def _add(self, constraint, resource, role, node, score):
        # A copy is unpromoted before it is promoted, so a location for that role is one for both.
        role = PROMOTED if role_of(role) == PROMOTED else None
        if role and not resource.promotable:
            return
        for member in resource.members:
            key = member.id, role, node
            self._scores[key].append(score)
            if score == -INFINITY:
                self.bans[key] = constraint
                self.restricted[constraint].add((member.id, role))
            elif score < 0 and constraint in self._admitted:
                self._excused.add(key)
            elif score == INFINITY:
                self.pins[key] = constraint

    def _conclude(self, primitive, name):
        cib, node, key = self._cib, self._cib.nodes[name], (primitive.id, None, name)
        meta, clone = primitive.meta, primitive.top.meta
        reasons = {
            "being unmanaged": not cib.is_managed(primitive),
            "its target-role": meta.get("target-role", "").lower() == "stopped",
            "stop-all-resources": is_true(cib.options.get("stop-all-resources")),
            "its bundle": primitive.top.tag == "bundle",
            "the node's standby": is_true(node.attributes.get("standby")),
            "the node's maintenance": is_true(node.attributes.get("maintenance")),
            "the node's health": self._is_sick(node) and not is_true(meta.get("allow-unhealthy-nodes")),
            "symmetric-cluster": not is_true(cib.options.get("symmetric-cluster", "true")) and not self._scores[key],
            "resource-discovery": name not in self._exclusive.get(primitive.top.id, cib.nodes),
        }
        if why := next((why for why, applies in reasons.items() if applies), None):
            self.bans[key] = why
        if role_of(meta.get("target-role")) not in (None, PROMOTED):
            self.bans[primitive.id, PROMOTED, name] = "its target-role"
        if clone.get("promoted-max", clone.get("master-max")) == "0":
            self.bans[primitive.id, PROMOTED, name] = "promoted-max"
        for role in (None, PROMOTED):
            if total(self._scores[primitive.id, role, name]) < 0:
                self.shunned.add((primitive.id, role, name))
        if key in self.shunned and primitive.top.id not in self._linked and key not in self._excused:
            scores = [score for member in primitive.top.members for score in self._scores[member.id, None, name]]
            if max(scores) <= 0:
                self.bans.setdefault(key, "a negative score")

    def _is_sick(self, node):
        strategy = self._cib.options.get("node-health-strategy", "none")
        colours = {"migrate-on-red": {"red"}, "only-green": {"red", "yellow"}}.get(strategy, set())
        if strategy in ("progressive", "custom"):
            scores = {"red": "-INFINITY", "yellow": "0", "green": "0"}
            scores = {colour: self._cib.options.get(f"node-health-{colour}", score) for colour, score in scores.items()}
            colours = {colour for colour, score in scores.items() if score_of(score) == -INFINITY}
        return any(name.startswith("#health") and value in colours for name, value in node.attributes.items())
