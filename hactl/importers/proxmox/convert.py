"""Converts resources, groups and rules.

What is not understood is kept ignored, disabled or as a comment, with a note.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import unquote

from hacore.config.checks.contradictions import check_contradictions
from hacore.config.checks.relations import relations_of
from hacore.config.mistakes import Findings, listed
from hacore.config.model import Config
from hacore.config.schema.cluster import FILE
from hactl.importers.proxmox import values
from hactl.importers.proxmox.datacenter import add_settings
from hactl.importers.proxmox.draft import ImportedConfig, TomlEntry
from hactl.importers.proxmox.sections import Section, SourceLine, read_options, read_sections
from hactl.importers.writing import Value

DATACENTER = "datacenter.cfg"

Readers = Mapping[str, Callable[[str], Any]]

_STATES = {
    "started": "started",
    "enabled": "started",
    "stopped": "stopped",
    "disabled": "stopped",
    "ignored": "ignored",
}
_AFFINITY = values.choice({"positive": "positive", "negative": "negative"})
_GUEST: Readers = {
    "state": values.choice(_STATES),
    "max_restart": values.count,
    "max_relocate": values.count,
    "failback": values.boolean,
    "auto-rebalance": values.boolean,
    "group": str,
}
_GROUP: Readers = {"nodes": values.nodes, "restricted": values.boolean, "nofailback": values.boolean}
_RULE: Readers = {"resources": values.guests, "affinity": _AFFINITY, "disable": values.boolean}
# Each kind of rule has its readers, and one key that it needs besides `resources`.
_RULES: dict[str, tuple[Readers, str]] = {
    "node-affinity": ({**_RULE, "nodes": values.nodes, "strict": values.boolean}, "nodes"),
    "resource-affinity": (_RULE, "affinity"),
}


def convert(texts: Mapping[str, str]) -> ImportedConfig:
    """`texts` is keyed by file name. The result always passes `hactl check`."""
    draft = ImportedConfig()
    add_settings(
        draft, [option for name in texts if name.endswith(DATACENTER) for option in read_options(name, texts[name])]
    )
    sections: list[Section] = []
    for name, text in texts.items():
        if not name.endswith(DATACENTER):
            found, strays = read_sections(name, text)
            sections += found
            if strays:
                draft.leave_out(strays, "this text is in no section")
    members: dict[str, list[str]] = defaultdict(list)
    for section in sections:
        if section.kind in ("vm", "ct"):
            _add_guest(draft, section, members)
        elif section.kind not in ("group", *_RULES):
            draft.leave_out(section.lines(), f"sections of type {section.kind} are not known")
    for section in sections:
        if section.kind in _RULES:
            _add_rule(draft, section)
    for section in sections:
        if section.kind == "group":
            _add_group(draft, section, members.pop(section.name, []))
    for group, names in members.items():
        for entry in (draft.tables["resources", name] for name in names):
            assert entry.line
            draft.note(entry.line, f"its group {group} is not defined, so it may run on any node", entry)
    _disable_contradictions(draft)
    draft.notes.sort(key=lambda note: (note.file, note.line))
    return draft


def _read(draft: ImportedConfig, section: Section, readers: Readers, entry: TomlEntry) -> tuple[dict[str, Any], bool]:
    """Returns the properties that could be read, and whether nothing that matters was lost."""
    read, whole = {}, not section.unread
    for key, (value, line) in section.properties.items():
        if key == "comment":
            entry.comments[:0] = unquote(value).splitlines()
        elif key not in readers:
            draft.note(line, f"`{line.text}` has no counterpart", entry)
        else:
            try:
                read[key] = readers[key](value)
            except ValueError as expected:
                draft.note(line, f"{key} is {value!r}, not {expected}", entry)
                whole = False
    for line in section.unread:
        draft.note(line, f"`{line.text}` cannot be read, or repeats a key", entry)
    return read, whole


def _guest(name: str, line: SourceLine) -> TomlEntry:
    kind, _, number = name.partition(":")
    patient: dict[str, Value] = {"start_timeout": "10m", "stop_timeout": "3m"}
    if kind == "ct":
        return TomlEntry({"type": "systemd", "unit": f"pve-container@{number}.service", **patient}, line)
    return TomlEntry({"type": "vm", "domain": f"vm{number}", **patient, "migrate_timeout": "1h"}, line)


def _add_guest(draft: ImportedConfig, section: Section, members: dict[str, list[str]]) -> None:
    name = values.guest_id(f"{section.kind}:{section.name}")
    if name is None or ("resources", name) in draft.tables:
        draft.leave_out(section.lines(), f"{name} is defined twice" if name else f"{section.name} is not a guest's id")
        return
    entry = draft.tables["resources", name] = _guest(name, section.line)
    read, whole = _read(draft, section, _GUEST, entry)
    if group := read.pop("group", ""):
        members[group].append(name)
    if "auto-rebalance" in read:
        read["rebalance"] = read.pop("auto-rebalance")
    entry.values |= read
    if not whole:
        entry.values["state"] = "ignored"
        draft.note(section.line, f"{name} is ignored until you have checked it", entry)
    elif "state" in read and section.properties["state"].value.lower() == "disabled":
        draft.note(section.properties["state"].line, f"{name} was disabled, which is the same as stopped here", entry)


def _known_guest(draft: ImportedConfig, name: str, line: SourceLine) -> str:
    if ":" not in name:
        name = f"ct:{name}" if ("resources", f"ct:{name}") in draft.tables else f"vm:{name}"
    if ("resources", name) not in draft.tables:
        entry = draft.tables["resources", name] = _guest(name, line)
        entry.values["state"] = "ignored"
        draft.note(line, f"{name} is in a rule but not in resources.cfg, so it is added as ignored", entry)
    return name


def _add_rule(draft: ImportedConfig, section: Section) -> None:
    readers, needed = _RULES[section.kind]
    entry = TomlEntry({"type": section.kind}, section.line)
    read, whole = _read(draft, section, readers, entry)
    if lacking := [key for key in ("resources", needed) if key not in read]:
        draft.leave_out(section.lines(), f"the rule {section.name} has no usable {listed(lacking)}")
        return
    name = _rule_name(draft, section.name, entry)
    line = section.properties["resources"].line
    entry.values["resources"] = list(dict.fromkeys(_known_guest(draft, guest, line) for guest in read["resources"]))
    if section.kind == "resource-affinity":
        entry.values |= {"affinity": read["affinity"], "strict": True}
    elif read.get("affinity") == "negative":
        entry.values |= {"selector": f"!{_label(draft, read['nodes'])}", "strict": read.get("strict", False)}
    else:
        entry.values |= {"nodes": _nodes(read["nodes"]), "strict": read.get("strict", False)}
    if read.get("disable"):
        entry.values["enabled"] = False
    elif not whole:
        _disable(draft, entry, f"the rule {name} is disabled until you have checked it")
    elif section.kind == "resource-affinity" and len(set(read["resources"])) < 2:
        _disable(draft, entry, f"the rule {name} has one resource, so it does nothing and is disabled")


def _add_group(draft: ImportedConfig, section: Section, members: list[str]) -> None:
    entry = TomlEntry({"type": "node-affinity", "resources": members}, section.line)
    read, whole = _read(draft, section, _GROUP, entry)
    if read.get("nofailback"):
        for member in members:
            draft.tables["resources", member].values["failback"] = False
    if not members or "nodes" not in read:
        lack = f"usable nodes, so {listed(members)} may run anywhere" if members else "members"
        draft.leave_out(section.lines(), f"the group {section.name} has no {lack}")
        return
    name = _rule_name(draft, section.name, entry)
    entry.values |= {"nodes": _nodes(read["nodes"]), "strict": read.get("restricted", False)}
    if not whole:
        _disable(draft, entry, f"the rule {name} is disabled until you have checked it")


def _rule_name(draft: ImportedConfig, wanted: str, entry: TomlEntry) -> str:
    """Adds the rule under its own name if that is valid and free, and otherwise under a new one."""
    stem = wanted if values.is_name(wanted) else "rule-" + re.sub(r"[^A-Za-z0-9_.:-]", "-", wanted)[:100]
    name = stem if ("rules", stem) not in draft.tables else f"{stem[:100]}-{len(draft.tables)}"
    while ("rules", name) in draft.tables:
        name += "x"
    if name != wanted and entry.line:
        draft.note(entry.line, f"the name {wanted} is taken or not valid, so the rule is named {name}", entry)
    draft.tables["rules", name] = entry
    return name


def _nodes(priorities: dict[str, int]) -> Value:
    return {**priorities} if any(priorities.values()) else list(priorities)


def _label(draft: ImportedConfig, nodes: Mapping[str, int]) -> str:
    """A rule lists the nodes to use, so those to avoid get a label."""
    label = f"avoid-{sum(path[0] == 'rules' for path in draft.tables)}"
    for node in nodes:
        labels = draft.tables.setdefault(("nodes", node), TomlEntry({"labels": {}})).values["labels"]
        assert isinstance(labels, dict)
        labels[label] = ""
    return label


def _disable(draft: ImportedConfig, entry: TomlEntry, why: str) -> None:
    assert entry.line
    entry.values["enabled"] = False
    draft.note(entry.line, why, entry)


def _disable_contradictions(draft: ImportedConfig) -> None:
    """All rules of a conflict are disabled: which one is meant is not for a program to guess.

    Ignored guests count too, so that managing one later does not make the config invalid.
    """
    while True:
        tables: dict[str, dict[str, Any]] = {"resources": {}, "rules": {}}
        for (section, *name), entry in draft.tables.items():
            if section in tables:
                tables[section][str(name[0])] = {key: value for key, value in entry.values.items() if key != "state"}
        found = Findings()
        check_contradictions(relations_of(Config(**FILE.read(tables, (), found))), found)
        if not found.conflicts:
            return
        for conflict in found.conflicts:
            for rule in conflict:
                if (entry := draft.tables["rules", rule]).values.get("enabled", True):
                    others = listed([other for other in conflict if other != rule]) or "other rules"
                    _disable(draft, entry, f"the rule {rule} is disabled, because it conflicts with {others}")
