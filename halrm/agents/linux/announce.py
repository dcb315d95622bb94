"""Telling the neighbours that an address is now here."""

import socket
import struct
from functools import cached_property

from halrm.agents.linux.netlink import Cidr, Link

_ARP, _IPV4 = 0x0806, 0x0800
_ARP_REQUEST = 1
_NEIGHBOUR_ADVERTISEMENT = 136
_OVERRIDE = 0x20000000
_TARGET_LINK_ADDRESS = 2


class Announcer:
    """Sends a gratuitous ARP for an IPv4 address, and a neighbour advertisement for an IPv6 one."""

    def announce(self, cidr: Cidr, link: Link) -> None:
        if link.mac is None:
            return
        if cidr.version == 4:
            self._gratuitous_arp(cidr.ip.packed, link.mac, link.name)
        else:
            _advertise(cidr.ip.packed, link.mac, link.number)

    @cached_property
    def _packets(self) -> socket.socket:
        """The socket stays open, since closing one takes the kernel tens of milliseconds.

        With protocol 0 it receives nothing.
        """
        return socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK, 0)

    def _gratuitous_arp(self, address: bytes, mac: bytes, link: str) -> None:
        packet = struct.pack("!HHBBH6s4s6s4s", 1, _IPV4, 6, 4, _ARP_REQUEST, mac, address, bytes(6), address)
        self._packets.sendto(packet, (link, _ARP, 0, 0, b"\xff" * 6))


def _advertise(address: bytes, mac: bytes, link: int) -> None:
    packet = struct.pack(
        "!BBHI16sBB6s", _NEIGHBOUR_ADVERTISEMENT, 0, 0, _OVERRIDE, address, _TARGET_LINK_ADDRESS, 1, mac
    )
    source = (socket.IPPROTO_IPV6, socket.IPV6_PKTINFO, struct.pack("16sI", address, link))
    with socket.socket(socket.AF_INET6, socket.SOCK_RAW | socket.SOCK_NONBLOCK, socket.IPPROTO_ICMPV6) as raw:
        raw.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255)  # Neighbours ignore any other hop limit.
        raw.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_LOOP, 0)
        raw.sendmsg([packet], [source], 0, ("ff02::1", 0, 0, link))
