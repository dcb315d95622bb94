"""The stops of OCF agents. They are never killed: half a stop may leave a state that no second one mends."""

import asyncio

from halrm.agents.jobs import Jobs
from halrm.agents.linux.command import CommandResult


class Stops:
    """The stops that are under way. One goes on when its caller gives up, and the next caller gets its outcome."""

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._tasks: dict[str, asyncio.Task[CommandResult]] = {}  # Each stays until its outcome has been taken.

    def under_way(self, name: str) -> bool:
        if name in self._tasks and not self._tasks[name].done():
            return True
        job = self._jobs.unfinished(name)
        return job is not None and job.action == "stop" and not job.cut

    async def run(self, name: str, command: list[str], env: dict[str, str]) -> CommandResult:
        task = self._tasks[name] = asyncio.create_task(self._jobs.run(name, "stop", command, env, scope=False))
        task.add_done_callback(lambda _: task.cancelled() or task.exception())  # The stop's caller may have given up.
        return await self._outcome(name)

    async def join(self, name: str) -> CommandResult | None:
        """Waits for an earlier stop, if there is one.

        It returns None for an earlier daemon's, whose end is not known.
        """
        if name in self._tasks:
            return await self._outcome(name)
        if self.under_way(name):
            await self._jobs.wait(name)
        return None

    def forget_outcome(self, name: str) -> None:
        if name in self._tasks and self._tasks[name].done():
            del self._tasks[name]

    async def _outcome(self, name: str) -> CommandResult:
        task = self._tasks[name]
        await asyncio.wait([task])  # Unlike `await task`, this does not pass a cancellation on.
        self.forget_outcome(name)
        return task.result()
