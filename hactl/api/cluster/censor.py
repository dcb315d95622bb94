"""Blanks the config's arguments, environments and parameters where a reason quotes them.

No document for a viewer has a field for these. But a reason may hold the last words of a program that failed, and
programs repeat what they were given.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise

import msgspec

from hacore.cluster.state import State
from hacore.config.model import Ocf, Process, Resource, Role

BLANK = "***"
SHORTEST = 4

# Such a value would also be found in hacrm's own sentences.
_ORDINARY = re.compile(r".{0,5}|[a-z]{1,11}|--?[a-z-]+", re.DOTALL)
_SECRET_KEY = re.compile("pass|pw|secret|token|key|auth|cred", re.IGNORECASE)
_STRING = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"')


class Censor:
    """Holds the values by how they begin, so that thousands of them cost no more than a few."""

    def __init__(self, values: Iterable[str]) -> None:
        self._values: dict[str, dict[int, set[str]]] = {}
        for value in values:
            self._values.setdefault(value[:SHORTEST], {}).setdefault(len(value), set()).add(value)

    def json(self, document: bytes, sent: str = "") -> bytes:
        """A string without a space is a name or a state, and stays as it is.

        So does what the caller has `sent`. An error repeats that, and a blank there would confirm a guess.
        """
        known: dict[bytes, bytes] = {}
        own = {value for _, value in self.find(sent)}

        def blanked(found: re.Match[bytes]) -> bytes:
            if b" " not in (string := found[0]):
                return string
            if string not in known:
                known[string] = msgspec.json.encode(self._text(msgspec.json.decode(string), own))
            return known[string]

        return _STRING.sub(blanked, document) if self._values else document

    def find(self, text: str) -> Iterator[tuple[int, str]]:
        for at in range(len(text)):
            for length, values in self._values.get(text[at : at + SHORTEST], {}).items():
                if (value := text[at : at + length]) in values:
                    yield at, value

    def _text(self, text: str, spared: set[str]) -> str:
        parts, kept_from = [], 0
        for at, value in self.find(text):
            if value not in spared:
                parts += [text[kept_from:at], BLANK] if at >= kept_from else []
                kept_from = max(kept_from, at + len(value))
        return "".join(parts) + text[kept_from:]


def private_values(state: State) -> set[str]:
    """Includes the definitions that still run, but have left the config."""
    resources = [*state.catalog.resources.values(), *state.config.resources.values()]
    resources += (order.resource for orders in state.orders.values() for order in orders.values())
    pairs = {pair for resource in resources for pair in _pairs_of(resource)}
    for entry in state.config.nodes.values():
        pairs.update(pair for device in entry.devices for pair in device.params.items())
    values = {
        line
        for key, value in pairs
        for line in map(str.strip, value.splitlines())
        if len(line) >= SHORTEST and (_SECRET_KEY.search(key) or not _ORDINARY.fullmatch(line))
    }
    names = " ".join([*state.catalog.resources, *state.config.rules, *state.node_names()])
    return values - {value for _, value in Censor(values).find(names)}


def _pairs_of(resource: Resource) -> Iterator[tuple[str, str]]:
    run = resource.run.service if isinstance(resource.run, Role) else resource.run
    table: Mapping[str, str] = run.env if isinstance(run, Process) else run.params if isinstance(run, Ocf) else {}
    yield from table.items()
    commands = [run.command if isinstance(run, Process) else ()]
    for check in filter(None, (resource.check, resource.node_check)):
        commands.append(check.command or ())
        yield "", (check.http or "").partition("?")[2]
    if primary := resource.primary:
        commands += (primary.promote, primary.demote, primary.is_primary, primary.position, primary.follow)
    for command in commands:
        # The word before an argument may be its option, and the program itself is no secret.
        for option, argument in pairwise(command):
            yield option if option.startswith("-") else "", argument
            key, _, value = argument.partition("=")
            yield key, value
