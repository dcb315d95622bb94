"""Does the host have a unit, will its stop end all that its start began, and will nothing but the cluster start it?"""

import os
from collections.abc import AsyncIterator, Iterator, Sequence
from functools import partial

from hacore.cluster.catalog import Catalog
from hacore.config.model import Resource
from hacore.config.replicas import configured_name
from halrm.agents.linux.bus import Systemd
from halrm.agents.linux.unit import booted_with_systemd
from halrm.agents.systemd.facts import PULLED_BY, PULLS, Graph, UnitFacts
from halrm.agents.systemd.ownership import Owned, owned_by, starts_at_boot, why_undecided
from halrm.agents.systemd.reader import Reader
from halrm.agents.systemd.rivals import Owners, Roster, anchors_of, reach, required_by, unit_of, why_overlap, why_pull
from halrm.agents.systemd.stopping import looks_like_wrapper
from halrm.agents.validate.remark import Remark, suggest

_STOPS_WITH = ("PartOf", "BindsTo", "Requires", "Requisite", "StopPropagatedFrom")
_ENGINES = ("docker", "docker-compose", "podman", "podman-compose", "nerdctl", "virsh", "machinectl")


async def validate(resources: Sequence[Resource], catalog: Catalog) -> list[Remark]:
    if not booted_with_systemd():
        return [Remark(resource.name, "unit", "this host does not run systemd") for resource in resources]
    # One replica stands for all, and so does the resource that they are made from.
    known = {configured_name(each.name): each for each in Roster(catalog.resources.values()).resources}
    resources = list({configured_name(each.name): each for each in resources}.values())
    roster = Roster((known | {configured_name(each.name): each for each in resources}).values())
    systemd = Systemd()
    reader = Reader(systemd, thorough=True)
    remarks = []
    installed: list[str] = []
    try:
        owned = await reader.answer(
            lambda graph: {each.name: owned_by(graph, unit_of(each), roster.by_unit) for each in roster.resources}
        )
        for resource in resources:
            name, load = unit_of(resource), owned[resource.name].root.state.load
            if load == "invalid":
                fix = "give its whole name, such as nginx.service"
                remarks.append(Remark(resource.name, "unit", f"{name!r} is not the name of a unit", fix, error=True))
            elif load == "not-found":
                installed = installed or [os.path.basename(row[0]) for row in await systemd.call("ListUnitFiles")]
                fix = suggest(name, installed, "install it")
                remarks.append(Remark(resource.name, "unit", f"{name} is not installed on this host", fix))
            elif load != "loaded":
                text = f"{name} cannot be loaded on this host ({load})"
                remarks.append(Remark(resource.name, "unit", text, f"see systemctl status {name}"))
            else:
                remarks += [each async for each in _problems(systemd, reader, resource, owned[resource.name])]
        names = {each.name for each in resources}
        return remarks + await reader.answer(lambda graph: list(_clashes(graph, roster, owned, catalog, names)))
    finally:
        systemd.close()


async def _problems(systemd: Systemd, reader: Reader, resource: Resource, owned: Owned) -> AsyncIterator[Remark]:
    if why := why_undecided(owned):
        yield Remark(resource.name, "unit", f"{why[0]}, and its start is refused", why[1], owned.root.special)
    if owned.root.special:
        return  # The advice below would take the host's own boot apart.
    risk = "come up as a primary without an election" if resource.primary else "run twice" * resource.exclusive
    for unit in owned.units.values():
        name = unit.name
        if unit.fleeting:
            continue
        if not risk:
            pass
        elif await _is_enabled_at_boot(systemd, reader, unit, owned):
            fix = f"run systemctl disable {name} on every host"
            yield Remark(resource.name, "unit", f"{name} is also enabled at boot, so it could {risk}", fix)
        elif pullers := await reader.answer(partial(_pullers_at_boot, unit, owned)):
            fix = f"run systemctl disable {pullers[0]} on every host, or take the dependency out of it"
            if reader.graph[pullers[0]].special:
                fix = f"take {name} out of {pullers[0]} on every host, with systemctl disable or noauto in fstab"
            yield Remark(resource.name, "unit", f"{pullers[0]} pulls in {name} at boot, so it could {risk}", fix)
        elif shared := await reader.answer(partial(_shared_pullers, unit, owned)):
            text = f"{shared[0]} is left running, and pulls in {name} whenever it starts, so that could {risk}"
            fix = f"take the dependency out of {shared[0]}; or, if it is not shared, add PartOf={owned.root.name} to it"
            yield Remark(resource.name, "unit", text, fix)
        if unit.refuses_stop and not any(each in owned.units for each in reader.graph.linked(unit, *_STOPS_WITH)):
            fix = "take that out" if unit is owned.root else f"take that out, or add PartOf={owned.root.name}"
            yield Remark(resource.name, "unit", f"{name} has RefuseManualStop=yes, so a clean stop would fail", fix)
        outside = [each for each in unit.links.get("TriggeredBy", ()) if each not in owned.units]
        for trigger in await systemd.units(outside):
            if trigger and trigger.active == "active" and unit.state.active != "active":
                fix = f"run systemctl disable --now {trigger.name} on every host"
                yield Remark(resource.name, "unit", f"{trigger.name} can start {name} behind the cluster's back", fix)
        if resource.force and unit.kind == "service" and await _is_wrapper(systemd, unit):
            text = f"{name} looks like a wrapper, whose work would outlive a stop by force"
            yield Remark(resource.name, "force", text, "add force = false")


