"""What a real neighbour makes of an address's announcements."""

import asyncio
import sys

import pytest

from hacore.config.model import Ip, Wanted
from halrm.agents.ip import announcements
from tests.lab.agent import make_agent, resource, until

OURS, WRONG = "02:00:00:00:00:01", "02:00:00:00:00:99"
FAMILIES = ["192.0.2.10/24", "2001:db8::10/64"]
ADVERTISE_ROUTER = """
from socket import *
raw = socket(AF_INET6, SOCK_RAW, IPPROTO_ICMPV6)
raw.setsockopt(IPPROTO_IPV6, IPV6_MULTICAST_HOPS, 255)
raw.bind(('fe80::1', 0, 0, if_nametoindex('eth0')))
raw.sendto(bytes.fromhex('86000000 40000708 00000000 00000000 0101020000000099'), ('ff02::1', 0))
"""


class Neighbour:
    def __init__(self, sh, address):
        self._sh, self._bare = sh, address.partition("/")[0]

    def mislead(self):
        self._sh(f"ip -n peer neighbour replace {self._bare} lladdr {WRONG} dev eth0 nud stale")

    def knows(self):
        return OURS in self._sh(f"ip -n peer neighbour show {self._bare}")

    async def is_told(self):
        self.mislead()
        await until(self.knows)

    async def is_left_alone(self):
        self.mislead()
        await asyncio.sleep(0.25)
        assert not self.knows()


@pytest.fixture
def schedule(monkeypatch):
    def refresh_after(seconds):
        monkeypatch.setattr(announcements, "REPEATS", ())
        monkeypatch.setattr(announcements, "REFRESH", seconds)

    return refresh_after


async def test_an_address_is_announced_for_as_long_as_the_node_holds_it(wired, schedule, tmp_path):
    agent, sh = wired()
    schedule(0.05)
    for address in FAMILIES:
        vip, neighbour = resource(Ip(address)), Neighbour(sh, address)
        await agent.start(vip, 1)
        await neighbour.is_told()
        await agent.probe_many({"web": resource(Ip("192.0.2.77/24"))})  # An edit is about to be made.
        await neighbour.is_told()

        await agent.probe_many({"web": vip})  # It is ignored, and so only watched.
        await agent.announce(vip)
        await agent.probe(resource(vip.run, state=Wanted.IGNORED))
        await neighbour.is_left_alone()

        restarted = make_agent(tmp_path / "run")
        await restarted.probe(vip)
        await neighbour.is_told()
        await neighbour.is_told()

        await asyncio.gather(restarted.announce(vip), restarted.stop(vip))
        sh(f"ip address add {address} dev eth0")
        await neighbour.is_left_alone()
        await agent.probe(vip)  # It is adopted.
        await neighbour.is_told()
        await agent.stop(vip)


async def test_it_is_announced_on_request_and_when_the_link_is_back_or_has_a_new_mac(wired, schedule):
    agent, sh = wired()
    schedule(3600)
    # The neighbour sits behind a switch, so that it keeps what it knows while the host's cable is out.
    sh("""
        ip -n peer link set eth0 down
        ip -n peer address flush dev eth0
        ip -n peer link set eth0 name port
        ip -n peer link add switch type bridge mcast_snooping 0
        ip -n peer link add eth0 type veth peer name other
        ip -n peer address add 192.0.2.2/24 dev eth0
        for link in port other; do ip -n peer link set $link master switch up; done
        for link in switch eth0; do ip -n peer link set $link up; done
    """)
    await until(lambda: sh("bridge -n peer link").count("forwarding") == 2 and "UP" in sh("ip -brief link show eth0"))
    vips = [resource(Ip(address), address, address) for address in FAMILIES]
    neighbours = [Neighbour(sh, address) for address in FAMILIES]
    for vip, neighbour in zip(vips, neighbours, strict=True):
        await agent.start(vip, 1)
        await neighbour.is_left_alone()
        await agent.announce(vip)
        await until(neighbour.knows)

    async def are_told_after(change):
        for neighbour in neighbours:
            neighbour.mislead()
        sh(change)
        await until(lambda: all(neighbour.knows() for neighbour in neighbours))

    announcements.REPEATS = (0.2,) * 10  # The switch's port takes a moment to forward again.
    await are_told_after("ip -n peer link set port down; ip -n peer link set port up")
    sh("ip link set eth0 address 02:00:00:00:00:02")
    await until(lambda: sh("ip -n peer neighbour").count("02:00:00:00:00:02") >= 2)


async def test_a_gateway_that_arrives_leaves_its_clients_their_default_route(wired):
    agent, sh = wired()
    gateway, client = resource(Ip("fe80::1/64", "eth0")), Neighbour(sh, "fe80::1")

    def has_route():
        return "via fe80::1" in sh("ip -n peer -6 route show default")

    sh("echo 1 > /proc/sys/net/ipv6/conf/all/forwarding; ip address add fe80::1/64 dev eth0 nodad")
    await until(lambda: "ff00::/8" in sh("ip -6 route show table local dev eth0"))
    await until(lambda: sh(f'{sys.executable} -c "{ADVERTISE_ROUTER}"') or has_route())  # in the last owner's name
    sh("ip address delete fe80::1/64 dev eth0")
    assert not client.knows()

    await agent.start(gateway, 1)
    await until(client.knows)
    assert has_route()

    sh("echo 0 > /proc/sys/net/ipv6/conf/all/forwarding")
    await agent.announce(gateway)
    await until(lambda: not has_route())
