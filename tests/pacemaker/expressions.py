"""Pacemaker's scores, rules and sets of name-value pairs."""

import operator
import re
from datetime import date

INFINITY = 1_000_000
ORDERINGS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}
UNKNOWABLE = ("#is_dc", "#role", "#ra-version")


def is_true(text):
    return str(text).lower() in ("true", "on", "yes", "y", "1")


def score_of(text):
    if text.upper().lstrip("+-") == "INFINITY":
        return -INFINITY if text.startswith("-") else INFINITY
    digits = re.match(r"[+-]?\d+", text)
    return max(-INFINITY, min(INFINITY, int(digits[0]))) if digits else 0


def total(scores):
    """A ban outweighs everything, and a pin everything else."""
    return -INFINITY if -INFINITY in scores else INFINITY if INFINITY in scores else sum(scores)


class Expressions:
    """Evaluates the rules of one CIB, in which any element may stand for another by `id-ref`."""

    def __init__(self, configuration):
        self._by_id = {(each.tag, each.get("id")): each for each in configuration.iter()}

    def resolved(self, element):
        return self._by_id.get((element.tag, element.get("id-ref")), element) if element.get("id-ref") else element

    def pairs(self, parent, tag, attributes=None, agent=None):
        """Returns the values in a parent's sets. The highest score wins, and then, in Pacemaker 2.1, the last set."""
        sets = [self.resolved(each) for each in ([] if parent is None else parent.findall(tag))][::-1]
        sets.sort(key=lambda each: (each.get("id") != "cib-bootstrap-options", -score_of(each.get("score", "0"))))
        values = {}
        for each in sets:
            rule = each.find("rule")
            if rule is None or self.holds(rule, attributes or {}, agent=agent):
                for pair in map(self.resolved, each.findall("nvpair")):
                    if pair.get("value", "#default") != "#default":
                        values.setdefault(pair.get("name"), pair.get("value"))
        return values

    def holds(self, element, attributes, sources=None, agent=None):
        """Returns None if that depends on the time, or on what only a running Pacemaker knows."""
        element = self.resolved(element)
        if element.tag == "rule":
            answers = [self.holds(each, attributes, sources, agent) for each in element]
            decisive = element.get("boolean-op", "and").lower() == "or"
            return decisive if decisive in answers else None if None in answers else not decisive
        if element.tag == "expression":
            return _compares(element, attributes, sources or {})
        if element.tag == "rsc_expression":
            return bool(agent) and all(element.get(key) in (None, value) for key, value in agent.items())
        if element.tag == "date_expression":
            today, start, end = date.today().isoformat(), element.get("start"), element.get("end")
            if element.get("operation") == "gt":
                return start < today or None
            return False if end and end[:10] < today else None
        return False


def _compares(expression, attributes, sources):
    name, operation, wanted = (expression.get(key) for key in ("attribute", "operation", "value"))
    if name in UNKNOWABLE:
        return None
    if (source := expression.get("value-source", "literal")) != "literal":
        wanted = sources.get(source, {}).get(wanted)
    value = attributes.get(re.sub(r"%(\d)", lambda digit: sources.get("match", {}).get(int(digit[1]), ""), name))
    if operation in ("defined", "not_defined"):
        return (value is not None) == (operation == "defined")
    if value is None or wanted is None:
        return operation == ("eq" if value == wanted else "ne")
    numeric = "number" if "." in value + wanted else "integer"
    left, right = _typed(expression.get("type", numeric if operation in ORDERINGS else "string"), value, wanted)
    return ORDERINGS[operation](left, right) if operation in ORDERINGS else (left == right) == (operation == "eq")


def _typed(kind, *texts):
    if kind == "version":
        return [[int(part) for part in re.findall(r"\d+", re.sub(r"(\.0+)+$", "", text))] for text in texts]
    numbers = [re.match(r"[+-]?\d+(\.\d+)?" if kind == "number" else r"[+-]?\d+", text) for text in texts]
    if kind != "string" and all(numbers):
        return [float(number[0]) for number in numbers]
    return [text.lower() for text in texts]
