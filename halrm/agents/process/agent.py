"""`process` resources: a command, and everything that it spawns."""

import asyncio
import signal
from collections.abc import Sequence
from contextlib import nullcontext, suppress

from msgspec.structs import replace

from hacore.cluster.catalog import digest_of
from hacore.config.model import Process, Resource
from hacore.frozen import Frozen
from hacore.host.processes import PAGE, TICKS, ProcessEntry, ProcessTable, mark_of
from hacore.local.stamps import Ownership, Stamp, judge
from hacore.records.codec import Damaged
from halrm.agents.base import RUNNING, STOPPED, BaseAgent, Reading, run_of, unknown
from halrm.agents.context import AgentContext, file_name
from halrm.agents.jobs import own_cgroup
from halrm.agents.linux.pidfd import Watched, send, until_gone
from halrm.agents.linux.program import Program, account_of
from halrm.agents.linux.spawn import spawn
from halrm.agents.linux.unit import pids_in
from halrm.agents.process.wrappers import WrapperExit, Wrappers, under_parent
from halrm.seams import AgentError, Presence, ProbeResult

_RECORDS = "process"
_ORPHAN_GRACE = 1.0  # What a crashed process left behind must not hold up its restart for long.


class Started(Frozen, frozen=True):
    """The record of a started command. It is written before the command runs, and removed when nothing is left."""

    stamp: Stamp
    digest: str
    boot: str
    pid: int
    born: int
    cgroup: str | None = None
    asked: bool = False  # The command is a wrapper, and has had its SIGTERM.


