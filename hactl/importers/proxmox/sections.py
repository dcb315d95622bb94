"""Reads Proxmox's formats: sections of `KIND: NAME` with `key value` lines, and the datacenter's `key: value`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

_HEADER = re.compile(r"([A-Za-z][\w-]*)\s*:\s*(\S+)|(vm|ct|node-affinity|resource-affinity)\s+(\S+)")
_PROPERTY = re.compile(r"([A-Za-z][\w-]*)(?:\s+(.*))?")
_WHOLE_OPTION = re.compile(r"(max_workers|migration|migration_unsecure|bwlimit|notify)\b\s*:?(.*)", re.IGNORECASE)
_REMARK = re.compile(r"(?<!\S)#.*")


class SourceLine(NamedTuple):
    """One line of a Proxmox file, kept so that a note can point to it."""

    file: str
    number: int
    text: str


class Property(NamedTuple):
    """A key's value, and the line that gave it."""

    value: str
    line: SourceLine


@dataclass
class Section:
    """One `KIND: NAME` section. Each of its lines is either in `properties` or in `unread`."""

    kind: str
    name: str
    line: SourceLine
    properties: dict[str, Property] = field(default_factory=dict)
    unread: list[SourceLine] = field(default_factory=list)  # These lines are not `key value`, or repeat a key.

    def lines(self) -> list[SourceLine]:
        return sorted([self.line, *(each.line for each in self.properties.values()), *self.unread])


def read_sections(file: str, text: str) -> tuple[list[Section], list[SourceLine]]:
    """Returns the sections, and the lines that come before the first. Indentation and blank lines do not matter."""
    sections: list[Section] = []
    strays = []
    for line in _lines(file, text):
        commented = line.text.lower().startswith("comment")
        content = line.text if commented else _REMARK.sub("", line.text).rstrip()
        if not commented and (header := _HEADER.fullmatch(content)):
            sections.append(Section((header[1] or header[3]).lower(), header[2] or header[4], line))
        elif not sections:
            strays.append(line)
        elif (match := _PROPERTY.fullmatch(content)) and match[1].lower() not in sections[-1].properties:
            sections[-1].properties[match[1].lower()] = Property(match[2] or "", line)
        else:
            sections[-1].unread.append(line)
    return sections, strays


def read_options(file: str, text: str) -> Iterator[tuple[str, Property]]:
    """Returns the parts of the `ha` and `crs` lines, named like `crs.ha`, and the other lines on HA as they are."""
    for line in _lines(file, text):
        content = _REMARK.sub("", line.text)
        if match := _WHOLE_OPTION.fullmatch(content):
            yield f"{match[1].lower()}.", Property(match[2].strip(), line)
        elif match := re.fullmatch(r"(ha|crs|fencing)\b\s*:?(.*)", content, re.IGNORECASE):
            for part in filter(str.strip, match[2].split(",")):
                key, equals, value = (each.strip() for each in part.partition("="))
                yield f"{match[1]}.{key if equals else ''}".lower(), Property(value if equals else key, line)


def split_list(value: str) -> list[str]:
    """Proxmox takes commas, semicolons and spaces alike."""
    return [item for item in re.split(r"[,;\s]+", ":".join(part.strip() for part in value.split(":"))) if item]


def _lines(file: str, text: str) -> Iterator[SourceLine]:
    for number, row in enumerate(re.split(r"\r\n|\r|\n", text.removeprefix("\ufeff")), 1):
        if (row := row.strip()) and not row.startswith("#"):
            yield SourceLine(file, number, row)
