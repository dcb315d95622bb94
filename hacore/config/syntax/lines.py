"""Finds the line of each key, which tomli does not keep. Used only once there is something to report."""

import re
from collections.abc import Iterator

import tomli

from hacore.config.mistakes import Path

# Each kind may also end with the text or the line, so that an open quote costs one pass.
# Debian 12's Python keeps what the last branch of a possessive group read before it failed. So `(?!)` comes last.
STRING = (
    r'"[^"\\\n]++"'  # Nearly all strings are this plain, and trying that first halves the time.
    r'|"""(?:[^"\\]++|\\[\s\S]?|"(?!"")|(?!))*+(?:"{3,5}|\Z)'
    r"|'''(?:[^']++|'(?!'')|(?!))*+(?:'{3,5}|\Z)"
    r'|"(?:[^"\\\n]++|\\.|(?!))*+"?'
    r"|'[^'\n]*+'?"
)
_TOKEN = rf"{STRING}|#.*|[\n\[\]{{}}=,.]|[^\s\[\]{{}}=,.#\"']+"  # Most runs never need it compiled.


class Lines:
    """An index from each key to its line. The text must be valid TOML, within the limit on nesting."""

    def __init__(self, text: str) -> None:
        self._lines: dict[Path, int] = {}
        self._counts: dict[Path, int] = {}  # This counts the tables seen so far in each array of tables.
        self._line = 1
        self._tokens = self._scan(text)
        self._document()

    def of(self, path: Path) -> int:
        """Returns the line of the key, or else of the nearest table around it, or else 0."""
        return next((self._lines[path[:end]] for end in range(len(path), 0, -1) if path[:end] in self._lines), 0)

    def _scan(self, text: str) -> Iterator[str]:
        for token in re.findall(_TOKEN, text):
            if token[0] != "#":
                yield token
            self._line += token.count("\n")

    def _document(self) -> None:
        table: Path = ()
        for token in self._tokens:
            if token == "[":
                table = self._header()
            elif token not in ("\n", "]"):
                self._value(self._key(table, token, "="), next(self._tokens))

    def _header(self) -> Path:
        token = next(self._tokens)
        if token != "[":
            path = self._key((), token, "]")
        else:
            array = self._key((), next(self._tokens), "]")
            self._counts[array] = self._counts.get(array, 0) + 1
            path = (*array, self._counts[array] - 1)
        self._lines[path] = self._line
        return path

    def _key(self, path: Path, token: str, end: str) -> Path:
        while token != end:
            if token != ".":
                path = (*path, tomli.loads(f"k={token}")["k"] if token[0] in "\"'" else token)
                self._lines.setdefault(path, self._line)
            elif path in self._counts:
                path = (*path, self._counts[path] - 1)
            token = next(self._tokens)
        return path

    def _value(self, path: Path, token: str) -> str:
        """Reads the value that begins with `token`, and returns the token that follows it."""
        self._lines.setdefault(path, self._line)
        if token in ("[", "{"):
            self._items(path, "]" if token == "[" else "}")
        return next((token for token in self._tokens if token in (",", "]", "}", "\n")), "")

    def _items(self, path: Path, end: str) -> None:
        count, token = 0, ","
        while token != end:
            if token in (",", "\n"):
                token = next(self._tokens)
            elif end == "]":
                token, count = self._value((*path, count), token), count + 1
            else:
                token = self._value(self._key(path, token, "="), next(self._tokens))
