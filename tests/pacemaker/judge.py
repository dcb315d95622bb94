"""Judges a placement, and the way to it, against a CIB's mandatory constraints.

A placement is a set of copies. A primary is two copies on one node: the replica, and the role.
"""

from collections import Counter
from typing import NamedTuple

from tests.pacemaker.cib import PROMOTED, UNPROMOTED
from tests.pacemaker.expressions import score_of
from tests.pacemaker.locations import Locations
from tests.pacemaker.relations import INVERSE, Relations

ROLE_OF_ACTION = {"start": None, "stop": None, "promote": PROMOTED, "demote": PROMOTED}
UP = ("start", "promote")


class Copy(NamedTuple):
    name: str
    role: str | None
    node: str

    def __str__(self):
        return f"{self.name}{'/primary' if self.role else ''} on {self.node}"


class Action(NamedTuple):
    """A start or a stop of a copy. One that ends with its node takes no time."""

    began: float
    ended: float
    up: bool
    copy: Copy


def nodes_of(placement, name, role=None):
    if role == UNPROMOTED:
        return nodes_of(placement, name) - nodes_of(placement, name, PROMOTED)
    return {copy.node for copy in placement if copy.name == name and copy.role == role}


class Judge:
    def __init__(self, cib, admitted=()):
        self.cib = cib
        self.locations = Locations(cib, admitted)
        relations = Relations(cib)
        self.colocations, self.orders = relations.colocations, relations.orders
        self._needs = [each for each in self.orders if each.first_action in UP and each.then_action in UP]

    def at_rest(self, placement, copies=None):
        """Yields what the given copies break. By default that is all of them."""
        for copy in sorted(placement if copies is None else copies, key=str):
            yield from self._misplaced(placement, copy)
            yield from self._badly_colocated(placement, copy)
            yield from self.too_early(placement, copy, lasting_only=True)

    def on_the_way(self, placement, actions):
        """Yields what the actions break, if they begin with that placement."""
        up, present = set(placement), set(placement)  # What is starting or stopping is present, but is not up.
        moments = [(each.ended, 0, each) for each in actions]
        moments += [(each.began, 1, each) for each in actions if each.began < each.ended]
        for _, begins, action in sorted(moments, key=lambda moment: moment[:2]):
            copy = action.copy
            if begins and action.up:
                present.add(copy)
                yield from self._misplaced(present, copy)
                yield from self._not_apart(present, copy)
                yield from self.too_early(up, copy)
                yield from self._not_restarted(up, present, copy)
            elif begins:
                up.discard(copy)
                yield from self._pulled_from_under(up, present, copy)
            elif action.up:
                up.add(copy)
            else:
                up.discard(copy)
                present.discard(copy)
        yield from self._out_of_turn(actions)

    def too_early(self, placement, copy, lasting_only=False):
        for order in self._needs:
            applies = (order.then, ROLE_OF_ACTION[order.then_action]) == copy[:2]
            if applies and (order.symmetrical or not lasting_only) and not self._is_met(order, placement, copy.node):
                first = " or ".join(" and ".join(choice) for choice in order.choices)
                yield f"order {order.id}: {copy} does not wait for the {order.first_action} of {first}"

    def _is_met(self, order, placement, node):
        for choice in order.choices:
            places = [nodes_of(placement, name, ROLE_OF_ACTION[order.first_action]) for name in choice]
            if all(node in nodes if order.local else len(nodes) >= order.copies for nodes in places):
                return True
        return False

    def _misplaced(self, placement, copy):
        cib, primitive = self.cib, self.cib.primitives.get(copy.name)
        if primitive is None or copy.node not in cib.nodes or (copy.role and not primitive.promotable):
            yield f"stranger: {copy} is not in the CIB"
            return
        if why := self.locations.bans.get(copy):
            yield f"location: {copy} is ruled out by {why}"
        if copy.role and copy.node not in nodes_of(placement, copy.name):
            yield f"role: {copy} has no replica"
        most = 1
        if primitive.cloned and not copy.role:
            most = score_of(primitive.top.meta.get("clone-max", "INFINITY"))
        if len(nodes := nodes_of(placement, copy.name, copy.role)) > most:
            yield f"copies: {copy} is one of {len(nodes)}, and the limit is {most}"
        if not copy.role and cib.options.get("placement-strategy", "default") != "default":
            used = Counter()
            for other in placement:
                if other.node == copy.node and not other.role and other.name in cib.primitives:
                    used.update(cib.primitives[other.name].needs)
            for key, need in primitive.needs.items():
                if need and used[key] > cib.nodes[copy.node].capacity.get(key, 0):
                    yield f"utilization: {copy} takes more {key} than the node has left"

    def _shares(self, rule, node, others):
        value = {name: each.attributes.get(rule.attribute, "").lower() for name, each in self.cib.nodes.items()}
        return any(value.get(node) == value.get(other) for other in others)

    def _badly_colocated(self, placement, copy):
        for rule in self.colocations:
            if rule.dependent.name != copy.name or (rule.dependent.role == PROMOTED) != bool(copy.role):
                continue
            near = self._shares(rule, copy.node, nodes_of(placement, *rule.target))
            if near != rule.together and copy.node in nodes_of(placement, *rule.dependent):
                yield f"colocation {rule.id}: {copy} is {'with' if near else 'not with'} {rule.target.name}"

    def _not_apart(self, placement, copy):
        """Pacemaker stops the one before it starts the other. Every replica is unpromoted for a while."""
        for rule in self.colocations:
            if rule.together or UNPROMOTED in (rule.dependent.role, rule.target.role):
                continue
            for side, other in ((rule.dependent, rule.target), (rule.target, rule.dependent)):
                if side == copy[:2] and self._shares(rule, copy.node, nodes_of(placement, *other)):
                    yield f"colocation {rule.id}: {copy} starts with {other.name}"

    def _waiting_for(self, placement, copy):
        """Yields each copy that a symmetrical order puts after this one, with the order."""
        for order in self._needs:
            named = any(copy.name in choice for choice in order.choices)
            if order.symmetrical and named and ROLE_OF_ACTION[order.first_action] == copy.role:
                role = ROLE_OF_ACTION[order.then_action]
                for node in sorted(nodes_of(placement, order.then, role)):
                    if not order.local or node == copy.node:
                        yield order, Copy(order.then, role, node)

    def _pulled_from_under(self, up, present, copy):
        for order, then in self._waiting_for(present, copy):
            if not self._is_met(order, up, then.node):
                yield f"order {order.id}: {copy} stops before {then}"

    def _not_restarted(self, up, present, copy):
        for order, then in self._waiting_for(present, copy):
            if not self._is_met(order, up, then.node):
                yield f"order {order.id}: {then} has not stopped when {copy} starts anew"

    def _out_of_turn(self, actions):
        """An order with a stop or a demotion in it holds only between actions that both take place."""
        for order in self.orders:
            if order.first_action in UP and order.then_action in UP:
                continue
            firsts = [name for choice in order.choices for name in choice]
            turns = [(firsts, order.first_action, [order.then], order.then_action)]
            if order.symmetrical:
                turns.append(([order.then], INVERSE[order.then_action], firsts, INVERSE[order.first_action]))
            for earlier, first_action, later, then_action in turns:
                for then in _matching(actions, later, then_action):
                    found = _matching(actions, earlier, first_action)
                    ends = [each.ended for each in found if not order.local or each.copy.node == then.copy.node]
                    if ends and min(ends) > then.began:
                        yield f"order {order.id}: the {then_action} of {then.copy} precedes the {first_action}"


def _matching(actions, names, action):
    wanted = [each for each in actions if each.copy.name in names and each.began < each.ended]
    return [each for each in wanted if (each.up, each.copy.role) == (action in UP, ROLE_OF_ACTION[action])]
