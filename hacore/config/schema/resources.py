"""The keys of a resource, which are also those of a group's member."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hacore.config.mistakes import Findings, Path, listed, show
from hacore.config.model import Check, Ip, Ocf, OnStopFailure, Process, Resource, Run, SystemdUnit, Vm, Wanted
from hacore.config.syntax import forms
from hacore.config.syntax.scalars import BOOLEAN, NAME, SIZE, as_text, duration, integer, number, patterned, text
from hacore.config.syntax.shapes import Build, Key, ListOf, MapOf, Scalar, Schema, Table, Tagged, one_of
from hacore.config.templates.placeholders import PLACEHOLDER

Form = Callable[[str], str]

NAMES = ListOf(NAME, '["web", "db"]', unique=True)
PARAMETER = patterned(r"[A-Za-z_][A-Za-z0-9_.-]*", "a parameter's name", "use letters, digits and _")
_VARIABLE = patterned(r"[A-Za-z_][A-Za-z0-9_]*", "a variable's name", "use letters, digits and _")
_ARGUMENTS = ListOf(text(), '["/usr/bin/serve", "--port", "8080"]', filled=True)
_FORCE = Key(BOOLEAN, "Whether killing it counts as a stop. False if its work lives outside it.", since=2)
_HEALTH_TESTS = ("http", "tcp", "command")


@dataclass(frozen=True)
class CommandShape:
    """The shape of a command: a list of a program and its arguments."""

    def read(self, value: Any, path: Path, found: Findings) -> tuple[str, ...] | None:
        if isinstance(value, str) and value.split():
            words = ", ".join(map(show, value.split()[:8]))
            found.error(
                path, "a command is a list, and runs without a shell", f'write [{words}], or ["sh", "-c", "..."]'
            )
            return None
        command = _ARGUMENTS.read(value, path, found)
        if command and not command[0].strip():
            found.error((*path, 0), "the program's name is empty", "start the list with the program")
            return None
        return command

    def schema(self) -> Schema:
        return _ARGUMENTS.schema()


def _check(values: dict[str, Any], written: dict[str, Any], path: Path, found: Findings) -> Check:
    tests = [name for name in _HEALTH_TESTS if name in written]
    if len(tests) > 1:
        found.error((*path, tests[1]), f"a check has one test, and this has {listed(tests)}", "keep one of them")
    timing: dict[str, Any] = {"interval": 2.0, "timeout": 2.0} if tests else {}
    return Check(**timing | values)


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
        "max_restart": Key(integer(0), "Restarts on one node before another is tried."),
        "max_relocate": Key(integer(0), "Other nodes to try before it goes to error."),
        "failure_window": Key(duration(), "How long a failure counts."),
        "on_stop_failure": Key(one_of(OnStopFailure), "What to do when it will not stop."),
        "start_timeout": Key(duration(), "Time to start and pass the first check."),
        "stop_timeout": Key(duration(), "Time to stop before force is used."),
        "migrate_timeout": Key(duration(), "Time for a live migration."),
        "unknown_timeout": Key(duration(), "How long its monitor may be unable to tell."),
        "cpu": Key(number(0, 1e6), "Cores that it needs."),
        "memory": Key(SIZE, "Memory that it needs."),
        "after": Key(NAMES, "Resources that start before it and stop after it."),
        "requires": Key(NAMES, "Like after, and it also stops when one of them goes down."),
        "check": Key(Table(check, _check), "A health check, or the timing of the type's own monitor."),
    }


def _runs(formed: Callable[[Form], Scalar]) -> dict[type[Run], dict[str, Key]]:
    return {
        Process: {
            "command": Key(CommandShape(), "The program and its arguments, run without a shell.", _ARGUMENTS.example),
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
        },
    }


def _builder(kind: type[Run]) -> Build:
    own = kind.__struct_fields__

    def build(values: dict[str, Any], written: dict[str, Any], path: Path, found: Findings) -> Resource:
        del values["type"]
        run = kind(**{name: values.pop(name) for name in own if name in values})
        return Resource(str(path[-1]), run, **values)

    return build


def _resource(formed: Callable[[Form], Scalar]) -> Tagged:
    policy = _policy(formed)
    kinds = _runs(formed).items()
    return Tagged({str(kind.__struct_config__.tag): Table(keys | policy, _builder(kind)) for kind, keys in kinds})


def _templated(form: Form) -> Scalar:
    """Returns the shape of text in a template. Text with a placeholder is checked later, once for each instance."""
    return text(lambda value: value if PLACEHOLDER.search(value) else form(value))


RESOURCE = _resource(text)
MEMBER = _resource(_templated)
