"""Keeps the container engines up at shutdown until the resources that may need them have stopped.

A container can be stopped only through its engine. If that went first, the stop would fail and the host be reset.
"""

import asyncio
from importlib import import_module

from hacore.config.model import Ocf, Resource, SystemdUnit
from hacore.host.threads import in_thread
from hacore.records.events import Level
from halrm.agents.base import reason_of
from halrm.agents.context import AgentContext

_ENGINES = ["docker.service", "containerd.service", "podman.service"]


class Engines:
    """Holds the engines that are installed while a resource that may need one is on this host.

    None is held if one is ordered after a resource's unit, such as a mount: it would keep that busy through the drain.
    The work is done in the background, so that a systemd that hangs delays neither an action nor a probe.
    """

    def __init__(self, context: AgentContext) -> None:
        self._context = context
        self._users: set[str] = set()
        self._due = False
        self._working: asyncio.Task[None] | None = None
        self._warned: set[str] = set()

    def hold_for(self, resource: Resource) -> None:
        if resource.name not in self._users and _may_need_one(resource):
            self._users.add(resource.name)
            self._due = True
        self._work()

    def release_for(self, resource: Resource) -> None:
        if resource.name in self._users:
            self._users.remove(resource.name)
            self._due |= not self._users
        self._work()

    def reconsider(self) -> None:
        """The resources have changed. The next probe does the work."""
        self._due |= bool(self._users)

    def _work(self) -> None:
        if self._due and self._context.unit and not (self._working and not self._working.done()):
            self._working = asyncio.create_task(self._catch_up())

    async def _catch_up(self) -> None:
        try:
            while self._due:
                self._due = False
                await self._hold_or_release()
            self._warned.discard("error")
        except Exception as error:
            self._due = True  # The next probe tries again.
            self._warn(f"cannot order the container engines' stop at shutdown: {reason_of(error)}", "error")

    async def _hold_or_release(self) -> None:
        module = await in_thread(lambda: import_module("halrm.agents.systemd.holds"))
        systemd = await self._context.systemd()
        # These have a name of their own, since an engine may also be a resource, whose stop ends its hold.
        holds = module.Holds(self._context.unit, "engine")
        installed = [unit for unit in await systemd.units(_ENGINES) if unit and unit.load == "loaded"]
        names = [unit.name for unit in installed]
        managed = {each.run.unit for each in self._context.known.values() if isinstance(each.run, SystemdUnit)}
        below = {unit.name: managed.intersection(await systemd.get(unit, "After", "Unit")) for unit in installed}
        if self._users and not any(below.values()):
            for warning in await holds.take(systemd, names):
                self._warn(warning)
            return
        for name in names:
            if self._users and below[name] and name not in managed:  # A resource has a hold of its own.
                self._warn(
                    f"{name} is ordered after {min(below[name])}, which is a resource, so no container engine is "
                    f"kept up at shutdown; make {name} a resource too"
                )
        await holds.release(systemd, names)

    def _warn(self, text: str, topic: str = "") -> None:
        """Logs each topic once. By default the text is the topic."""
        if (topic or text) not in self._warned:
            self._warned.add(topic or text)
            self._context.log("no-hold", min(self._users, default="halrm"), text, Level.WARNING)


def _may_need_one(resource: Resource) -> bool:
    return not resource.force or (isinstance(resource.run, Ocf) and "docker" in resource.run.agent)
