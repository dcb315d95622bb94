"""The keys of a resource, which are also those of a group's member."""

from collections.abc import Callable
from typing import Any

from hacore.config.mistakes import Findings, Path, Wrong, listed, show
from hacore.config.model import (
    Check,
    Ip,
    Ocf,
    OnStopFailure,
    Postgres,
    Primary,
    Process,
    Resource,
    Run,
    SystemdUnit,
    Vm,
    Wanted,
)
from hacore.config.replicas import ROLE_SUFFIX
from hacore.config.schema import postgres
from hacore.config.syntax import forms
from hacore.config.syntax.commands import ARGUMENTS, CommandShape
from hacore.config.syntax.scalars import (
    BOOLEAN,
    MAX_NAME,
    NAME_PATTERN,
    SIZE,
    as_text,
    duration,
    integer,
    number,
    patterned,
    text,
)
from hacore.config.syntax.shapes import Build, Key, ListOf, MapOf, Scalar, Schema, Table, Tagged, one_of
from hacore.config.templates.placeholders import PLACEHOLDER
from hacore.frozen import Frozen

Form = Callable[[str], str]

_NAME_OR_ROLE = patterned(
    f"{NAME_PATTERN}(?:{ROLE_SUFFIX})?",
    "a name",
    "use letters, digits and _ . : - and start with a letter or digit",
    MAX_NAME + len(ROLE_SUFFIX),
)


def _reference(value: object) -> object:
    if isinstance(value, str) and "@" in value:
        fix = f"name {show(value.partition('@')[0])}, and choose nodes with a node-affinity rule"
        raise Wrong(f"{show(value)} is one replica, and the config names only a whole resource or its role", fix)
    return _NAME_OR_ROLE.convert(value)


REFERENCE = Scalar(_reference, _NAME_OR_ROLE.described)
REFERENCES = ListOf(REFERENCE, '["web", "db"]', unique=True)  # These may name a role too.
PARAMETER = patterned(r"[A-Za-z0-9_][A-Za-z0-9_.-]*", "a parameter's name", "use letters, digits and _")
_VARIABLE = patterned(r"[A-Za-z_][A-Za-z0-9_]*", "a variable's name", "use letters, digits and _")
_FORCE = Key(BOOLEAN, "Whether killing it counts as a stop. False if its work lives outside it.", since=2)
_HEALTH_TESTS = ("http", "tcp", "command")


class PrimaryShape(Frozen, frozen=True):
    """The shape of `primary`: true, false, or a table of commands."""

    commands: Table

    def read(self, value: Any, path: Path, found: Findings) -> Primary | bool | None:
        if isinstance(value, bool):
            return value and Primary()
        if not isinstance(value, dict):
            fix = (
                "write true for a promotable OCF agent, without quotes, or a table with promote, demote and is_primary"
            )
            found.error(path, f"{show(value)} is neither true nor a table of commands", fix)
            return None
        primary: Primary | None = self.commands.read(value, path, found)
        return primary

    def schema(self) -> Schema:
        return {"anyOf": [BOOLEAN.schema(), self.commands.schema()]}


def _replicas(value: object) -> object:
    if value != "all" and not (type(value) is int and 1 <= value <= 10_000):
        raise Wrong(f"{show(value)} is not a number of replicas", 'write "all", or a number such as 2, without quotes')
    return value


_COMMANDS = {
    "promote": Key(CommandShape(), "Makes this replica the primary.", '["kvctl", "promote"]'),
    "demote": Key(CommandShape(), "Makes the primary a replica again.", '["kvctl", "demote"]'),
    "is_primary": Key(CommandShape(), "Exits 0 for yes, and 1 for no.", '["kvctl", "is-primary"]'),
    "position": Key(CommandShape(), "Prints integers that say how far this replica's data goes."),
    "follow": Key(CommandShape(), "Points this replica at the primary."),
}
_REPLICATION = {
    "replicas": Key(
        Scalar(_replicas, {"anyOf": [{"const": "all"}, {"type": "integer", "minimum": 1, "maximum": 10_000}]}),
        'On how many nodes it runs at once: "all", or a number.',
        since=4,
    ),
    "primary": Key(
        PrimaryShape(Table(_COMMANDS, lambda values, *_: Primary(**values))),
        "One replica is the primary: true for a promotable OCF agent, or a table of commands.",
        since=4,
    ),
}


def _check(values: dict[str, Any], written: dict[str, Any], path: Path, found: Findings) -> Check:
    tests = [name for name in _HEALTH_TESTS if name in written]
    if len(tests) > 1:
        found.error((*path, tests[1]), f"a check has one test, and this has {listed(tests)}", "keep one of them")
    timing: dict[str, Any] = {"interval": 2.0, "timeout": 2.0} if tests else {}
    return Check(**timing | values)


def _node_check(values: dict[str, Any], written: dict[str, Any], path: Path, found: Findings) -> Check | None:
    if not any(name in written for name in _HEALTH_TESTS):
        found.error(path, "a node check needs a test", 'add http, tcp or command, as in tcp = "127.0.0.1:80"')
        return None
    return _check(values, written, path, found)


