"""Reads a scenario file: a cluster config with a [sim] table."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from hacore.cluster.catalog import Catalog
from hacore.config.mistakes import Findings, InvalidConfig, Mistake, Path, Wrong, show
from hacore.config.reader import MAIN, parse
from hacore.config.syntax.document import MAX_BYTES, Document, decode_text, in_order, locate
from hactl.sim.scenario.edits import edited, without
from hactl.sim.scenario.keys import HOSTS, host_checker, sim_table
from hactl.sim.scenario.model import Scenario, Table, first_catalog
from hactl.sim.scenario.names import host_in, is_role, stem_of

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
        _check_wishes(values["wishes"], first_catalog(checked.config, values.get("hosts", ())), found)
    if checked is None or values is None or found.errors:
        raise InvalidConfig(in_order(mistakes + locate(found.errors, {name: document})))
    return Scenario(name, checked.config, tables, **values)


def _check_wishes(wishes: Iterable[str], first: Catalog, found: Findings) -> None:
    for name in wishes:
        if name not in first.resources and name not in first.replicas:
            fix = "use hactl start, stop or ignore in a later step"
            found.error(("sim", "wishes", name), "it does not exist when the scenario begins", fix)


def _read_sim(sim: object, tables: Table, found: Findings, *, check_edits: bool) -> dict[str, Any] | None:
    if sim is None:
        found.missing(("sim",), 'a scenario is a cluster config with a table like [sim] hosts = ["node1", "node2"]')
        return None
    written = sim if isinstance(sim, dict) else {}
    listed = HOSTS.read(written.get("hosts"), (), Findings())
    hosts = listed and dict.fromkeys(listed)
    later = list(_later_configs(tables, written.get("steps"), found, check=check_edits))
    first = _Names(found, hosts, [tables])
    names = _Names(found, hosts, [tables, *later]) if later else first
    values: dict[str, Any] | None = sim_table(hosts, names.check, names.check_replica).read(sim, ("sim",), found)
    if values and values.get("two_hosts") and hosts and len(hosts) != 2:
        found.error(("sim", "two_hosts"), f"there are {len(hosts)} hosts", "name two in sim.hosts, or remove this")
    off, configured = values.get("off", ()) if values else (), _inner(tables, "resources")
    running = values.get("running", {}) if values else {}
    for name, host in running.items():
        if host in off:
            found.error(("sim", "running", name), f"{host} starts powered off", "take it out of sim.off, or of this")
        elif name not in configured and not first.has(name) and names.has(name):
            found.error(("sim", "running", name), "it is not in the config yet", "use by-hand start in a later step")
        elif (host_in(name) or first.is_replicated(name)) and name != (replica := f"{stem_of(name)}@{host}"):
            found.error(("sim", "running", name), "a replica is named after its host", f'write "{replica}" = "{host}"')
        elif is_role(name) and (replica := f"{stem_of(name)}@{host}") not in running:
            found.error(("sim", "running", name), "its replica does not run there", f'add "{replica}" = "{host}"')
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
    import tomli_w  # Few scenarios need it, and `hactl plan` should start quickly.

    try:
        parse({MAIN: tomli_w.dumps(tables)})
    except InvalidConfig as invalid:
        for mistake in invalid.mistakes:
            found.error(path, f"after this change, {mistake.key}: {mistake.message}", mistake.fix)
        return False
    return True


class _Names:
    """The resources that exist at some time, as far as tables that may hold mistakes can tell."""

    def __init__(self, found: Findings, hosts: Collection[str] | None, configs: Iterable[Table]) -> None:
        self._found = found
        self._check_host = host_checker(hosts)
        self._replicated: dict[str, None] = {}
        self._with_role: dict[str, None] = {}
        self._resources: dict[str, None] = {}
        self._members: dict[tuple[str, str], None] = {}
        for tables in configs:
            self._learn(tables)

    def _learn(self, tables: Table) -> None:
        self._resources |= dict.fromkeys(_inner(tables, "resources"))
        for name, entry in _inner(tables, "resources").items():
            if isinstance(entry, dict) and ("replicas" in entry or entry.get("type") == "postgres"):
                self._replicated[name] = None
                if entry.get("primary") or entry.get("type") == "postgres":
                    self._with_role[name] = None
        for group, entry in _inner(tables, "groups").items():
            self._members |= dict.fromkeys((group, member) for member in _inner(entry, "members"))

    def is_replicated(self, name: str) -> bool:
        return name in self._replicated

    def has(self, name: str) -> bool:
        if name != stem_of(name):
            return stem_of(name) in (self._with_role if is_role(name) else self._replicated)
        if "/" not in name or len(parts := name.split("/")) != 3:
            return name in self._resources
        group, index, member = parts
        return (group, member) in self._members and index.isascii() and index.isdecimal() and len(index) < 9

    def check_replica(self, name: str) -> str:
        """Only a resource with a primary role has data."""
        if self._found.partial or (stem_of(name) in self._with_role and not is_role(name)):
            return self.check(name)
        raise Wrong(f"{show(name)} is no replica of a resource that has a primary role", "name one as NAME@HOST")

    def check(self, name: str) -> str:
        if (host := host_in(name)) is not None and self.has(name):
            self._check_host(host)
        if name in self._resources or self._found.partial or self.has(name):
            return name
        known = [*self._resources, *(f"{group}/0/{member}" for group, member in self._members)]
        known += [f"{each}/primary" for each in self._with_role]
        fix = self._found.suggest(name, known, "name one from [resources], or a group's member as GROUP/INDEX/MEMBER")
        raise Wrong(f"there is no resource {show(name)}", fix)


def _inner(table: object, key: str) -> Table:
    inner = table.get(key) if isinstance(table, dict) else None
    return inner if isinstance(inner, dict) else {}
