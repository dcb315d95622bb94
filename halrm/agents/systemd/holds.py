"""Keeps units up at shutdown until the daemon has drained, by an empty unit that is ordered between them.

Ordering a unit directly before the daemon would make a restart of the daemon wait for the unit's jobs. The empty unit
also keeps systemd from forgetting how the other one ended.
"""

import asyncio
import os
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256

from halrm.agents.linux.bus import Systemd, SystemdRefused, UnitState, unless
from halrm.agents.linux.unit import label_of


def helper_name(job: str, unit: str, suffix: str = "") -> str:
    return f"hacrm-{job}-{label_of(unit)}-{sha256(unit.encode()).hexdigest()[:8]}{suffix}.service"


class Holds:
    """Starts and stops the empty units, called holds. It starts none unless the daemon itself runs as a unit."""

    def __init__(self, daemon: str | None, job: str = "hold") -> None:
        self._daemon = daemon
        self._job = job
        self._held: set[str] = set()

    async def take(self, systemd: Systemd, units: Iterable[str]) -> list[str]:
        """Returns a warning for each unit that will not stay up, because it is itself ordered after the daemon.

        Its hold gets no place before the daemon. That would close a cycle, which systemd breaks by dropping a stop,
        perhaps the daemon's own.
        """
        names = [name for name in dict.fromkeys(units) if name not in self._held]
        if not (self._daemon and names):
            return []
        bare = [name for name in names if not await self._holds_of(systemd, name)]
        late = await _ordered_after(systemd, self._daemon, bare) if bare else []
        for name in bare:
            # After a daemon-reload, systemd would log an error at each new use of an earlier hold's name.
            hold = helper_name(self._job, name, f"-{os.urandom(3).hex()}")
            with unless("TransactionIsDestructive"):
                await systemd.start_spacer(hold, after=name, before=None if name in late else self._daemon)
        self._held.update(names)
        return [
            f"{name} is ordered after {self._daemon}, so a shutdown stops it before the node has drained; "
            "take out the After= that leads there, such as After=multi-user.target"
            for name in late
        ]

    async def has(self, systemd: Systemd, name: str) -> bool:
        return any(hold.active == "active" for hold in await self._holds_of(systemd, name))

    async def are_ending(self, systemd: Systemd, units: Iterable[str]) -> bool:
        """Tells whether a stop of the units could wait for the daemon's own, as at a shutdown or an `isolate`."""
        lists = await asyncio.gather(*(self._holds_of(systemd, name) for name in units))
        return any(hold.job_type == "stop" for holds in lists for hold in holds)

    async def release(self, systemd: Systemd, units: Iterable[str]) -> None:
        for name in units if self._daemon else ():
            self._held.discard(name)
            for hold in await self._holds_of(systemd, name):
                with unless("NoSuchUnit"):
                    await systemd.run_job("StopUnit", "ss", hold.name, "ignore-dependencies")

    async def _holds_of(self, systemd: Systemd, name: str) -> list[UnitState]:
        holds = await systemd.units_like(helper_name(self._job, name, "*"))
        return [hold for hold in holds if hold.job or hold.active not in ("inactive", "failed")]


async def _ordered_after(systemd: Systemd, daemon: str, names: list[str]) -> list[str]:
    """Returns those of the units that start after the daemon, also by way of others."""
    # systemd forgets a unit that is not active, and its place in the order, unless something refers to it.
    await _tell_each(systemd, "RefUnit", names)
    found, wave = {daemon}, [daemon]
    while wave:
        units = filter(None, await systemd.units(wave))
        lists = await asyncio.gather(*(systemd.get(unit, "Before", "Unit") for unit in units))
        # Nothing that lies behind shutdown.target is stopped at shutdown.
        wave = sorted({each for later in lists for each in later} - found - {"shutdown.target"})
        found.update(wave)
    await _tell_each(systemd, "UnrefUnit", names)
    return [name for name in names if name in found]


async def _tell_each(systemd: Systemd, member: str, names: list[str]) -> None:
    for name in names:
        with suppress(SystemdRefused):  # A unit that cannot be loaded has no place in the order.
            await systemd.call(member, "s", name)
