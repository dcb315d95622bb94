"""An address while its link loses carrier, goes down, or is deleted and made again."""

import asyncio

from hacore.config.model import Check, Ip
from halrm.agents.linux.netlink import Network
from halrm.seams import AgentError, Presence, ProbeResult
from tests.lab.agent import PATIENCE, resource

RUNNING = ProbeResult(Presence.RUNNING)
VIPS = {
    name: resource(how, name, uid=name * 6, check=Check(timeout=0.2))
    for name, how in {
        "a4": Ip("192.0.2.10/24"),
        "b4": Ip("192.0.2.11/24", "eth0"),
        "a6": Ip("2001:db8::10/64"),
        "b6": Ip("2001:db8::11/64", "eth0"),
    }.items()
}
REMAKE = """
    ip link add eth0 type veth peer name eth0 netns peer
    ip address add 192.0.2.1/24 dev eth0
    ip address add 2001:db8::1/64 dev eth0 nodad
    ip link set eth0 up
    ip -n peer link set eth0 up
"""


async def faults_become(agent, expected):
    """Looks again only when the agent says that it should."""
    async with asyncio.timeout(PATIENCE):
        while await agent.link_faults(VIPS) != expected:
            await agent.links_changed()


async def presences(agent):
    return {name: (await agent.probe(vip)).presence for name, vip in VIPS.items()}


async def start_all(agent):
    for vip in VIPS.values():
        await agent.start(vip, 1)


def all_there(sh):
    shown = sh("ip address show -tentative")
    return all(vip.run.address in shown for vip in VIPS.values())


async def test_only_link_faults_tells_of_carrier(wired):
    agent, sh = wired()
    await faults_become(agent, {})
    sh("ip -n peer link set eth0 down")
    await faults_become(agent, no_carrier := dict.fromkeys(VIPS, "eth0 has no carrier"))
    assert await agent.probe_many(VIPS) == {}
    await start_all(agent)
    assert await presences(agent) == dict.fromkeys(VIPS, Presence.RUNNING)
    assert await agent.link_faults(VIPS) == no_carrier

    changes = [asyncio.create_task(agent.changed(vip)) for vip in VIPS.values()]
    for state, faults in [("up", {}), ("down", no_carrier), ("up", {})]:
        sh(f"ip -n peer link set eth0 {state}")
        await faults_become(agent, faults)
    assert not any(change.done() for change in changes)
    assert all_there(sh)
    assert agent.events == []


async def test_a_link_that_is_down_or_gone_makes_nothing_fail(wired):
    agent, sh = wired()
    await start_all(agent)
    sh("ip link set eth0 down")
    # An IPv4 address stays, and so must not be called stopped: it would answer again beside a copy elsewhere.
    assert await presences(agent) == {name: Presence.RUNNING if "4" in name else Presence.UNFIT for name in VIPS}
    assert (await agent.link_faults(VIPS)).keys() == VIPS.keys()
    sh("ip link set eth0 up; ip address add 2001:db8::1/64 dev eth0 nodad")
    await faults_become(agent, {})
    assert await presences(agent) == dict.fromkeys(VIPS, Presence.RUNNING)
    assert all_there(sh)

    sh("ip link delete eth0")
    assert await presences(agent) == dict.fromkeys(VIPS, Presence.UNFIT)
    await agent.stop(VIPS["a4"])
    assert (await agent.probe_many({"b6": VIPS["b6"]}))["b6"].presence is Presence.UNFIT
    sh(REMAKE)
    freed = {"a4": Presence.STOPPED, "b6": Presence.STOPPED}
    assert await presences(agent) == dict.fromkeys(VIPS, Presence.RUNNING) | freed


async def test_a_link_that_is_made_again_at_once_is_waited_for(wired):
    agent, sh = wired()
    vip = resource(Ip("2001:db8::10/64"))
    await agent.start(vip, 1)
    sh("ip link delete eth0")
    await agent.changed(vip)
    probe = asyncio.create_task(agent.probe(vip))
    await asyncio.sleep(0.1)
    assert not probe.done()
    sh(REMAKE)
    assert await probe == RUNNING
    assert vip.run.address in sh("ip address")


async def test_links_changed_misses_nothing_and_does_not_spin(wired, monkeypatch):
    agent, sh = wired()
    assert await agent.link_faults({}) == {}
    waiting = asyncio.create_task(agent.links_changed())
    await asyncio.sleep(0)
    await agent.link_faults(VIPS)
    sh("ip address delete 192.0.2.1/24 dev eth0")
    async with asyncio.timeout(PATIENCE):
        await waiting
        await agent.links_changed()  # The change came before this call.
    assert await agent.link_faults(VIPS) == {"a4": "no link is on the subnet of 192.0.2.10/24"}

    sh("ip link delete eth0")
    async with asyncio.timeout(PATIENCE):
        while True:
            await agent.link_faults({})
            if not (await asyncio.wait([asyncio.create_task(agent.links_changed())], timeout=0.2))[0]:
                break

    def refuse(_):
        raise AgentError("the host's addresses keep changing")

    monkeypatch.setattr(Network, "look", refuse)
    assert await agent.link_faults(VIPS) == {}
    monkeypatch.undo()
    async with asyncio.timeout(PATIENCE):
        await agent.links_changed()
