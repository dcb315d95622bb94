"""What is known of particular agents: which cannot work here, and where one of our own types would do."""

import re

from hactl.importers.pacemaker.cib.cluster import Cib
from hactl.importers.pacemaker.cib.resources import Resource
from hactl.importers.pacemaker.cib.values import NoCounterpart
from hactl.importers.writing import Value

_UNIT_ENDING = r"\.(?:service|socket|target|mount|automount|swap|path|timer)\Z"
_DLM = "it needs Corosync's lock manager, DLM"
_CANNOT_WORK = {
    name: why
    for why, names in {
        _DLM: "controld clvm clvmd lvmlockd o2cb dlm cman cmirrord gfs_controld",
        "it needs every replica promoted": "galera",
        "it needs more of Pacemaker than hacrm imitates": "ClusterMon azure-events azure-events-az rabbitmq-cluster "
        "storage-mon booth-site",
        "it needs a daemon that Pacemaker no longer has; use pacemaker:ping": "heartbeat:pingd",
        "it connects a remote node; run halrm on that host instead": "pacemaker:remote",
    }.items()
    for name in names.split()
}
_NATIVE = {
    name: kind
    for kind, names in {
        "ip": "IPaddr IPaddr2 IPv6addr",
        "vm": "VirtualDomain",
        "postgres": "pgsql pgsqlms",
        "process": "anything",
        "systemd": "apache nginx named dhcpd postfix proftpd rsyncd rsyslog slapd Squid tomcat varnish",
    }.items()
    for name in names.split()
}
ADVICE = {
    "drbd": "DRBD's handler crm-fence-peer does not work without Pacemaker, so take it out of DRBD's config. A "
    "secondary that has fallen behind can then be promoted; see the manual's page ocf.md",
    "pingd": "Pacemaker 2.1 has dropped this agent. If the hosts lack it, use pacemaker:ping",
}
KEPT_ELSEWHERE = "lrm://"  # `cibsecret` leaves this in place of a value.
SECRET = re.compile(r"pass(?:w|phrase|$)|secret|token|community|api_?key|access_?key|hexadecimal_kg", re.IGNORECASE)


def how_it_runs(cib: Cib, primitive: Resource) -> dict[str, Value]:
    """Returns the type and its keys, without parameters. Raises NoCounterpart."""
    standard, provider, kind = primitive.agent.values()
    if why := _flaw(cib, primitive, provider, kind.removesuffix(".service")):
        raise NoCounterpart(why)
    match standard.lower():
        case "ocf":
            return {"type": "ocf", "agent": f"{provider}:{kind}"}
        case "systemd" | "service":
            return {"type": "systemd", "unit": kind if re.search(_UNIT_ENDING, kind) else f"{kind}.service"}
        case "lsb":
            # systemd would not see a daemon that its script was asked for directly, and would start a second.
            return {"type": "ocf", "agent": "hacrm:lsb", "params": {"script": kind}}
    raise NoCounterpart(f"there is no type for agents of the class {standard}" if standard else "it names no agent")


def _flaw(cib: Cib, primitive: Resource, provider: str, kind: str) -> str | None:
    parameters = primitive.parameters
    if kind == "Filesystem" and (system := parameters.get("fstype")) in ("gfs", "gfs2", "ocfs2"):
        # OCFS2 also has a cluster stack of its own, which it uses unless Pacemaker runs the lock manager.
        has_dlm = any(_CANNOT_WORK.get(each.agent["type"]) == _DLM for each in cib.services)
        return f"as {system}, {_DLM}" if has_dlm or system != "ocfs2" else None
    if kind == "LVM-activate" and parameters.get("vg_access_mode") in ("lvmlockd", "clvmd"):
        return f"with {parameters['vg_access_mode']}, {_DLM}"
    return _CANNOT_WORK.get(kind) or _CANNOT_WORK.get(f"{provider}:{kind}")


def native_type(primitive: Resource) -> str | None:
    standard = primitive.agent["class"].lower()
    if standard != "ocf":
        return "systemd" if standard == "lsb" else None
    kind = _NATIVE.get(primitive.agent["type"]) if primitive.agent["provider"] == "heartbeat" else None
    return None if primitive.is_promotable != (kind == "postgres") or (primitive.clone and kind == "ip") else kind


def claim_of(primitive: Resource) -> str | None:
    """Returns the unit or the address by which one resource would take another's copy for its own."""
    standard, kind = primitive.agent["class"].lower(), primitive.agent["type"]
    if standard in ("systemd", "service", "lsb"):
        return f"the service {kind.removesuffix('.service')}"
    address = primitive.parameters.get("ip") if kind in ("IPaddr", "IPaddr2") else None
    return f"the address {address}" if address else None


def attribute_of(primitive: Resource) -> str:
    """Returns the node attribute that one of the usual agents sets, or an empty string."""
    usual = {"ping": "pingd", "pingd": "pingd", "ethmonitor": f"ethmonitor-{primitive.parameters.get('interface')}"}
    return primitive.parameters.get("name", usual[kind]) if (kind := primitive.agent["type"]) in usual else ""
