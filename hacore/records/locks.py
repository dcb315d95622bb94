"""The node lock and the manager's lock."""

from enum import StrEnum

from hacore.frozen import Frozen

MARGIN = 0.25
DRIFT = 1.01


class Terms(Frozen, frozen=True):
    number: int
    lock_timeout: float
    stop_grace: float
    watchdog: float | None  # its timeout. None: disarmed, or no working watchdog
    managers: dict[str, str] = {}  # whom the node asks for time while the store is away: name to address

    @property
    def promise(self) -> float | None:
        """This long after the node's last heartbeat, nothing of the cluster's runs there. None is no promise."""
        if self.watchdog is None:
            return None
        return (self.lock_timeout + self.stop_grace + 3 * self.watchdog + MARGIN) * DRIFT


class Leaving(StrEnum):
    STOP = "stop"  # halrm alone
    SHUTDOWN = "shutdown"
    REBOOT = "reboot"


class Ending(StrEnum):
    RELEASED = "released"  # by the node, with every stop confirmed
    EXPIRED = "expired"  # the promise ran out
    FENCED = "fenced"  # a device confirmed that the power was off
    CONFIRMED = "confirmed"  # an operator did


class Lock(Frozen, frozen=True):
    """A heartbeat puts the same bytes again, so only the key's revision moves."""

    epoch: str
    generation: str
    terms: Terms
    holder: str = ""  # tells one boot of one host from every other, and from a clone
    leaving: Leaving | None = None
    fence_mark: int | None = None  # while a fence is being tried: the revision that the mark replaced
    ended: Ending | None = None


class Return(Frozen, frozen=True):
    """The host is up again, so there is no point in switching it off. It proves nothing: this might be a clone."""

    epoch: str  # the one that it waits for


class Leader(Frozen, frozen=True):
    node: str
    epoch: str
    boot: str = ""


class Candidate(Frozen, frozen=True):
    """A host that runs a manager."""

    address: str | None = None  # where it hears pleas
    format: int = 1  # the newest stored format that it reads


class GrantRequest(Frozen, frozen=True):
    """A node asks a manager for more time."""

    node: str
    epoch: str
