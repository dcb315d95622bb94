"""Pacemaker's scores, booleans, durations and roles."""

import re

INFINITY = 1_000_000

_UNITS = {"": 1, "s": 1, "sec": 1, "ms": 1e-3, "msec": 1e-3, "us": 1e-6, "usec": 1e-6, "m": 60, "min": 60}
_UNITS |= {"h": 3600, "hr": 3600}
_PERIOD = re.compile(r"P(?:(\d{1,9})W)?(?:(\d{1,9})D)?(?:T(?:(\d{1,9})H)?(?:(\d{1,9})M)?(?:(\d{1,9})S)?)?", re.ASCII)
_OLD_ROLES = {"master": "promoted", "slave": "unpromoted"}
_CLASSES = {"digit": "0-9", "alpha": "A-Za-z", "alnum": "A-Za-z0-9", "lower": "a-z", "upper": "A-Z"}


class NoCounterpart(Exception):
    """What a part of the CIB means cannot be kept. The message says why."""


def integer(text: str | None) -> int | None:
    """Like Pacemaker, this reads the digits at the start and passes over the rest."""
    match = re.match(r"\s*([+-]?)0*([0-9]{1,18})", text or "")
    return int(match[1] + match[2]) if match else None


def score(text: str | None) -> int | None:
    if (word := (text or "").strip().upper()) in ("INFINITY", "+INFINITY", "-INFINITY"):
        return -INFINITY if word[0] == "-" else INFINITY
    return None if (number := integer(word)) is None else max(-INFINITY, min(number, INFINITY))


def required_score(text: str) -> int:
    if (number := score(text)) is None:
        raise NoCounterpart("its score is missing, or is no number")
    return number


def boolean(text: str | None, default: bool) -> bool:
    word = (text or "").strip().lower()
    return word in ("true", "on", "yes", "y", "1") or (default and word not in ("false", "off", "no", "n", "0"))


def seconds(text: str | None) -> float | None:
    """Reads `20`, `20s`, `2min` or `PT1M`. Anything else is None."""
    text = (text or "").strip()
    if period := _PERIOD.fullmatch(text):
        return sum(
            int(each or 0) * unit for each, unit in zip(period.groups(), (604800, 86400, 3600, 60, 1), strict=True)
        )
    match = re.fullmatch(r"([0-9]{1,12})(?:\.[0-9]*)?\s*([a-z]*)", text.lower())
    return int(match[1]) * _UNITS[match[2]] if match and match[2] in _UNITS else None


def role(text: str | None) -> str:
    """Returns `started`, `stopped`, `promoted` or `unpromoted` for a valid role."""
    word = (text or "started").lower()
    return _OLD_ROLES.get(word, word)


def pattern(text: str) -> re.Pattern[str]:
    """Compiles a POSIX regular expression. Raises NoCounterpart."""
    for name, members in _CLASSES.items():
        text = text.replace(f"[:{name}:]", members)
    if re.search(r"\[[\[:.=]|\(\?|\\[<>]", text):
        raise NoCounterpart("its pattern has a form that Python reads otherwise")
    try:
        return re.compile(text)
    except (re.error, OverflowError, RecursionError):
        raise NoCounterpart("its pattern cannot be read") from None
