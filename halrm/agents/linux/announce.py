"""Telling the neighbours that an address is now here."""

import socket
import struct
from functools import cached_property
from pathlib import Path

from halrm.agents.linux.netlink import Cidr, Link

_ARP, _IPV4 = 0x0806, 0x0800
_ARP_REQUEST = 1
_NEIGHBOUR_ADVERTISEMENT = 136
_ROUTER, _OVERRIDE = 0x80000000, 0x20000000
_TARGET_LINK_ADDRESS = 2


class Announcer:
    """Sends a gratuitous ARP for an IPv4 address, and a neighbour advertisement for an IPv6 one."""

    def announce(self, cidr: Cidr, link: Link) -> None:
        if link.mac is None:
            return
        if cidr.version == 4:
            self._gratuitous_arp(cidr.ip.packed, link.mac, link.name)
        else:
            _advertise(cidr.ip.packed, link.mac, link.number, router=_forwards(link))

    @cached_property
    def _packets(self) -> socket.socket:
        """The socket stays open, since closing one takes the kernel tens of milliseconds.

        With protocol 0 it receives nothing.
        """
        return socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK, 0)

    def _gratuitous_arp(self, address: bytes, mac: bytes, link: str) -> None:
        packet = struct.pack("!HHBBH6s4s6s4s", 1, _IPV4, 6, 4, _ARP_REQUEST, mac, address, bytes(6), address)
        self._packets.sendto(packet, (link, _ARP, 0, 0, b"\xff" * 6))


def _forwards(link: Link) -> bool:
    """Tells whether the kernel calls itself a router in its own advertisements on this link."""
    return Path("/proc/sys/net/ipv6/conf", link.name, "forwarding").read_text().strip() != "0"


def _advertise(address: bytes, mac: bytes, link: int, *, router: bool) -> None:
    # A neighbour that sees its router without the flag deletes the default route through it (RFC 4861, 7.2.5).
    flags = _OVERRIDE | (_ROUTER if router else 0)
    packet = struct.pack("!BBHI16sBB6s", _NEIGHBOUR_ADVERTISEMENT, 0, 0, flags, address, _TARGET_LINK_ADDRESS, 1, mac)
    source = (socket.IPPROTO_IPV6, socket.IPV6_PKTINFO, struct.pack("16sI", address, link))
    with socket.socket(socket.AF_INET6, socket.SOCK_RAW | socket.SOCK_NONBLOCK, socket.IPPROTO_ICMPV6) as raw:
        raw.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255)  # Neighbours ignore any other hop limit.
        raw.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_LOOP, 0)
        raw.sendmsg([packet], [source], 0, ("ff02::1", 0, 0, link))
