"""How each stored format follows from the one before. docs/upgrades.md says how to add one."""

from collections.abc import Callable
from typing import Any, NamedTuple

Convert = Callable[[type, Any], Any]  # It takes a record's class and its plain JSON data, and returns new data.


class Migration(NamedTuple):
    up: Convert
    down: Convert


def known() -> tuple[Migration, ...]:
    """Returns the migrations in order. The first leads from format 1 to format 2."""
    return ()
