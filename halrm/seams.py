"""The seams that only the node daemon has: its agents and its watchdog."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import Protocol

from hacore.config.model import Resource
from hacore.frozen import Frozen
from hacore.records.nodes import Use


class AgentError(Exception):
    """An action failed. The text is for the operator."""


class Presence(Enum):
    RUNNING = auto()
    STOPPED = auto()
    BROKEN = auto()  # failed or half there: it needs a stop
    UNKNOWN = auto()  # cannot tell
    UNFIT = auto()  # stopped, and it cannot run on this host: no such unit, agent, domain or link


class ProbeResult(Frozen, frozen=True):
    presence: Presence
    detail: str = ""


class Agent(Protocol):
    """Acts on resources of every type.

    The caller sets all time limits, by cancelling. It never runs two actions on one resource at once, though `check`,
    `changed`, `survey` and `use` may overlap with one. What an agent knows must survive a restart of the daemon.
    """

    def belong_to(self, cluster_uid: str) -> None:
        """Called before anything else, with the uid to stamp things with."""

    def know(self, resources: Mapping[str, Resource]) -> None:
        """All that exist now, so that what a removed one left behind counts as stale. The mapping is kept.

        A unit that the node still owns but the config no longer names is there too, under a key that is not its name.
        """

    async def probe(self, resource: Resource) -> ProbeResult:
        """Changes nothing, except to mend what may be mended in place."""

    async def survey(self, resources: Mapping[str, Resource]) -> dict[str, ProbeResult]:
        """Probe many, changing nothing, and return those that are not simply stopped. Keeps its own time limits."""

    async def changed(self, resource: Resource) -> None:
        """Return when a running resource may have stopped, or at once if it has. Never, for a type that is polled."""

    async def start(self, resource: Resource, token: int) -> None: ...

    async def stop(self, resource: Resource) -> None:
        """Stop it cleanly, and return only when nothing of it is left. Stopping what is stopped succeeds.

        Its `stop_timeout` is the time that this stop really has, which may be less than the config gives it.
        """

    async def kill(self, resource: Resource) -> None:
        """Like `stop`, by force. Never called for a resource whose `force` is false."""

    async def abort(self, resource: Resource) -> None:
        """End any earlier action on it that may still be alive, even a previous daemon's, and wait until it has.

        A stop that must not be cut short goes on instead, and the next `stop` or `kill` waits for it.
        """

    async def migrate(self, resource: Resource, target: str) -> None: ...

    async def check(self, resource: Resource) -> None:
        """Run its health check once. Raises AgentError if it is unhealthy."""

    async def size(self, resources: Mapping[str, Resource]) -> dict[str, Use]:
        """The cores and memory that guests are defined with. Leaves out what it cannot tell."""

    async def use(self, resources: Mapping[str, Resource]) -> dict[str, Use]:
        """What running resources use, as a mean since the last call. Leaves out what it cannot measure."""


class WatchdogError(Exception):
    """There is no working watchdog. The text says why, and how to mend it."""


class DeadlineStands(WatchdogError):
    """An earlier daemon has set a deadline, so it may have left something running."""


class Acknowledgement(Frozen, frozen=True):
    timeout: float  # as read back from the device
    device: str  # its path, or "reset_command"
    last_reset: str = ""  # the note that the previous boot left


class Watchdog(Protocol):
    async def set_deadline(self, deadline: float | None) -> Acknowledgement:
        """Have the host reset once the clock passes the deadline. None releases it.

        Calls take effect in the order in which they were made, or not at all, even when one is cancelled.
        """

    async def expect_released(self) -> Acknowledgement:
        """Like a release, but if a deadline is set, it leaves that alone and raises DeadlineStands."""
