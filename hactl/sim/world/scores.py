"""How a simulated promotable OCF agent sets its score: through the real stand-in for `crm_master`."""

import asyncio
from collections.abc import Callable

from hacore.config.model import Ocf, Resource, Role
from hacore.host.seams import Host
from hactl.sim.scenario.names import stem_of
from hactl.sim.world.data import ReplicaData, SimData
from hactl.sim.world.postgres.databases import is_postgres
from halrm.tools.service import ToolService


class SimScores:
    """One halrm process's stand-ins. They begin to work when an agent first calls one."""

    def __init__(self, data: SimData, name: str, host: Host) -> None:
        self._data = data
        self._name = name
        self._work: asyncio.Task[None] | None = None
        self.heartbeats_fail: Callable[[], bool] = bool
        self.tools = ToolService(host, lambda: self.heartbeats_fail())

    async def update(self, resource: Resource) -> None:
        if resource.primary is None or resource.primary.promote or is_postgres(resource):
            return
        self._work = self._work or asyncio.create_task(self.tools.keep_up())
        data = self._data.of(resource.name, self._name)
        score = data.score = _score_of(data)
        variables = {"OCF_RESOURCE_INSTANCE": stem_of(resource.name), "HA_RESOURCE": resource.name}
        run = resource.run.service if isinstance(resource.run, Role) else resource.run
        lifetime = run.params.get("lifetime", "reboot") if isinstance(run, Ocf) else "reboot"
        edit = ["-D"] if score is None else ["-v", str(score)]
        await self.tools.answer("crm_master", ["-l", lifetime, *edit], variables)


def _score_of(data: ReplicaData) -> int | None:
    if data.replica is None:
        return None
    return 10 if data.role else -1 if data.garbled else 1 if data.lagging else 5
