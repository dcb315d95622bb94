"""`ip` resources: a floating address."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TypeVar

from hacore.config.model import Ip, Resource, Wanted
from hacore.records.events import Level
from halrm.agents.base import RUNNING, STOPPED, BaseAgent, Reading, run_of
from halrm.agents.context import AgentContext
from halrm.agents.ip.situation import Scene, Situation, metric_of, stamp_in
from halrm.agents.linux.announce import Announcer
from halrm.agents.linux.netlink import ADDRESS_NEWS, LINK_NEWS, Address, Network, News
from halrm.agents.linux.traffic import Meter
from halrm.seams import AgentError, Presence, ProbeResult

T = TypeVar("T")

# These are the pauses between announcements. One may be lost, or a switch port may still be learning.
_REPEATS = (0.2, 0.8, 2.0, 4.0)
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
        self._repeats: dict[str, asyncio.Task[None]] = {}
        self._news = News(LINK_NEWS | ADDRESS_NEWS)
        self._stirred = asyncio.Event()
        asyncio.get_running_loop().add_reader(self._news.socket, self._stir)

    async def probe(self, resource: Resource) -> ProbeResult:
        result = (await self._do(lambda: self._situation(resource))).result
        if result == STOPPED and resource.name in self._kept and resource.state is not Wanted.IGNORED:
            await self.start(resource, 0)
            self.context.log("mended", resource.name, "something deleted its address; it is back", Level.WARNING)
            return RUNNING
        if result == RUNNING and resource.name not in self._kept:
            await self._do(lambda: self._stamp(resource))
            self._kept.add(resource.name)
        return result

    async def probe_many(self, resources: Sequence[Resource]) -> dict[str, ProbeResult]:
        def look() -> dict[str, ProbeResult]:
            scene = self._scene()
            return {
                each.name: scene.situation(each, self.context.cluster, self.context.known).result for each in resources
            }

        results = await self._do(look)
        # Once it has been reported gone it may be started elsewhere, so only a start may bring it back.
        self._kept -= {name for name, each in results.items() if each.presence in (Presence.STOPPED, Presence.UNFIT)}
        return results

    async def changed(self, resource: Resource) -> None:
        while True:
            stirred = self._stirred
            if (await self._do(lambda: self._situation(resource))).result != RUNNING:
                return
            await stirred.wait()
            await asyncio.sleep(_CALM)

    async def start(self, resource: Resource, token: int) -> None:
        await self._do(lambda: self._bring_up(resource))
        self._kept.add(resource.name)
        if problem := await self._do(lambda: self._announce(resource)):
            self.context.log("not-announced", resource.name, f"cannot tell the neighbours: {problem}", Level.WARNING)
        self._hush(resource)
        self._repeats[resource.name] = asyncio.create_task(self._repeat(resource))

    async def stop(self, resource: Resource) -> None:
        self._kept.discard(resource.name)
        self._hush(resource)
        await self._do(lambda: self._take_down(resource))
        self._meter.forget(_bare(resource))

    async def abort(self, resource: Resource) -> None:
        await self._do(lambda: None)

    async def measure(self, resources: Sequence[Resource]) -> dict[str, Reading]:
        counts = await self._meter.read([_bare(resource) for resource in resources])
        return {each.name: Reading(0.0, 0, *counts[_bare(each)]) for each in resources if _bare(each) in counts}

    def _stir(self) -> None:
        self._news.any()
        self._stirred.set()
        self._stirred = asyncio.Event()

    async def _repeat(self, resource: Resource) -> None:
        for pause in _REPEATS:
            await asyncio.sleep(pause)
            await self._do(lambda: self._announce(resource))

    def _hush(self, resource: Resource) -> None:
        if task := self._repeats.pop(resource.name, None):
            task.cancel()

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

    def _announce(self, resource: Resource) -> str:
        """Announces the address. Returns why it could not, or an empty string."""
        try:
            for address in self._situation(resource).ours:
                self._announcer.announce(address.cidr, address.link)
        except (OSError, AgentError) as error:
            return str(error)
        return ""


def _bare(resource: Resource) -> str:
    return run_of(resource, Ip).address.partition("/")[0]
