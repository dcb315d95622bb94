"""Turns a primitive's operations into timeouts and a check, and its handling of failures into a budget."""

from collections.abc import Iterable

from hacore.config.quantities import LONGEST, format_duration
from hactl.importers.pacemaker.cib import values
from hactl.importers.pacemaker.cib.cluster import Cib
from hactl.importers.pacemaker.cib.options import varies
from hactl.importers.pacemaker.cib.resources import Operation, Resource
from hactl.importers.pacemaker.convert.draft import Draft, Table
from hactl.importers.writing import Value

_LEVEL = "OCF_CHECK_LEVEL"
_SHORTEST = 0.01
_STAYS_DOWN: dict[str, Value] = {"max_restart": 0, "max_relocate": 0, "retry_delay": format_duration(LONGEST)}
# For each `on-fail` of a monitor, these keys come nearest, and that is what they do.
_ON_FAIL: dict[str, tuple[dict[str, Value], str]] = {
    "stop": (_STAYS_DOWN, "is stopped, and stays so until `hactl clear`"),
    "block": (_STAYS_DOWN, "is stopped, and stays so until `hactl clear`"),
    "fence": ({"max_restart": 0}, "moves, and its node is not fenced"),
    "standby": ({"max_restart": 0}, "moves, and the rest of its node stays"),
    "ignore": ({}, "is restarted"),
    "demote": ({}, "is restarted"),
}


def add_operations(cib: Cib, draft: Draft, primitive: Resource, table: Table) -> None:
    def operations(*names: str) -> list[Operation]:
        used = names if primitive.is_promotable else names[:1]
        return [each for name in used for each in primitive.operations(name) or [primitive.default_operation(name)]]

    usual = cib.properties.get("default-action-timeout")
    starts, stops = operations("start", "promote"), operations("stop", "demote")
    monitors = [
        each
        for each in primitive.operations("monitor")
        if _times([each], "interval") and values.role(each.options.get("role")) != "stopped"
    ]
    for key, used in (("start_timeout", starts), ("stop_timeout", stops)):
        if timeouts := _times(used, "timeout", usual):
            table.values[key] = format_duration(max(timeouts))
    _add_check(draft, primitive, table, monitors, usual)
    _add_budget(draft, primitive, table, monitors)
    fences = bool(cib.devices) and values.boolean(cib.properties.get("fencing-enabled"), True)
    if stops[0].options.get("on-fail", "fence" if fences else "block") == "fence":
        table.values["on_stop_failure"] = "fence"
    for each in starts + stops + monitors:
        _note_unused(draft, primitive, table, each)


def _times(operations: Iterable[Operation], option: str, default: str | None = None) -> list[float]:
    times = (values.seconds(each.options.get(option, default)) for each in operations)
    return [min(max(each, _SHORTEST), LONGEST) for each in times if each]


def _add_check(draft: Draft, primitive: Resource, table: Table, monitors: list[Operation], usual: str | None) -> None:
    """Several monitors become one that is as frequent, as patient and as deep as any of them."""
    check: dict[str, Value] = {}
    if monitors:
        check["interval"] = format_duration(min(_times(monitors, "interval")))
    else:
        table.comments.append("Pacemaker did not monitor this. hacrm does, every 10 s.")
    if timeouts := _times(monitors or [primitive.default_operation("monitor")], "timeout", usual):
        check["timeout"] = format_duration(max(timeouts))
    if check:
        table.values["check"] = check
    levels = {values.integer(each.parameters.get(_LEVEL) or each.options.get(_LEVEL)) or 0 for each in monitors}
    if max(levels, default=0) > 0 and primitive.agent["class"].lower() == "ocf":
        parameters = table.values.setdefault("params", {})
        assert isinstance(parameters, dict)
        parameters[_LEVEL] = str(max(levels))
        if len(levels) > 1:
            message = f"{primitive.id} has one monitor here, at the deepest of its levels and the shortest interval"
            draft.note(primitive.element, message, table)


def _add_budget(draft: Draft, primitive: Resource, table: Table, monitors: list[Operation]) -> None:
    if 0 < (threshold := values.score(primitive.meta.get("migration-threshold")) or 0) < values.INFINITY:
        table.values["max_restart"] = threshold - 1
    if window := values.seconds(primitive.meta.get("failure-timeout")):
        table.values["failure_window"] = format_duration(min(max(window, 1), LONGEST))
    for monitor in monitors:
        if (on_fail := monitor.options.get("on-fail", "").lower()) in _ON_FAIL:
            keys, effect = _ON_FAIL[on_fail]
            table.values |= keys
            draft.note(monitor.element, f"on-fail was {on_fail}; when {primitive.id} fails here, it {effect}", table)


def _note_unused(draft: Draft, primitive: Resource, table: Table, operation: Operation) -> None:
    name, element = f"the {operation.options['name']} of {primitive.id}", operation.element
    if values.seconds(operation.options.get("start-delay")):
        draft.note(element, f"{name} has a start-delay, and nothing is delayed here", table)
    if (timeout := operation.options.get("timeout")) and values.seconds(timeout) is None:
        draft.note(element, f"the timeout of {name} cannot be read, so it gets the default", table)
    if operation.options["name"] in ("start", "promote") and operation.options.get("on-fail") in _ON_FAIL:
        draft.note(element, f"if {name} fails, it is tried again here, whatever its on-fail said", table)
    for key in [*operation.parameters, *operation.parameters.varying]:
        if key not in (_LEVEL, "depth"):
            draft.note(element, f"{name} has its own parameter {key}, which is not passed here", table)
    for key, source in operation.options.varying.items():
        draft.note(source, f"{source.id} is not used: {varies([key])}")
