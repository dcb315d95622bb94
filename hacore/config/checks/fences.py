"""Finds fence devices whose "off" does not mean that the host's power is off."""

from collections.abc import Sequence

from hacore.config.mistakes import Findings, Path
from hacore.config.model import Config, FenceDevice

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


def unfenced(node: str) -> str:
    """Says what a device that fails holds up, and how to get on without it."""
    return (
        f"While no device can switch {node} off, a failover from it waits for its promise if it has made one, "
        f"or for `hactl node confirm-off {node}` once you are sure that it is off."
    )


def known_flaw(agent: str) -> str:
    """Returns why the agent of this name or path is unsuitable, or an empty string if no flaw is known."""
    name = agent.rpartition("/")[2]
    return f"{name} {_UNSUITABLE[name]}" if name in _UNSUITABLE else ""


def device_flaw(device: FenceDevice) -> str:
    """Returns why the device's agent or parameters are unsuitable, or an empty string if no flaw is known."""
    if _is_set(device, "network_fencing"):
        return f"with network_fencing, {device.agent} says off once the network is cut, while the host runs on"
    return known_flaw(device.agent)


def _is_set(device: FenceDevice, flag: str) -> bool:
    """Returns whether the flag is on, reading it as the fence agents' own library does."""
    values = (value for name, value in device.params.items() if name.replace("-", "_") == flag)
    return any(value.lower() in ("1", "yes", "on", "true") for value in values)


def check_fences(config: Config, found: Findings) -> None:
    for name, node in config.nodes.items():
        for place, device in enumerate(node.devices):
            path: Path = ("nodes", name, "fence") if device.place is None else ("nodes", name, "fence", device.place)
            _check_agent(device, (*path, "agent"), found)
            _check_against(node.devices[:place], device, path, found)


def _check_agent(device: FenceDevice, path: Path, found: Findings) -> None:
    if flaw := device_flaw(device):
        found.error(path, flaw, FIX)
    elif device.agent.rpartition("/")[2] == "fence_sbd":
        message = "fence_sbd says off once it has written its message, even if no sbd on that host reads it"
        found.warn(path, message, "run sbd there with a watchdog of its own, or remove the fence device")
    elif _is_set(device, "missing_as_off"):
        message = "with missing_as_off, a plug that is misspelt or has moved counts as off, while the host runs on"
        found.warn(path, message, "remove that parameter")


def _check_against(earlier: Sequence[FenceDevice], device: FenceDevice, path: Path, found: Findings) -> None:
    """A table that was copied and not edited would let one power strip confirm for two."""
    for other in earlier:
        if (other.agent, other.params, other.secrets) == (device.agent, device.params, device.secrets):
            found.error(path, f"this is the same device as fence[{other.place}]", "correct its params, or remove it")
            break
    # A device of a level that failed is switched on again too, which would undo another's "off".
    if earlier and earlier[0].action is not device.action:
        message = f'this is "{device.action}", but that of fence[0] is "{earlier[0].action}"'
        found.error((*path, "action"), message, "give all devices of a node the same action")
