"""How a command is written, in the cluster's config and in node.toml."""

from typing import Any

from hacore.config.mistakes import Findings, Path, show
from hacore.config.syntax.scalars import text
from hacore.config.syntax.shapes import ListOf, Schema
from hacore.frozen import Frozen

ARGUMENTS = ListOf(text(), '["/usr/bin/serve", "--port", "8080"]', filled=True)


class CommandShape(Frozen, frozen=True):
    """The shape of a command: a list of a program and its arguments."""

    def read(self, value: Any, path: Path, found: Findings) -> tuple[str, ...] | None:
        if isinstance(value, str) and value.split():
            words = ", ".join(map(show, value.split()[:8]))
            found.error(
                path, "a command is a list, and runs without a shell", f'write [{words}], or ["sh", "-c", "..."]'
            )
            return None
        command = ARGUMENTS.read(value, path, found)
        if command and not command[0].strip():
            found.error((*path, 0), "the program's name is empty", "start the list with the program")
            return None
        return command

    def schema(self) -> Schema:
        return ARGUMENTS.schema()
