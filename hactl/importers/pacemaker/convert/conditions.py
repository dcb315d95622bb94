"""Translates a Pacemaker rule, which says of each node whether it matches, into a node list or selectors."""

import operator
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, reduce
from typing import Any, NamedTuple

from hacore.config.selectors import Requirement
from hacore.config.selectors import SelectorOperator as Is
from hactl.importers.pacemaker.cib import values
from hactl.importers.pacemaker.cib.cluster import Cib, Node
from hactl.importers.pacemaker.cib.document import Element
from hactl.importers.pacemaker.cib.options import settled_by_date
from hactl.importers.pacemaker.cib.resources import Resource
from hactl.importers.pacemaker.cib.values import NoCounterpart
from hactl.importers.pacemaker.convert.nodes import is_label, labels_of

_MOST_TERMS = 100
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "lte": operator.le,
    "gt": operator.gt,
    "gte": operator.ge,
}
_OPPOSITES = {Is.EXISTS: Is.ABSENT, Is.ABSENT: Is.EXISTS, Is.IN: Is.NOT_IN, Is.NOT_IN: Is.IN}
_NEED_A_VALUE = (Is.IN, Is.ABOVE, Is.BELOW)
_BUILT_IN = ("#uname", "#id", "#kind", "#cluster-name", "#site-name")

# Each entry is one way to match: a node is among the set's, and its labels pass all the tests in the key.
Condition = Mapping[frozenset[Requirement], frozenset[str]]


def either(one: Condition, other: Condition) -> Condition:
    return _joined([*one.items(), *other.items()])


def both(one: Condition, other: Condition) -> Condition:
    return _joined((tests | more, nodes & others) for tests, nodes in one.items() for more, others in other.items())


def among(nodes: Iterable[str]) -> Condition:
    return _joined([(frozenset(), frozenset(nodes))])


def _joined(ways: Iterable[tuple[frozenset[Requirement], frozenset[str]]]) -> Condition:
    joined: dict[frozenset[Requirement], frozenset[str]] = {}
    for tests, nodes in ways:
        valued = {each.key for each in tests if each.operator in _NEED_A_VALUE}
        present = valued | {each.key for each in tests if each.operator is Is.EXISTS}
        if nodes and not any(each.operator is Is.ABSENT and each.key in present for each in tests):
            needed = frozenset(each for each in tests if not (each.operator is Is.EXISTS and each.key in valued))
            joined[needed] = joined.get(needed, frozenset()) | nodes
    if len(joined) > _MOST_TERMS:
        raise NoCounterpart(f"its rule would take more than {_MOST_TERMS} selectors")
    return joined


class Context(NamedTuple):
    """What a rule is read for."""

    resource: Resource
    submatches: tuple[str, ...] = ()  # These are the parts of its id that the constraint's pattern matched.
    for_ever: bool = False  # An end that is still to come is passed over.

    def attribute(self, written: str) -> str:
        if not self.submatches:
            return written
        return re.sub(r"%([0-9])", lambda match: "".join(self.submatches[int(match[1]) :][:1]), written)


