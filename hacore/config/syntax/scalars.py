"""Shapes of single values."""

import math
import re
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

from hacore.config.mistakes import Wrong, show
from hacore.config.quantities import DURATION_PATTERN, SIZE_PATTERN, format_duration, parse_duration, parse_size
from hacore.config.syntax.shapes import Scalar

MAX_NAME = 128
NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.:-]*"
_BILLION = 10**9

T = TypeVar("T")


def text(form: Callable[[str], str] | None = None) -> Scalar:
    """`form` checks the text, and returns it as the model holds it."""

    def convert(value: object) -> str:
        if not isinstance(value, str):
            raise Wrong(f"{show(value)} is not text", "write one value, in quotes")
        if "\0" in value:
            raise Wrong("the text holds a NUL character", "remove it")
        return form(value) if form else value

    return Scalar(convert, {"type": "string"})


def matching(pattern: str, what: str, fix: str, longest: int = 255) -> Callable[[str], str]:
    """The pattern is compiled at its first use, since most files need few of the forms."""

    def form(value: str) -> str:
        if len(value) > longest:
            raise Wrong(f"{show(value)} is too long for {what}", f"use at most {longest} characters")
        if not re.fullmatch(pattern, value):
            raise Wrong(f"{show(value)} is not {what}", fix)
        return value

    return form


def patterned(pattern: str, what: str, fix: str, longest: int = 255) -> Scalar:
    described = {"type": "string", "pattern": f"^(?:{pattern})$", "maxLength": longest}
    matches, refuse = re.compile(pattern).fullmatch, text(matching(pattern, what, fix, longest)).convert

    def convert(value: object) -> object:
        """A large config has tens of thousands of names, so one that is right costs a single call."""
        is_right = type(value) is str and len(value) <= longest and "\0" not in value and matches(value)
        return value if is_right else refuse(value)

    return Scalar(convert, described)


def as_text(shape: Scalar) -> Scalar:
    """Returns a shape that also accepts numbers and booleans, and passes them to `shape` as text."""

    def convert(value: object) -> object:
        plain = isinstance(value, int | float) and -(2**64) < value < 2**64
        return shape.convert(show(value) if plain else value)

    return Scalar(convert, shape.described | {"type": ["string", "number", "boolean"]})


def integer(least: int = -_BILLION, most: int = _BILLION) -> Scalar:
    def convert(value: object) -> int:
        if type(value) is not int:
            example = value if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,9}", value) else max(least, 1)
            raise Wrong(f"{show(value)} is not a whole number", f"write it like {example}, without quotes")
        if not least <= value <= most:
            raise Wrong(
                f"{show(value)} is out of range", f"use {least} or more" if value < least else f"use at most {most}"
            )
        return value

    return Scalar(convert, {"type": "integer", "minimum": least, "maximum": most})


def number(least: float = 0, most: float = 1e18) -> Scalar:
    def convert(value: object) -> float:
        if isinstance(value, bool) or not isinstance(value, int | float) or value != value:
            raise Wrong(f"{show(value)} is not a number", "write one like 0.5, without quotes")
        if not least <= value <= most:
            fix = f"use {least:g} or more" if value < least else f"use at most {most:g}"
            raise Wrong(f"{show(value)} is out of range", fix)
        return float(value)

    return Scalar(convert, {"type": "number", "minimum": least} | ({"maximum": most} if most < math.inf else {}))


def duration(least: float = 0.001) -> Scalar:
    def convert(value: object) -> float:
        if (seconds := _seconds(value)) < least:
            raise Wrong(f"{show(value)} is too short to work", f'use "{format_duration(least)}" or more')
        return seconds

    return Scalar(convert, {"type": ["string", "number"], "pattern": f"^(?:{DURATION_PATTERN})$", "minimum": least})


def _remembered(parse: Callable[[object], T]) -> Callable[[object], T]:
    """Caches a parser, because a large config spells the same few quantities thousands of times."""
    cached = lru_cache(maxsize=256)(parse)
    return lambda value: cached(value) if isinstance(value, str) else parse(value)


def _boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise Wrong(f"{show(value)} is neither true nor false", "write true or false, without quotes")
    return value


_seconds = _remembered(parse_duration)

BOOLEAN = Scalar(_boolean, {"type": "boolean"})
SIZE = Scalar(_remembered(parse_size), {"type": ["string", "integer"], "pattern": f"^{SIZE_PATTERN}$", "minimum": 0})
NAME = patterned(NAME_PATTERN, "a name", "use letters, digits and _ . : - and start with a letter or digit", MAX_NAME)
