"""Starts, watches and stops the units that a `systemd` resource owns."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from msgspec.structs import replace

from hacore.config.model import Resource
from hacore.host.processes import PAGE, TICKS
from hacore.records.events import Level
from halrm.agents.base import RUNNING, BaseAgent, Reading
from halrm.agents.context import AgentContext
from halrm.agents.linux.bus import Unreachable
from halrm.agents.linux.unit import booted_with_systemd
from halrm.agents.systemd.environment import Environment
from halrm.agents.systemd.facts import Graph, UnitFacts
from halrm.agents.systemd.health import judge, parts_down
from halrm.agents.systemd.holds import Holds
from halrm.agents.systemd.memory import UnitRecords
from halrm.agents.systemd.neighbours import Neighbours
from halrm.agents.systemd.ownership import Owned, why_undecided
from halrm.agents.systemd.reader import Reader, how_it_ended
from halrm.agents.systemd.restarts import allow_restarts, births_of, forbid_restarts
from halrm.agents.systemd.rivals import unit_of
from halrm.agents.systemd.teardown import RETRY, Teardown, cancel_starts, forgive, unclean
from halrm.seams import AgentError, Presence, ProbeResult

_NO_SYSTEMD = ProbeResult(Presence.UNFIT, "this host does not run systemd")
_GONE = (Presence.STOPPED, Presence.UNFIT)
_BUS_RETRIES = 50
_NOT_COUNTED = 2**64 - 1


class SystemdAgent(BaseAgent):
    """Acts on a `systemd` resource through all the units that it owns.

    Those units are put on record before a start, and stay on record until a stop is confirmed.
    """

    def __init__(self, context: AgentContext) -> None:
        super().__init__(context)
        self._memory = UnitRecords(context)
        self._neighbours = Neighbours(context, self._memory)
        self._environment = Environment(context)
        self._holds = Holds(context.unit)

    async def probe(self, resource: Resource) -> ProbeResult:
        if not booted_with_systemd():
            return _NO_SYSTEMD
        systemd = await self.context.systemd()
        result, about, owned = await Reader(systemd).answer(partial(self._judge, resource, held=True))
        if result.presence is Presence.BROKEN and await self._excuse(resource, owned):
            return await self.probe(resource)
        if result.presence is Presence.RUNNING:
            await self._claim(resource, owned, running=True)
            if resource.primary is not None:
                with contextlib.suppress(OSError):  # A full disk must not fail a monitor.
                    await forbid_restarts(self.context, owned)
                return replace(result, births=await births_of(self.context, owned))
        elif result.presence in (Presence.BROKEN, Presence.STOPPED) and (
            why := await how_it_ended(systemd, about.state)
        ):
            return ProbeResult(result.presence, f"{about.name} {why}")
        return result

    async def probe_many(self, resources: Sequence[Resource]) -> dict[str, ProbeResult]:
        if not booted_with_systemd():
            return {resource.name: _NO_SYSTEMD for resource in resources}
        reader = Reader(await self.context.systemd())
        return await reader.answer(lambda graph: {each.name: self._judge(each, graph)[0] for each in resources})

    async def changed(self, resource: Resource) -> None:
        if not booted_with_systemd():
            return
        systemd = await self.context.systemd()
        while judge(owned := await self._look(resource))[0] == RUNNING:
            states = [unit.state for unit in (owned.root, *owned.expected)]
            with systemd.listening([state.path for state in states]) as news:
                while await systemd.units([state.name for state in states]) == states:
                    await news.wait()
                    news.clear()

    async def start(self, resource: Resource, token: int) -> None:
        if not booted_with_systemd():
            raise AgentError(_NO_SYSTEMD.detail)
        await _despite_lost_bus(lambda: self._start(resource, token))

    async def stop(self, resource: Resource) -> None:
        if booted_with_systemd():
            await _despite_lost_bus(lambda: self._take_down(resource, Teardown.stop))

    async def kill(self, resource: Resource) -> None:
        if not resource.force:
            raise AgentError(f"{unit_of(resource)} is not killed, since it has force = false")
        if booted_with_systemd():
            await _despite_lost_bus(lambda: self._take_down(resource, Teardown.kill))

    async def abort(self, resource: Resource) -> None:
        if booted_with_systemd():
            await _despite_lost_bus(lambda: self._abort(resource))

    async def measure(self, resources: Sequence[Resource]) -> dict[str, Reading]:
        systemd, table = await self.context.systemd(), await self.context.table.fresh()
        owned = await Reader(systemd).answer(lambda graph: [self._neighbours.owned(graph, each) for each in resources])
        readings = {}
        for resource, each in zip(resources, owned, strict=True):
            cpu, pages = 0.0, 0
            for unit in each.busy:
                entries = [table.entries[pid] for pid in await systemd.processes(unit.name) if pid in table.entries]
                spent = await systemd.get(unit.state, "CPUUsageNSec")
                cpu += sum(entry.ticks for entry in entries) / TICKS if spent in (None, _NOT_COUNTED) else spent / 1e9
                pages += sum(entry.pages for entry in entries)
            if each.busy:
                readings[resource.name] = Reading(cpu, pages * PAGE)
        return readings

    def _judge(self, resource: Resource, graph: Graph, *, held: bool = False) -> tuple[ProbeResult, UnitFacts, Owned]:
        owned = self._neighbours.owned(graph, resource)
        result, about = judge(owned)
        for clash in self._neighbours.awaited(graph, resource, owned):
            if held and result == RUNNING and self._neighbours.both_stay(resource, clash.other):
                continue  # They ran before their overlap was known, and neither could start again.
            # The manager cannot see that the two overlap. This keeps it from starting, adopting or stopping this one.
            text = f"{clash.unit} belongs to {clash.other.name} there, which has to stop first"
            return ProbeResult(Presence.UNKNOWN, text), owned.root, owned
        for unit in unclean(self._memory, resource, owned) if result.presence in _GONE else ():
            return ProbeResult(Presence.BROKEN, f"{unit.name} has had no clean stop"), unit, owned
        return result, about, owned

    async def _excuse(self, resource: Resource, owned: Owned) -> bool:
        """Excuses the parts that are down, if an older version started the resource. Returns True if it did.

        A hold without a record was left by a version that watched no parts, and an upgrade must restart nothing.
        """
        root, down = unit_of(resource), parts_down(owned)
        if not down or root in self._memory.records or not await self._holds.has(await self.context.systemd(), root):
            return False
        self._memory.keep(replace(self._memory.of(root), excused=down))
        text = f"runs on without {', '.join(down)}, which its next start will need"
        self.context.log("part-down", resource.name, text, Level.WARNING)
        return True

    async def _start(self, resource: Resource, token: int) -> None:
        systemd, name = await self.context.systemd(), unit_of(resource)
        owned = await self._look(resource)
        if refusal := why_undecided(owned):
            raise AgentError("; ".join(refusal))
        pulls = await self._neighbours.pulled_in(resource, owned)
        await (await self._teardown(resource)).settle(owned)
        for each in owned.units:
            await forgive(systemd, each)
        await self._environment.give(owned, self.context.variables(resource) | {"HA_TOKEN": str(token)})
        if resource.primary is None:
            await allow_restarts(self.context, owned, at_once=True)
        else:
            await forbid_restarts(self.context, owned)
        await self._claim(resource, owned, running=False)
        self._neighbours.insist_on(resource, pulls)
        job_result = await systemd.run_job("StartUnit", "ss", name, "replace")
        owned = await self._look(resource)
        if job_result != "done" or owned.root.at_rest:
            raise AgentError(f"{name} {await self._why_not_started(owned.root, job_result)}; see journalctl -u {name}")
        pause = 0.01
        while (verdict := judge(owned, starting=True))[0].presence is Presence.UNKNOWN:
            await asyncio.sleep(pause)
            pause = min(2 * pause, RETRY)
            owned = await self._look(resource)
        result, about = verdict
        if result != RUNNING:
            why = await how_it_ended(systemd, about.state)
            text = f"{about.name} {why}" if why else result.detail or f"{about.name} ended at once"
            raise AgentError(f"{text}; see journalctl -u {about.name}")
        await self._claim(resource, owned, running=True)

    async def _why_not_started(self, root: UnitFacts, job_result: str) -> str:
        if job_result == "dependency":
            return "needs a unit that failed to start"
        systemd = await self.context.systemd()
        if job_result == "done" and not await systemd.get(root.state, "ConditionResult", "Unit"):
            return "was skipped, for one of its conditions is not met"
        if job_result == "done" and root.state.active == "inactive":
            return "ended at once (a oneshot needs RemainAfterExit=yes)"
        return await how_it_ended(systemd, root.state) or f"did not start ({job_result})"

    async def _take_down(self, resource: Resource, how: Callable[[Teardown], Awaitable[Owned]]) -> None:
        systemd = await self.context.systemd()
        await self._neighbours.stop_pullers(resource)
        owned = await how(await self._teardown(resource))
        for name in owned.units:
            await forgive(systemd, name)
        self._environment.take_back(owned)
        await allow_restarts(self.context, owned, at_once=False)
        await self._holds.release(systemd, owned.lasting)
        self._memory.forget(unit_of(resource))

    async def _abort(self, resource: Resource) -> None:
        await cancel_starts(await self.context.systemd(), await self._look_to_stop(resource))

    async def _claim(self, resource: Resource, owned: Owned, *, running: bool) -> None:
        record = self._memory.of(unit_of(resource))
        if running and not record.running:
            record = replace(record, reaches=await self._neighbours.reaches(owned))
        units = tuple(sorted({*record.units, *owned.lasting}))
        excused = tuple(name for name, unit in owned.units.items() if name in record.excused and unit.at_rest)
        self._memory.keep(replace(record, units=units, running=running, excused=excused if running else ()))
        for warning in await self._holds.take(await self.context.systemd(), owned.lasting):
            self.context.log("no-hold", resource.name, warning, Level.WARNING)

    async def _teardown(self, resource: Resource) -> Teardown:
        look = partial(self._look_to_stop, resource)
        return Teardown(await self.context.systemd(), self._memory, self._holds, resource, look)

    async def _look(self, resource: Resource) -> Owned:
        return await Reader(await self.context.systemd()).answer(lambda graph: self._neighbours.owned(graph, resource))

    async def _look_to_stop(self, resource: Resource) -> Owned:
        return await Reader(await self.context.systemd()).answer(
            lambda graph: self._neighbours.to_stop(graph, resource)
        )


async def _despite_lost_bus(action: Callable[[], Awaitable[None]]) -> None:
    for _ in range(_BUS_RETRIES):
        with contextlib.suppress(Unreachable):
            return await action()
        await asyncio.sleep(RETRY)
    return await action()
