"""Reads one TOML file, and finds the file and line of each mistake."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import accumulate
from typing import Any

import tomli

from hacore.config.mistakes import InvalidConfig, Mistake, Path, UnlocatedMistake, show, spell
from hacore.config.quantities import format_size
from hacore.config.syntax.lines import STRING, Lines

MAX_BYTES = 16 * 2**20
MAX_NESTING = 32

_RETRIES = 20  # At most this many more syntax errors are looked for in one file.
_RETRY_BYTES = 4 * 2**20  # The retries together parse at most this much text.

_PROSE = re.compile(rf"{STRING}|#.*")
_DOTS = rf"\.(?:[^.\n=,]*+\.){{{MAX_NESTING}}}"  # A file with few dots never needs it compiled.
_NO_BRACKETS = bytes(byte for byte in range(256) if byte not in b"[]{}")
_STEPS = {"[": 1, "{": 1, "]": -1, "}": -1}
# These are compiled only once there is a mistake.
_HEADER = r"[ \t]*\[[^\n,=]*\][ \t]*(?:#.*)?|\[[A-Za-z].*"
_UNQUOTED_TABLE = (
    r"\s*\[\s*((?:groups\.[\w-]+\.members)|\w+)\.([\w.-]*:[\w.:-]*?)(\.check|\.node_check|\.env|\.params)?\s*\]"
)
_KEY_PART = r"[\w.:/-]"


class Document:
    """One parsed file. `tables` holds what could be parsed, and `mistakes` says what could not.

    Tables with syntax errors are blanked out of `text`, so it is valid TOML and keeps its line numbers.
    """

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text.removeprefix("\ufeff").replace("\r\n", "\n")
        self.tables: dict[str, Any] = {}
        self.mistakes: list[Mistake] = []
        if mistake := _past_limits(name, self.text):
            self.mistakes.append(mistake)
            self.text = ""
        self._parse()

    @cached_property
    def lines(self) -> Lines:
        return Lines(self.text)

    def has(self, path: Path) -> bool:
        value: object = self.tables
        for key in path:
            if not isinstance(value, dict) or key not in value:
                return False
            value = value[key]
        return True

    def _parse(self) -> None:
        """Parses the text. tomli stops at the first error, so the table that holds it is taken out before a retry."""
        for _ in range(1 + min(_RETRIES, _RETRY_BYTES // (len(self.text) + 1))):
            try:
                self.tables = tomli.loads(self.text)
                return
            except tomli.TOMLDecodeError as error:
                rows = self.text.split("\n")
                mistake = _syntax_mistake(self.name, rows, str(error))
            except (ValueError, RecursionError):
                self.mistakes.append(Mistake(self.name, 0, "", "a value is too large to read", "shorten it"))
                break
            self.mistakes.append(mistake)
            start, end = _table_around(rows, mistake.line - 1)
            cut = "\n".join(rows[start:end])
            if cut.count('"""') % 2 or cut.count("'''") % 2:  # what follows an open string cannot be told from it
                end = len(rows)
            self.text = "\n".join([*rows[:start], *[""] * (end - start), *rows[end:]])
        self.text = ""


def decode_text(name: str, data: bytes) -> str:
    """Decodes a file, or raises InvalidConfig. Read one byte more than `MAX_BYTES`, so that an excess is noticed."""
    if len(data) > MAX_BYTES:
        raise InvalidConfig([too_large(name)])
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidConfig([Mistake(name, line, "", "this is not UTF-8 text", "save the file as UTF-8")]) from None


def too_large(name: str) -> Mistake:
    return Mistake(
        name, 0, "", f"the config is larger than {format_size(MAX_BYTES)}", "check that this file belongs here"
    )


def locate(findings: Iterable[UnlocatedMistake], documents: Mapping[str, Document]) -> list[Mistake]:
    mistakes = []
    for path, message, fix, file in findings:
        holders = (each for depth in (2, 1, 0) for each in documents.values() if each.has(path[:depth]))
        document = documents[file] if file else next(holders)
        mistakes.append(Mistake(document.name, document.lines.of(path), spell(path), message, fix))
    return in_order(mistakes)


def in_order(mistakes: Iterable[Mistake]) -> list[Mistake]:
    return sorted(dict.fromkeys(mistakes), key=lambda each: ("/" in each.file, each.file, each.line))


