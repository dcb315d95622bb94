"""Looks at how this host reaches the store: by which addresses and interface, and whether with TLS."""

import ipaddress
import os
import socket
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import urlsplit


def hosts_of(endpoints: Iterable[str]) -> list[str]:
    return [urlsplit(endpoint).hostname or "" for endpoint in endpoints]


def address_of(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """Parses an IP address. Returns None if `host` is a name."""
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def resolve(hosts: Iterable[str]) -> list[str]:
    """Returns the hosts' addresses, leaving out names that do not resolve. It blocks."""
    addresses: list[str] = []
    for host in hosts:
        with suppress(OSError, UnicodeError):
            addresses += [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_DGRAM)]
    return addresses


def unprotected(endpoints: Iterable[str]) -> list[str]:
    """Returns the endpoints that are reached over a network without TLS."""
    parts = [(endpoint, urlsplit(endpoint)) for endpoint in endpoints]
    return [endpoint for endpoint, url in parts if url.scheme != "https" and not is_loopback(url.hostname or "")]


def mac_towards(hosts: Iterable[str]) -> str | None:
    """Returns the MAC address of the first interface that has one and leads to one of the hosts. Names are skipped."""
    for host in hosts:
        if address_of(host) and not is_loopback(host) and (source := _source(host)) and (mac := _mac_of(source)):
            return mac
    return None


def address_towards(hosts: Iterable[str]) -> str:
    """Returns the local address that leads to one of the hosts, or an empty string. Names are skipped.

    A loopback address means nothing to another node, so it is the last choice.
    """
    sources = [source for host in hosts if address_of(host) and (source := _source(host))]
    return min(sources, key=is_loopback, default="")


def namespace() -> int:
    """Returns the number of this process's network namespace, or 0. Each namespace has a loopback of its own."""
    try:
        return os.stat("/proc/self/ns/net").st_ino
    except OSError:
        return 0


def is_loopback(host: str) -> bool:
    address = address_of(host)
    return address.is_loopback if address else host == "localhost"


def _source(host: str) -> str | None:
    """Returns the local address that leads to `host`. Connecting a datagram socket picks a route, and sends nothing."""
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.connect((host, 1))
            return str(probe.getsockname()[0])
    except OSError:
        return None


def _mac_of(source: str) -> str | None:
    import psutil

    interfaces = psutil.net_if_addrs()
    for label, addresses in interfaces.items():
        if any(entry.address.partition("%")[0] == source for entry in addresses):
            for entry in interfaces.get(label.partition(":")[0], ()):
                # Tunnels have none, or an address of another kind that is the same on every host.
                if entry.family == socket.AF_PACKET and entry.address.count(":") == 5 and entry.address.strip("0:"):
                    return entry.address.lower()
    return None
