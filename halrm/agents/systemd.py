"""`systemd` resources: a unit that the cluster starts and stops."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Awaitable, Callable, Iterator, Sequence
from hashlib import sha256

from hacore.config.model import Resource, SystemdUnit
from hacore.host.processes import PAGE, TICKS
from halrm.agents.kind import RUNNING, STOPPED, Kind, Reading, run_of
from halrm.agents.linux.bus import Refused, Unit, Unreachable
from halrm.agents.linux.pidfd import ending_of
from halrm.agents.linux.unit import booted_with_systemd, label_of
from halrm.agents.site import Site
from halrm.seams import AgentError, Finding, Presence

_NO_SYSTEMD = Finding(Presence.UNFIT, "this host does not run systemd")
_AT_REST = ("inactive", "failed")
_RETRY = 0.2
_BUS_RETRIES = 50
_NOT_COUNTED = 2**64 - 1


class SystemdAgent(Kind):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._held: set[str] = set()

    async def probe(self, resource: Resource) -> Finding:
        if not booted_with_systemd():
            return _NO_SYSTEMD
        unit = await self._look(resource)
        finding = finding_of(_name(resource), unit)
        if unit and finding.presence is Presence.RUNNING:
            await self._hold(resource)
        elif unit and finding.presence in (Presence.BROKEN, Presence.STOPPED) and (why := await self._why(unit)):
            return Finding(finding.presence, f"{unit.name} {why}")
        return finding

    async def survey(self, resources: Sequence[Resource]) -> dict[str, Finding]:
        if not booted_with_systemd():
            return {resource.name: _NO_SYSTEMD for resource in resources}
        units = await (await self.site.systemd()).units([_name(resource) for resource in resources])
        return {each.name: finding_of(_name(each), unit) for each, unit in zip(resources, units, strict=True)}

    async def changed(self, resource: Resource) -> None:
        if not booted_with_systemd() or not (unit := await self._look(resource)):
            return
        with (await self.site.systemd()).listening(unit.path) as news:
            while finding_of(unit.name, await self._look(resource)) == RUNNING:
                await news.wait()
                news.clear()

    async def start(self, resource: Resource, token: int) -> None:
        if not booted_with_systemd():
            raise AgentError(_NO_SYSTEMD.detail)
        await _despite_lost_bus(lambda: self._start(resource))

    async def stop(self, resource: Resource) -> None:
        if booted_with_systemd():
            await _despite_lost_bus(lambda: self._stop(resource))

    async def kill(self, resource: Resource) -> None:
        if booted_with_systemd():
            await _despite_lost_bus(lambda: self._kill(resource))

    async def abort(self, resource: Resource) -> None:
        if booted_with_systemd():
            await _despite_lost_bus(lambda: self._abort(resource))

    async def measure(self, resources: Sequence[Resource]) -> dict[str, Reading]:
        systemd, table = await self.site.systemd(), await self.site.table.fresh()
        readings = {}
        for resource, unit in zip(resources, await systemd.units([_name(r) for r in resources]), strict=True):
            if unit and unit.active not in _AT_REST:
                entries = [table.entries[pid] for pid in await self._processes(unit) if pid in table.entries]
                spent = await systemd.get(unit, "CPUUsageNSec")
                cpu = sum(entry.ticks for entry in entries) / TICKS if spent in (None, _NOT_COUNTED) else spent / 1e9
                readings[resource.name] = Reading(cpu, sum(entry.pages for entry in entries) * PAGE)
        return readings

    async def _start(self, resource: Resource) -> None:
        systemd, name = await self.site.systemd(), _name(resource)
        await self._forgive(name)
        await self._hold(resource)
        result = await systemd.run_job("StartUnit", "ss", name, "replace")
        unit = await self._look(resource)
        if unit is None or (result == "done" and unit.active not in _AT_REST):
            return
        if result == "dependency":
            why = "needs a unit that failed to start"
        elif result == "done" and not await systemd.get(unit, "ConditionResult", "Unit"):
            why = "was skipped, for one of its conditions is not met"
        elif result == "done" and unit.active == "inactive":
            why = "ended at once (a oneshot needs RemainAfterExit=yes)"
        else:
            why = await self._why(unit) or f"did not start ({result})"
        raise AgentError(f"{name} {why}; see journalctl -u {name}")

    async def _stop(self, resource: Resource) -> None:
        systemd = await self.site.systemd()
        pause = 0.0
        while (unit := await self._look(resource)) and not _at_rest(unit):
            await asyncio.sleep(pause)
            await systemd.run_job("StopUnit", "ss", unit.name, _stop_mode(unit))
            pause = _RETRY
        if unit and (left := await self._processes(unit)):
            raise AgentError(f"{unit.name} has stopped, but left process {left[0]} running")
        await self._release(resource)

    async def _kill(self, resource: Resource) -> None:
        systemd = await self.site.systemd()
        pause = 0.01
        while (unit := await self._look(resource)) and (not _at_rest(unit) or await self._processes(unit)):
            if not _at_rest(unit):  # first, or Restart= would bring it back
                with contextlib.suppress(Refused):
                    await systemd.call("StopUnit", "ss", unit.name, "ignore-dependencies")
            with contextlib.suppress(Refused):  # it may have no process left
                await systemd.call("KillUnit", "ssi", unit.name, "all", int(signal.SIGKILL))
            await asyncio.sleep(pause)
            pause = min(2 * pause, _RETRY)
        await self._release(resource)

    async def _abort(self, resource: Resource) -> None:
        unit = await self._look(resource)
        if unit and unit.job_type == "start":
            with _unless("NoSuchJob"):
                await (await self.site.systemd()).call("CancelJob", "u", unit.job)

    async def _hold(self, resource: Resource) -> None:
        """Keep the unit up at shutdown until the daemon has drained, by an empty unit that is ordered between them.

        Ordering it directly before the daemon would make a restart of the daemon wait for the unit's jobs.
        """
        name = _name(resource)
        if self.site.unit and name not in self._held:
            with _unless("UnitExists", "TransactionIsDestructive"):
                await (await self.site.systemd()).start_spacer(_spacer(name), after=name, before=self.site.unit)
            self._held.add(name)

    async def _release(self, resource: Resource) -> None:
        name = _name(resource)
        self._held.discard(name)
        await self._forgive(name)
        if self.site.unit:
            with _unless("NoSuchUnit"):
                await (await self.site.systemd()).run_job("StopUnit", "ss", _spacer(name), "ignore-dependencies")

    async def _forgive(self, name: str) -> None:
        """The cluster counts failures, so systemd's own limit on starts must not."""
        with _unless("NoSuchUnit", "InvalidArgs"):
            await (await self.site.systemd()).call("ResetFailedUnit", "s", name)

    async def _look(self, resource: Resource) -> Unit | None:
        return (await (await self.site.systemd()).units([_name(resource)]))[0]

    async def _processes(self, unit: Unit) -> list[int]:
        with _unless("NoSuchUnit"):
            return [row[1] for row in await (await self.site.systemd()).call("GetUnitProcesses", "s", unit.name)]
        return []

    async def _why(self, unit: Unit) -> str:
        systemd = await self.site.systemd()
        result = await systemd.get(unit, "Result")
        if result in (None, "success"):
            return ""
        if result in ("exit-code", "signal", "core-dump") and (status := await systemd.get(unit, "ExecMainStatus")):
            return ending_of(status if await systemd.get(unit, "ExecMainCode") == os.CLD_EXITED else -status)
        return f"failed ({result})"


