"""Converts the datacenter's HA options to [cluster]."""

import math
from collections.abc import Callable, Iterable

from hactl.importers.proxmox import values
from hactl.importers.proxmox.draft import ImportedConfig, TomlEntry
from hactl.importers.proxmox.sections import Property
from hactl.importers.writing import Value

_ROUND = 10  # One round of Proxmox's manager takes this many seconds.


def _same(*words: str) -> Callable[[str], str]:
    return values.choice({word: word for word in words})


# Each option has its table inside [cluster] if any, its key, and its reader.
_OPTIONS: dict[str, tuple[str | None, str, Callable[[str], Value]]] = {
    "ha.shutdown_policy": (None, "shutdown_policy", _same("conditional", "freeze", "failover", "migrate")),
    "crs.ha": (None, "scheduler", _same("basic", "static", "dynamic")),
    "crs.ha-rebalance-on-start": (None, "rebalance_on_start", values.boolean),
    "crs.ha-auto-rebalance": ("rebalance", "enabled", values.boolean),
    "crs.ha-auto-rebalance-threshold": ("rebalance", "threshold", values.percentage),
    "crs.ha-auto-rebalance-margin": ("rebalance", "margin", values.percentage),
    "crs.ha-auto-rebalance-hold-duration": ("rebalance", "hold", lambda value: f"{values.count(value) * _ROUND}s"),
}

_BY_URI = "a guest migrates by its destination_uri, so name the transport and the host there"
_ADVICE = {
    "fencing.": "give each node a fence device under [nodes]",
    "max_workers.": "set max_workers in each host's node.toml, and max_migrations under [cluster]",
    "migration.": _BY_URI,
    "migration_unsecure.": _BY_URI,
    "bwlimit.": "hacrm does not limit the bandwidth of a migration",
    "notify.": "set [notify] in each host's node.toml",
}


def add_settings(draft: ImportedConfig, options: Iterable[tuple[str, Property]]) -> None:
    settings: dict[str, Value] = {
        "lock_timeout": "60s",
        "stop_grace": "30s",
        "join_wait": "2m",
        "shutdown_timeout": "20m",  # With a guest's stop_timeout added, this stays within systemd's 30 minutes.
        "shutdown_policy": "conditional",
        "overcommit": {"cpu": math.inf, "memory": math.inf},
    }
    comment = "As patient as Proxmox, and like it with no limit on capacity. Shorter timings fail over sooner."
    entry = draft.tables["cluster",] = TomlEntry(settings, comments=[comment])
    rebalance: dict[str, Value] = {}
    for name, (value, line) in options:
        spelled = name.replace(".", ": ").strip()
        if name == "fencing." and value == "watchdog":
            continue
        if name not in _OPTIONS:
            advice = f"; {_ADVICE[name]}" if name in _ADVICE else ""
            draft.note(line, f"{spelled} {value} has no counterpart{advice}", entry)
            continue
        table, key, read = _OPTIONS[name]
        try:
            (rebalance if table else settings)[key] = read(value)
        except ValueError as expected:
            draft.note(line, f"{spelled} is {value!r}, not {expected}, so it is left at its default", entry)
    if rebalance:
        settings["rebalance"] = rebalance
