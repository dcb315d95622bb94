"""Defines the interface to fence devices, which the simulator replaces."""

from collections.abc import Callable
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


class TwoHosts(Protocol):
    """What the elected manager must tell and ask its keeper, if it fences the other of two hosts."""

    @property
    def is_paired(self) -> bool: ...

    @property
    def halrm_heard(self) -> float:
        """Returns when the other host's halrm last showed that it is alive, and only lacks a store."""

    def why_not_fence(self, *, try_disk: bool) -> str:
        """Says why the other host must not be switched off now, if there is a reason."""

    def has_met(self, boot: str) -> bool:
        """Tells whether this host has been in touch with that boot of the other."""

    def watch_power(self) -> Callable[[], None]:
        """Call this before the other host is switched off, and call its result once that is confirmed."""
