"""Keeps units up at shutdown until the daemon has drained, by an empty unit that is ordered between them.

Ordering a unit directly before the daemon would make a restart of the daemon wait for the unit's jobs. The empty unit
also keeps systemd from forgetting how the other one ended.
"""

import os
from collections.abc import Iterable
from hashlib import sha256

from halrm.agents.linux.bus import Systemd, UnitState, unless
from halrm.agents.linux.unit import label_of


def helper_name(job: str, unit: str, suffix: str = "") -> str:
    return f"hacrm-{job}-{label_of(unit)}-{sha256(unit.encode()).hexdigest()[:8]}{suffix}.service"


class Holds:
    """Starts and stops the empty units, called holds. It starts none unless the daemon itself runs as a unit."""

    def __init__(self, daemon: str | None, job: str = "hold") -> None:
        self._daemon = daemon
        self._job = job
        self._held: set[str] = set()

    async def take(self, systemd: Systemd, units: Iterable[str]) -> None:
        for name in units:
            if self._daemon and name not in self._held:
                if not await self._holds_of(systemd, name):
                    # After a daemon-reload, systemd would log an error at each new use of an earlier hold's name.
                    hold = helper_name(self._job, name, f"-{os.urandom(3).hex()}")
                    with unless("TransactionIsDestructive"):
                        await systemd.start_spacer(hold, after=name, before=self._daemon)
                self._held.add(name)

    async def has(self, systemd: Systemd, name: str) -> bool:
        return any(hold.active == "active" for hold in await self._holds_of(systemd, name))

    async def release(self, systemd: Systemd, units: Iterable[str]) -> None:
        for name in units if self._daemon else ():
            self._held.discard(name)
            for hold in await self._holds_of(systemd, name):
                with unless("NoSuchUnit"):
                    await systemd.run_job("StopUnit", "ss", hold.name, "ignore-dependencies")

    async def _holds_of(self, systemd: Systemd, name: str) -> list[UnitState]:
        holds = await systemd.units_like(helper_name(self._job, name, "*"))
        return [hold for hold in holds if hold.job or hold.active not in ("inactive", "failed")]