def _past_limits(name: str, text: str) -> Mistake | None:
    if len(text) > MAX_BYTES:
        return too_large(name)
    bare = _PROSE.sub("", text)
    depths = accumulate(map(_STEPS.__getitem__, bare.encode(errors="ignore").translate(None, _NO_BRACKETS).decode()))
    if max(depths, default=0) <= MAX_NESTING and not (bare.count(".") > MAX_NESTING and re.search(_DOTS, bare)):
        return None
    bare = _PROSE.sub(lambda match: "\n" * match[0].count("\n"), text)
    deep, depth = re.search(_DOTS, bare), 0
    for bracket in () if deep else re.finditer(r"[\[\]{}]", bare):
        depth += _STEPS[bracket[0]]
        if depth > MAX_NESTING:
            deep = bracket
            break
    line = bare.count("\n", 0, deep.start()) + 1 if deep else 0
    return Mistake(
        name, line, "", f"this is nested more than {MAX_NESTING} deep", "look for brackets that are not closed"
    )


def _syntax_mistake(name: str, rows: list[str], error: str) -> Mistake:
    problem, _, place = error.rpartition(" (at ")
    numbers = [int(number) for number in re.findall(r"\d+", place)]
    line, column = numbers or (max((n for n, row in enumerate(rows, 1) if row.strip()), default=1), 1)
    row = rows[line - 1]
    key = re.match(r"\s*(?:\[+([^\]]{1,200})|([\w.:/-]{1,200})\s*=)", row)
    message, fix = _advice(problem[:200], row, column - 1)
    return Mistake(name, line, (key[1] or key[2]).strip() if key else "", message, fix)


def _advice(problem: str, row: str, column: int) -> tuple[str, str]:
    here = row[column : column + 1]
    if table := re.match(_UNQUOTED_TABLE, row[:400]):
        return 'a name with ":" or "." needs quotes', f"write [{table[1]}.{show(table[2])}{table[3] or ''}]"
    if here in (":", "/") and "after a key" in problem and (word := _word_at(row, column))[-1] != here:
        return f'a name with "{here}" needs quotes', f"write {show(word)}"
    if problem.startswith(("Cannot overwrite", "Cannot declare", "Duplicate", "Cannot mutate", "Cannot redefine")):
        return "this is defined twice", "remove or rename one of the two"
    message = f"this is not valid TOML: {problem[:1].lower()}{problem[1:]} (column {column + 1})"
    if here == "\r":
        return message, "save the file with LF or CRLF line ends"
    if row.startswith("```"):
        return message, "remove this line, which is Markdown"
    if here and not here.isascii():
        return message, f"retype the character U+{ord(here):04X} as a plain quote, dash or space"
    if "after a key" in problem:
        return message, "write key = value, and start a comment with #"
    if value := re.fullmatch(r"[\w. -]+=\s*([^\s\"'\[{#][^\"#]*)(?:#.*)?", row[:200]):
        word = value[1].strip()
        if word.lower() in ("true", "false", "yes", "no", "on", "off"):
            return message, "write true or false, in lower case"
        if re.fullmatch(r"[0-9.]+ ?(?:ms|[smhd]|[KMGT]i?B?)", word):  # any other word may be a secret
            return message, f"text needs quotes: write {show(word)}"
        return message, "text needs quotes, and a number needs a point for its decimals"
    return message, "look for a missing quote, comma or bracket, here or just above"


def _word_at(row: str, column: int) -> str:
    start = end = column
    while start and re.match(_KEY_PART, row[start - 1]):
        start -= 1
    while re.match(_KEY_PART, row[end : end + 1]):
        end += 1
    return row[start:end]


def _table_around(rows: list[str], index: int) -> tuple[int, int]:
    """Returns the range of rows of the table at fault. That is the previous table, if it left a bracket open."""
    start = next((n for n in range(index, -1, -1) if re.fullmatch(_HEADER, rows[n])), 0)
    before = _PROSE.sub("", "\n".join(rows[:start]))
    if start and before.count("[") + before.count("{") > before.count("]") + before.count("}"):
        return next((n for n in range(start - 1, -1, -1) if re.fullmatch(_HEADER, rows[n])), 0), start
    return start, next((n for n in range(index + 1, len(rows)) if re.fullmatch(_HEADER, rows[n])), len(rows))
