"""Reads one fence device: which nodes it can switch, and its parameters with the secrets taken out."""

import re
from dataclasses import dataclass, field

from hacore.config.checks.fences import known_flaw
from hacore.config.mistakes import listed
from hacore.config.quantities import LONGEST, format_duration
from hactl.importers.pacemaker.cib import values
from hactl.importers.pacemaker.cib.cluster import Cib
from hactl.importers.pacemaker.cib.options import varies
from hactl.importers.pacemaker.cib.resources import Resource
from hactl.importers.pacemaker.cib.values import NoCounterpart
from hactl.importers.pacemaker.convert.agents import KEPT_ELSEWHERE, SECRET
from hactl.importers.writing import Value

SECRETS_FOLDER = "/etc/hacrm/secrets"

# These reset a host only if it cooperates, or pretend to, or ask a person. The watchdog does at least as much.
_LIKE_THE_WATCHDOG = re.compile(
    r"(?:external/|fence_)?(?:sbd|watchdog|suicide|ssh|null|dummy|false|true|meatware|ack_manual)"
)
# Each of these talks to one host's own controller, whatever node it is asked for.
_ONE_HOST = re.compile(r"fence_(?:ipmi|ilo(?!_moonshot)|idrac|imm|redfish|amt|irmc|rsa|rsb|alom).*")
# Heartbeat's plugins have these agents as successors, with those parameters under new names.
_SUCCESSORS: dict[str, tuple[str, dict[str, str]]] = {
    "external/ipmi": ("fence_ipmilan", {"ipaddr": "ip", "userid": "username", "passwd": "password", "priv": "privlvl"}),
    "external/rackpdu": ("fence_apc_snmp", {"pduip": "ip", "community": "community"}),
    "apcmastersnmp": ("fence_apc_snmp", {"ipaddr": "ip", "port": "ipport", "community": "community"}),
}
_PACEMAKERS_OWN = re.compile(r"pcmk_.*|action|option|delay|priority|provides|(?:stonith|fencing)[-_]timeout")
_OWN_OUTLETS = ("oid", "names_oid", "outlet_config")  # With these, an outlet does not go by the name of its node.
_PLUGS = ("plug", "port", "uuid")
_ADDRESSES = ("ip", "ipaddr")


@dataclass
class Device:
    """A device that can be carried over."""

    resource: Resource
    agent: str
    parameters: dict[str, str] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict)  # This maps our name of each parameter to the CIB's.
    plugs: dict[str, list[str]] = field(default_factory=dict)  # This is its host map.
    nodes: list[str] = field(default_factory=list)  # It is empty if Pacemaker asks the device.
    idle: str = ""  # This says why it cannot have switched any node under Pacemaker either.

    @property
    def switches_one_host(self) -> bool:
        """Whether it does the same for whatever node it is called."""
        given = self.parameters.keys() | self.secrets.keys()
        if self._plug_parameter in ("none", *given) or not given.isdisjoint(_PLUGS):
            return True
        if self.agent in ("fence_drac", "fence_drac5"):  # Only a blade chassis has a slot for each host.
            return not self.plugs and "MC" not in self.parameters.get("drac_version", "").upper()
        # Without an address of its own, such an agent takes the node's entry in the host map for one.
        return bool(_ONE_HOST.fullmatch(self.agent)) and not (self.plugs and given.isdisjoint(_ADDRESSES))

    @property
    def _plug_parameter(self) -> str:
        usual = "port" if self.agent in ("fence_xvm", "fence_virt") else "plug"
        return self.resource.parameters.get("pcmk_host_argument", usual)

    def secret_file(self, parameter: str) -> str:
        return f"{SECRETS_FOLDER}/{re.sub(r'[^A-Za-z0-9_.-]', '_', f'{self.resource.id}.{parameter}')}"

    def tables(self, node: str) -> list[dict[str, Value]]:
        """A node with several plugs gets a table for each."""
        plugs = [{self._plug_parameter: plug} for plug in self.plugs.get(node, [node])]
        rest: dict[str, Value] = {}
        if self.secrets:
            rest["secrets"] = {name: self.secret_file(name) for name in self.secrets}
        if delay := self._delay(node):
            rest["delay"] = format_duration(min(delay, LONGEST))
        every = [self.parameters | plug for plug in ([{}] if self.switches_one_host else plugs)]
        return [{"agent": self.agent, **({"params": each} if each else {}), **rest} for each in every]

    def _delay(self, node: str) -> float:
        written = self.resource.parameters
        base = written.get("pcmk_delay_base", "")
        base = _mapping(base).get(node, "") if ":" in base else base
        return (values.seconds(base) or 0) + (values.seconds(written.get("delay")) or 0)


