"""Parses the lines of a step's `do`."""

import math
import shlex
from collections.abc import Callable, Sequence

from hacore.config.mistakes import Wrong, listed, show, suggest
from hacore.config.quantities import parse_size
from hactl.sim.scenario.model import DoLine
from hactl.sim.scenario.names import host_in, stem_of

_DAEMON = "HOST hacrm|halrm|watchdog"

# Capitals stand for a word of the writer's, and brackets for a KEY=VALUE that may be left out.
FORMS = {
    "hactl": "ARGS...",
    "power": "HOST on|off",
    "reboot": "HOST",
    "shutdown": "HOST",
    "network": "HOST on|off",
    "link": "HOST HOST on|off|one-way",
    "store": "on|off|full|snapshot|restore|wipe",
    "kill": f"{_DAEMON} [after=COUNT]",
    "pause": f"{_DAEMON} [after=COUNT]",
    "resume": _DAEMON,
    "restart": _DAEMON,
    "stop": _DAEMON,
    "start": _DAEMON,
    "delete": "HOST run_dir|journal|holder|permit|charges|charge|deadline",
    "crash": "RESOURCE",
    "hang": "RESOURCE",
    "by-hand start": "RESOURCE HOST",
    "by-hand stop": "RESOURCE",
    "lag": "REPLICA on|off",
    "garble": "REPLICA on|off",
    "empty": "REPLICA",
    "initdb": "REPLICA",
    "usage": "RESOURCE [cpu=NUMBER] [memory=SIZE] [net_rx=SIZE] [net_tx=SIZE]",
    "metric": "NAME NUMBER",
    "checks": "HOST pass|fail|hang",
    "carrier": "HOST on|off",
    "run_dir": "HOST full|free",
    "monitors": "HOST on|off",
    "libvirt": "HOST on|off",
    "fence-device": "HOST on|off|refuse [device=COUNT]",
    "noise": "mild|harsh",
    "wreck": "HOST",
    "reinstall": "HOST",
    "join": "HOST",
    "clone": "HOST on|off",
    "heal": "",
    "vouch": "",
    "forgive": "",
    "readmit": "",
}


Checker = Callable[[str], str]  # A checker returns the word, or raises Wrong.


def parse_action(line: str, check_host: Checker, check_resource: Checker, check_replica: Checker = str) -> DoLine:
    """Parses one line. Raises Wrong if it is invalid, as the checkers do."""
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise Wrong(f"cannot split it into words: {str(error).lower()}", "balance its quotes") from None
    length = 2 if words[:1] == ["by-hand"] else 1
    verb, given = " ".join(words[:length]), words[length:]
    if verb not in FORMS:
        fix = suggest(verb, FORMS, f"begin with {listed(list(FORMS), 'or')}")
        raise Wrong(f"{show(verb)} is not something that a scenario can do", fix)
    usage = f"write: {verb} {FORMS[verb]}".rstrip()
    if verb == "hactl":
        if not given:
            raise Wrong("hactl needs a command", usage)
        return DoLine(line, tuple(words))

    slots = [slot for slot in FORMS[verb].split() if not slot.startswith("[")]
    if len(given) < len(slots):
        raise Wrong(f"{show(line)} lacks {slots[len(given)]}", usage)
    for slot, word in zip(slots, given, strict=False):
        if slot == "HOST":
            check_host(word)
        if slot == "RESOURCE":
            check_resource(word)
        if slot == "REPLICA":
            check_replica(word)
        if slot == "NUMBER":
            _value(slot, word, usage, least=-math.inf)
        if "|" in slot and word not in slot.split("|"):
            raise Wrong(f"{show(word)} is not one of {slot}", usage)
    if verb == "link" and given[0] == given[1]:
        raise Wrong("a link joins two different hosts", f"to cut one host off, write: network {given[0]} off")
    if verb == "by-hand start" and (own := host_in(given[0])) not in (None, given[1]):
        raise Wrong(f"{given[0]} can only run on {own}", f"write: {verb} {stem_of(given[0])}@{given[1]} {given[1]}")
    options = _options(FORMS[verb], given[len(slots) :], usage)
    if verb == "usage" and not options:
        raise Wrong(f"{show(line)} gives no figure", usage)
    return DoLine(line, tuple(words[: length + len(slots)]), options)


def _options(form: str, words: Sequence[str], usage: str) -> dict[str, float]:
    kinds = dict(slot.strip("[]").split("=") for slot in form.split() if slot.startswith("["))
    options = {}
    for word in words:
        key, _, text = word.partition("=")
        if key not in kinds:
            raise Wrong(f"{show(word)} does not belong here", usage)
        options[key] = _value(kinds[key], text, usage)
    return options


def _value(kind: str, text: str, usage: str, least: float = 0) -> float:
    try:
        if kind == "SIZE":
            value: float = parse_size(int(text) if text.isdecimal() else text)
        else:
            value = int(text) if kind == "COUNT" else float(text)
        if math.isfinite(value) and value >= least:
            return value
    except (ValueError, OverflowError):
        pass
    raise Wrong(f"{show(text)} is not a {kind.lower()} that can be used", usage)
