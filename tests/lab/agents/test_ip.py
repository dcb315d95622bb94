import asyncio
import sys

import pytest

from hacore.config.model import Ip
from halrm.agents.validate import validate_all
from halrm.seams import AgentError, Presence, ProbeResult
from tests.lab.agent import make_agent, resource, until

FAMILIES = ["192.0.2.10/24", "2001:db8::10/64"]


async def presence(agent, vip):
    return (await agent.probe(vip)).presence


async def test_an_address_is_announced_mended_and_removed(wired):
    agent, sh = wired()
    for address in FAMILIES:
        vip, bare = resource(Ip(address)), address.partition("/")[0]
        sh(f"ip -n peer neighbour replace {bare} lladdr 02:00:00:00:00:99 dev eth0 nud stale")
        assert await agent.probe_many({"web": vip}) == {}
        await agent.start(vip, 1)
        await agent.start(vip, 2)
        assert address in sh("ip address show dev eth0 -tentative")
        await until(lambda bare=bare: "02:00:00:00:00:01" in sh(f"ip -n peer neighbour show {bare}"))
        assert bare not in sh("ip route get 192.0.2.2; ip route get 2001:db8::2")  # as the host's source

        change = asyncio.create_task(agent.changed(vip))
        await asyncio.sleep(0.1)
        assert not change.done()
        sh(f"ip address delete {address} dev eth0")
        await change
        assert await agent.probe(vip) == ProbeResult(Presence.RUNNING)
        assert address in sh("ip address")

        await agent.stop(vip)
        await agent.stop(vip)
        assert await presence(agent, vip) is Presence.STOPPED
        assert address not in sh("ip address")
    assert [event.kind for event in agent.events] == ["mended", "mended"]

    await agent.start(vip, 3)
    sh(f"ip address delete {address} dev eth0")
    assert await agent.probe_many({"web": vip}) == {}
    assert await presence(agent, vip) is Presence.STOPPED, "once reported gone, it may be elsewhere"


async def test_links_that_are_missing_or_down(wired):
    agent, sh = wired()
    vip = resource(Ip(FAMILIES[0]))
    sh("ip link set eth0 down")
    for how, reason in [
        (vip.run, "eth0 is down"),
        (Ip("192.0.2.10/24", "eht0"), "there is no link eht0"),
        (Ip("198.51.100.1/24"), "no link is on the subnet of 198.51.100.1/24"),
    ]:
        assert await agent.probe(resource(how)) == ProbeResult(Presence.UNFIT, reason)
        assert await agent.link_faults({"web": resource(how)}) == {"web": reason}
        with pytest.raises(AgentError, match=reason):
            await agent.start(resource(how), 2)
        await agent.stop(resource(how))
    remarks = await validate_all(
        [resource(Ip("192.0.2.10/24", "eht0")), resource(Ip("198.51.100.1/24")), resource(Ip("192.0.2.1/24")), vip]
    )
    assert [(remark.key, remark.fix, remark.error) for remark in remarks] == [
        ("interface", "did you mean 'eth0'?", False),
        ("address", "correct it, or set interface", False),
        ("address", "", True),
    ]


async def test_deleting_the_first_of_a_subnet_spares_the_rest(wired):
    agent, sh = wired()
    switch = "/proc/sys/net/ipv4/conf/%s/promote_secondaries"
    sh(f"echo 0 > {switch % 'all'}; echo 0 > {switch % 'eth0'}")
    vip = resource(Ip("198.51.100.1/24", "eth0"))
    await agent.start(vip, 1)
    sh("ip address add 198.51.100.2/24 dev eth0")
    await agent.stop(vip)
    assert "198.51.100.2/24" in sh("ip address")
    assert "198.51.100.1/24" not in sh("ip address")
    assert sh(f"cat {switch % 'eth0'}") == "0\n"


async def test_whatever_is_in_the_way(wired, tmp_path):
    agent, sh = wired()
    stranger = make_agent(tmp_path / "other", cluster="0123456789ab")

    async def refused(vip, reason):
        before = sh("ip -brief address show scope global")
        assert await presence(agent, vip) is Presence.UNKNOWN
        with pytest.raises(AgentError, match=reason):
            await agent.start(vip, 1)
        await agent.kill(vip)
        assert sh("ip -brief address show scope global") == before

    for address, own in zip(FAMILIES, ["192.0.2.1/24", "2001:db8::1/64"], strict=True):
        vip, old = resource(Ip(address)), resource(Ip(address), name="old", uid="bbbbbbbbbbbb")
        nodad = "nodad" * (":" in address)
        other_prefix = address.partition("/")[0] + "/28"
        sh(f"ip address add {other_prefix} dev eth0 {nodad}")
        await refused(vip, "not what the config names")
        sh(f"ip address delete {other_prefix} dev eth0")

        await stranger.start(vip, 1)
        await refused(vip, "another cluster, whose uid begins with 0123")
        await stranger.stop(vip)

        await agent.start(old, 1)
        agent.know({"old": old, "web": vip})
        await refused(vip, "belongs to the resource old")
        agent.know({"web": vip})
        assert await presence(agent, vip) is Presence.BROKEN
        await agent.start(vip, 2)
        assert await presence(agent, vip) is Presence.RUNNING
        await agent.stop(vip)

        sh(f"ip address add {address} dev eth0 {nodad}")
        await refused(resource(Ip(own)), "this host's own address")
        assert await presence(agent, vip) is Presence.RUNNING
        assert await presence(stranger, vip) is Presence.UNKNOWN, "adopting it stamps it"
        await agent.stop(vip)
        assert address not in sh("ip address")


