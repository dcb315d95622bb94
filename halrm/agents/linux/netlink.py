"""The host's links and addresses. Every call on `Network` may block, and all must come from one thread."""

import asyncio
import errno
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ipaddress import IPv4Interface, IPv6Interface, ip_interface
from pathlib import Path
from typing import Any, NamedTuple

from pyroute2 import IPRoute, NetlinkDumpInterrupted, NetlinkError

from halrm.seams import AgentError

LINK_NEWS = 0x1
ADDRESS_NEWS = 0x10 | 0x100

_UP, _LOOPBACK, _NO_ARP, _LOWER_UP = 0x1, 0x8, 0x80, 0x10000
_SECONDARY, _NO_DAD, _PERMANENT = 0x1, 0x2, 0x80
_ETHERNET = 1
_DUMP_INTERRUPTED = 0x10
_DUMP_TRIES = 20

Cidr = IPv4Interface | IPv6Interface


class Link(NamedTuple):
    number: int
    name: str
    up: bool
    carrier: bool
    loopback: bool
    mac: bytes | None  # It is None where there are no neighbours to tell.
    carrier_changes: int = 0  # This shows a loss of carrier that was over before anyone looked.


class Address(NamedTuple):
    cidr: Cidr
    link: Link
    metric: int
    permanent: bool  # The address is not from DHCP or a router.
    secondary: bool


class News:
    """Tells that the kernel has changed something, without the cost of reading what."""

    def __init__(self, groups: int) -> None:
        self.socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, socket.NETLINK_ROUTE)
        self.socket.bind((0, groups))

    def any(self) -> bool:
        heard = False
        while True:
            try:
                self.socket.recv(1)
            except BlockingIOError:
                return heard
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
            heard = True


class NewsWatch:
    """Lets tasks wait for news. One that takes `next` before it looks at the host misses no change."""

    def __init__(self, groups: int) -> None:
        self._news = News(groups)
        self.next = asyncio.Event()
        asyncio.get_running_loop().add_reader(self._news.socket, self._hear)

    def _hear(self) -> None:
        self._news.any()
        self.next.set()
        self.next = asyncio.Event()


class Network:
    """Reads and changes the host's addresses. It keeps what it has read, until the kernel tells of a change."""

    def __init__(self) -> None:
        self._route = IPRoute()
        self._link_news, self._address_news = News(LINK_NEWS), News(ADDRESS_NEWS)
        self._links: dict[int, Link] | None = None
        self._addresses: list[Address] | None = None

    def close(self) -> None:
        self._route.close()
        self._link_news.socket.close()
        self._address_news.socket.close()

    def look(self) -> tuple[list[Link], list[Address]]:
        if self._link_news.any():
            self._links = self._addresses = None
        if self._address_news.any():
            self._addresses = None
        if self._links is None:
            self._links = {message["index"]: _link(message) for message in _dump(self._route.get_links)}
        if self._addresses is None:
            self._addresses = [
                _address(message, self._links[message["index"]])
                for message in _dump(self._route.get_addr)
                if message["family"] in (socket.AF_INET, socket.AF_INET6) and message["index"] in self._links
            ]
        return list(self._links.values()), self._addresses

    def add(self, cidr: Cidr, link: Link, metric: int) -> None:
        """Adds the address, or changes its metric if it is there already."""
        # An IPv6 address is usable at once without DAD, and when deprecated it is no source for the host's own calls.
        more = {"flags": _NO_DAD, "preferred_lft": 0} if cidr.version == 6 else {}
        self._change("replace", cidr, link, rt_priority=metric, **more)

    def delete(self, address: Address) -> None:
        cidr = address.cidr
        leads = cidr.version == 4 and not address.secondary
        if leads and any(each.secondary and each.link == address.link for each in self.look()[1]):
            with _promoting_secondaries(address.link):
                self._change("del", cidr, address.link)
        else:
            self._change("del", cidr, address.link)

    def _change(self, verb: str, cidr: Cidr, link: Link, **more: int) -> None:
        self._addresses = None  # News of an IPv6 address comes late, so this does not wait for it.
        try:
            self._route.addr(verb, index=link.number, address=str(cidr.ip), prefixlen=cidr.network.prefixlen, **more)
        except NetlinkError as error:
            if verb != "del" or error.code not in (errno.EADDRNOTAVAIL, errno.ENODEV):
                what = "delete" if verb == "del" else "add"
                raise AgentError(f"cannot {what} {cidr} on {link.name}: {os.strerror(error.code)}") from error


@contextmanager
def _promoting_secondaries(link: Link) -> Iterator[None]:
    """Keeps the kernel from deleting the other addresses of a subnet together with the primary one."""
    switch = Path("/proc/sys/net/ipv4/conf", link.name, "promote_secondaries")
    if switch.read_text().strip() == "1":
        yield
        return
    switch.write_text("1")
    try:
        yield
    finally:
        switch.write_text("0")


def _dump(ask: Callable[[], Any]) -> list[Any]:
    for _ in range(_DUMP_TRIES):
        try:
            messages = list(ask())
        except NetlinkDumpInterrupted:
            continue
        if not any(message["header"]["flags"] & _DUMP_INTERRUPTED for message in messages):
            return messages
    raise AgentError("the host's addresses keep changing")


def _link(message: Any) -> Link:
    flags = message["flags"]
    has_neighbours = message["ifi_type"] == _ETHERNET and not flags & _NO_ARP
    return Link(
        number=message["index"],
        name=message.get_attr("IFLA_IFNAME"),
        up=bool(flags & _UP),
        carrier=bool(flags & _LOWER_UP),
        loopback=bool(flags & _LOOPBACK),
        mac=bytes.fromhex(message.get_attr("IFLA_ADDRESS").replace(":", "")) if has_neighbours else None,
        carrier_changes=message.get_attr("IFLA_CARRIER_CHANGES") or 0,
    )


def _address(message: Any, link: Link) -> Address:
    text = message.get_attr("IFA_LOCAL") or message.get_attr("IFA_ADDRESS")
    return Address(
        cidr=ip_interface((text, message["prefixlen"])),
        link=link,
        metric=message.get_attr("IFA_RT_PRIORITY") or 0,
        permanent=bool(message["flags"] & _PERMANENT),
        secondary=message["family"] == socket.AF_INET and bool(message["flags"] & _SECONDARY),
    )
