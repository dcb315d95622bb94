"""Keeps the container engines up at shutdown until the node has drained.

A container can be stopped only through its engine. If that went first, the stop would fail and the host be reset.
"""

import asyncio
from importlib import import_module

from hacore.config.model import Ocf, Resource
from hacore.host.threads import in_thread
from hacore.records.events import Level
from halrm.agents.base import reason_of
from halrm.agents.context import AgentContext

_ENGINES = ["docker.service", "containerd.service", "podman.service"]


class Engines:
    """Holds the engines that are installed, once a resource runs that may need one, and until the host goes down.

    It works in the background, so that a systemd that hangs delays neither a start nor a probe.
    """

    def __init__(self, context: AgentContext) -> None:
        self._context = context
        self._holding: asyncio.Task[None] | None = None
        self._warned = False

    def hold_for_start(self, resource: Resource) -> None:
        """Looks again, since an engine may have been installed meanwhile."""
        if self._holding and self._holding.done() and _may_need_one(resource):
            self._holding = None
        self.hold_for(resource)

    def hold_for(self, resource: Resource) -> None:
        if self._holding is None and self._context.unit and _may_need_one(resource):
            self._holding = asyncio.create_task(self._hold(resource.name))

    async def _hold(self, name: str) -> None:
        try:
            module = await in_thread(lambda: import_module("halrm.agents.systemd.holds"))
            systemd = await self._context.systemd()
            installed = [unit.name for unit in await systemd.units(_ENGINES) if unit and unit.load == "loaded"]
            # These have a name of their own, since an engine may also be a resource, whose stop ends its hold.
            await module.Holds(self._context.unit, "engine").take(systemd, installed)
        except Exception as error:
            self._holding = None  # The next probe tries again.
            if not self._warned:
                text = f"a container engine may stop before it at shutdown: {reason_of(error)}"
                self._context.log("no-hold", name, text, Level.WARNING)
            self._warned = True


def _may_need_one(resource: Resource) -> bool:
    return not resource.force or (isinstance(resource.run, Ocf) and "docker" in resource.run.agent)