class Translator:
    """Knows the nodes. An attribute that some node has for good is a label, and any other is set at run time."""

    def __init__(self, cib: Cib) -> None:
        self._cib = cib
        self.labels = {name: labels_of(node) for name, node in cib.nodes.items()}
        self.everywhere = among(cib.nodes)

    @cached_property
    def _labelled(self) -> set[str]:
        return {key for labels in self.labels.values() for key in labels}

    @cached_property
    def _lasting(self) -> set[str]:
        return {key for node in self._cib.nodes.values() for key in node.attributes}

    def is_label(self, key: str) -> bool:
        return key in self._labelled

    def may_match(self, condition: Condition, node: str) -> bool:
        """An attribute that is set at run time may have any value."""
        return any(
            node in nodes and all(each.holds(self.labels[node]) for each in tests if self.is_label(each.key))
            for tests, nodes in condition.items()
        )

    def where(self, test: Element, context: Context, holds: bool = True) -> Condition:
        """Returns the nodes on which the rule or expression holds, or does not. Raises NoCounterpart."""
        if test.tag == "rule":
            parts = [self.where(each, context, holds) for each in test.children]
            needs_all = (test.get("boolean-op").lower() != "or") == holds
            return reduce(both, parts, self.everywhere) if needs_all else reduce(either, parts, {})
        if test.tag == "expression":
            return self._expression(test, context, holds)
        if test.tag != "date_expression":
            raise NoCounterpart(f"its rule has a <{test.tag}>")
        verdict = settled_by_date(test, self._cib.now)
        if verdict is None and not (context.for_ever and test.get("operation") == "lt"):
            raise NoCounterpart("its rule goes by the date")
        return self.everywhere if (verdict is not False) == holds else {}

    def _expression(self, test: Element, context: Context, holds: bool) -> Condition:
        key, operation, value = context.attribute(test.get("attribute")), test.get("operation"), test.get("value")
        if operation not in (*_COMPARISONS, "defined", "not_defined"):
            raise NoCounterpart(f"its rule has the operation {operation}")
        if (source := test.get("value-source", "literal")) != "literal":
            found = (context.resource.meta if source == "meta" else context.resource.parameters).get(value)
            if found is None:
                raise NoCounterpart(f"its rule compares with {value}, which {context.resource.id} does not have")
            value = found
        kind = test.get("type") or ("string" if operation in ("eq", "ne") else "number" if "." in value else "integer")
        matching = {
            name for name, node in self._cib.nodes.items() if _compare(self.value(node, key), operation, value, kind)
        }
        requirement = _requirement(key, operation, value, kind)
        # An attribute that cannot be a label, or that a selector would read otherwise, is fixed as it is today.
        if key in _BUILT_IN or (self.is_label(key) and not self._agrees(requirement, matching)):
            return among(matching if holds else self._cib.nodes.keys() - matching)
        if requirement is None and key in self._lasting:
            return among(matching if holds else self._cib.nodes.keys() - matching)
        if requirement is None:
            raise NoCounterpart(f"no selector can ask whether {key} is {operation} {value}".rstrip())
        tests = [requirement] if holds else _opposite(requirement)
        return {frozenset([each]): frozenset(self._cib.nodes) for each in tests}

    def _agrees(self, requirement: Requirement | None, matching: set[str]) -> bool:
        return bool(requirement and matching == {name for name, each in self.labels.items() if requirement.holds(each)})

    def value(self, node: Node, key: str) -> str | None:
        cluster = self._cib.properties.get("cluster-name")
        built_in = {
            "#uname": node.name,
            "#id": node.element.id,
            "#kind": "cluster" if not node.is_remote else "remote" if self._is_connected(node) else "container",
            "#cluster-name": cluster,
            "#site-name": node.attributes.get("site-name", cluster),
        }
        return built_in[key] if key in built_in else node.attributes.get(key)

    def _is_connected(self, node: Node) -> bool:
        return node.name in self._cib.resources and self._cib.resources[node.name].agent["type"] == "remote"


def _compare(actual: str | None, operation: str, expected: str, kind: str) -> bool:
    if operation in ("defined", "not_defined"):
        return (actual is None) == (operation == "not_defined")
    if actual is None:
        return operation == "ne"
    try:
        return _COMPARISONS[operation](_typed(actual, kind), _typed(expected, kind))
    except ValueError:
        return _COMPARISONS[operation](actual.lower(), expected.lower())


def _typed(text: str, kind: str) -> Any:
    if kind == "version":
        return [int(part) for part in re.sub(r"(?:\.0+)+\Z", "", text).split(".")]
    if kind == "integer" and (whole := values.integer(text)) is not None:
        return whole
    return float(text) if kind == "number" else text.lower()


def _requirement(key: str, operation: str, value: str, kind: str) -> Requirement | None:
    if not is_label(key):
        return None
    if operation in ("defined", "not_defined"):
        return Requirement(key, Is.EXISTS if operation == "defined" else Is.ABSENT)
    if operation in ("eq", "ne") and kind != "string" and not re.fullmatch(r"0|[1-9][0-9]*", value):
        return None
    if operation in ("eq", "ne"):
        return Requirement(key, Is.IN if operation == "eq" else Is.NOT_IN, (value,)) if is_label(key, value) else None
    # As text, a count compares with 0 and 1 just as it does as a number.
    numeric = kind in ("number", "integer") or (kind == "string" and value in ("0", "1"))
    if not numeric or not re.fullmatch(r"-?[0-9]{1,17}", value):
        return None
    bound = (values.integer(value) or 0) + {"lte": 1, "gte": -1}.get(operation, 0)
    return Requirement(key, Is.BELOW if operation.startswith("l") else Is.ABOVE, (str(bound),))


def _opposite(test: Requirement) -> list[Requirement]:
    if test.operator in _OPPOSITES:
        return [test._replace(operator=_OPPOSITES[test.operator])]
    side, step = (Is.BELOW, 1) if test.operator is Is.ABOVE else (Is.ABOVE, -1)
    return [Requirement(test.key, Is.ABSENT), Requirement(test.key, side, (str(int(test.values[0]) + step),))]


def spelt(test: Requirement) -> str:
    match test.operator, test.values:
        case Is.EXISTS | Is.ABSENT, _:
            return f"{'!' * (test.operator is Is.ABSENT)}{test.key}"
        case Is.IN | Is.NOT_IN, [value]:
            return f"{test.key}{'!' * (test.operator is Is.NOT_IN)}={value}"
        case Is.IN | Is.NOT_IN, _:
            return f"{test.key} {test.operator} ({','.join(test.values)})"
    return f"{test.key}{test.operator}{test.values[0]}"
