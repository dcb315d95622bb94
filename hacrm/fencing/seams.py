"""Defines the interface to fence devices, which the simulator replaces."""

from enum import StrEnum
from typing import Protocol

from hacore.config.model import FenceDevice


class FenceError(Exception):
    """The device failed, or cannot tell. The text is for the operator, and holds no secret."""


class Unsuitable(FenceError):
    """The agent's "off" would not mean that the host is off, so it was not run."""


class Power(StrEnum):
    ON = "on"
    OFF = "off"


class Fencer(Protocol):
    """Switches a host's power. The caller sets time limits by cancelling; a cancelled call leaves no agent running."""

    async def switch(self, node: str, device: FenceDevice, power: Power) -> None: ...

    async def status(self, node: str, device: FenceDevice) -> Power: ...
