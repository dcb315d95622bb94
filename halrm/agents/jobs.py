"""Actions that run as programs. Each is on record before it starts, so that the next daemon can end it."""

import asyncio
import contextlib
import dataclasses
import os
import signal
from collections.abc import Callable

from msgspec.structs import replace

from hacore.frozen import Frozen
from hacore.host.processes import ProcessEntry, mark_of
from halrm.agents.context import AgentContext
from halrm.agents.linux.command import CommandResult
from halrm.agents.linux.pidfd import Watched, send, until_gone
from halrm.agents.linux.program import Program
from halrm.agents.linux.spawn import spawn
from halrm.agents.linux.unit import cgroup_of, pids_in

_RECORDS = "job"


class Job(Frozen, frozen=True):
    """The record of an action that runs as a program, by which any daemon of this boot can find its processes."""

    action: str
    boot: str
    pid: int
    born: int
    mark: int
    cut: bool = False  # The job did not finish, so what it spawned must go too.
    cgroup: str | None = None


class Jobs:
    """Runs and ends jobs, of which each resource has at most one.

    A job is on record before its program runs. Only a stop or a demotion may run if its record cannot be written.
    """

    def __init__(self, context: AgentContext) -> None:
        self._context = context
        self._boot = context.host.machine.boot_id()
        self._jobs: dict[str, tuple[Job, Watched | None]] = {}

    async def run(
        self,
        name: str,
        action: str,
        command: list[str],
        env: dict[str, str],
        *,
        scope: bool,
        before: Callable[[Job], None] = lambda _: None,
    ) -> CommandResult:
        return await self.run_program(name, action, Program(command, env), scope=scope, before=before)

    async def run_program(
        self,
        name: str,
        action: str,
        program: Program,
        *,
        scope: bool = False,
        before: Callable[[Job], None] = lambda _: None,
    ) -> CommandResult:
        """Runs a job to its end. If this is cancelled, the job goes on. `scope` is for one that may leave daemons."""
        mark = mark_of(os.urandom(16).hex())

        async def record(child: Watched) -> None:
            cgroup = await own_cgroup(self._context, name, child.pid) if scope else None
            job = Job(action, self._boot, child.pid, child.born, mark, cgroup=cgroup)
            before(job)
            self._jobs[name] = job, child
            try:
                self._context.write(_RECORDS, name, job)
            except OSError:
                if action not in ("stop", "demote"):  # A full disk must not keep anything running.
                    raise

        output = self._context.output(name)
        with output.inlet(program.account.uid if program.account else None) as out:
            child = await spawn(dataclasses.replace(program, mark=mark), out, out, record)
        await child.wait()
        output.drain()
        outcome = CommandResult(child.status, "", output.tail.decode(errors="replace"))
        if child.status is not None and child.status < 0:
            self._note_cut(name)
        await self.end(name)
        return outcome

    def last(self, name: str) -> Job | None:
        """Returns the resource's job, if no daemon has seen its end yet."""
        return self._recall(name)[0]

    def unfinished(self, name: str) -> Job | None:
        job, leader = self._recall(name)
        return job if job and (job.cut or (leader and leader.alive)) else None

    async def wait(self, name: str, limit: float | None = None) -> bool:
        """Waits for the job's own process, and tells whether that has ended within the limit."""
        leader = self._recall(name)[1]
        if leader:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(limit):
                    await leader.wait()
        return not (leader and leader.alive)

    def cut(self, name: str) -> None:
        """Kills the job's process group now. `end` sees to whatever else it has spawned."""
        leader = self._recall(name)[1]
        if leader and leader.alive:
            self._note_cut(name)
            leader.signal_group(signal.SIGKILL)

    async def end(self, name: str) -> None:
        """Ends the job. Nothing is left of one that had not finished, but what a finished one left running stays."""
        self.cut(name)
        job, _ = self._recall(name)
        if job and job.cut:
            await self.kill_remains(job)
        await self.wait(name)
        self._context.remove(_RECORDS, name)
        self._jobs.pop(name, None)

    async def remains(self, job: Job) -> list[ProcessEntry]:
        """Returns the processes that a job has spawned, and that still run."""
        while job.boot == self._boot:
            table = await self._context.table.fresh()
            family = table.family([*table.marked(job.mark), *(pids_in(job.cgroup) if job.cgroup else ())])
            if family or table.complete:
                return family
        return []

    async def kill_remains(self, job: Job) -> None:
        while family := await self.remains(job):
            send(family, signal.SIGKILL)
            await until_gone(family)

    def _note_cut(self, name: str) -> None:
        job, leader = self._jobs[name]
        self._jobs[name] = replace(job, cut=True), leader
        with contextlib.suppress(OSError):
            self._context.write(_RECORDS, name, self._jobs[name][0])

    def _recall(self, name: str) -> tuple[Job | None, Watched | None]:
        if name not in self._jobs:
            job = self._context.read(_RECORDS, name, Job)
            if job is None or job.boot != self._boot:
                return None, None
            self._jobs[name] = job, Watched.adopt(job.pid, job.born)
            self._context.output(name).follow()
        return self._jobs[name]


async def own_cgroup(context: AgentContext, name: str, pid: int) -> str | None:
    """Gives a process a scope. Returns its cgroup, if that holds nothing else."""
    scope = await context.enclose(name, pid)
    cgroup = cgroup_of(pid) if scope else ""
    return cgroup if scope and cgroup.endswith(scope) else None