class ProcessAgent(BaseAgent):
    """Runs commands, and finds what they have spawned by their mark, session, cgroup and descent.

    A resource counts as stopped only after a complete scan of the process table has found none of its processes.
    """

    def __init__(self, context: AgentContext) -> None:
        super().__init__(context)
        self._boot = context.host.machine.boot_id()
        self._wrappers = Wrappers(context)
        self._started: dict[str, tuple[Started, Watched | None]] = {}
        self._extinct: set[str] = set()  # None of these resources' processes is left, so none can appear until a start.
        # A stop remembers the processes, because it cuts the ties by which it found them.
        self._doomed: dict[str, list[ProcessEntry]] = {}

    async def probe(self, resource: Resource) -> ProbeResult:
        name = resource.name
        while not (result := self._while_alive(resource)):
            if name in self._extinct:
                return self._once_dead(resource, 0)
            before = self._recall(name)
            table = await self.context.table.fresh()
            if self._recall(name) == before:  # Otherwise the scan may be older than the resource's start.
                if left := len(self._family(name, table)):
                    return self._once_dead(resource, left)
                if table.complete:
                    self._extinct.add(name)
        return result

    async def probe_many(self, resources: Sequence[Resource]) -> dict[str, ProbeResult]:
        table = await self.context.table.fresh()
        recorded = set(self.context.host.files.names(self.context.folder(_RECORDS)))
        results = {}
        for count, resource in enumerate(resources, 1):
            if file_name(resource.name) in recorded or table.marked(self._mark(resource.name)):
                try:
                    results[resource.name] = await self.probe(resource)
                except Exception as error:
                    results[resource.name] = unknown(error)
            elif table.complete and resource.name not in self._started:
                self._extinct.add(resource.name)
            if count % 500 == 0:
                await asyncio.sleep(0)
        return results

    async def changed(self, resource: Resource) -> None:
        if main := self._recall(resource.name)[1]:
            await main.wait()

    async def start(self, resource: Resource, token: int) -> None:
        name, how = resource.name, run_of(resource, Process)
        if self._recall(name)[0]:
            if self._while_alive(resource) == RUNNING:
                return
            await self.stop(resource)
        account = await account_of(how.user)
        env = how.env | self.context.variables(resource) | {"HA_TOKEN": str(token)}

        async def record(child: Watched) -> None:
            own = await own_cgroup(self.context, name, child.pid)
            started = Started(self.context.stamp(resource), digest_of(resource), self._boot, child.pid, child.born, own)
            self.context.write(_RECORDS, name, started)
            self._started[name] = started, child
            self._extinct.discard(name)

        self._wrappers.forget(name)
        command = how.command if resource.force else under_parent(how.command)
        with (
            self.context.output(name).inlet(account.uid if account else None) as out,
            nullcontext(out) if resource.force else self._wrappers.inlet(name) as err,
        ):
            main = await spawn(Program(command, env, how.directory, account, self._mark(name)), out, err, record)
        if not resource.force:
            await self._wrappers.until_running(name, main)

    async def stop(self, resource: Resource) -> None:
        main = self._recall(resource.name)[1]
        try:
            async with asyncio.timeout(_ORPHAN_GRACE if resource.force and not (main and main.alive) else None):
                await self._end(resource, signal.SIGTERM)
        except TimeoutError:
            await self.kill(resource)

    async def kill(self, resource: Resource) -> None:
        await self._end(resource, signal.SIGKILL)

    async def measure(self, resources: Sequence[Resource]) -> dict[str, Reading]:
        table = await self.context.table.fresh()
        return {
            resource.name: Reading(sum(e.ticks for e in family) / TICKS, sum(e.pages for e in family) * PAGE)
            for resource in resources
            if (family := self._family(resource.name, table))
        }

    async def _end(self, resource: Resource, number: int) -> None:
        name = resource.name
        started, main = self._recall(name)
        while name not in self._extinct:
            table = await self.context.table.fresh()
            family = self._doomed[name] = self._family(name, table)
            if not family and table.complete:
                self._extinct.add(name)
            elif started and self._verdict(started, resource) is Ownership.OTHER_CLUSTER:
                raise AgentError(_foreign(started))
            if resource.force:
                _signal(main, family, number)
            elif family:
                self._ask_wrapper(resource, family)
            await until_gone(family)
        self._doomed.pop(name, None)
        if main:
            await main.wait()
        self.context.close_output(name)
        if doubt := self._doubt(resource):
            raise AgentError(doubt)
        self.context.remove(_RECORDS, name)
        self._started.pop(name, None)
        self._wrappers.forget(name)

    def _ask_wrapper(self, resource: Resource, family: list[ProcessEntry]) -> None:
        """Sends a wrapper its SIGTERM, but only once, because docker gives up on a clean stop at the second."""
        started, main = self._recall(resource.name)
        if started and started.asked:
            return
        asked = bool(main and main.alive)
        _signal(main, family, signal.SIGTERM)
        # If the record was lost, a new one keeps the next stop from finding nothing, and calling that stopped.
        started = started or Started(self.context.stamp(resource), "", self._boot, family[0].pid, family[0].born)
        self._started[resource.name] = replace(started, asked=asked), main
        with suppress(OSError):
            self.context.write(_RECORDS, resource.name, self._started[resource.name][0])

    def _ending(self, name: str) -> WrapperExit | None:
        started, main = self._recall(name)
        return self._wrappers.ending(name) or (WrapperExit(main.status if main else None) if started else None)

    def _doubt(self, resource: Resource) -> str:
        """Returns why the work of a wrapper that has ended may still run, or an empty string."""
        if resource.force or (ending := self._ending(resource.name)) is None:
            return ""
        started, command = self._recall(resource.name)[0], run_of(resource, Process).command
        return self._wrappers.doubt(resource.name, command, ending, asked=bool(started and started.asked))

    def _while_alive(self, resource: Resource) -> ProbeResult | None:
        started, main = self._recall(resource.name)
        if not (started and main and main.alive):
            return None
        match self._verdict(started, resource):
            case Ownership.OTHER_CLUSTER:
                return ProbeResult(Presence.UNKNOWN, _foreign(started))
            case Ownership.OURS if started.digest == digest_of(resource):
                return RUNNING
            case Ownership.OURS:
                return ProbeResult(Presence.BROKEN, f"process {started.pid} runs an earlier definition")
        return ProbeResult(Presence.BROKEN, f"process {started.pid} was left by an earlier resource of this name")

    def _once_dead(self, resource: Resource, left: int) -> ProbeResult:
        ending = self._ending(resource.name)
        if ending is None:
            return ProbeResult(Presence.BROKEN, f"{left} of its processes run with no record") if left else STOPPED
        self.context.output(resource.name).drain()
        if left:
            return ProbeResult(Presence.BROKEN, f"{ending}, leaving {left} of its processes behind")
        if doubt := self._doubt(resource):
            return ProbeResult(Presence.BROKEN, doubt)
        return ProbeResult(Presence.STOPPED, str(ending))

    def _verdict(self, started: Started, resource: Resource) -> Ownership:
        # The record goes by name, and no two resources that exist share one.
        return judge(started.stamp, self.context.stamp(resource), ())

    def _recall(self, name: str) -> tuple[Started | None, Watched | None]:
        if name not in self._started:
            try:
                started = self.context.read(_RECORDS, name, Started)
            except Damaged:
                started = None  # The mark still finds its processes.
            if started is None or started.boot != self._boot:
                return None, None
            self._started[name] = started, Watched.adopt(started.pid, started.born)
            self.context.output(name).follow()
        return self._started[name]

    def _family(self, name: str, table: ProcessTable) -> list[ProcessEntry]:
        started, main = self._recall(name)
        pids = list(table.marked(self._mark(name)))
        pids += [entry.pid for entry in self._doomed.get(name, ()) if table.holds(entry.pid, entry.born)]
        if main:  # After the main process has died, its pid may come to stand for another's session.
            pids += [entry.pid for entry in table.in_session(main.pid) if main.alive or entry.born <= (main.died or 0)]
        if started and started.cgroup:
            pids += pids_in(started.cgroup)
        return table.family(pids)

    def _mark(self, name: str) -> int:
        config = self.context.host.config
        return mark_of(config.run_dir, config.cluster, config.name, name)


def _signal(main: Watched | None, family: list[ProcessEntry], number: int) -> None:
    if main and main.signal_group(number) and number != signal.SIGKILL:
        main.signal_group(signal.SIGCONT)
        # Many programs take a second SIGTERM to mean "at once".
        family = [entry for entry in family if entry.group != main.pid]
    send(family, number, signal.SIGCONT)


def _foreign(started: Started) -> str:
    return f"process {started.pid} belongs to the cluster with uid {started.stamp.cluster}; end it by hand"