async def test_traffic_is_counted_for_each_address(wired):
    agent, sh = wired()
    vips = {address: resource(Ip(address), name=address) for address in [*FAMILIES, "192.0.2.11/24"]}
    for vip in vips.values():
        await agent.start(vip, 1)
    await agent.use(vips)
    for address in FAMILIES:
        bare = address.partition("/")[0]
        family = "AF_INET6" if ":" in bare else "AF_INET"
        send = f"from socket import *; socket({family}, SOCK_DGRAM).sendto(bytes(1000), ('{bare}', 9))"
        async with asyncio.timeout(60):
            while not ((use := await agent.use(vips))[address].net_rx and use[address].net_tx):  # tx: "unreachable"
                sh(f'ip netns exec peer {sys.executable} -c "{send}"')
        assert use["192.0.2.11/24"].net_rx == 0
    for vip in vips.values():
        await agent.stop(vip)
    await until(lambda: sh("nft list ruleset") == "")


async def test_a_probe_of_a_new_definition_tells_whether_it_fits_and_the_old_one_is_still_kept(wired):
    agent, sh = wired()
    for old, new, unfit in [
        (Ip(FAMILIES[0]), Ip("192.0.2.11/24"), ""),
        (Ip(FAMILIES[0]), Ip("192.0.2.10/25"), ""),
        (Ip(FAMILIES[0]), Ip("198.51.100.1/24"), "no link is on the subnet of 198.51.100.1/24"),
        (Ip(FAMILIES[0]), Ip(FAMILIES[0], "eht0"), "there is no link eht0"),
        (Ip("fe80::1/64", "eth0"), Ip("fe80::1/64", "eht0"), "there is no link eht0"),
        (Ip("198.51.100.1/24", "eth0"), Ip("198.51.100.1/24"), "no link is on the subnet of 198.51.100.1/24"),
    ]:
        await agent.start(resource(old), 1)
        found = await agent.probe_many({"web": resource(new)})
        assert found == ({"web": ProbeResult(Presence.UNFIT, unfit)} if unfit else {})
        sh(f"ip address delete {old.address} dev eth0")
        assert await presence(agent, resource(old)) is Presence.RUNNING
        await agent.stop(resource(old))


GUEST = """
    ip link add guest type veth peer name guest netns peer
    ip -n peer address add fe80::2/64 dev guest nodad
    ip -n peer address add 169.254.0.2/16 dev guest
    ip link set guest up
    ip -n peer link set guest up
"""


async def test_one_link_local_address_on_two_links(wired):
    agent, sh = wired()
    sh(GUEST)

    def links(address):
        return [line.split()[1] for line in sh("ip -oneline address").splitlines() if address in line]

    # The second pair's uids are the same as far as they fit in a stamp.
    for address, uid in [("fe80::1/64", "bbbbbbbbbbbb"), ("fe80::1/64", "aaabbbbbbbbb"), ("169.254.0.1/16", "bbbb")]:
        lan, guest = resource(Ip(address, "eth0"), "lan"), resource(Ip(address, "guest"), "guest", uid)
        agent.know(both := {"lan": lan, "guest": guest})
        await agent.start(lan, 1)
        assert await agent.probe_many({"guest": guest}) == {}
        await agent.start(guest, 1)
        assert links(address) == ["eth0", "guest"]
        assert [await presence(agent, each) for each in (lan, guest)] == [Presence.RUNNING] * 2

        bare = address.partition("/")[0]
        family, to = ("AF_INET6", f"{bare}%guest") if ":" in bare else ("AF_INET", bare)
        send = f"from socket import *; socket({family}, SOCK_DGRAM).sendto(bytes(1000), getaddrinfo('{to}', 9)[0][4])"
        async with asyncio.timeout(60):
            while not ("guest" in (use := await agent.use(both)) and use["guest"].net_rx):
                sh(f'ip netns exec peer {sys.executable} -c "{send}"')
        assert use["lan"].net_rx == 0

        await agent.stop(lan)
        assert links(address) == ["guest"]
        await agent.stop(guest)
        await until(lambda: sh("nft list ruleset") == "")


async def test_only_its_own_link_local_address_on_another_link_is_a_leftover(wired):
    agent, sh = wired()
    sh(GUEST)
    lan = resource(Ip("fe80::1/64", "eth0"))
    removed = resource(Ip("fe80::1/64", "guest"), "removed", "bbbbbbbbbbbb")
    sh("ip address add fe80::1/64 dev guest nodad")
    for _ in ("the host's", "adopted by a resource that has left the config"):
        assert await presence(agent, lan) is Presence.STOPPED
        await agent.start(lan, 1)
        await agent.stop(lan)
        assert await presence(agent, removed) is Presence.RUNNING
    await agent.stop(removed)

    await agent.start(resource(removed.run), 1)  # This is how it was defined before its interface was edited.
    assert await agent.probe(lan) == ProbeResult(Presence.BROKEN, "fe80::1/64 was left on guest by an earlier resource")
    await agent.stop(lan)
    assert "fe80::1/64" not in sh("ip address")
