"""The seams that only the node daemon has: its agents and its watchdog."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import Protocol

from hacore.config.model import Resource
from hacore.frozen import Frozen
from hacore.records.nodes import Use
from hacore.records.notices import Notice
from hacore.records.replication import Lead


class AgentError(Exception):
    """An action failed. The text is for the operator."""


class Undecided(AgentError):
    """An action has ended without a verdict, so the service may yet carry it out."""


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
    # Something else may restart a replica between two probes. For one that has a role, `probe` names this run of each
    # of its parts, if the type allows that.
    births: tuple[str, ...] = ()


class Senders(Frozen, frozen=True):
    """What a PostgreSQL primary says of itself and its standbys."""

    position: tuple[int, ...]  # It was read after `in_force`, so it lies beyond every commit under an earlier list.
    fork: int  # Its timeline began at this place in the WAL.
    in_force: bool  # From now on, only the listed standbys can confirm a commit, and every commit waits for one.
    flushed: dict[str, int]  # Each streaming standby has the WAL on its disk up to this place.
    restart: str = ""  # The server has to be restarted, for this reason.
    problem: str = ""


class Agent(Protocol):
    """Acts on resources of every type.

    The caller sets all time limits, by cancelling. It never runs two actions on one resource at once, though `check`,
    `changed`, `position`, `lead`, `why_astray`, `use` and the probes may overlap with one. What an agent knows must
    survive a restart of the daemon. For a role, `start` promotes and `stop` demotes. If that fails, the caller stops
    the replica.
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

        It changes nothing, and keeps its own time limits. It may be asked about the new definition of a resource whose
        old copy runs here. Asked about that copy's own definition, it takes it that the node no longer keeps it up.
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

    async def load_http(self) -> None:
        """Loads what a check by HTTP needs, which takes long the first time."""

    async def check(self, resource: Resource) -> None:
        """Runs the resource's health check once. Raises AgentError if it is unhealthy."""

    async def position(self, replica: Resource, *, final: bool) -> tuple[int, ...]:
        """Runs the `position` command of a running replica. Raises AgentError if that fails, or prints no integers.

        For a `final` position, PostgreSQL first stops receiving, and replays all that it has.
        """

    async def follow(self, replica: Resource, primary: str, address: str) -> None:
        """Runs the `follow` command of a running replica, for the primary on that node."""

    async def why_astray(self, replica: Resource) -> str:
        """Returns why a PostgreSQL standby is not streaming, or an empty string if it is."""

    async def lead(self, replica: Resource, term: int, lead: Lead) -> Senders:
        """Brings a PostgreSQL primary in line with its duty. It is called again and again.

        From a start until the first call, no standby can connect, and after a promotion a commit waits for one.
        """

    async def set_aside(self, replica: Resource, primary: str, address: str) -> None:
        """Moves the data of a stopped PostgreSQL replica out of the way, so that its `follow` clones the primary.

        It does so only once the primary has answered. If that has died, the election may need this data.
        """

    def brief(self, replica: Resource, notice: Notice | None) -> None:
        """Tells the agent of an OCF replica which transition its next actions, and its role's, are part of."""

    async def listens(self, replica: Resource) -> bool:
        """Tells whether the agent of an OCF replica takes notifications."""

    async def notify(self, replica: Resource, notice: Notice) -> None:
        """Runs the agent's `notify`, whose outcome is ignored. It may overlap with any call, and yields to actions."""

    async def link_faults(self, resources: Mapping[str, Resource]) -> dict[str, str]:
        """Returns the addresses whose link is missing, down or without carrier at this moment, each with the reason.

        It makes no difference whether the address is up. It is cheap, and leaves out what it cannot tell.
        """

    async def links_changed(self) -> None:
        """Returns when `link_faults` may give another answer than at its last call."""

    async def announce(self, resource: Resource) -> None:
        """Tells the neighbours again where a running address is. For any other type it does nothing."""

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
