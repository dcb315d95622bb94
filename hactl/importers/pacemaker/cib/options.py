"""Sets of names and values: parameters, meta-attributes, defaults and properties. A set may depend on a rule."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from hacore.config.mistakes import listed
from hactl.importers.pacemaker.cib import values
from hactl.importers.pacemaker.cib.document import Element

_FIRST_SET = "cib-bootstrap-options"
_NO_VALUE = "#default"
# Pacemaker has renamed these, and still reads the old names.
_RENAMED = {
    "master-max": "promoted-max",
    "master-node-max": "promoted-node-max",
    "stonith-enabled": "fencing-enabled",
    "stonith-action": "fencing-action",
}


class Subject(NamedTuple):
    """What the rule of a set can ask about."""

    now: datetime
    agent: Mapping[str, str] = {}  # This has the class, provider and type.
    operation: Element | None = None


class Options(dict[str, str]):
    """The values that hold everywhere and always.

    `varying` names those of which that cannot be said: a rule changes them by node or by date, or two sets of one score
    disagree, and Pacemaker's versions differ in which they take.
    """

    def __init__(self) -> None:
        self.varying: dict[str, Element] = {}


def read_options(layers: Iterable[Iterable[Element]], subject: Subject, *, settings: bool = True) -> Options:
    """An earlier layer of sets outranks a later one. `settings` is false if the names are not Pacemaker's own."""
    options = Options()
    for sets in layers:
        ranks: dict[str, tuple[bool, int]] = {}
        for each in sorted(sets, key=_rank):
            verdicts = [_holds(rule, subject) for rule in each.all("rule")]
            if verdicts and all(verdict is False for verdict in verdicts):
                continue
            for pair in each.all("nvpair") + each.all("attributes", "nvpair"):
                name, value = _usual(pair.get("name")) if settings else pair.get("name"), pair.get("value", _NO_VALUE)
                if value.lower() == _NO_VALUE or (name in options and ranks.get(name) != _rank(each)):
                    continue
                if (verdicts and True not in verdicts) or options.get(name, value) != value:
                    options.varying.setdefault(name, each)
                else:
                    options[name], ranks[name] = value, _rank(each)
    return options


def _rank(values_set: Element) -> tuple[bool, int]:
    return values_set.id != _FIRST_SET, -(values.score(values_set.get("score")) or 0)


def varies(names: Iterable[str]) -> str:
    return f"{listed(list(names))} may differ by a rule, or between two sets"


def _usual(name: str) -> str:
    name = name.replace("_", "-")
    return _RENAMED.get(name, name)


def _holds(test: Element, subject: Subject) -> bool | None:
    """None means that it depends on the node or on the date."""
    match test.tag:
        case "rule":
            verdicts = {_holds(each, subject) for each in test.children}
            deciding = test.get("boolean-op").lower() == "or"
            return deciding if deciding in verdicts else None if None in verdicts else not deciding
        case "rsc_expression":
            asked = {key: test.get(key) for key in ("class", "provider", "type") if test.get(key)}
            return all(subject.agent.get(key) == value for key, value in asked.items())
        case "op_expression":
            if (operation := subject.operation) is None or operation.get("name") != test.get("name"):
                return False
            interval = values.seconds(operation.get("interval")) or 0
            return not test.get("interval") or values.seconds(test.get("interval")) == interval
        case "date_expression":
            return settled_by_date(test, subject.now)
    return None


def settled_by_date(test: Element, now: datetime) -> bool | None:
    """Returns what a date expression will say from now on, or None if that is yet to change."""
    operation = test.get("operation", "in_range")
    if operation in ("lt", "in_range") and _is_past(test.get("end"), now):
        return False
    open_ended = operation == "gt" or (operation == "in_range" and not test.get("end") and not test.children)
    return True if open_ended and _is_past(test.get("start"), now) else None


def _is_past(text: str, now: datetime) -> bool:
    try:
        moment = datetime.fromisoformat(text.strip().replace(" Z", "Z").replace(" +", "+").replace(" -", "-"))
    except ValueError:
        return False
    return moment.replace(tzinfo=moment.tzinfo or UTC) < now