def _policy(formed: Callable[[Form], Scalar]) -> dict[str, Key]:
    check = {
        "http": Key(formed(forms.http_url), "A URL that must answer with success."),
        "tcp": Key(formed(forms.host_and_port), "HOST:PORT that must accept a connection."),
        "command": Key(CommandShape(), "A command that must exit 0."),
        "interval": Key(duration(0.01), "Time between checks: 2s with a test, 10s without."),
        "timeout": Key(duration(0.01), "Time that one check may take: 2s with a test, 20s without."),
        "failures": Key(integer(1), "Bad checks in a row that make a failure."),
    }
    return {
        "state": Key(one_of(Wanted), "Whether it should run, or be left alone."),
        "priority": Key(integer(), "Higher runs first when not everything fits."),
        "failback": Key(BOOLEAN, "Move when a node that it prefers becomes available."),
        "failback_delay": Key(duration(0), "How long a node must be fit before it moves there by choice.", since=3),
        "rebalance": Key(BOOLEAN, "Whether it may be moved to even out the load.", since=3),
        "return_after_maintenance": Key(BOOLEAN, "Return to the node that it was drained from.", since=3),
        "max_restart": Key(integer(0), "Restarts on one node before another is tried."),
        "max_relocate": Key(integer(0), "Other nodes to try before it goes to error."),
        "failure_window": Key(duration(), "How long a failure counts."),
        "retry_delay": Key(duration(), "The first wait in error. Each further one is twice as long.", since=3),
        "on_stop_failure": Key(one_of(OnStopFailure), "What to do when it will not stop."),
        "start_timeout": Key(duration(), "Time to start and pass the first check."),
        "stop_timeout": Key(duration(), "Time to stop before force is used."),
        "migrate_timeout": Key(duration(), "Time for a live migration."),
        "unknown_timeout": Key(duration(), "How long its monitor may be unable to tell."),
        "cpu": Key(number(0, 1e6), "Cores that it needs."),
        "memory": Key(SIZE, "Memory that it needs."),
        "after": Key(REFERENCES, "Resources that start before it and stop after it."),
        "requires": Key(REFERENCES, "Like after, and it also stops when one of them goes down."),
        "beside": Key(REFERENCES, "It runs only on a node where these are up, and follows them.", since=4),
        "exclusive": Key(BOOLEAN, "False if a second copy does no harm. That is the default for replicas.", since=4),
        "check": Key(Table(check, _check), "A health check, or the timing of the type's own monitor."),
        "node_check": Key(Table(check, _node_check), "A test that says whether a node is fit for it.", since=3),
    }


def _runs(formed: Callable[[Form], Scalar]) -> dict[type[Run], dict[str, Key]]:
    return {
        Process: {
            "command": Key(CommandShape(), "The program and its arguments, run without a shell.", ARGUMENTS.example),
            "user": Key(formed(forms.user), "The user that it runs as."),
            "directory": Key(formed(forms.absolute), "Its working directory."),
            "env": Key(MapOf(_VARIABLE, as_text(text())), "Environment variables."),
            "force": _FORCE,
        },
        SystemdUnit: {
            "unit": Key(formed(forms.unit), "The unit; a bare name gets .service.", '"nginx.service"'),
            "force": _FORCE,
        },
        Ip: {
            "address": Key(formed(forms.address), "IPv4 or IPv6, with the prefix length.", '"192.0.2.10/24"'),
            "interface": Key(formed(forms.interface), "By default, the one on that subnet."),
        },
        Ocf: {
            "agent": Key(formed(forms.ocf_agent), "PROVIDER:TYPE.", '"heartbeat:Filesystem"'),
            "params": Key(MapOf(PARAMETER, as_text(text())), "The agent's parameters."),
        },
        Vm: {
            "domain": Key(formed(forms.domain), "The libvirt domain's name.", '"guest1"'),
            "uri": Key(formed(forms.libvirt_uri), "The local libvirt."),
            "destination_uri": Key(formed(forms.libvirt_uri), "The target's libvirt in a migration, with {{node}}."),
            "xml": Key(formed(forms.domain_xml), "The domain's definition."),
            "live_migration": Key(BOOLEAN, "Whether it moves without a stop.", since=3),
        },
    }


def _builder(kind: type[Run]) -> Build:
    own = frozenset(kind.__struct_fields__)

    def build(values: dict[str, Any], written: dict[str, Any], path: Path, found: Findings) -> Resource:
        del values["type"]
        run = kind(**{name: values.pop(name) for name in own.intersection(values)})
        if kind is Postgres:
            postgres.add_policy(values, written, path, found)
        if "replicas" in values:
            values.setdefault("exclusive", False)
        if values.get("primary") is False:
            del values["primary"]
        return Resource(str(path[-1]), run, **values)

    return build


def _resource(formed: Callable[[Form], Scalar], more: dict[str, Key], types: dict[type[Run], dict[str, Key]]) -> Tagged:
    policy = _policy(formed) | more
    kinds = (_runs(formed) | types).items()
    return Tagged({str(kind.__struct_config__.tag): Table(keys | policy, _builder(kind)) for kind, keys in kinds})


def _templated(form: Form) -> Scalar:
    """Returns the shape of text in a template. Text with a placeholder is checked later, once for each instance."""
    return text(lambda value: value if PLACEHOLDER.search(value) else form(value))


RESOURCE = _resource(text, _REPLICATION, {Postgres: postgres.KEYS})
MEMBER = _resource(_templated, {}, {})
