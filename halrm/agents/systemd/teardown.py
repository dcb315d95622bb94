"""Brings all of a resource's units to rest, cleanly or by force, and says if that does not prove a stop."""

import asyncio
import contextlib
import shlex
import signal
from collections.abc import Awaitable, Callable, Container

from msgspec.structs import replace

from hacore.config.model import Resource
from halrm.agents.linux.bus import Systemd, SystemdRefused, unless
from halrm.agents.systemd import stopping
from halrm.agents.systemd.facts import TRIGGERS, UnitFacts
from halrm.agents.systemd.holds import Holds
from halrm.agents.systemd.memory import UnitRecords
from halrm.agents.systemd.ownership import Owned
from halrm.agents.systemd.reader import how_it_ended
from halrm.agents.systemd.rerun import end_rerun, rerun_name, rerun_stop
from halrm.agents.systemd.rivals import unit_of
from halrm.seams import AgentError

RETRY = 0.2
_LOOK_FOR_SHUTDOWN = 1.0


def wrappers_of(memory: UnitRecords, resource: Resource, owned: Owned) -> list[UnitFacts]:
    record = memory.of(unit_of(resource))
    return stopping.wrappers(owned, resource.force, record.daemons, record.interrupted)


def unclean(memory: UnitRecords, resource: Resource, owned: Owned) -> list[UnitFacts]:
    """Returns the units that are at rest, but whose work may not be."""
    badly = [unit for unit in wrappers_of(memory, resource, owned) if unit.ended_badly]
    return [unit for unit in owned.units.values() if unit.at_rest and (unit in badly or memory.is_marked(unit.name))]


async def cancel_starts(systemd: Systemd, owned: Owned) -> None:
    for unit in owned.units.values():
        if unit.state.job_type == "start":
            with unless("NoSuchJob"):
                await systemd.call("CancelJob", "u", unit.state.job)


