"""Gives each node its fence devices, in levels. A device that might switch the wrong host is left out."""

import shlex
from collections import defaultdict
from dataclasses import replace

from hacore.config.mistakes import listed
from hacrm.fencing.switch import CALL_LIMIT
from hactl.importers.pacemaker.cib import values
from hactl.importers.pacemaker.cib.cluster import Cib
from hactl.importers.pacemaker.cib.document import Element
from hactl.importers.pacemaker.cib.resources import Resource
from hactl.importers.pacemaker.cib.values import NoCounterpart
from hactl.importers.pacemaker.convert.agents import KEPT_ELSEWHERE
from hactl.importers.pacemaker.convert.devices import Device, is_like_the_watchdog, read_device, switches_no_power
from hactl.importers.pacemaker.convert.draft import Draft, Table
from hactl.importers.writing import Value

_MOST_LEVELS = 99


def add_fencing(cib: Cib, draft: Draft) -> None:
    topology = {node: _topology_of(cib, draft, node) for node in cib.members}
    devices = {}
    for resource in cib.devices:
        if is_like_the_watchdog(resource):
            message = f"{resource.id} is not needed: the watchdog takes the place of {resource.agent['type']}"
            draft.note(resource.element, f"{message}. Two hosts with no witness need devices that switch the power")
            continue
        try:
            devices[resource.id] = _usable(cib, draft, resource, topology)
        except NoCounterpart as why:
            draft.leave_out(resource.element, why)
    used: dict[str, None] = {}
    for node in cib.members:
        if topology[node]:
            levels = [level for each in topology[node] if (level := _level(cib, draft, node, each, devices))]
        else:
            able = [each for each in devices.values() if node in each.nodes]
            able.sort(key=lambda each: -(values.integer(each.resource.parameters.get("priority")) or 0))
            levels = [[each] for each in able]
        used |= dict.fromkeys(_add_levels(cib, draft, node, levels))
    for name, device in devices.items():
        if name in used:
            _note(draft, device)
        elif device.idle:
            draft.note(device.resource.element, f"{name} switches no node, and is dropped: {device.idle}")
        else:
            draft.leave_out(device.resource.element, "it is in no fencing level that could be kept")


def _devices_of(level: Element) -> list[str]:
    return level.get("devices").replace(",", " ").split()


def _topology_of(cib: Cib, draft: Draft, node: str) -> list[Element]:
    """Pacemaker uses the levels that name a node, or else those of a pattern, or else those of an attribute."""
    found = defaultdict(list)
    for level in cib.configuration.all("fencing-topology", "fencing-level"):
        try:
            if level.get("target").lower() == node.lower():
                found[0].append(level)
            elif level.get("target-pattern") and values.pattern(level.get("target-pattern")).search(node):
                found[1].append(level)
            elif cib.nodes[node].attributes.get(level.get("target-attribute")) == level.get("target-value"):
                found[2].append(level)
        except NoCounterpart as why:
            draft.leave_out(level, why)
            found[1].append(Element(level.tag))  # The node must not fall back on devices that are only half a level.
    levels: dict[int, Element] = {}
    for each in found[min(found)] if found else ():
        # Entries with one index are one level, all of whose devices must confirm.
        index = values.integer(each.get("index")) or 0
        first = levels.get(index, Element(each.tag, {"id": each.id}, each.line))
        devices = f"{first.get('devices')},{each.get('devices')}"
        levels[index] = replace(first, attributes=first.attributes | {"devices": devices})
    return [levels[index] for index in sorted(levels)]


def _usable(cib: Cib, draft: Draft, resource: Resource, topology: dict[str, list[Element]]) -> Device:
    if not values.boolean(cib.properties.get("fencing-enabled"), True):
        raise NoCounterpart("Pacemaker's fencing is switched off, so nothing shows that it switches the right host")
    if values.role(resource.meta.get("target-role")) == "stopped":
        raise NoCounterpart("it is disabled in Pacemaker")
    draft.raise_if_refused(resource.element)
    device = read_device(cib, resource)
    if not device.nodes and not device.idle:
        named = [node for node, levels in topology.items() if any(resource.id in _devices_of(each) for each in levels)]
        device.nodes = named if device.switches_one_host else cib.members
        if device.switches_one_host and len(named) != 1:
            raise NoCounterpart("it switches one host, and does not say which; add it under that [nodes.NAME]")
    return device


def _level(cib: Cib, draft: Draft, node: str, level: Element, devices: dict[str, Device]) -> list[Device]:
    """A level is kept whole or not at all, since one of two power strips would confirm for a host that runs on."""
    names = [
        name for name in _devices_of(level) if not (name in cib.resources and switches_no_power(cib.resources[name]))
    ]
    if lacking := [name for name in names if name not in devices or node not in devices[name].nodes]:
        draft.leave_out(level, f"{listed(lacking)} cannot switch {node}")
        return []
    return [devices[name] for name in dict.fromkeys(names)]


def _add_levels(cib: Cib, draft: Draft, node: str, levels: list[list[Device]]) -> list[str]:
    """Returns the ids of the devices that the node now has."""
    kept: list[list[tuple[Device, dict[str, Value]]]] = []
    for level in levels[:_MOST_LEVELS]:
        tables = [(device, table) for device in level for table in device.tables(node)]
        if again := [each for each, table in tables if any(table == old for done in kept for _, old in done)]:
            message = f"a device is in only one level here, so {node} lacks the later one with {again[0].resource.id}"
            draft.note(again[0].resource.element, message)
        else:
            kept.append(tables)
    devices = [device for level in kept for device, _ in level]
    actions = [each.resource.parameters.get(key) for each in devices for key in ("pcmk_reboot_action", "action")]
    stays_off = not {"off", "poweroff"}.isdisjoint([*actions, cib.properties.get("fencing-action")])
    flat = [(number, *each) for number, level in enumerate(kept, 1) for each in level]
    for place, (number, device, table) in enumerate(flat):
        keys = table | ({"action": "off"} if stays_off else {}) | ({"level": number} if len(kept) > 1 else {})
        path = ("nodes", node, "fence", place) if len(flat) > 1 else ("nodes", node, "fence")
        draft.tables[path] = Table(keys, device.resource.element, [f"This was {device.resource.id}."])
    return [device.resource.id for device in devices]


def _note(draft: Draft, device: Device) -> None:
    element, name = device.resource.element, device.resource.id
    for ours, theirs in device.secrets.items():
        ask = shlex.join(["crm_resource", "--resource", name, "--get-parameter", theirs])
        if device.resource.parameters[theirs] == KEPT_ELSEWHERE:
            ask = shlex.join(["cibsecret", "get", name, theirs])
        save = f"{ask} | install -D -m 600 /dev/stdin {device.secret_file(ours)}"
        draft.note(element, f"{theirs} of {name} is not shown. On every host, while Pacemaker runs: `{save}`")
    if device.agent != device.resource.agent["type"]:
        message = f"{name} now uses {device.agent} in place of {device.resource.agent['type']}"
        draft.note(element, f"{message}; try it with `hactl doctor`")
    limits = (device.resource.parameters.get(f"pcmk_{each}_timeout") for each in ("off", "reboot", "status"))
    if (longest := max(values.seconds(each) or 0 for each in limits)) > CALL_LIMIT:
        draft.note(element, f"{name} had {longest:g} s for a call, and has {CALL_LIMIT:g} s here")
    if values.seconds(device.resource.parameters.get("pcmk_delay_max")):
        draft.note(element, f"{name} needs no random delay: race_delay keeps two hosts from fencing each other")
