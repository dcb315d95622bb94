"""`ip` resources: a floating address."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TypeVar

from hacore.cluster.catalog import is_link_local
from hacore.config.model import Ip, Resource, Wanted
from hacore.records.events import Level
from halrm.agents.base import RUNNING, STOPPED, BaseAgent, Reading, run_of
from halrm.agents.context import AgentContext
from halrm.agents.ip.announcements import Announcements
from halrm.agents.ip.situation import Scene, Situation, metric_of, stamp_in
from halrm.agents.linux.announce import Announcer
from halrm.agents.linux.netlink import ADDRESS_NEWS, LINK_NEWS, Address, Link, Network, NewsWatch
from halrm.agents.linux.traffic import Meter, Place
from halrm.seams import AgentError, Presence, ProbeResult

T = TypeVar("T")

_LINK_GRACE = 2.0  # A reload of the host's network takes a link down, or deletes it, for less than this.
_CALM = 0.05


class IpAgent(BaseAgent):
    """Adds, announces and deletes floating addresses, and puts back one that was deleted while it should be up.

    All that touches the kernel runs on one thread, in order. So a cancelled start cannot land after a stop.
    """

    def __init__(self, context: AgentContext) -> None:
        super().__init__(context)
        self._thread = ThreadPoolExecutor(1, "netlink")
        self._announcer = Announcer()
        self._meter = Meter(f"{context.host.config.cluster} {context.host.config.name}")
        self._seen: tuple[list[Address], Scene] | None = None
        self._kept: set[str] = set()  # These resources' addresses are put back if they are deleted.
        self._announcements = Announcements(self._live_link, lambda each: self._do(lambda: self._announce(each)))
        self._news = NewsWatch(LINK_NEWS | ADDRESS_NEWS)
        self._since_link_faults = self._news.next

    async def probe(self, resource: Resource) -> ProbeResult:
        ignored = resource.state is Wanted.IGNORED
        if resource.name in self._kept and not ignored:
            result = await self._probe_and_mend(resource)
        else:
            result = (await self._do(lambda: self._situation(resource))).result
        if result == RUNNING and resource.name not in self._kept:
            await self._do(lambda: self._stamp(resource))
            self._kept.add(resource.name)
        if ignored:
            self._announcements.end(resource.name)
        elif result == RUNNING and resource.name not in self._announcements:
            await self._begin_announcing(resource)
        return result

    async def probe_many(self, resources: Sequence[Resource]) -> dict[str, ProbeResult]:
        def look() -> dict[str, ProbeResult]:
            scene = self._scene()
            return {
                each.name: scene.situation(each, self.context.cluster, self.context.known).result for each in resources
            }

        for each in resources:  # The node does not hold these. One that it watches may be elsewhere too.
            self._announcements.end(each.name)
        results = await self._do(look)
        # Once it has been reported gone it may be started elsewhere, so only a start may bring it back.
        self._kept -= {name for name, each in results.items() if each.presence in (Presence.STOPPED, Presence.UNFIT)}
        return results

    async def probe_successor(self, resource: Resource, held: Resource) -> ProbeResult:
        def look() -> ProbeResult:
            going = self._situation(held).ours if isinstance(held.run, Ip) else []
            links, addresses = self._network.look()
            scene = Scene(links, [each for each in addresses if each not in going])
            return scene.situation(resource, self.context.cluster, self.context.known).result

        return await self._do(look)

    async def changed(self, resource: Resource) -> None:
        await self._until(resource, lambda result: result != RUNNING)

    async def start(self, resource: Resource, token: int) -> None:
        await self._do(lambda: self._bring_up(resource))
        self._kept.add(resource.name)
        await self._begin_announcing(resource)

    async def announce(self, resource: Resource) -> None:
        if resource.name in self._announcements:
            link = await self._announce_or_warn(resource)
            if resource.name in self._announcements:  # A stop may have overtaken this call.
                self._announcements.begin(resource, link)

    async def stop(self, resource: Resource) -> None:
        self._kept.discard(resource.name)
        self._announcements.end(resource.name)
        await self._do(lambda: self._take_down(resource))
        self._meter.forget(_place(resource))

    async def abort(self, resource: Resource) -> None:
        await self._do(lambda: None)

    async def link_faults(self, resources: Sequence[Resource]) -> dict[str, str]:
        self._since_link_faults = self._news.next
        return await self._do(lambda: {each.name: why for each in resources if (why := self._situation(each).fault)})

    async def links_changed(self) -> None:
        await self._since_link_faults.wait()
        await asyncio.sleep(_CALM)

    async def measure(self, resources: Sequence[Resource]) -> dict[str, Reading]:
        counts = await self._meter.read([_place(resource) for resource in resources])
        return {each.name: Reading(0.0, 0, *counts[_place(each)]) for each in resources if _place(each) in counts}

    async def _probe_and_mend(self, resource: Resource) -> ProbeResult:
        """The kernel deletes an IPv6 address when its link goes down, and any address when its link is deleted."""
        result = (await self._do(lambda: self._situation(resource))).result
        if result.presence is Presence.UNFIT:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_grace_of(resource)):
                    result = await self._until(resource, lambda result: result.presence is not Presence.UNFIT)
        if result != STOPPED:
            return result
        try:
            await self.start(resource, 0)
        except AgentError:
            if (result := (await self._do(lambda: self._situation(resource))).result) == STOPPED:
                raise
            return result  # The link has gone again.
        self.context.log("mended", resource.name, "something deleted its address; it is back", Level.WARNING)
        return RUNNING

    async def _until(self, resource: Resource, wanted: Callable[[ProbeResult], bool]) -> ProbeResult:
        while True:
            news = self._news.next
            if wanted(result := (await self._do(lambda: self._situation(resource))).result):
                return result
            await news.wait()
            await asyncio.sleep(_CALM)

    async def _begin_announcing(self, resource: Resource) -> None:
        self._announcements.begin(resource, await self._announce_or_warn(resource))

    async def _announce_or_warn(self, resource: Resource) -> Link | None:
        link, problem = await self._do(lambda: self._announce(resource))
        if problem:
            self.context.log("not-announced", resource.name, f"cannot tell the neighbours: {problem}", Level.WARNING)
        return link

    async def _live_link(self, resource: Resource) -> Link | None:
        return await self._do(lambda: self._situation(resource).live_link)

    async def _do(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    # The methods below run on the netlink thread.

    @cached_property
    def _network(self) -> Network:
        return Network()

    def _scene(self) -> Scene:
        links, addresses = self._network.look()
        if self._seen is None or self._seen[0] is not addresses:
            self._seen = addresses, Scene(links, addresses)
        return self._seen[1]

    def _situation(self, resource: Resource) -> Situation:
        return self._scene().situation(resource, self.context.cluster, self.context.known)

    def _bring_up(self, resource: Resource) -> None:
        found = self._situation(resource)
        if found.refusal or found.unfit or found.link is None:
            raise AgentError(found.refusal or found.unfit)
        for address in found.leftovers:
            self._network.delete(address)
        if not any(stamp_in(address.metric) for address in found.ours):
            self._network.add(found.cidr, found.link, metric_of(self.context.stamp(resource)))

    def _stamp(self, resource: Resource) -> None:
        for address in self._situation(resource).ours:
            if not stamp_in(address.metric):
                self._network.add(address.cidr, address.link, metric_of(self.context.stamp(resource)))

    def _take_down(self, resource: Resource) -> None:
        found = self._situation(resource)
        for address in found.ours + found.leftovers:
            self._network.delete(address)

    def _announce(self, resource: Resource) -> tuple[Link | None, str]:
        """Announces the address. Returns the link that it is live on, and why it could not, or an empty string."""
        link = None
        try:
            found = self._situation(resource)
            if link := found.live_link:
                self._announcer.announce(found.cidr, link)
        except (OSError, AgentError) as error:
            return link, str(error)
        return link, ""


def _grace_of(resource: Resource) -> float:
    """The wait must end within the time limit of the probe, which `check` sets unless it has a test."""
    return _LINK_GRACE if resource.check.tests_health else min(_LINK_GRACE, resource.check.timeout / 2)


def _place(resource: Resource) -> Place:
    how = run_of(resource, Ip)
    return Place(how.address.partition("/")[0], (how.interface or "") if is_link_local(how.address) else "")
