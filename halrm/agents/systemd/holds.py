"""Keeps units up at shutdown until the daemon has drained, by an empty unit that is ordered between them.

Ordering a unit directly before the daemon would make a restart of the daemon wait for the unit's jobs. The empty unit
also keeps systemd from forgetting how the other one ended.
"""

from collections.abc import Iterable
from hashlib import sha256

from halrm.agents.linux.bus import Systemd, unless
from halrm.agents.linux.unit import label_of


def helper_name(job: str, unit: str) -> str:
    return f"hacrm-{job}-{label_of(unit)}-{sha256(unit.encode()).hexdigest()[:8]}.service"


class Holds:
    """Starts and stops the empty units, called holds. It starts none unless the daemon itself runs as a unit."""

    def __init__(self, daemon: str | None) -> None:
        self._daemon = daemon
        self._held: set[str] = set()

    async def take(self, systemd: Systemd, units: Iterable[str]) -> None:
        for name in units:
            if self._daemon and name not in self._held:
                with unless("UnitExists", "TransactionIsDestructive"):
                    await systemd.start_spacer(helper_name("hold", name), after=name, before=self._daemon)
                self._held.add(name)

    async def has(self, systemd: Systemd, name: str) -> bool:
        [hold] = await systemd.units([helper_name("hold", name)])
        return hold is not None and hold.active == "active"

    async def release(self, systemd: Systemd, units: Iterable[str]) -> None:
        for name in units if self._daemon else ():
            self._held.discard(name)
            with unless("NoSuchUnit"):
                await systemd.run_job("StopUnit", "ss", helper_name("hold", name), "ignore-dependencies")
