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
    """What a probe has found out about a resource on this host."""

    RUNNING = auto()
    STOPPED = auto()
    BROKEN = auto()  # It has failed or is half there, so it needs a stop.
    UNKNOWN = auto()  # The agent cannot tell. This never counts as stopped.
    UNFIT = auto()  # It is stopped and cannot run on this host, which lacks its unit, agent, domain or link.


class ProbeResult(Frozen, frozen=True):
    presence: Presence
    detail: str = ""


class Agent(Protocol):
    """Acts on resources of every type.

    The caller sets all time limits, by cancelling. It never runs two actions on one resource at once, though `check`,
    `changed`, `probe_many` and `use` may overlap with one. What an agent knows must survive a restart of the daemon.
    """

    def belong_to(self, cluster_uid: str) -> None:
        """Sets the uid that things are stamped with. It is called before anything else."""

    def know(self, resources: Mapping[str, Resource]) -> None:
        """Tells the agent of all resources that exist now, so that what a removed one left behind counts as stale.

        The agent keeps the mapping. A unit that the node still owns but the config no longer names is in it too, under
        a key that is not its name.
        """

    async def probe(self, resource: Resource) -> ProbeResult:
        """Looks at the resource. It changes nothing, except to mend what may be mended in place."""

    async def probe_many(self, resources: Mapping[str, Resource]) -> dict[str, ProbeResult]:
        """Probes many resources, and returns those that are not simply stopped.

        It changes nothing, and keeps its own time limits.
        """

    async def changed(self, resource: Resource) -> None:
        """Returns when a running resource may have stopped, or at once if it has.

        For a type that is polled, it never returns.
        """

    async def start(self, resource: Resource, token: int) -> None: ...

    async def stop(self, resource: Resource) -> None:
        """Stops the resource cleanly, and returns only when nothing of it is left. Stopping what is stopped succeeds.

        Its `stop_timeout` is the time that this stop really has, which may be less than the config gives it.
        """

    async def kill(self, resource: Resource) -> None:
        """Works like `stop`, but by force. It is never called for a resource whose `force` is false."""

    async def abort(self, resource: Resource) -> None:
        """Ends any earlier action on the resource that may still be alive, and waits until it has ended.

        That includes a previous daemon's. A stop that must not be cut short goes on instead, and the next `stop` or
        `kill` waits for it.
        """

    async def migrate(self, resource: Resource, target: str) -> None: ...

    async def check(self, resource: Resource) -> None:
        """Runs the resource's health check once. Raises AgentError if it is unhealthy."""

    async def size(self, resources: Mapping[str, Resource]) -> dict[str, Use]:
        """Returns the cores and memory that guests are defined with. It leaves out what it cannot tell."""

    async def use(self, resources: Mapping[str, Resource]) -> dict[str, Use]:
        """Returns what running resources use, as a mean since the last call. It leaves out what it cannot measure."""


class WatchdogError(Exception):
    """There is no working watchdog. The text says why, and how to mend it."""


class DeadlineStands(WatchdogError):
    """An earlier daemon has set a deadline, so it may have left something running."""


class Acknowledgement(Frozen, frozen=True):
    """The watchdog daemon's answer to a deadline or a release that it has accepted."""

    timeout: float  # This was read back from the device.
    device: str  # This is the device's path, or "reset_command".
    last_reset: str = ""  # This is the note that the previous boot left.


class Watchdog(Protocol):
    async def set_deadline(self, deadline: float | None) -> Acknowledgement:
        """Has the host reset once the clock passes the deadline. None releases the deadline.

        Calls take effect in the order in which they were made, or not at all, even when one is cancelled.
        """

    async def expect_released(self) -> Acknowledgement:
        """Works like a release, but if a deadline is set, it leaves that alone and raises DeadlineStands."""