def is_like_the_watchdog(resource: Resource) -> bool:
    return bool(_LIKE_THE_WATCHDOG.fullmatch(resource.agent["type"]))


def switches_no_power(resource: Resource) -> bool:
    return is_like_the_watchdog(resource) or bool(known_flaw(resource.agent["type"]))


def passwords_of(cib: Cib) -> set[str]:
    return {value for each in cib.devices for name, value in each.parameters.items() if _is_secret(name, value)}


def _is_secret(name: str, value: str) -> bool:
    if re.search(r"(?:_script|_file|_path|_method)\Z", name):
        return bool(SECRET.search(name) and re.search(r"\s", value))  # A command line may hold the secret itself.
    return bool(SECRET.search(name) or value == KEPT_ELSEWHERE or re.search(r"://[^/]*:[^/]*@", value))


def read_device(cib: Cib, resource: Resource) -> Device:
    """Raises NoCounterpart."""
    agent, written = resource.agent["type"], resource.parameters
    if flaw := known_flaw(agent):
        raise NoCounterpart(flaw)
    if written.varying:
        raise NoCounterpart(varies(written.varying))
    if other := [each for each in ("off", "status") if written.get(f"pcmk_{each}_action", each) != each]:
        raise NoCounterpart(f"it has another action in place of {other[0]}")
    names = {name: name for name in written if not _PACEMAKERS_OWN.fullmatch(name)}
    if agent in _SUCCESSORS and written.get("passwd_method") != "file" and written.keys().isdisjoint(_OWN_OUTLETS):
        agent, names = _SUCCESSORS[agent]
    elif not agent.startswith("fence_"):
        raise NoCounterpart(f"{agent} is a plugin of Heartbeat's; use its successor from fence-agents")
    device = Device(resource, agent)
    for old, new in names.items():
        if old in written and _is_secret(old, written[old]):
            device.secrets[new] = old
        elif old in written:
            device.parameters[new] = written[old]
    if resource.agent["type"] == "external/ipmi" and written.get("interface") == "lanplus":
        device.parameters["lanplus"] = "1"
    _find_nodes(cib, device)
    return device


def _find_nodes(cib: Cib, device: Device) -> None:
    written = device.resource.parameters
    is_plugin = device.resource.agent["type"] in _SUCCESSORS
    own_host = written.get("hostname", written.get("hostlist", "")).removeprefix("AUTO") if is_plugin else ""
    named = {node: plugs.split(",") for node, plugs in _mapping(written.get("pcmk_host_map", "")).items()}
    hosts = [*re.findall(r"[^\s,;]+", written.get("pcmk_host_list", own_host)), *named]
    spelt = {node.lower(): node for node in cib.members}
    if any(re.split("[:=]", plug)[0].lower() in spelt for plugs in named.values() for plug in plugs[1:]):
        raise NoCounterpart("its pcmk_host_map has commas between nodes, where Pacemaker needs semicolons")
    device.plugs = {spelt[node.lower()]: plugs for node, plugs in named.items() if node.lower() in spelt}
    device.nodes = list(dict.fromkeys(spelt[host.lower()] for host in hosts if host.lower() in spelt))
    if not device.nodes and not (cib.members and cib.nodes.keys().isdisjoint(hosts)):
        raise NoCounterpart("it is for no member of the cluster")
    if hosts and not device.nodes:
        device.idle = f"it is for {listed(hosts)}, and the cluster has no such node"
    elif not hosts and _ONE_HOST.fullmatch(device.agent) and written.keys().isdisjoint(_ADDRESSES + _PLUGS):
        device.idle = "it names neither a host nor the address of its controller"
    if device.switches_one_host and len({host.lower() for host in hosts}) > 1:
        raise NoCounterpart(f"it is for {listed(hosts)}, but would switch the same host for each")


def _mapping(text: str) -> dict[str, str]:
    """Reads `node1:1;node2:2,3`. A backslash keeps the next character in the value."""
    pairs = re.findall(r"([^\s;:=]+)[:=]((?:\\.|[^\s;\\])+)", text)
    return {node: re.sub(r"\\(.)", r"\1", value) for node, value in pairs}
