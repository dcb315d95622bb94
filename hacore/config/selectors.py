"""Label selectors, written as in Kubernetes."""

import re
from collections.abc import Mapping, Sequence
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from hacore.config.mistakes import Wrong, show

_WORD = r"[A-Za-z0-9](?:[A-Za-z0-9_.-]*[A-Za-z0-9])?"
KEY_PATTERN = rf"{_WORD}(?:/{_WORD})?"
VALUE_PATTERN = rf"(?:{_WORD})?"

_INTEGER = r"-?[0-9]{1,18}"
_REQUIREMENT = rf"""(?x)\s*+(?:
        !\s*+(?P<absent>{KEY_PATTERN})
      | (?P<key>{KEY_PATTERN})(?:
            \s*+(?P<equality>==|=|!=)\s*+(?P<value>{VALUE_PATTERN})
          | \s*+(?P<order>[<>])\s*+(?P<bound>{_INTEGER})
          | \s++(?P<membership>in|notin)\s*+\((?P<values>[^()]*+)\)
        )?
    )\s*+(?P<end>,|\Z)"""  # Most commands never need it compiled.
_FIX = "write k, !k, k=v, k!=v, k in (a,b), k notin (a,b), k>3 or k<3, with commas between them"


class SelectorOperator(StrEnum):
    EXISTS = "exists"
    ABSENT = "!"
    IN = "in"
    NOT_IN = "notin"
    ABOVE = ">"
    BELOW = "<"


class Requirement(NamedTuple):
    key: str
    operator: SelectorOperator
    values: tuple[str, ...] = ()

    def holds(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case SelectorOperator.EXISTS:
                return value is not None
            case SelectorOperator.ABSENT:
                return value is None
            case SelectorOperator.IN:
                return value in self.values
            case SelectorOperator.NOT_IN:
                return value not in self.values
        if value is None or not re.fullmatch(_INTEGER, value):
            return False
        bound = int(self.values[0])
        return int(value) > bound if self.operator is SelectorOperator.ABOVE else int(value) < bound


def matches(selectors: Sequence[str], labels: Mapping[str, str]) -> bool:
    """Returns whether any one of the selectors matches. With no selectors, that is False."""
    return any(all(each.holds(labels) for each in parse_selector(selector)) for selector in selectors)


def keys_of(selectors: Sequence[str]) -> set[str]:
    return {each.key for selector in selectors for each in parse_selector(selector)}


@lru_cache(maxsize=4096)
def parse_selector(text: str) -> tuple[Requirement, ...]:
    """Returns the selector's requirements, all of which must hold. Raises ValueError."""
    requirements, position = [], 0
    while match := re.compile(_REQUIREMENT).match(text, position):
        requirements.append(_requirement(match))
        if not match["end"]:
            return tuple(requirements)
        position = match.end()
    rest = text[position:].strip()
    where = f" at {show(rest)}" if position and rest else ""
    raise Wrong(f"the selector {show(text)} cannot be read{where}", _FIX)


def _requirement(match: re.Match[str]) -> Requirement:
    if match["absent"]:
        return Requirement(match["absent"], SelectorOperator.ABSENT)
    if match["equality"]:
        return Requirement(
            match["key"],
            SelectorOperator.NOT_IN if match["equality"] == "!=" else SelectorOperator.IN,
            (match["value"],),
        )
    if match["order"]:
        return Requirement(match["key"], SelectorOperator(match["order"]), (match["bound"],))
    if match["membership"]:
        values = tuple(value.strip() for value in match["values"].split(","))
        if values == ("",) or not all(re.fullmatch(VALUE_PATTERN, value) for value in values):
            raise Wrong(f"{show(match['values'])} is not a list of label values", "write it like zone in (a,b)")
        return Requirement(match["key"], SelectorOperator(match["membership"]), values)
    return Requirement(match["key"], SelectorOperator.EXISTS)
