"""`crm_attribute`, `crm_master` and `attrd_updater`."""

import re
from collections.abc import Mapping

from hacore.cluster.attributes import score_name
from hacore.records import keys
from hacore.records.attributes import Scope, Table
from halrm.tools.call import Call, Exit, Refusal, last_of

UTILIZATION_PREFIX = "utilization/"

_SECTIONS = {Scope.BOOT: "status", Scope.NODE: "nodes", Scope.CLUSTER: "crm_config"}
_SCOPES = {"reboot": Scope.BOOT, "forever": Scope.NODE} | {name: scope for scope, name in _SECTIONS.items()}
_UNITS = {"": 1.0, "s": 1.0, "sec": 1.0, "ms": 0.001, "msec": 0.001, "m": 60.0, "min": 60.0, "h": 3600.0, "hr": 3600.0}
_SHARED = (
    "N U node uname=",
    "l lifetime=",
    "v update attr-value=",
    "G query get-value",
    "D delete delete-attr",
    "q Q quiet",
    "d default=",
    "i id attr-id=",
    "V verbose",
)


async def crm_attribute(call: Call) -> str:
    flags = call.flags(*_SHARED, "n name attr-name=", "t type=", "p promotion", "s set-name=", "z utilization")
    if "promotion" in flags:
        return await _act(call, flags, _score_name(call, call.instance), Scope.BOOT)
    if "utilization" in flags:
        return await _act(call, flags, UTILIZATION_PREFIX + _name(flags), Scope.NODE)
    return await _act(call, flags, _name(flags), Scope.NODE if "node" in flags else Scope.CLUSTER)


async def crm_master(call: Call) -> str:
    flags = call.flags(*_SHARED, "r resource=")
    return await _act(call, flags, _score_name(call, flags.get("resource", call.instance)), Scope.BOOT)


async def attrd_updater(call: Call) -> str:
    flags = call.flags(
        *("n name=", "N node=", "U v update=", "B update-both=", "Y update-delay", "Q query", "D delete", "d delay="),
        *("p private", "l lifetime=", "S section=", "s set=", "q quiet", "V verbose"),
    )
    name, delay = _name(flags), _seconds(flags.get("delay", "0"))
    table = await call.table(Scope.BOOT, flags.get("node"))
    match action := last_of(flags, "update", "update-both", "update-delay", "delete", "query"):
        case "update" | "update-both":
            call.outbox.put(table, name, call.attribute(flags[action]), delay)
        case "delete":
            call.outbox.put(table, name, None, delay)
        case "query":
            return f"name={_quoted(name)} host={_quoted(table.node)} value={_quoted(_value(call, table, name))}\n"
        case None:
            raise Refusal(Exit.USAGE, "give one of --update, --update-both, --query and --delete")
    return ""


async def _act(call: Call, flags: Mapping[str, str], name: str, usual: Scope) -> str:
    section = last_of(flags, "lifetime", "type")
    scope = usual if section is None else _SCOPES.get(flags[section])
    if scope is None:
        raise Refusal(Exit.USAGE, f"hacrm's stand-in supports only these for --{section}: {', '.join(_SCOPES)}")
    table = await call.table(scope, flags.get("node"))
    action = last_of(flags, "update", "delete", "query")
    if action in ("update", "delete"):
        call.outbox.put(table, name, call.attribute(flags["update"]) if action == "update" else None)
        return ""
    value = _value(call, table, name, flags.get("default"))
    return f"{value}\n" if "quiet" in flags else f"scope={_SECTIONS[scope]}  name={name} value={value}\n"


def _value(call: Call, table: Table, name: str, default: str | None = None) -> str:
    if (attribute := call.outbox.values(table).get(name)) is not None:
        return attribute.value
    if not call.outbox.has_change(table, name):
        call.require(keys.ATTRIBUTES)
    if default is None:
        raise Refusal(Exit.NO_SUCH, f"{table.node or 'the cluster'} has no attribute {name}")
    return default


def _name(flags: Mapping[str, str]) -> str:
    if not flags.get("name"):
        raise Refusal(Exit.USAGE, "give the attribute's name with --name")
    return flags["name"]


def _score_name(call: Call, instance: str) -> str:
    if not instance:
        raise Refusal(Exit.USAGE, "a promotion score needs OCF_RESOURCE_INSTANCE")
    return score_name(call.without_number(instance))


def _seconds(text: str) -> float:
    found = re.fullmatch(r"\s*([0-9]{1,9}(?:\.[0-9]+)?)\s*([a-z]*)\s*", text.lower())
    if found is None or found[2] not in _UNITS:
        raise Refusal(Exit.USAGE, "--delay takes a time such as 5s, 500ms or 1min")
    return float(found[1]) * _UNITS[found[2]]


def _quoted(text: str) -> str:
    """An agent may hand the line to `eval`."""
    return '"' + re.sub(r'[\\"$`]', r"\\\g<0>", text) + '"'
