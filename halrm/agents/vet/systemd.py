"""Does the host have a unit, and will nothing but the cluster start it?"""

import os
from collections.abc import AsyncIterator, Sequence

from hacore.config.model import Resource, SystemdUnit
from halrm.agents.kind import run_of
from halrm.agents.linux.bus import Systemd, Unit
from halrm.agents.linux.unit import booted_with_systemd
from halrm.agents.vet.remark import Remark, suggest


async def vet(resources: Sequence[Resource]) -> list[Remark]:
    if not booted_with_systemd():
        return [Remark(resource.name, "unit", "this host does not run systemd") for resource in resources]
    systemd = Systemd()
    names = [run_of(resource, SystemdUnit).unit for resource in resources]
    remarks = []
    installed: list[str] = []
    try:
        for resource, name, unit in zip(resources, names, await systemd.units(names), strict=True):
            if unit is None:
                fix = "give its whole name, such as nginx.service"
                remarks.append(Remark(resource.name, "unit", f"{name!r} is not the name of a unit", fix, error=True))
            elif unit.load == "not-found":
                installed = installed or [os.path.basename(row[0]) for row in await systemd.call("ListUnitFiles")]
                fix = suggest(name, installed, "install it")
                remarks.append(Remark(resource.name, "unit", f"{name} is not installed on this host", fix))
            else:
                remarks += [Remark(resource.name, "unit", *each) async for each in _troubles(systemd, unit)]
    finally:
        systemd.close()
    return remarks


async def _troubles(systemd: Systemd, unit: Unit) -> AsyncIterator[tuple[str, str]]:
    name = unit.name
    if unit.load != "loaded":
        yield f"{name} cannot be loaded on this host ({unit.load})", f"see systemctl status {name}"
        return
    if await systemd.get(unit, "UnitFileState", "Unit") in ("enabled", "enabled-runtime"):
        yield f"{name} is also enabled at boot, so it could run twice", f"run systemctl disable {name} on every host"
    for trigger in await systemd.units(await systemd.get(unit, "TriggeredBy", "Unit") or []):
        if trigger and trigger.active == "active" and unit.active != "active":
            fix = f"run systemctl disable --now {trigger.name} on every host"
            yield f"{trigger.name} can start {name} behind the cluster's back", fix