async def _is_enabled_at_boot(systemd: Systemd, reader: Reader, unit: UnitFacts, owned: Owned) -> bool:
    """Tells whether the unit is enabled in a way that starts it at boot.

    A part may instead be enabled into its own target, or by a generator into its umbrella, as PostgreSQL's is.
    """
    state = await systemd.get(unit.state, "UnitFileState", "Unit")
    if state == "enabled" and unit is owned.root:
        return True
    enabled = state in ("enabled", "enabled-runtime")
    return enabled and await reader.answer(lambda graph: starts_at_boot(graph, unit, owned.units))


def _pullers_at_boot(unit: UnitFacts, owned: Owned, graph: Graph) -> list[str]:
    """Returns the outside units that pull this one in at boot.

    Triggers are left out, since they get their own remark.
    """
    links = [link for link in PULLED_BY if link != "TriggeredBy"]
    outside = [name for name in graph.linked(unit, *links) if name not in owned.units]
    return [name for name in outside if starts_at_boot(graph, graph[name], owned.units)]


def _shared_pullers(unit: UnitFacts, owned: Owned, graph: Graph) -> list[str]:
    """Returns the units that the resource pulls in and leaves running, and that pull this one in.

    A target never starts again by itself, so what pulls that in counts instead.
    """
    reached, found = [graph[name] for name in reach(graph, owned)], [unit]
    for pulled in found:
        if pulled is unit or pulled.kind == "target":
            found += [each for each in reached if each not in found and pulled.name in graph.linked(each, *PULLS)]
    return [each.name for each in found[1:] if each.kind != "target"]


async def _is_wrapper(systemd: Systemd, unit: UnitFacts) -> bool:
    """Tells whether the unit's work seems to live outside it.

    An init script's unit has the same settings as a wrapper, but it forks a daemon that systemd can kill.
    """
    if looks_like_wrapper(unit.service) and unit.service.type != "forking":
        return True
    return any(os.path.basename(row[0]) in _ENGINES for row in await systemd.get(unit.state, "ExecStart") or ())


def _clashes(
    graph: Graph, roster: Roster, owned: dict[str, Owned], catalog: Catalog, validated: set[str]
) -> Iterator[Remark]:
    """Yields a remark for each clash.

    It is about the resource that causes the clash, or about the other one if only that is being validated.
    """
    if len(roster.resources) < 2:
        return
    owners, told = Owners(graph, roster), set()
    for resource in roster.resources:
        name, mine = resource.name, owned[resource.name]
        found = [(each, *why_overlap(name, each), True) for each in owners.overlaps(resource, mine)]
        found += [
            (each, f"{text}, and is refused", fix, False)
            for each in owners.pulls(resource, mine)
            if not is_stacked_on(catalog, resource, each.other.name)
            for text, fix in [why_pull(name, each)]
        ]
        for link in ("Requisite", "Conflicts"):
            for each in owners.linked(resource, mine, link):
                if link == "Conflicts" or not is_stacked_on(catalog, resource, each.other.name):
                    text = f"{each.via} has {link}={each.unit}, so systemd may stop {name} or {each.other.name}"
                    found.append((each, f"{text} for the other's sake", f"take that out of {each.via}", False))
        for clash, text, fix, error in found:
            pair = frozenset((name, clash.other.name))
            if pair & validated and pair not in told:
                told.add(pair)
                yield Remark(name if name in validated else clash.other.name, "unit", text, fix, error)


def is_stacked_on(catalog: Catalog, resource: Resource, other: str) -> bool:
    """Tells whether the resource runs only after the other has started on the same node, and stops before that does."""
    whole = catalog.resources.get(next(iter(catalog.parts(resource.name)), ""), resource)
    if configured_name(other) in anchors_of(whole, catalog.resources):
        return True
    below = required_by(whole, catalog.resources)
    beside = [resource.name]
    for name in beside:
        beside += {each for together in catalog.partners.get(name, ()) for each in together}.difference(beside)
    if resource.name not in catalog.resources:  # It is a member of a group's first instance, which does not exist yet.
        return other in below
    return other in below and other in beside
