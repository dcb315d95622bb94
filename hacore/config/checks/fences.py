"""Fence agents whose "off" does not mean that the host's power is off."""

from hacore.config.mistakes import Findings
from hacore.config.model import Config

FIX = "use an agent that switches the power, or remove the fence device: the watchdog makes failover safe without one"

_UNSUITABLE = {
    f"fence_{name}": why
    for why, names in {
        "only cuts a host off from its storage, and the host runs on": "scsi mpath brocade cisco_mds sanbox2",
        "only cuts a host off from the network, and the host runs on": "ifmib aws_vpc_net",
        "switches no power": "dummy kdump heuristics_ping ack_manual compute evacuate",
        "takes any host that does not answer a ping for off": "crosslink",
        "cannot confirm that the power is off": "ovh rcd_serial",
    }.items()
    for name in names.split()
}


def known_flaw(agent: str) -> str:
    """What rules out the agent of this name or path, as a sentence about it. Empty if nothing is known."""
    name = agent.rpartition("/")[2]
    return f"{name} {_UNSUITABLE[name]}" if name in _UNSUITABLE else ""


def check_fences(config: Config, found: Findings) -> None:
    for name, node in config.nodes.items():
        if node.fence is None:
            continue
        path = ("nodes", name, "fence", "agent")
        if flaw := known_flaw(node.fence.agent):
            found.error(path, flaw, FIX)
        elif node.fence.agent.rpartition("/")[2] == "fence_sbd":
            message = "fence_sbd says off once it has written its message, even if no sbd on that host reads it"
            found.warn(path, message, "run sbd there with a watchdog of its own, or remove the fence device")
