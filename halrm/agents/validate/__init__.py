"""Looks for mistakes in resources that only the host can show. It changes nothing."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from importlib import import_module

from hacore.cluster.catalog import Catalog
from hacore.config.model import Ip, Ocf, Postgres, Process, Resource, Role, SystemdUnit, Vm
from halrm.agents.base import reason_of
from halrm.agents.validate.remark import Remark

__all__ = ["Remark", "validate_all"]

_MODULES = {Process: "process", SystemdUnit: "systemd", Ip: "ip", Ocf: "ocf", Vm: "vm", Postgres: "postgres"}
_WAIT = 30.0


async def validate_all(resources: Iterable[Resource], catalog: Catalog | None = None) -> list[Remark]:
    """`catalog` holds all that the cluster manages, for what is wrong only between two resources."""
    catalog = catalog or Catalog({}, {}, {}, {}, {})
    groups = defaultdict(list)
    for resource in resources:
        if isinstance(resource.run, Role):
            continue  # Its replicas have all that there is to check.
        groups[_MODULES[type(resource.run)]].append(resource)
        if resource.primary is not None and resource.primary.promote:
            groups["role"].append(resource)
    parts = await asyncio.gather(*(_validate_type(kind, group, catalog) for kind, group in groups.items()))
    return sorted((remark for part in parts for remark in part), key=lambda remark: remark.resource)


async def _validate_type(kind: str, resources: list[Resource], catalog: Catalog) -> list[Remark]:
    try:
        async with asyncio.timeout(_WAIT):
            validate = import_module(f"halrm.agents.validate.{kind}").validate
            remarks: list[Remark] = await (validate(resources, catalog) if kind == "systemd" else validate(resources))
            return remarks
    except Exception as error:
        return [Remark(resources[0].name, "type", f"cannot check {kind} resources here: {reason_of(error)}")]
