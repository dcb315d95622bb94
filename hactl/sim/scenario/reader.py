"""Reads a scenario file: a cluster config with a [sim] table."""

from collections.abc import Iterable, Iterator
from typing import Any

import tomli_w

from hacore.config.mistakes import Findings, InvalidConfig, Mistake, Path, Wrong, show
from hacore.config.model import Config
from hacore.config.reader import MAIN, parse
from hacore.config.syntax.document import MAX_BYTES, Document, decode_text, in_order, locate
from hactl.sim.scenario.edits import edited, without
from hactl.sim.scenario.keys import HOSTS, sim_table
from hactl.sim.scenario.model import Scenario, Table, first_catalog

__all__ = ["Scenario", "parse_scenario", "read_scenario"]


def read_scenario(path: str) -> Scenario:
    """Raises InvalidConfig, with every mistake."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InvalidConfig(
            [Mistake(path, 0, "", f"cannot be read: {error.strerror}", "name a scenario file")]
        ) from None
    return parse_scenario(path, decode_text(path, data))


def parse_scenario(name: str, text: str) -> Scenario:
    """Raises InvalidConfig, with every mistake."""
    checked = None
    mistakes: list[Mistake] = []
    try:
        checked = parse({name: text}, ignore=("sim",))
    except InvalidConfig as invalid:
        mistakes += invalid.mistakes
    document = checked.documents[name] if checked else Document(name, text)
    tables = {key: value for key, value in document.tables.items() if key != "sim"}

    found = Findings()
    found.partial = bool(document.mistakes)
    values = _read_sim(document.tables.get("sim"), tables, found, check_edits=checked is not None)
    if checked and values and values.get("wishes"):
        _check_wishes(values["wishes"], checked.config, found)
    if checked is None or values is None or found.errors:
        raise InvalidConfig(in_order(mistakes + locate(found.errors, {name: document})))
    return Scenario(name, checked.config, tables, **values)


def _check_wishes(wishes: Iterable[str], config: Config, found: Findings) -> None:
    first = first_catalog(config).resources
    for name in wishes:
        if name not in first:
            fix = "use hactl start, stop or ignore in a later step"
            found.error(("sim", "wishes", name), "it does not exist when the scenario begins", fix)


def _read_sim(sim: object, tables: Table, found: Findings, *, check_edits: bool) -> dict[str, Any] | None:
    if sim is None:
        found.missing(("sim",), 'a scenario is a cluster config with a table like [sim] hosts = ["node1", "node2"]')
        return None
    written = sim if isinstance(sim, dict) else {}
    first, names = _Names(found), _Names(found)
    first.learn(tables)
    for each in (tables, *_later_configs(tables, written.get("steps"), found, check=check_edits)):
        names.learn(each)
    hosts = HOSTS.read(written.get("hosts"), (), Findings())
    values: dict[str, Any] | None = sim_table(hosts and dict.fromkeys(hosts), names.check).read(sim, ("sim",), found)
    for name, host in values.get("running", {}).items() if values else ():
        if values and host in values.get("off", ()):
            found.error(("sim", "running", name), f"{host} starts powered off", "take it out of sim.off, or of this")
        elif not first.has(name) and names.has(name):
            found.error(("sim", "running", name), "it is not in the config yet", "use by-hand start in a later step")
    return values


def _later_configs(tables: Table, steps: object, found: Findings, *, check: bool) -> Iterator[Table]:
    """Yields the config after each step that changes it. A mistake that a change makes is reported at the step."""
    for number, step in enumerate(steps if isinstance(steps, list) else ()):
        if not isinstance(step, dict):
            continue
        path: Path = ("sim", "steps", number)
        additions = step["set"] if isinstance(step.get("set"), dict) else {}
        listed = step["unset"] if isinstance(step.get("unset"), list) else []
        removals = tuple(each for each in listed if isinstance(each, str))
        for removal in removals:
            if check and without(tables, removal) is None:
                fix = 'name a table or key that it has at this step, like "resources.web"'
                found.error((*path, "unset", listed.index(removal)), f"the config has no {show(removal)}", fix)
        if additions or removals:
            tables = edited(tables, additions, removals)
            check = check and _is_valid(tables, (*path, "set" if additions else "unset"), found)
            yield tables


def _is_valid(tables: Table, path: Path, found: Findings) -> bool:
    try:
        parse({MAIN: tomli_w.dumps(tables)})
    except InvalidConfig as invalid:
        for mistake in invalid.mistakes:
            found.error(path, f"after this change, {mistake.key}: {mistake.message}", mistake.fix)
        return False
    return True


class _Names:
    """The resources that exist at some time, as far as tables that may hold mistakes can tell."""

    def __init__(self, found: Findings) -> None:
        self._found = found
        self._resources: dict[str, None] = {}
        self._members: dict[tuple[str, str], None] = {}

    def learn(self, tables: Table) -> None:
        self._resources |= dict.fromkeys(_inner(tables, "resources"))
        for group, entry in _inner(tables, "groups").items():
            self._members |= dict.fromkeys((group, member) for member in _inner(entry, "members"))

    def has(self, name: str) -> bool:
        match name.split("/"):
            case [group, index, member]:
                return (group, member) in self._members and index.isascii() and index.isdecimal() and len(index) < 9
        return name in self._resources

    def check(self, name: str) -> str:
        if self._found.partial or self.has(name):
            return name
        known = [*self._resources, *(f"{group}/0/{member}" for group, member in self._members)]
        fix = self._found.suggest(name, known, "name one from [resources], or a group's member as GROUP/INDEX/MEMBER")
        raise Wrong(f"there is no resource {show(name)}", fix)


def _inner(table: object, key: str) -> Table:
    inner = table.get(key) if isinstance(table, dict) else None
    return inner if isinstance(inner, dict) else {}
