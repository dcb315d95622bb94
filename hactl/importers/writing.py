"""Writes an imported config as TOML. Whatever a name, a value or a comment holds, it stays text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from textwrap import wrap

from hacore.config.mistakes import Path, printable
from hacore.frozen import Frozen

Value = str | float | bool | Sequence["Value"] | Mapping[str, "Value"]

_WIDTH = 120


class Note(Frozen, frozen=True):
    """Something that the user must read before applying the config, with the line that it is about."""

    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return printable(f"{self.file}:{self.line}: {self.message}")

    def as_comment(self) -> list[str]:
        return wrapped(f"NOTE: {self}")


def wrapped(text: str) -> list[str]:
    return wrap(text, _WIDTH - 4, break_long_words=False, break_on_hyphens=False)


def commented(lines: Iterable[str]) -> str:
    return "".join(f"# {printable(line.expandtabs())}".rstrip() + "\n" for line in lines)


def table(path: Path, values: Mapping[str, Value], comments: Iterable[str] = ()) -> str:
    """A number at the end of the path makes it one table of a list."""
    name = ".".join(_key(part) for part in path if isinstance(part, str))
    header = f"[[{name}]]" if isinstance(path[-1], int) else f"[{name}]"
    return f"{commented(comments)}{header}\n" + "".join(_lines(key, value) for key, value in values.items())


def _lines(key: str, value: Value) -> str:
    line = f"{key} = {_value(value)}\n"
    if len(line) > _WIDTH and isinstance(value, Mapping):
        return "".join(f"{key}.{_key(name)} = {_value(each)}\n" for name, each in value.items())
    return line


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _value(value: Value) -> str:
    if isinstance(value, str):
        return f'"{"".join(map(_escaped, value))}"'
    if isinstance(value, Mapping):
        return f"{{ {', '.join(f'{_key(key)} = {_value(each)}' for key, each in value.items())} }}"
    if isinstance(value, Sequence):
        return f"[{', '.join(map(_value, value))}]"
    return str(value).lower()


def _escaped(character: str) -> str:
    if short := {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t"}.get(character):
        return short
    return character if character.isprintable() else f"\\U{ord(character):08x}"
