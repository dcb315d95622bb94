"""Turns changes to a table of attributes into a commit, and keeps the table within its bounds."""

from collections.abc import Mapping

from hacore.cluster.attributes import owner_of, stored
from hacore.cluster.state import State
from hacore.records import keys
from hacore.records.attributes import Attribute, Attributes, Table
from hacore.store.base import AtRevision, Guard, NotBefore
from hacore.store.limits import json_size

MAX_NAME = 256
MAX_VALUE = 4096
MAX_COUNT = 1000
MAX_TABLE_BYTES = 128_000

Edits = Mapping[str, Attribute | None]  # None removes the attribute.


class BadAttribute(Exception):
    """The attribute cannot be stored. The text says why, and never holds the value, which may be a secret."""


def held_in(state: State, table: Table) -> Mapping[str, Attribute]:
    """Returns the values that an edit starts from. Those of an earlier boot or node are left behind."""
    record = stored(state, table)
    return record.values if record is not None and owner_of(state, table) in (None, record.owner) else {}


def edited(values: Mapping[str, Attribute], edits: Edits) -> dict[str, Attribute]:
    """Returns the values after the edits. An attribute that keeps its value keeps its author. Raises BadAttribute."""
    result, grown = dict(values), False
    for name, attribute in edits.items():
        if attribute is None:
            result.pop(name, None)
        elif name not in result or result[name].value != attribute.value:
            _check(name, attribute.value)
            result[name], grown = attribute, True
    if grown and (len(result) > MAX_COUNT or json_size(result) > MAX_TABLE_BYTES):
        raise BadAttribute(
            f"a table holds up to {MAX_COUNT} attributes and {MAX_TABLE_BYTES:,} bytes, and this one is full; "
            "remove some with `hactl node unset`"
        )
    return dict(sorted(result.items()))


def record_of(state: State, table: Table, values: dict[str, Attribute]) -> Attributes:
    return Attributes(values, owner_of(state, table) or "")


def guards_of(state: State, table: Table) -> list[Guard]:
    """These hold while the table is as it was read, and its node has not been removed."""
    unchanged = AtRevision(table.key, state.revisions.get(table.key, 0))
    return [unchanged, NotBefore(keys.ENROLMENTS + table.node, 1)] if table.node else [unchanged]


def _check(name: str, value: str) -> None:
    if not 0 < len(name) <= MAX_NAME or not name.isprintable() or " " in name:
        raise BadAttribute(f"an attribute's name has 1 to {MAX_NAME} printable characters, and no space")
    if len(value) > MAX_VALUE:
        raise BadAttribute(f"the value of {name} has {len(value):,} characters, and the limit is {MAX_VALUE:,}")
