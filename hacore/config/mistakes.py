"""What is wrong with a config, and how to put it right."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from hacore.frozen import Frozen

Path = tuple[str | int, ...]  # A path leads to a value through table keys and list indexes.

_BARE = re.compile(r"[A-Za-z0-9_-]+")
_SHOWN = 80
_COMPARISONS = 200_000  # bounds the search for near matches when thousands of names are wrong


class Mistake(Frozen, frozen=True):
    """An error or a warning. `line` is 0, and `key` is empty, where there is none."""

    file: str
    line: int
    key: str
    message: str
    fix: str

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        text = ": ".join(part for part in (place, self.key, self.message) if part)
        return printable(f"{text}; {self.fix}" if self.fix else text)


class InvalidConfig(Exception):
    def __init__(self, mistakes: Iterable[Mistake]) -> None:
        self.mistakes = tuple(mistakes)
        super().__init__(self.mistakes)

    def __str__(self) -> str:
        return "\n".join(map(str, self.mistakes))


class Wrong(ValueError):
    """One value cannot be used."""

    def __init__(self, message: str, fix: str) -> None:
        super().__init__(f"{message}; {fix}")
        self.message, self.fix = message, fix


class UnlocatedMistake(NamedTuple):
    """A mistake whose line has not been looked up yet."""

    path: Path
    message: str
    fix: str
    file: str | None = None  # None means the first file that has the path.


class Findings:
    """Collects the errors and warnings of one reading of a config. Shapes and checks add to it instead of raising."""

    def __init__(self) -> None:
        self.errors: list[UnlocatedMistake] = []
        self.warnings: list[UnlocatedMistake] = []
        self.needs: dict[int, Path] = {}  # This maps each vocabulary in use to one key that needs it.
        self.conflicts: list[tuple[str, ...]] = []  # Each entry names placement rules that contradict each other.
        self.partial = False  # This is set if some text could not be parsed, so a key that seems absent may be there.
        self._compared = 0

    def error(self, path: Path, message: str, fix: str, file: str | None = None) -> None:
        self.errors.append(UnlocatedMistake(path, message, fix, file))

    def missing(self, path: Path, fix: str) -> None:
        if not self.partial:
            self.error(path, "is missing", fix)

    def warn(self, path: Path, message: str, fix: str) -> None:
        self.warnings.append(UnlocatedMistake(path, message, fix))

    def suggest(self, word: str, known: Collection[str], otherwise: str) -> str:
        self._compared += len(known)
        return suggest(word, known, otherwise) if self._compared <= _COMPARISONS else otherwise


def suggest(word: str, known: Collection[str], otherwise: str) -> str:
    from difflib import get_close_matches

    close = get_close_matches(word[:_SHOWN].lower(), known, 1, 0.7)
    return f"did you mean {show(close[0])}?" if close else otherwise


def show(value: object) -> str:
    """Returns a value as the file would spell it, cut short."""
    match value:
        case str():
            import json  # A command that finds no mistake does not wait for it.

            return json.dumps(value if len(value) <= _SHOWN else value[:_SHOWN] + "...", ensure_ascii=False)
        case bool():
            return str(value).lower()
        case int() if value.bit_length() > 128:
            return "a huge number"
        case dict():
            return "a table"
        case list():
            return "a list"
    return str(value)


def spell(path: Path) -> str:
    """Returns a path as a dotted key, such as resources.web.command[0]."""
    parts = (f"[{p}]" if isinstance(p, int) else f".{p if _BARE.fullmatch(p) else show(p)}" for p in path)
    return "".join(parts).removeprefix(".")


def listed(words: Sequence[str], last: str = "and", most: int = 30) -> str:
    if len(words) > most:
        return f"{', '.join(words[:most])} {last} {len(words) - most} more"
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def printable(text: str) -> str:
    """Returns the text as one line that is safe for a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
