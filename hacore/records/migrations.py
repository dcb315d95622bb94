"""How each stored format follows from the one before. docs/upgrades.md says how to add one."""

from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from hacore.config.model import NodeEntry, Resource
from hacore.records.locks import Lock

Convert = Callable[[type, Any], Any]  # It takes a record's class and its plain JSON data, and returns new data.

_PLAIN = frozenset((str, int, float, bool, type(None), Lock))  # None of these can hold a resource.


class Migration(NamedTuple):
    """`up` and `down` are None if the format only adds what an older version would misread."""

    up: Convert | None = None
    down: Convert | None = None
    # It tells whether a record needs the format. Without it, every record does.
    needed_for: Callable[[object], bool] | None = None


def _needs_format_2(value: object) -> bool:
    """Whether it holds, at any depth, a resource or fence devices that an older version would misread."""
    if isinstance(value, NodeEntry):
        return isinstance(value.fence, tuple)
    if isinstance(value, Resource):
        return bool(value.replicas or value.beside or value.primary or not value.exclusive)
    if isinstance(value, Struct):
        value = astuple(value)
    elif isinstance(value, dict):
        value = tuple(value.values())
    elif not isinstance(value, tuple | list):
        return False
    # The lock's file comes here with every heartbeat, so empty and plain values get no call.
    return any(map(_needs_format_2, [each for each in filter(None, value) if type(each) not in _PLAIN]))


_MIGRATIONS = (Migration(needed_for=_needs_format_2),)  # Format 2 added replicas, roles and fencing levels.


def known() -> tuple[Migration, ...]:
    """Returns the migrations in order. The first leads from format 1 to format 2."""
    return _MIGRATIONS
