"""The shapes that a value may have. Each one both reads a value and describes itself as JSON Schema."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Protocol

from msgspec.structs import replace

from hacore.config.mistakes import Findings, Path, Wrong, listed, show, spell, suggest
from hacore.frozen import Frozen

Schema = dict[str, Any]


class Shape(Protocol):
    def read(self, value: Any, path: Path, found: Findings) -> Any:
        """Returns the value as the model holds it, or None after reporting why it cannot be used."""

    def schema(self) -> Schema: ...


class Scalar(Frozen, frozen=True):
    """The shape of a single value."""

    convert: Callable[[Any], Any]  # It returns the value as the model holds it, or raises Wrong.
    described: Schema

    def read(self, value: Any, path: Path, found: Findings) -> Any:
        try:
            return self.convert(value)
        except Wrong as wrong:
            found.error(path, wrong.message, wrong.fix)
            return None

    def schema(self) -> Schema:
        return dict(self.described)


class ListOf(Frozen, frozen=True):
    """The shape of a list. If one item cannot be used, neither can the list."""

    item: Shape
    example: str
    filled: bool = False  # If this is set, the list may not be empty.
    unique: bool = False
    or_one: bool = False  # If this is set, a single item may be written without brackets.

    def read(self, value: Any, path: Path, found: Findings) -> tuple[Any, ...] | None:
        if not isinstance(value, list):
            if self.or_one:
                return None if (item := self.item.read(value, path, found)) is None else (item,)
            found.error(path, f"{show(value)} is not a list", f"write it like {self.example}")
            return None
        if self.filled and not value:
            found.error(path, "the list is empty", f"write it like {self.example}")
            return None
        items = tuple([self.item.read(item, (*path, place), found) for place, item in enumerate(value)])
        if None in items:
            return None
        if self.unique and len(set(items)) < len(items):
            first: dict[object, int] = {}
            for place, item in enumerate(items):
                if first.setdefault(item, place) != place:
                    found.error((*path, place), f"{show(item)} is listed twice", "remove one")
            return tuple(first)
        return items

    def schema(self) -> Schema:
        array: Schema = {"type": "array", "items": self.item.schema()}
        array |= ({"minItems": 1} if self.filled else {}) | ({"uniqueItems": True} if self.unique else {})
        return {"anyOf": [self.item.schema(), array]} if self.or_one else array


class MapOf(Frozen, frozen=True):
    """A table whose keys the user chooses. Entries that cannot be used are left out."""

    name: Scalar
    item: Shape

    def read(self, value: Any, path: Path, found: Findings) -> dict[str, Any] | None:
        if not _is_table(value, path, found):
            return None
        entries = {}
        known = self.item.keys.keys() if isinstance(self.item, Table | Tagged) else set[str]()
        for name, item in value.items():
            here = (*path, name)
            self.name.read(name, here, found)
            if isinstance(item, dict) and not item.keys() <= known and (dotted := self._dotted(item)):
                for rest in dotted:
                    whole = ".".join((name, *rest))
                    found.error((*here, *rest), 'a name with "." needs quotes', f"write {spell((*path, whole))}")
                item = {key: each for key, each in item.items() if all(key != rest[0] for rest in dotted)}
                if not item:
                    continue
            if (entry := self.item.read(item, here, found)) is not None:
                entries[name] = entry
        return entries

    def _dotted(self, item: dict[str, Any]) -> list[tuple[str, ...]]:
        """Finds names that TOML split at their dots because they were not quoted, and returns the rest of each."""
        if not isinstance(self.item, Table | Tagged):
            return [_descend((key,), each, {}) for key, each in item.items()]
        known, dotted = self.item.keys, []
        for key, each in item.items():
            if key not in known and isinstance(each, dict):
                rest = _descend((key,), each, known)
                inner = item
                for part in rest:
                    inner = inner[part]
                if isinstance(inner, dict) and inner.keys() <= known.keys():
                    dotted.append(rest)
        return dotted

    def schema(self) -> Schema:
        return {"type": "object", "propertyNames": self.name.schema(), "additionalProperties": self.item.schema()}


class Key(Frozen, frozen=True):
    """One key of a `Table`. `about` is its description in the JSON Schema."""

    shape: Shape
    about: str
    required: str = ""  # If the key must be given, this is an example of its value.
    since: int = 1  # The key was added in this vocabulary.


# A builder makes a table's model from its usable values, the table as written, its path, and the findings.
Build = Callable[[dict[str, Any], dict[str, Any], Path, Findings], Any]


def record(kind: Callable[..., object]) -> Build:
    return lambda values, written, path, found: kind(**values)


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """The shape of a table with fixed keys.

    An optional key that cannot be used is reported and left out, so that later checks still see the rest.
    """

    keys: Mapping[str, Key]
    build: Build
    # This maps keys that belong in another place to the fix.
    elsewhere: Mapping[str, str] = field(default_factory=dict)
    required: Mapping[str, str] = field(init=False)  # This maps each required key to an example of its value.

    def __post_init__(self) -> None:
        object.__setattr__(self, "required", {name: key.required for name, key in self.keys.items() if key.required})

    def read(self, value: Any, path: Path, found: Findings) -> Any:
        if type(value) is not dict and not _is_table(value, path, found):
            return None
        values = {}
        for name, item in value.items():
            if (key := self.keys.get(name)) is None:
                self._unknown(name, path, found)
                continue
            shape = key.shape
            if key.since not in found.needs:
                found.needs[key.since] = (*path, name)
            if type(shape) is Scalar:  # most are, and this saves a call and a path for each
                try:
                    values[name] = shape.convert(item)
                except Wrong as wrong:
                    found.error((*path, name), wrong.message, wrong.fix)
            elif (read := shape.read(item, (*path, name), found)) is not None:
                values[name] = read
        if len(values) == len(value) and value.keys() >= self.required.keys():
            return self.build(values, value, path, found)
        lacking = [name for name in self.required if name not in values]
        for name in lacking:
            if name not in value and not suggest(name, value.keys() - self.keys.keys(), ""):  # else it is misspelt
                found.missing((*path, name), f"add {name} = {self.required[name]}")
        return None if lacking else self.build(values, value, path, found)

    def _unknown(self, name: str, path: Path, found: Findings) -> None:
        choices = f"use {listed(list(self.keys), 'or')}"
        found.error((*path, name), "unknown key", self.elsewhere.get(name) or found.suggest(name, self.keys, choices))

    def schema(self) -> Schema:
        properties = {name: {"description": key.about} | key.shape.schema() for name, key in self.keys.items()}
        required = {"required": list(self.required)} if self.required else {}
        return {"type": "object", "properties": properties, **required, "additionalProperties": False}


class Tagged:
    """A table whose `type` says which keys it has."""

    def __init__(self, kinds: Mapping[str, Table]) -> None:
        self.keys = {name: key for table in kinds.values() for name, key in table.keys.items()}
        self.keys["type"] = Key(one_of(list(kinds)), "Which kind this is.", " or ".join(map(show, kinds)))
        self.kinds = {kind: self._tagged(kind, kinds) for kind in kinds}
        optional = {name: key if name == "type" else replace(key, required="") for name, key in self.keys.items()}
        self._untyped = Table(optional, lambda *_: None)

    def _tagged(self, kind: str, kinds: Mapping[str, Table]) -> Table:
        owners = {name: [show(other) for other in kinds if name in kinds[other].keys] for name in self.keys}
        elsewhere = {
            name: f"it belongs to type {listed(others, 'or')}, so remove it or change the type"
            for name, others in owners.items()
        }
        tag = Key(Scalar(str, {"const": kind}), "Which kind this is.", show(kind))
        return Table({"type": tag, **kinds[kind].keys}, kinds[kind].build, elsewhere)

    def read(self, value: Any, path: Path, found: Findings) -> Any:
        kind = value.get("type") if isinstance(value, dict) else None
        table = self.kinds.get(kind, self._untyped) if isinstance(kind, str) else self._untyped
        return table.read(value, path, found)

    def schema(self) -> Schema:
        return {"oneOf": [table.schema() for table in self.kinds.values()]}


def one_of(choices: list[str] | type[StrEnum]) -> Scalar:
    known = {str(choice): choice for choice in choices}
    fix = f"use {listed([show(choice) for choice in known], 'or')}"

    def convert(value: object) -> str:
        if isinstance(value, str) and value in known:
            return known[value]
        near = suggest(value, known, "") if isinstance(value, str) else ""
        raise Wrong(f"{show(value)} is not one of the choices", near or fix)

    return Scalar(convert, {"enum": list(known)})


def _is_table(value: object, path: Path, found: Findings) -> bool:
    if isinstance(value, dict):
        return True
    if isinstance(value, list) and value and isinstance(value[0], dict):
        fix = "write its header with single brackets, and with a name if there are several"
    else:
        fix = f"put its keys under [{spell(path)}], or in braces"
    found.error(path, f"{show(value)} is not a table", fix)
    return False


def _descend(rest: tuple[str, ...], value: object, known: Mapping[str, Key]) -> tuple[str, ...]:
    while isinstance(value, dict) and value and (key := next(iter(value))) not in known:
        rest, value = (*rest, key), value[key]
    return rest
