"""The cluster.toml that is being made, with notes on whatever did not come across as it was."""

from dataclasses import dataclass, field

from hacore.config.mistakes import Path
from hactl.importers.proxmox.sections import SourceLine
from hactl.importers.writing import Note, Value, commented, table

_INTRODUCTION = """\
Made by `hactl import proxmox`. Read it before you apply it.

A guest vm:ID must exist in libvirt as the domain vmID, and a container ct:ID as the unit pve-container@ID.service.
Change `domain` and `unit` where yours have other names. Proxmox's own HA must no longer manage them."""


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
        (entry.comments if entry else self.left_out).extend(self.notes[-1].as_comment())

    def leave_out(self, lines: list[SourceLine], message: str) -> None:
        self.note(lines[0], message)
        self.left_out += [*(f"    {line.text}" for line in lines), ""]

    def toml(self) -> str:
        blocks = [commented(_INTRODUCTION.split("\n"))]
        for section in ("cluster", "nodes", "resources", "rules"):
            blocks += [
                table(path, entry.values, entry.comments) for path, entry in self.tables.items() if path[0] == section
            ]
        if self.left_out:
            blocks.append(commented(["Not carried over:", "", *self.left_out]))
        return "\n".join(blocks)
