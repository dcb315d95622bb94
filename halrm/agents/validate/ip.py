"""Is an address on one of the host's subnets, and free?"""

from collections.abc import Sequence
from contextlib import closing
from ipaddress import ip_interface

from hacore.config.model import Ip, Resource
from hacore.host.threads import in_thread
from halrm.agents.base import run_of
from halrm.agents.ip.situation import Scene, stamp_in
from halrm.agents.linux.netlink import Address, Link, Network
from halrm.agents.validate.remark import Remark, suggest


async def validate(resources: Sequence[Resource]) -> list[Remark]:
    links, addresses = await in_thread(_look)
    scene = Scene(links, [address for address in addresses if not stamp_in(address.metric)])
    names = [link.name for link in links]
    subnets = dict.fromkeys(each.cidr.network for each in addresses if not each.link.loopback)
    remarks = []
    for resource in resources:
        how = run_of(resource, Ip)
        found = scene.situation(resource, "", {})
        if found.refusal:
            remarks.append(Remark(resource.name, "address", found.refusal, error=True))
        elif how.interface and how.interface not in names:
            fix = suggest(how.interface, names, f"it has {', '.join(names)}")
            remarks.append(Remark(resource.name, "interface", f"this host has no link {how.interface}", fix))
        elif found.link is None:
            version = ip_interface(how.address).version
            listed = ", ".join(str(each) for each in subnets if each.version == version and not each.is_link_local)
            text = f"{how.address} is on none of this host's subnets ({listed or 'it has none'})"
            remarks.append(Remark(resource.name, "address", text, "correct it, or set interface"))
    return remarks


def _look() -> tuple[list[Link], list[Address]]:
    with closing(Network()) as network:
        return network.look()
