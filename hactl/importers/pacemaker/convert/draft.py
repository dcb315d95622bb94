"""The cluster.toml that is being made, with an account of all that did not come across as it was."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from hacore.config.mistakes import Path, listed
from hacore.config.reader import MAIN
from hacore.config.replicas import configured_name
from hactl.importers.pacemaker.cib.document import Element
from hactl.importers.pacemaker.cib.resources import Resource
from hactl.importers.pacemaker.cib.values import NoCounterpart
from hactl.importers.writing import Note, Value, commented, table, wrapped

_INTRODUCTION = """\
Made by `hactl import pacemaker`. Read every NOTE in it.

Pacemaker and hacrm must never manage a resource at the same time. Before you apply this, follow "Moving over without
downtime" in the manual's page from-pacemaker.md."""


@dataclass
class Table:
    """One table of the new config."""

    values: dict[str, Value]
    origin: Element | None = None  # The table came from this resource or constraint.
    comments: list[str] = field(default_factory=list)
    links: dict[str, list[Element]] = field(default_factory=dict)  # These keys came from those constraints instead.


@dataclass
class Draft:
    """The config as far as it has been converted. Whatever is changed must have a note, and whatever is lost an id.

    A table for each resource is added first. A resource without one is left out, and so are its constraints.
    """

    file: str
    refused: Mapping[str, str]  # For each id, this says why `hactl check` refused what an earlier try made of it.
    tables: dict[Path, Table] = field(default_factory=dict)
    left_out: dict[str, None] = field(default_factory=dict)
    ignored: dict[str, str] = field(default_factory=dict)  # This maps each ignored resource to the reason.
    _numbers: dict[str, Iterator[int]] = field(default_factory=dict)  # These tell rules of one name apart.
    _notes: dict[Note, Table | None] = field(default_factory=dict)

    def resource(self, name: str) -> Table | None:
        return self.tables.get(("resources", configured_name(name)))

    def names(self, resources: Iterable[Resource]) -> list[str]:
        """Returns the names of their primitives, as far as those are in the config."""
        return [each.id for whole in resources for each in whole.services if ("resources", each.id) in self.tables]

    def settings(self, *path: str) -> dict[str, Value]:
        """Returns the keys of the cluster or of a node, to add to."""
        return self.tables.setdefault(path, Table({})).values

    def label(self, node: str, key: str, value: str) -> None:
        labels = self.settings("nodes", node).setdefault("labels", {})
        assert isinstance(labels, dict)
        labels[key] = value

    def add_rule(self, wanted: str, values: dict[str, Value], origin: Element | None) -> Table:
        stem = re.sub(r"[^A-Za-z0-9_.:-]", "-", wanted).lstrip("_.:-")[:110] or "rule"
        names = (stem if number == 1 else f"{stem}-{number}" for number in self._numbers.setdefault(stem, count(1)))
        name = next(name for name in names if ("rules", name) not in self.tables)
        return self.tables.setdefault(("rules", name), Table(values, origin))

    def note(self, about: Element, message: str, beside: Table | None = None) -> None:
        self._notes.setdefault(Note(self.file, about.line, message), beside)

    def leave_out(self, what: Element, why: object, ignoring: Iterable[str] = ()) -> None:
        """`ignoring` names the resources that it would be unsafe to manage without it."""
        self.left_out[what.id] = None
        self.note(what, f"{what.id} is left out: {why}")
        for name in ignoring:
            self.ignore(name, f"it has lost {what.id}" if name != what.id else str(why))

    def ignore(self, name: str, why: str) -> None:
        if self.resource(name):
            self.ignored.setdefault(configured_name(name), why)

    def raise_if_refused(self, what: Element) -> None:
        if why := self.refused.get(what.id):
            raise NoCounterpart(f"`hactl check` would refuse it, as {why}")

    def notes(self) -> list[Note]:
        return sorted(self._notes, key=lambda note: note.line)

    def written(self) -> dict[str, Any]:
        """Returns the tables as a TOML parser would."""
        written: dict[str, Any] = {}
        for path, each in self.tables.items():
            *parents, last = path
            holder = written
            for key in parents:
                holder = holder.setdefault(str(key), [] if key is parents[-1] and isinstance(last, int) else {})
            if isinstance(holder, list):
                holder.append(dict(each.values))
            else:
                holder.setdefault(str(last), {}).update(each.values)
        return written

    def toml(self) -> str:
        attached: dict[int, list[str]] = {}
        for note in self.notes():
            beside = self._notes[note]
            attached.setdefault(id(beside) if beside else 0, []).extend(note.as_comment())
        blocks = [commented(_INTRODUCTION.split("\n"))]
        if self.left_out:
            blocks.append(commented(wrapped(f"Left out: {listed(list(self.left_out))}. The end of {MAIN} says why.")))
        for section in ("cluster", "nodes", "resources", "rules"):
            paths = [path for path in self.tables if path[0] == section]
            for path in sorted(paths, key=lambda path: (path[1], len(path))) if section == "nodes" else paths:
                each = self.tables[path]
                comments = [line for comment in each.comments for line in wrapped(comment)]
                blocks.append(table(path, each.values, comments + attached.get(id(each), [])))
        return "\n".join([*blocks, *([commented(attached[0])] if 0 in attached else [])])
