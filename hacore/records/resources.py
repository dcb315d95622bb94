"""What the manager stores about one resource. Times are cluster time.

The record has one section for each concern. `hacrm/decide/resource/transitions/` has the functions that change them.
"""

from enum import StrEnum
from typing import NamedTuple

from msgspec import field

from hacore.config.model import Wanted
from hacore.frozen import Frozen
from hacore.records.codec import Sectioned


class ResourceState(StrEnum):
    STARTING = "starting"
    STARTED = "started"
    STOPPING = "stopping"
    STOPPED = "stopped"
    MIGRATING = "migrating"
    FENCE = "fence"
    WAITING = "waiting"
    FROZEN = "frozen"
    ERROR = "error"
    IGNORED = "ignored"


IN_TRANSIT = (ResourceState.STARTING, ResourceState.STOPPING, ResourceState.MIGRATING)


def is_unsettled(state: ResourceState, pending: bool) -> bool:
    """Whether it is too early to say how the resource ends up."""
    return pending or state in IN_TRANSIT or state is ResourceState.FENCE


class Wish(Frozen, frozen=True):
    """The state that an operator asked for. It outranks the config until the config's `state` changes."""

    state: Wanted
    state_revision: int  # The resource had this `state_revision` when the wish was made.


class Lifetime(Frozen, frozen=True):
    """Which resource this is, and what operators have said about it."""

    uid: str
    wish: Wish | None = None
    forgotten: bool = False  # It has left the config by force, and the record is its tombstone.


class Held(Frozen, frozen=True):
    """The resource stays stopped until this node is back from a shutdown, or the time is up."""

    node: str
    until: float | None = None


class Backoff(Frozen, frozen=True):
    """The pause after a failed live migration, which doubles with each failure in a row."""

    count: int
    until: float


class Placement(Frozen, frozen=True):
    """Where the resource should be. The orders say where it may be running."""

    target: str | None = None  # It runs on this node or is headed there, and holds capacity there.
    reason: str = field(default="", name="why")  # Why it has this target, or none. It is only ever shown.
    requested: str | None = field(default=None, name="asked")  # A `hactl move` to this node is under way.
    offline: bool = False  # This move is a stop and a start, even if it could be live.
    move_failure: str = ""  # Why the last move failed.
    last: str | None = None  # It last ran on this node.
    home: str | None = None  # It returns to this node after maintenance or a shutdown.
    displaced: bool = False  # It was stopped only to let a cycle of moves through.
    recovering: bool = field(default=False, name="lost")  # Its node died under it.
    held: Held | None = None
    backoff: Backoff | None = None


class Stop(Frozen, frozen=True):
    """Whether the running copy has to stop. It may have to wait for what requires it before it is ordered to."""

    reason: str = field(default="", name="halt")

    @property
    def due(self) -> bool:
        return bool(self.reason)


class Probes(Frozen, frozen=True):
    """Whether every node has looked for the resource. It starts nowhere until they have."""

    probed: str = ""  # Every node has probed the definition with this digest.
    probing: str = ""  # They are probing the definition with this digest.
    round: int | None = None  # The resource waits for this round of probes.


class NodeFailure(Frozen, frozen=True):
    """The resource used up its restarts on this node."""

    node: str
    time: float
    detail: str


class Counted(NamedTuple):
    """So many failures under this order have been counted, so that the next manager does not count them again."""

    order: int
    failures: int


class Failures(Frozen, frozen=True):
    """How much of `max_restart` and `max_relocate` is spent, within `failure_window`."""

    restarts: tuple[float, ...] = ()  # When the manager ordered restarts on the present node.
    nodes: tuple[NodeFailure, ...] = field(default=(), name="failures")
    counted: Counted = Counted(0, 0)
    definition: str = ""  # The failures belong to the definition with this digest.
    given_up: bool = False


class ShownStatus(Frozen, frozen=True):
    """What `hactl status` shows. It is derived from the other sections and the orders."""

    state: ResourceState = ResourceState.STOPPED
    node: str | None = None
    reason: str = ""
    pending: bool = False  # It waits for something short-lived, such as probes or a requirement that is starting.

    @property
    def unsettled(self) -> bool:
        return is_unsettled(self.state, self.pending)


class ResourceRecord(Sectioned, frozen=True):
    """Only the elected manager writes it, in one commit with the resource's orders."""

    lifetime: Lifetime
    status: ShownStatus = ShownStatus()
    placement: Placement = Placement()
    stop: Stop = Stop()
    probes: Probes = Probes()
    failures: Failures = Failures()
