"""The stops of OCF agents. They are never killed: half a stop may leave a state that no second one mends."""

import asyncio

from halrm.agents.jobs import Jobs
from halrm.agents.linux.command import Outcome


class Stops:
    """A stop goes on when its caller gives up, and whoever comes next waits for the same one."""

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._tasks: dict[str, asyncio.Task[Outcome]] = {}

    def under_way(self, name: str) -> bool:
        job = self._jobs.unfinished(name)
        return name in self._tasks or (job is not None and job.action == "stop" and not job.cut)

    async def run(self, name: str, command: list[str], env: dict[str, str]) -> Outcome:
        def forget(task: asyncio.Task[Outcome]) -> None:
            del self._tasks[name]
            if not task.cancelled():
                task.exception()  # its caller may have given up

        self._tasks[name] = asyncio.create_task(self._jobs.run(name, "stop", command, env, scope=False))
        self._tasks[name].add_done_callback(forget)
        return await asyncio.shield(self._tasks[name])

    async def join(self, name: str) -> Outcome | None:
        """Wait for the stop that is under way, if any. How one of an earlier daemon has ended is not known."""
        if name in self._tasks:
            return await asyncio.shield(self._tasks[name])
        if self.under_way(name):
            await self._jobs.wait(name)
        return None
