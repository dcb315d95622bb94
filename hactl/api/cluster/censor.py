"""Blanks the config's arguments, environments and parameters where a reason quotes them.

No document for a viewer has a field for these. But a reason may hold the last words of a program that failed, and
programs repeat what they were given.
"""

import re
from bisect import bisect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from os.path import commonprefix

import msgspec

from hacore.cluster.state import State
from hacore.config.model import Ocf, Process, Resource, Role

BLANK = "***"
SHORTEST = 4
CUT = 200  # A node cuts a program's words off after this many characters at the earliest.
SHORTEST_CUT = 6

# Such a value would also be found in hacrm's own sentences.
_ORDINARY = re.compile(r".{0,5}|[a-z]{1,11}[.,:]?|--?[a-z-]+", re.DOTALL)
_SECRET_KEY = re.compile("pass|pw|secret|token|key|auth|cred", re.IGNORECASE)
_WORD = re.compile(r"""[^\s"';&|()?]+""")
_PASSWORD_IN_URL = re.compile(r"//[^/:@\s]*:([^/\s]+)@")
_TEXT = rb'"[^"\\]*(?:\\.[^"\\]*)*"'
_STRING = re.compile(_TEXT)
_VALUES = rb'"value":%b|"values":\{(?:%b[:,]?)*\}' % (_TEXT, _TEXT)  # These are an attribute's, and those from pools.
_NO_SENTENCE = rb'(?:[^"]+|"(?!values?":)[^"\\ ]*"){1,1000}'  # Most of a status is passed over in large steps.
_PART = re.compile(rb"(%b)|(%b)|%b" % (_VALUES, _NO_SENTENCE, _TEXT))


class Censor:
    """Holds the values in order, so that thousands of them cost no more than a few."""

    def __init__(self, values: Iterable[str]) -> None:
        self._values = set(values)
        self._sorted = sorted(self._values)
        self._starts = {value[:SHORTEST] for value in self._values}
        self._longest = max(map(len, self._values), default=0)

    def json(self, document: bytes, sent: str = "") -> bytes:
        """A string without a space is a name or a state, and stays as it is, unless it is a value.

        So does what the caller has `sent`. An error repeats that, and a blank there would confirm a guess.
        """
        known: dict[bytes, bytes] = {}

        def blanked(found: re.Match[bytes]) -> bytes:
            if (string := found[0]) not in known:
                known[string] = msgspec.json.encode(self._text(msgspec.json.decode(string), sent))
            return known[string]

        def part(found: re.Match[bytes]) -> bytes:
            if found[1]:
                key, _, value = found[1].partition(b":")
                return b"%b:%b" % (key, _STRING.sub(blanked, value))
            return found[0] if found[2] or b" " not in found[0] else blanked(found)

        return _PART.sub(part, document) if self._values else document

    def find(self, text: str) -> Iterator[tuple[int, str]]:
        """Yields the longest value at each place. Where the text may have been cut off, a value's start counts too."""
        for at in [at for at in range(len(text)) if text[at : at + SHORTEST] in self._starts]:
            rest = text[at : at + self._longest]
            place = bisect(self._sorted, rest)
            neighbours = self._sorted[max(place - 1, 0) : place + 1]
            start = max((commonprefix([rest, each]) for each in neighbours), key=len)  # noqa: RUF071
            if len(start) < SHORTEST_CUT or at + len(start) < CUT:
                while start and start not in self._values:
                    start = start[:-1]
            if start:
                yield at, start

    def _text(self, text: str, sent: str) -> str:
        parts, kept_from = [], 0
        for at, value in self.find(text):
            if value not in sent:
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
    pairs.update([part for _, value in pairs for part in _parts_of(value)])
    values = {
        line
        for key, value in pairs
        for line in map(str.strip, value.splitlines())
        if len(line) >= SHORTEST and (_SECRET_KEY.search(key) or not _ORDINARY.fullmatch(line))
    }
    names = {*state.catalog.resources, *state.config.rules, *state.node_names()}
    censor = Censor(values)
    return values - {
        value[:end] for name in names for _, value in censor.find(name) for end in range(SHORTEST, len(value) + 1)
    }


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
        yield from _arguments(command)


def _parts_of(value: str) -> Iterator[tuple[str, str]]:
    """A value may be a script, a list of options or an address, of which a program repeats only a part."""
    yield from _arguments(["", *_WORD.findall(value)])
    yield from (("password", each) for each in _PASSWORD_IN_URL.findall(value))


def _arguments(command: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The word before an argument may be its option, and the program itself is no secret."""
    for option, argument in pairwise(command):
        yield option if option.startswith("-") else "", argument
        key, _, value = argument.partition("=")
        yield key, value
