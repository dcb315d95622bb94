"""Turns utilization into `cpu` and `memory`. Pacemaker's kinds have any names and no units, and there are two here."""

import math
from collections.abc import Mapping

from hactl.importers.pacemaker.cib import values
from hactl.importers.pacemaker.cib.cluster import Cib
from hactl.importers.pacemaker.convert.draft import Draft
from hactl.importers.writing import Value

_USUAL = {"cpu": ("cpu", "host_cpu"), "memory": ("memory", "hv_memory", "host_memory", "ram")}
_MOST = {"cpu": 10**6, "memory": 2**40}


def add_capacity(cib: Cib, draft: Draft) -> None:
    needs = {name: _amounts(cib.resources[name].utilization) for name in draft.names(cib.tops)}
    if not any(needs.values()):
        return
    room = {name: _amounts(cib.nodes[name].utilization) for name in cib.members}
    limits = cib.properties.get("placement-strategy", "default") != "default"
    keys = _keys(needs, room, limits)
    for name, need in needs.items():
        table = draft.tables["resources", name]
        table.values |= {keys[kind]: _value(keys[kind], amount) for kind, amount in need.items() if kind in keys}
        for kind in (kind for kind in need if limits and kind not in keys and _is_scarce(kind, needs, room)):
            assert table.origin
            draft.leave_out(table.origin, f"it needs {kind}, and there is room for only two kinds of capacity", [name])
    for node, has in room.items():
        known = {kind: key for kind, key in keys.items() if limits or kind in has}
        draft.settings("nodes", node).update({key: _value(key, has.get(kind, 0)) for kind, key in known.items()})
    settings = draft.settings("cluster")
    settings["overcommit"] = dict.fromkeys(_USUAL, 1.0 if limits else math.inf)
    if cib.properties.get("placement-strategy") == "balanced":
        settings["scheduler"] = "static"
    comments = draft.tables["cluster",].comments
    comments += [f"Below, {key} counts what Pacemaker calls {kind}." for kind, key in keys.items() if kind != key]
    if not limits:
        comments.append("Utilization limits nothing, as Pacemaker's placement-strategy was the default.")


def _amounts(utilization: Mapping[str, str]) -> dict[str, int]:
    return {kind: amount for kind, text in utilization.items() if (amount := values.integer(text) or 0) > 0}


def _is_scarce(kind: str, needs: Mapping[str, Mapping[str, int]], room: Mapping[str, Mapping[str, int]]) -> bool:
    total = sum(need.get(kind, 0) for need in needs.values())
    return any(has.get(kind, 0) < total for has in room.values())


def _keys(
    needs: Mapping[str, Mapping[str, int]], room: Mapping[str, Mapping[str, int]], limits: bool
) -> dict[str, str]:
    """Maps up to two of Pacemaker's kinds to our keys. Those that can run out come first, and then the usual ones."""
    kinds = list(dict.fromkeys(kind for need in needs.values() for kind in need))
    usual = {kind: key for key, names in _USUAL.items() for kind in names}
    kinds.sort(key=lambda kind: (not (limits and _is_scarce(kind, needs, room)), kind not in usual))
    keys: dict[str, str] = {}
    for kind in sorted(kinds[:2], key=lambda kind: kind not in usual):
        largest = max(each.get(kind, 0) for each in (*needs.values(), *room.values()))
        free = (key for key in (usual.get(kind, "cpu"), "memory", "cpu") if key not in keys.values())
        if key := next((key for key in free if largest <= _MOST[key]), None):
            keys[kind] = key
    return keys


def _value(key: str, amount: int) -> Value:
    return amount if key == "cpu" else f"{amount}MiB"
