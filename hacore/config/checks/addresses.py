"""Checks on link-local addresses, and on node checks that ask a floating address."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from hacore.cluster.catalog import is_link_local
from hacore.config.mistakes import Findings, Path
from hacore.config.model import Check, Ip, Ocf, Resource

ADDRESS_AGENTS = ("heartbeat:IPaddr", "heartbeat:IPaddr2")
# An older node or manager takes one address on two links for one thing, and would start only one of the resources.
_SEVERAL_LINKS_SINCE = 3


def check_addresses(resources: Sequence[tuple[Path, Resource]], found: Findings) -> None:
    """`resources` holds each one as it will run, with its table's path."""
    on_a_link: dict[str, str] = {}
    anywhere: dict[Path, str] = {}
    owners: dict[str, str] = {}
    for path, resource in resources:
        match resource.run:
            case Ip(address=address, interface=link):
                bare = address.partition("/")[0]
                owners[bare] = resource.name
                if is_link_local(bare) and not link:
                    anywhere[*path, "address"] = bare
                elif is_link_local(bare) and on_a_link.setdefault(bare, resource.name) != resource.name:
                    found.needs.setdefault(_SEVERAL_LINKS_SINCE, (*path, "interface"))
            case Ocf(agent=agent, params={"ip": bare}) if agent in ADDRESS_AGENTS:
                anywhere[*path, "params", "ip"] = bare
    for path, bare in anywhere.items():
        if bare in on_a_link:
            fix = 'to have it on several links, give each resource type = "ip" and an interface of its own'
            found.error(path, f"the address {bare} also belongs to {on_a_link[bare]}", fix)
        elif path[-1] == "address":
            found.warn(path, "a link-local address does not tell its link, so no node can run it", "set interface")
    for path, resource in dict(reversed(resources)).items():
        if resource.node_check and (host := _host_of(resource.node_check)) and owners.get(host) == resource.name:
            message = f"it asks {host}, which answers only while this resource runs, so it could never start"
            found.warn((*path, "node_check"), message, "ask the node itself, at 127.0.0.1")


def _host_of(check: Check) -> str | None:
    try:
        return urlsplit(check.http or f"//{check.tcp or ''}").hostname
    except ValueError:
        return None
