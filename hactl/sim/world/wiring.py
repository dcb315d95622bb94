"""What the simulated fence devices are wired to, and which of them are broken."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import Protocol

from hacore.config.model import FenceDevice
from hacrm.fencing.seams import Power


class Fenceable(Protocol):
    """A host, as its fence device sees it."""

    powered: bool

    def fence(self, power: Power) -> None: ...


class DeviceHealth(StrEnum):
    WORKS = "on"
    DEAD = "off"
    REFUSES = "refuse"  # It fails at once, as with a wrong password.


class Wiring:
    """A device that is alone in its level switches the host itself, like a BMC.

    Devices that share a level are outlets, each of one power supply. The host runs while any of them is on.
    """

    def __init__(self, devices_of: Callable[[str], Sequence[FenceDevice]]) -> None:
        self.devices_of = devices_of
        self._health: dict[str, dict[int | None, DeviceHealth]] = {}  # by host and index; None stands for the rest
        self._off: dict[str, set[int | None]] = {}  # by host, the outlets that are off

    def health(self, node: str, device: FenceDevice) -> DeviceHealth:
        known = self._health.get(node, {})
        return known.get(device.place or 0, known.get(None, DeviceHealth.WORKS))

    def set_health(self, node: str, health: DeviceHealth, place: int | None = None) -> None:
        """Without `place`, it is that of all the host's devices."""
        others = {} if place is None else self._health.get(node, {})
        self._health[node] = others | {place: health}

    def restore_outlets(self, node: str) -> None:
        self._off.pop(node, None)

    def switch(self, node: str, host: Fenceable, device: FenceDevice, power: Power) -> None:
        fed = self._is_fed(node)
        if self._is_outlet(node, device):
            off = self._off.setdefault(node, set())
            (off.add if power is Power.OFF else off.discard)(device.place)
            if self._is_fed(node) != fed:
                host.fence(power)
        elif fed:
            host.fence(power)

    def status(self, node: str, host: Fenceable, device: FenceDevice) -> Power:
        on = device.place not in self._off.get(node, ()) if self._is_outlet(node, device) else host.powered
        return Power.ON if on else Power.OFF

    def _is_outlet(self, node: str, device: FenceDevice) -> bool:
        return device.place is not None and sum(each.level == device.level for each in self.devices_of(node)) > 1

    def _is_fed(self, node: str) -> bool:
        if not (off := self._off.get(node)):
            return True
        devices = self.devices_of(node)
        return {each.level for each in devices} == {each.level for each in devices if each.place not in off}
