"""Checks on each resource as it will run, a group's instances included."""

from collections.abc import Collection, Iterator

from hacore.cluster.catalog import claim_of
from hacore.config.checks.addresses import ADDRESS_AGENTS, check_addresses
from hacore.config.checks.shutdown import check_shutdown
from hacore.config.mistakes import Findings, Path, Wrong, show
from hacore.config.model import CHECK_LEVEL, Config, Ip, Ocf, Postgres, Process, Resource, SystemdUnit, Vm
from hacore.config.quantities import format_duration
from hacore.config.syntax.forms import xml_name
from hacore.config.templates.placeholders import NODE, PLACEHOLDER
from hacore.config.templates.rendering import instances_in_order, render_in_order
from hacore.config.vocabulary import CHECK_LEVELS

_USUAL_DESTINATION = Vm("").destination_uri
_OWN_UNITS = ("hacrm.service", "halrm.service", "halrm-watchdog.service", "hacrm-etcd.service")
_SHARED_FIX = {
    "address": 'give the group a pool of addresses, and write "{{address}}"',
    "unit": 'use a template unit, like "app@{{index}}.service"',
    "domain": 'write it like "{{group}}-{{index}}"',
    "MAC": "give the group a pool of MAC addresses, and write {{mac}}",
    "UUID": "leave <uuid> out, or take it from a pool",
}


def check_resources(config: Config, overlapping: Collection[str], found: Findings) -> None:
    """Checks each resource, and that no two share an address, unit, domain, MAC address or UUID.

    `overlapping` names the groups whose pools were found to overlap. What they share is not reported again.
    """
    owners: dict[str, tuple[Path, str]] = {}
    reported: set[tuple[Path, Path]] = set()
    firsts: list[tuple[Path, Resource]] = []
    addresses: list[tuple[Path, Resource]] = []
    for path, resource, first in _all(config):
        if type(resource.run) in (Ip, Ocf):  # For a struct, `isinstance` is slow to say no.
            addresses.append((path, resource))
        has_none = type(resource.run) is Process or (path[0] == "groups" and path[1] in overlapping)
        for key, claim in () if has_none else _claims(resource):
            owner_path, owner = owners.setdefault(claim, (path, resource.name))
            if owner == resource.name or (path, key) in reported:
                continue
            reported.add((path, key))
            if owner_path == path:
                fix = f"{_SHARED_FIX[claim.split()[0]]}; or set max = 1"
                found.error((*path, *key), f"two instances would share the {claim}", fix)
            else:
                found.error((*path, *key), f"the {claim} also belongs to {owner}", "give each its own, or remove one")
        if first:
            _check_one(resource, path, found)
            firsts.append((path, resource))
    check_addresses(addresses, found)
    check_shutdown(config.cluster, firsts, found)


def _all(config: Config) -> Iterator[tuple[Path, Resource, bool]]:
    """Yields each resource with its table's path, and whether it is the first from that table."""
    for name, resource in config.resources.items():
        yield ("resources", name), resource, True
    for name, group in config.groups.items():
        for index in range(instances_in_order(group)):
            for member, resource in zip(group.members, render_in_order(name, group, index), strict=True):
                yield ("groups", name, "members", member), resource, index == 0


def _claims(resource: Resource) -> list[tuple[Path, str]]:
    """Returns what the resource must hold alone. Text that still has a placeholder is left to another check."""
    run = resource.run
    claims: list[tuple[Path, str]] = []
    if (claim := claim_of(resource)) and "{{" not in claim:
        key = ("cluster" if run.cluster else "data_dir") if isinstance(run, Postgres) else claim.partition(" ")[0]
        claims.append(((key,), claim))
    if type(run) is Ocf and run.agent in ADDRESS_AGENTS and (ip := run.params.get("ip")) and "{{" not in ip:
        claims.append((("params", "ip"), f"address {ip}"))
    if isinstance(run, Vm) and run.xml:
        claims += [(("xml",), claim) for claim in _claims_in(run.xml) if "{{" not in claim]
    return claims


def _claims_in(xml: str) -> list[str]:
    from xml.etree import ElementTree

    try:
        xml_name(xml)
    except Wrong:
        return []
    root = ElementTree.fromstring(xml.strip())
    macs = [f"MAC address {mac.get('address', '').lower()}" for mac in root.iterfind("devices/interface/mac[@address]")]
    return macs + [f"UUID {uuid.text.strip().lower()}" for uuid in root.iterfind("uuid") if uuid.text]


def _check_one(resource: Resource, path: Path, found: Findings) -> None:
    if isinstance(run := resource.run, Vm):
        if run.xml or run.destination_uri != _USUAL_DESTINATION:
            _check_vm(run, path, found)
    elif isinstance(run, SystemdUnit) and run.unit in _OWN_UNITS:
        found.error((*path, "unit"), "this unit is part of hacrm, and must run on every host", "remove the resource")
    elif type(run) is Ocf and (level := run.params.get(CHECK_LEVEL)) is not None:
        _check_level(level, (*path, "params", CHECK_LEVEL), found)
    if resource.check.tests_health:
        noticed = resource.check.interval * (resource.check.failures - 1)
        if resource.max_restart and noticed >= resource.failure_window:
            message = (
                f"bad checks take {format_duration(noticed)} to make a failure, by when the one before is forgotten,"
                " so it would be restarted in place for ever"
            )
            found.warn((*path, "failure_window"), message, "lengthen failure_window, or check more often")


def _check_level(level: str, path: Path, found: Findings) -> None:
    found.needs.setdefault(CHECK_LEVELS, path)
    if not (level.isascii() and level.isdecimal()):
        found.error(path, f"{show(level)} is not a whole number", "write one that the agent knows, such as 10 or 20")


def _check_vm(vm: Vm, path: Path, found: Findings) -> None:
    names = PLACEHOLDER.findall(vm.destination_uri)
    if f"{{{{{NODE}}}}}" not in vm.destination_uri or (path[0] == "resources" and set(names) != {NODE}):
        message = "it must hold {{node}}, which stands for the target of a migration, and no other placeholder"
        found.error((*path, "destination_uri"), message, 'write it like "qemu+ssh://{{node}}/system"')
    try:
        defined = xml_name(vm.xml) if vm.xml else vm.domain
    except Wrong:
        return
    if defined != vm.domain:
        message = f"the XML defines {show(defined)}, and domain is {show(vm.domain)}"
        found.error((*path, "xml"), message, "make <name> the same as domain")
    if vm.xml:
        from hacore.config.checks.transient import check_transient  # Most configs need no XML parser.

        check_transient(vm.xml, (*path, "xml"), found)
