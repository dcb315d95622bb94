"""Every name that is used must be defined.

What is defined is taken from the tables as written, so that a mistake in one does not make it seem unknown.
"""

from collections.abc import Collection, Mapping
from typing import Any

from hacore.config.mistakes import Findings, Path, listed, show
from hacore.config.model import Config, Group, Ip, NodeAffinity, ResourceAffinity, Vm
from hacore.config.replicas import ROLE_SUFFIX, role_name

_MEASURED = ("cpu", "memory", "net_rx", "net_tx")


def check_references(config: Config, written: Mapping[str, Any], found: Findings) -> None:
    resources, groups = written.get("resources", {}), written.get("groups", {})
    for name in groups:
        if name in resources:
            found.error(("groups", name), "a resource has the same name", "rename one, since a rule may name either")
    roles = {
        role_name(name): each
        for name, each in resources.items()
        if isinstance(each, dict) and (each.get("primary", False) is not False or each.get("type") == "postgres")
    }
    for name, table in resources.items():
        if isinstance(table, dict) and ("after" in table or "requires" in table or "beside" in table):
            _check_order(table, ("resources", name), (resources, roles), groups, found)
    either = resources | groups | roles
    for name, table in written.get("rules", {}).items():
        for place, each in _names(table, "resources"):
            if each not in either:
                fix = _lacks_role(each, resources) or found.suggest(
                    each, either, "define it, or take it out of the rule"
                )
                found.error(("rules", name, "resources", place), f"there is no resource or group {show(each)}", fix)
    for name, rule in config.rules.items():
        alone = len(rule.resources) == 1 and rule.resources[0] not in groups
        replicated = alone and (only := config.resources.get(rule.resources[0])) is not None and only.replicas
        spreads = replicated and isinstance(rule, ResourceAffinity) and rule.topology
        if alone and rule.enabled and not spreads and not isinstance(rule, NodeAffinity):
            found.warn(("rules", name, "resources"), "with one resource, the rule does nothing", "name a second one")
    for name, group in config.groups.items():
        members = groups[name]["members"]
        for member, table in members.items():
            _check_order(table, ("groups", name, "members", member), (members, resources, roles), groups, found)
        _check_group(group, ("groups", name), members, found)


def _names(table: object, key: str) -> list[tuple[int, str]]:
    names = table.get(key) if isinstance(table, dict) else None
    if not isinstance(names, list):
        return []
    return [(place, name) for place, name in enumerate(names) if isinstance(name, str) and "@" not in name]


def _check_order(
    table: object, path: Path, scopes: tuple[Collection[str], ...], groups: Collection[str], found: Findings
) -> None:
    for key in ("after", "requires", "beside"):
        for place, name in _names(table, key):
            here = (*path, key, place)
            if name == path[-1]:
                found.error(here, "it names itself", "take it out of the list")
            elif any(name in scope for scope in scopes):
                continue
            elif name in groups:
                found.error(here, f"{show(name)} is a group, whose instances come and go", "name a resource")
            else:
                fix = _lacks_role(name, scopes[-2]) or found.suggest(
                    name,
                    [*scopes[0], *scopes[-1]] if "/" in name else scopes[0],
                    "define it, or take it out of the list",
                )
                found.error(here, f"there is no resource {show(name)}", fix)


def _lacks_role(name: str, resources: Collection[str]) -> str:
    bare = name.removesuffix(ROLE_SUFFIX)
    return f"give {bare} the key primary, or name {show(bare)}" if bare != name and bare in resources else ""


def _check_group(group: Group, path: Path, members: Collection[str], found: Findings) -> None:
    used: list[tuple[Path, str]] = [
        (("together", number, place), name)
        for number, names in enumerate(group.together or ())
        for place, name in enumerate(names)
    ]
    autoscale = group.autoscale
    if autoscale and autoscale.member:
        used.append((("autoscale", "member"), autoscale.member))
    for key, name in used:
        if name not in members:
            fix = found.suggest(name, members, f"use {listed(list(members), 'or') or 'a member'}")
            found.error((*path, *key), f"the group has no member {show(name)}", fix)
    if not autoscale or len(members) != len(group.members):
        return
    measured = [each for name, each in group.members.items() if autoscale.member in (None, name)]
    if autoscale.metric in ("net_rx", "net_tx") and measured and not any(isinstance(m.run, Ip | Vm) for m in measured):
        message = "traffic is measured only for members of type vm and ip"
        found.error((*path, "autoscale", "metric"), message, "measure such a member, or use another metric")
    if autoscale.member and autoscale.metric not in _MEASURED:
        message = f"{show(autoscale.metric)} is a number published on MQTT, which belongs to no member"
        found.error((*path, "autoscale", "member"), message, f"remove member, or use {listed(_MEASURED, 'or')}")
