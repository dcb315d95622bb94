"""Prints styled text on a terminal, plain text in a pipe, or JSON. No text is read as markup or control codes."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from io import StringIO
from typing import NamedTuple, TextIO

import click

# Laying out a table to the terminal's width costs about a millisecond a row.
MOST_WRAPPED_ROWS = 200

_ENTER_SCREEN, _LEAVE_SCREEN = "\x1b[?1049h\x1b[?25l", "\x1b[?25h\x1b[?1049l"
_HOME, _CLEAR_LINE, _CLEAR_BELOW = "\x1b[H", "\x1b[2K", "\x1b[J"
# This is slow to compile, and most text is printable without it.
_CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


class Tone(StrEnum):
    PLAIN = ""
    STRONG = "bold"
    FAINT = "dim"
    GOOD = "green"
    BUSY = "cyan"
    WARNING = "yellow"
    BAD = "red"


class Styled(NamedTuple):
    """A piece of text, and the tone in which a terminal shows it."""

    text: str
    tone: Tone = Tone.PLAIN


Part = str | Styled


def printable(text: str) -> str:
    """Returns the text with control characters spelt out, other than newlines and tabs."""
    return text if text.isprintable() else re.sub(_CONTROL, lambda match: ascii(match[0])[1:-1], text)


class Output:
    """A command's standard output and error.

    With `json`, only `document` and `stream` print; without it, only the other methods do.
    """

    def __init__(self, out: TextIO, err: TextIO, *, json: bool = False) -> None:
        self.json = json
        self.terminal = _is_terminal(out)
        self._out = out
        self._err = err
        self._colour = _takes_colour(out)

    def line(self, *parts: Part) -> None:
        if not self.json:
            _write(self._out, "".join(_paint(part, self._colour) for part in parts) + "\n")

    def verbatim(self, text: str) -> None:
        """Prints the content of a file that the command makes, exactly as it is."""
        if not self.json:
            _write(self._out, text)

    def warn(self, text: str) -> None:
        self.complain(text, label="warning")

    def complain(self, text: str, *, label: str = "") -> None:
        """Prints a line on standard error."""
        if not self.json:
            tone = Tone.BAD if label == "error" else Tone.WARNING
            lead = _paint(Styled(f"{label}: ", tone), _takes_colour(self._err)) if label else ""
            _write(self._err, f"{lead}{printable(text)}\n")

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[Part]]) -> None:
        """In a pipe, each row is one line. On a terminal, the last column wraps."""
        if self.json:
            return
        cells = [[Styled(header.upper(), Tone.FAINT) for header in headers]]
        cells += [[_cell(part) for part in row] for row in rows]
        if self.terminal and len(cells) <= MOST_WRAPPED_ROWS:
            _write(self._out, _wrapped(cells, self._colour))
        else:
            _write(self._out, _aligned(cells, self._colour))

    @contextmanager
    def screen(self) -> Iterator[None]:
        """Switches a terminal to a blank screen for frames. Afterwards the terminal is as it was."""
        if self.json or not self.terminal:
            yield
            return
        _write(self._out, _ENTER_SCREEN)
        try:
            yield
        finally:
            _write(self._out, _LEAVE_SCREEN)

    @contextmanager
    def frame(self) -> Iterator[None]:
        """On a terminal, what is printed inside this block replaces the last frame, as far as it fits."""
        if self.json or not self.terminal:
            yield
            return
        terminal, self._out = self._out, StringIO()
        try:
            yield
            text = self._out.getvalue()
        finally:
            self._out = terminal
        _write(terminal, _over_screen(text))

    def document(self, value: object) -> None:
        """Prints a command's one JSON document. Commands return it, and do not call this."""
        if self.json:
            import msgspec

            data = msgspec.json.encode(value)
            _write(self._out, _json_text(msgspec.json.format(data) if self.terminal else data))

    def stream(self, value: object) -> None:
        """Prints one of many JSON documents, on a line of its own."""
        if self.json:
            import msgspec

            _write(self._out, _json_text(msgspec.json.encode(value)))


def _write(file: TextIO, text: str) -> None:
    file.write(text)
    file.flush()


def _over_screen(text: str) -> str:
    from shutil import get_terminal_size

    from rich.console import Console
    from rich.text import Text

    columns, height = get_terminal_size()
    console = Console(file=StringIO(), width=columns, color_system="standard")
    whole = text.rstrip("\n").split("\n")
    with console.capture() as capture:
        console.print(Text.from_ansi("\n".join(whole[: height + 1])))
    lines = capture.get().splitlines()
    if len(lines) > height:
        lines[height - 1 :] = ["(more below)"]
    return _HOME + "\n".join(_CLEAR_BELOW * (n == len(lines) - 1) + _CLEAR_LINE + line for n, line in enumerate(lines))


def _json_text(data: bytes) -> str:
    """Escapes the remaining control characters, since JSON itself escapes only the first 32."""
    return re.sub(_CONTROL, lambda match: f"\\u{ord(match[0]):04x}", data.decode()) + "\n"


def _is_terminal(file: TextIO) -> bool:
    return file.isatty() and os.environ.get("TERM") != "dumb"


def _takes_colour(file: TextIO) -> bool:
    return _is_terminal(file) and not os.environ.get("NO_COLOR")


def _paint(part: Part, colour: bool) -> str:
    text, tone = (part, Tone.PLAIN) if isinstance(part, str) else part
    text = printable(text)
    if not (colour and tone and text):
        return text
    if tone in (Tone.STRONG, Tone.FAINT):
        return click.style(text, bold=tone is Tone.STRONG or None, dim=tone is Tone.FAINT or None)
    return click.style(text, fg=tone.value)


def _cell(part: Part) -> Styled:
    text, tone = (part, Tone.PLAIN) if isinstance(part, str) else part
    return Styled(printable(text).replace("\n", " ").replace("\t", " "), tone)


def _widths(cells: list[list[Styled]]) -> list[int]:
    return [max(len(cell.text) for cell in column) for column in zip(*cells, strict=True)]


def _aligned(cells: list[list[Styled]], colour: bool) -> str:
    widths = _widths(cells)
    lines = (
        "  ".join(
            _paint(cell, colour) + " " * (width - len(cell.text)) for cell, width in zip(row, widths, strict=True)
        )
        for row in cells
    )
    return "".join(line.rstrip() + "\n" for line in lines)


def _wrapped(cells: list[list[Styled]], colour: bool) -> str:
    from shutil import get_terminal_size  # It loads three compression libraries, and only a terminal needs it.

    columns = get_terminal_size().columns
    *fixed, last = (width + 2 for width in _widths(cells))
    room = columns - sum(fixed)
    if room >= last - 2 or room < 20:
        return _aligned(cells, colour)

    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, 2))
    for _ in fixed:
        table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for row in cells:
        table.add_row(*(Text(cell.text, cell.tone.value) for cell in row))
    console = Console(file=StringIO(), width=columns, color_system="standard" if colour else None)
    with console.capture() as capture:
        console.print(table)
    return capture.get()
