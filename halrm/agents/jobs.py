"""Actions that run as programs. Each is on record before it starts, so that the next daemon can end it."""

import asyncio
import contextlib
import os
import signal

from msgspec.structs import replace

from hacore.frozen import Frozen
from hacore.host.processes import mark_of
from halrm.agents.linux.command import Outcome
from halrm.agents.linux.pidfd import Watched, send, until_gone
from halrm.agents.linux.program import Program
from halrm.agents.linux.spawn import spawn
from halrm.agents.site import Site

_RECORDS = "job"


class Job(Frozen, frozen=True):
    action: str
    boot: str
    pid: int
    born: int
    mark: int
    cut: bool = False  # it did not finish, so what it spawned must go too


class Jobs:
    """At most one for each resource."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._boot = site.host.machine.boot_id()
        self._jobs: dict[str, tuple[Job, Watched | None]] = {}

    async def run(self, name: str, action: str, command: list[str], env: dict[str, str], *, scope: bool) -> Outcome:
        """If this is cancelled the job goes on. `scope` is for one that may leave daemons behind."""
        mark = mark_of(os.urandom(16).hex())

        async def record(child: Watched) -> None:
            if scope:
                await self._site.enclose(name, child.pid)
            job = Job(action, self._boot, child.pid, child.born, mark)
            self._jobs[name] = job, child
            try:
                self._site.write(_RECORDS, name, job)
            except OSError:
                if action != "stop":  # a full disk must not keep anything running
                    raise

        output = self._site.output(name)
        with output.inlet() as out:
            child = await spawn(Program(command, env, mark=mark), out, out, record)
        await child.wait()
        output.drain()
        outcome = Outcome(child.status, "", output.tail.decode(errors="replace"))
        if child.status is not None and child.status < 0:
            self._note_cut(name)
        await self.end(name)
        return outcome

    def last(self, name: str) -> Job | None:
        """The one whose end no daemon has seen yet."""
        return self._recall(name)[0]

    def unfinished(self, name: str) -> Job | None:
        job, leader = self._recall(name)
        return job if job and (job.cut or (leader and leader.alive)) else None

    async def wait(self, name: str, limit: float | None = None) -> bool:
        """Whether its own process has ended within the limit."""
        leader = self._recall(name)[1]
        if leader:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(limit):
                    await leader.wait()
        return not (leader and leader.alive)

    def cut(self, name: str) -> None:
        """Kill it now. `end` sees to the rest."""
        leader = self._recall(name)[1]
        if leader and leader.alive:
            self._note_cut(name)
            leader.signal_group(signal.SIGKILL)

    async def end(self, name: str) -> None:
        """Nothing is left of a job that had not finished. What a finished one left running stays."""
        self.cut(name)
        job, _ = self._recall(name)
        while job and job.cut:
            table = await self._site.table.fresh()
            family = table.family(table.marked(job.mark))
            if not family and table.complete:
                break
            send(family, signal.SIGKILL)
            await until_gone(family)
        await self.wait(name)
        self._site.remove(_RECORDS, name)
        self._jobs.pop(name, None)

    def _note_cut(self, name: str) -> None:
        job, leader = self._jobs[name]
        self._jobs[name] = replace(job, cut=True), leader
        with contextlib.suppress(OSError):
            self._site.write(_RECORDS, name, self._jobs[name][0])

    def _recall(self, name: str) -> tuple[Job | None, Watched | None]:
        if name not in self._jobs:
            job = self._site.read(_RECORDS, name, Job)
            if job is None or job.boot != self._boot:
                return None, None
            self._jobs[name] = job, Watched.adopt(job.pid, job.born)
            self._site.output(name).follow()
        return self._jobs[name]