class Teardown:
    """One attempt to stop a resource's units. `look` reads them afresh.

    `stop` and `kill` return only when no unit has a job or a process, and every wrapper has had a clean stop.
    """

    def __init__(
        self,
        systemd: Systemd,
        memory: UnitRecords,
        holds: Holds,
        resource: Resource,
        look: Callable[[], Awaitable[Owned]],
    ) -> None:
        self._systemd = systemd
        self._memory = memory
        self._holds = holds
        self._resource = resource
        self._look = look

    async def stop(self) -> Owned:
        owned = await self._begin()
        tried = {unit.name for unit in owned.busy if unit.state.active in ("active", "deactivating")}
        last: list[UnitFacts] = []
        while wave := stopping.next_to_stop(owned):
            if {unit.name for unit in wave} & {unit.name for unit in last}:
                await asyncio.sleep(RETRY)
            self._mark_skipped(owned)
            await self._stop_wave(owned, wave)
            owned, last = await self._look(), wave
        await self.settle(owned, tried)
        for name in owned.units:
            if left := await self._systemd.processes(name):
                raise AgentError(f"{name} has stopped, but left process {left[0]} running")
        return owned

    async def kill(self) -> Owned:
        owned = await self._begin()
        wrappers = wrappers_of(self._memory, self._resource, owned)
        # Killing a wrapper proves nothing, so one whose stop has not had its turn gets it now.
        spared = {unit.name for unit in wrappers if unit.state.active == "active"}
        for unit in wrappers:
            if unit.state.active == "deactivating":
                self._memory.mark(unit.name)  # ExecStop=-COMMAND would hide that it was killed
            await self._kill_processes(rerun_name(unit.name))
        pause = 0.01
        while left := [unit for unit in owned.units.values() if await self._is_left(unit)]:
            self._mark_skipped(owned)
            for unit in sorted(left, key=lambda unit: unit.kind not in TRIGGERS):
                if not unit.at_rest:  # The stop comes before the kill, or Restart= would bring the unit back.
                    with contextlib.suppress(SystemdRefused):
                        await self._systemd.call("StopUnit", "ss", unit.name, "ignore-dependencies")
                if unit.at_rest or unit.name not in spared:
                    await self._kill_processes(unit.name)
            await asyncio.sleep(pause)
            pause = min(2 * pause, RETRY)
            owned = await self._look()
        await self.settle(owned, owned.units)
        return owned

    async def settle(self, owned: Owned, tried: Container[str] = ()) -> None:
        """Raises if a wrapper's work may be left. Its stop commands run again first, unless they were just `tried`."""
        problems = []
        for unit in unclean(self._memory, self._resource, owned):
            if unit.ended_badly:
                self._memory.unmark(unit.name)  # systemd shows the failure now, and there the operator can clear it.
            again = None if unit.name in tried else await rerun_stop(self._systemd, unit.state)
            if again == "":
                await end_rerun(self._systemd, unit.name)
                await forgive(self._systemd, unit.name)
                self._memory.unmark(unit.name)
            else:
                problems.append(await self._why_unclean(unit, again))
        if problems:
            raise AgentError("; ".join(problems))
        for unit in wrappers_of(self._memory, self._resource, owned):
            await end_rerun(self._systemd, unit.name)

    async def _why_unclean(self, unit: UnitFacts, again: str | None) -> str:
        how = await how_it_ended(self._systemd, unit.state) or "was cut short"
        way_out = ["systemctl", "reset-failed", unit.name]
        if not unit.ended_badly:
            way_out = ["truncate", "-s0", self._memory.mark_path(unit.name)]
        text = f"{unit.name} {how}, so its work may still run: end that by hand, then run {shlex.join(way_out)}"
        return f"{text}; another run of its stop {again}" if again else text

    async def _begin(self) -> Owned:
        root = unit_of(self._resource)
        if root in self._memory.records:
            self._memory.keep(replace(self._memory.of(root), running=False))
        owned = await self._look()
        if any(unit.state.job_type == "start" for unit in owned.busy):
            await cancel_starts(self._systemd, owned)
            owned = await self._look()
        record = self._memory.of(root)
        forking = [unit for unit in owned.busy if unit.service.type == "forking" and unit.state.active == "active"]
        daemons = [unit.name for unit in forking if await self._systemd.processes(unit.name)]
        self._memory.keep(
            replace(
                record,
                units=tuple(sorted({*record.units, *owned.lasting})),
                running=False,
                daemons=tuple(sorted({*record.daemons, *daemons})),
                interrupted=tuple(sorted({*record.interrupted, *stopping.under_way(owned)})),
            )
        )
        wrappers = wrappers_of(self._memory, self._resource, owned)
        await self._holds.take(self._systemd, [unit.name for unit in wrappers if not (unit.at_rest or unit.fleeting)])
        return owned

    def _mark_skipped(self, owned: Owned) -> None:
        for unit in filter(stopping.skips_its_stop, wrappers_of(self._memory, self._resource, owned)):
            self._memory.mark(unit.name)

    async def _stop_wave(self, owned: Owned, wave: list[UnitFacts]) -> None:
        """Returns early if a shutdown begins, since a stop that is still queued then has to be asked for anew."""
        shutdown = await self._holds.are_ending(self._systemd, owned.lasting)

        async def stop_all() -> None:
            await asyncio.gather(*(self._stop_unit(unit, shutdown) for unit in wave))

        stops = asyncio.create_task(stop_all())
        try:
            while not stops.done():
                await asyncio.wait([stops], timeout=_LOOK_FOR_SHUTDOWN)
                if not (stops.done() or shutdown) and await self._holds.are_ending(self._systemd, owned.lasting):
                    return
            stops.result()
        finally:
            stops.cancel()

    async def _stop_unit(self, unit: UnitFacts, shutdown: bool) -> None:
        if shutdown and unit.state.job_type != "stop":
            with contextlib.suppress(SystemdRefused):
                await self._systemd.call("StopUnit", "ss", unit.name, "replace")
                return  # That only queues its stop and those of its parts. The next waves run them, in order.
        elif shutdown and unit.refuses_stop and await self._failure_is_kept(unit):
            # Its stop cannot be hurried, so its hold has to go.
            await self._holds.release(self._systemd, [unit.name])
        # At shutdown an ordinary stop waits for the unit's hold, which waits for this very daemon.
        mode = "ignore-dependencies" if shutdown or unit.state.job_type == "stop" else "replace"
        # A part with RefuseManualStop= stops with the unit that it is part of.
        with unless("NoSuchUnit", *(["OnlyByDependency"] if unit.state.job_type == "stop" else [])):
            await self._systemd.run_job("StopUnit", "ss", unit.name, mode)

    async def _failure_is_kept(self, unit: UnitFacts) -> bool:
        """Tells whether systemd remembers a failed stop of the unit even when nothing holds it."""
        return bool(await self._systemd.get(unit.state, "CollectMode", "Unit") == "inactive")

    async def _is_left(self, unit: UnitFacts) -> bool:
        return not unit.at_rest or bool(await self._systemd.processes(unit.name))

    async def _kill_processes(self, name: str) -> None:
        with contextlib.suppress(SystemdRefused):  # The unit may have no process left.
            await self._systemd.call("KillUnit", "ssi", name, "all", int(signal.SIGKILL))


async def forgive(systemd: Systemd, name: str) -> None:
    """Resets the unit's failures. The cluster counts failures, so systemd's own limit on starts must not."""
    with unless("NoSuchUnit", "InvalidArgs"):
        await systemd.call("ResetFailedUnit", "s", name)
