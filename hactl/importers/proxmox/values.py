"""Reads Proxmox's values. Each reader raises ValueError, saying what it expected."""

import re
from collections.abc import Callable, Mapping

from hacore.config.syntax.scalars import MAX_NAME, NAME_PATTERN
from hactl.importers.proxmox.sections import split_list

_BOOLEANS = dict.fromkeys(("", "1", "yes", "on", "true"), True) | dict.fromkeys(("0", "no", "off", "false"), False)


def boolean(value: str) -> bool:
    """A key with no value is true."""
    if value.lower() not in _BOOLEANS:
        raise ValueError("0 or 1")
    return _BOOLEANS[value.lower()]


def count(value: str) -> int:
    if not re.fullmatch(r"[0-9]{1,6}", value):
        raise ValueError("a whole number")
    return int(value)


def percentage(value: str) -> float:
    if not re.fullmatch(r"[0-9]{1,3}(?:\.[0-9]{1,6})?", value) or float(value) > 100:
        raise ValueError("a number from 0 to 100")
    return round(float(value) / 100, 8)


def choice(choices: Mapping[str, str]) -> Callable[[str], str]:
    def read(value: str) -> str:
        if value.lower() not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return choices[value.lower()]

    return read


def is_name(value: str) -> bool:
    return len(value) <= MAX_NAME and bool(re.fullmatch(NAME_PATTERN, value))


def guest_id(value: str) -> str | None:
    """Returns the id in one spelling, given vm:100, ct:100 or a bare 100."""
    match = re.fullmatch(r"(vm:|ct:)?([0-9]{1,9})", value.lower())
    return f"{match[1] or ''}{int(match[2])}" if match else None


def guests(value: str) -> list[str]:
    names = [guest_id(item) for item in split_list(value)]
    if not names or None in names:
        raise ValueError("a list like vm:100,ct:101")
    return [name for name in names if name]


def nodes(value: str) -> dict[str, int]:
    priorities: dict[str, int] = {}
    for item in split_list(value):
        name, colon, priority = item.partition(":")
        if not is_name(name) or (colon and not re.fullmatch(r"[0-9]{1,6}", priority)):
            raise ValueError("a list like node1:2,node2")
        priorities[name] = max(int(priority or 0), priorities.get(name, 0))
    if not priorities:
        raise ValueError("a list like node1:2,node2")
    return priorities
