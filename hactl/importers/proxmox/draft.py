"""The cluster.toml that is being made, with notes on whatever did not come across as it was."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from textwrap import wrap

from hacore.config.mistakes import Path, printable
from hacore.frozen import Frozen
from hactl.importers.proxmox.sections import SourceLine

Value = str | float | bool | list[str] | dict[str, "Value"]

_INTRODUCTION = """\
Made by `hactl import proxmox`. Read it before you apply it.

A guest vm:ID must exist in libvirt as the domain vmID, and a container ct:ID as the unit pve-container@ID.service.
Change `domain` and `unit` where yours have other names. Proxmox's own HA must no longer manage them."""


class Note(Frozen, frozen=True):
    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return printable(f"{self.file}:{self.line}: {self.message}")


@dataclass
class TomlEntry:
    """One table of the new config, with the comments that go with it."""

    values: dict[str, Value]
    line: SourceLine | None = None  # The entry came from this line.
    comments: list[str] = field(default_factory=list)


@dataclass
class ImportedConfig:
    """The config as far as it has been converted. Whatever is changed or left out must have a note."""

    tables: dict[Path, TomlEntry] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # These become comments at the end of the file.

    def note(self, line: SourceLine, message: str, entry: TomlEntry | None = None) -> None:
        self.notes.append(Note(line.file, line.number, message))
        (entry.comments if entry else self.left_out).extend(wrap(f"NOTE: {self.notes[-1]}", 116))

    def leave_out(self, lines: list[SourceLine], message: str) -> None:
        self.note(lines[0], message)
        self.left_out += [*(f"    {line.text}" for line in lines), ""]

    def toml(self) -> str:
        blocks = [_commented(_INTRODUCTION.split("\n"))]
        for section in ("cluster", "nodes", "resources", "rules"):
            blocks += [_table(path, entry) for path, entry in self.tables.items() if path[0] == section]
        if self.left_out:
            blocks.append(_commented(["Not carried over:", "", *self.left_out]))
        return "\n".join(blocks)


def _table(path: Path, entry: TomlEntry) -> str:
    keys = "".join(f"{key} = {_value(value)}\n" for key, value in entry.values.items())
    return f"{_commented(entry.comments)}[{path[0]}{''.join(f'.{_key(str(name))}' for name in path[1:])}]\n{keys}"


def _commented(lines: Iterable[str]) -> str:
    return "".join(f"# {printable(line.expandtabs())}".rstrip() + "\n" for line in lines)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else json.dumps(name)


def _value(value: Value) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_key(key)} = {_value(each)}' for key, each in value.items())} }}"
    return str(value) if isinstance(value, float) else json.dumps(value)