def finding_of(name: str, unit: Unit | None) -> Finding:
    if unit is None:
        return Finding(Presence.UNFIT, f"systemd does not take {name!r} for the name of a unit")
    if unit.active in ("active", "reloading", "refreshing"):
        return RUNNING
    if unit.sub.startswith("auto-restart"):
        return Finding(Presence.BROKEN, f"{name} ended, and systemd is about to restart it")
    if unit.active == "activating" or unit.job_type in ("start", "restart"):
        return Finding(Presence.UNKNOWN, f"systemd is starting {name}")
    if unit.active == "inactive" and not unit.job:
        if unit.load == "loaded":
            return STOPPED
        return Finding(Presence.UNFIT, f"{name} is {'not installed' if unit.load == 'not-found' else unit.load}")
    return Finding(Presence.BROKEN, f"{name} is {unit.active}")


def _name(resource: Resource) -> str:
    return run_of(resource, SystemdUnit).unit


def _spacer(name: str) -> str:
    return f"hacrm-hold-{label_of(name)}-{sha256(name.encode()).hexdigest()[:8]}.service"


def _at_rest(unit: Unit) -> bool:
    return unit.active in _AT_REST and not unit.job


def _stop_mode(unit: Unit) -> str:
    # At shutdown a stop is queued already, and waits for this very daemon.
    return "ignore-dependencies" if unit.job_type == "stop" else "replace"


@contextlib.contextmanager
def _unless(*harmless: str) -> Iterator[None]:
    try:
        yield
    except Refused as error:
        if error.name not in harmless:
            raise


async def _despite_lost_bus(action: Callable[[], Awaitable[None]]) -> None:
    for _ in range(_BUS_RETRIES):
        with contextlib.suppress(Unreachable):
            return await action()
        await asyncio.sleep(_RETRY)
    return await action()
