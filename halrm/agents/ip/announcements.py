"""When an address that this node holds is announced."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from itertools import chain, repeat

from hacore.config.model import Resource
from halrm.agents.linux.netlink import LINK_NEWS, Link, NewsWatch
from halrm.seams import AgentError

# These are the first pauses between announcements. One may be lost, or a switch port may still be learning.
REPEATS = (0.2, 0.8, 2.0, 4.0)
REFRESH = 60.0  # A neighbour or a switch that has since learnt something wrong is put right within this time.


class Announcements:
    """Repeats each address's announcement, and begins anew whenever its link has changed, as when the carrier returns.

    `link_of` gives the link that the address is up on, if that has carrier. `send` announces the address once.
    """

    def __init__(
        self, link_of: Callable[[Resource], Awaitable[Link | None]], send: Callable[[Resource], Awaitable[object]]
    ) -> None:
        self._link_of, self._send = link_of, send
        self._news = NewsWatch(LINK_NEWS)
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._tasks

    def begin(self, resource: Resource, announced_on: Link | None) -> None:
        """Follows up on an announcement that has just been made, or that could not be made for want of carrier."""
        self.end(resource.name)
        self._tasks[resource.name] = asyncio.create_task(self._repeat(resource, announced_on))

    def end(self, name: str) -> None:
        if task := self._tasks.pop(name, None):
            task.cancel()

    async def _repeat(self, resource: Resource, link: Link | None) -> None:
        while True:
            for pause in chain(REPEATS, repeat(REFRESH)):
                before = link
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        link = await self._until_changed(resource, link)
                await self._send(resource)
                if link != before:
                    break

    async def _until_changed(self, resource: Resource, link: Link | None) -> Link | None:
        while True:
            news = self._news.next
            with contextlib.suppress(OSError, AgentError):
                if (now := await self._link_of(resource)) != link:
                    return now
            await news.wait()
