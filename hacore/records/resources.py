"""What the manager stores about one resource. Times are cluster time.

The record has one section for each concern. `hacrm/decide/resource/transitions/` has the functions that change them.
"""

from enum import StrEnum
from typing import NamedTuple

from msgspec import field

from hacore.config.model import Wanted
from hacore.frozen import Frozen
from hacore.records.codec import Sectioned
from hacore.records.replication import Quorum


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
    restart: int = 0  # An operator wants the copy that runs under this order stopped, and started again.
    to_stop: bool = False  # It left the config while it was managed, so a later `disarm` does not let go of it.
    asked_by: str = ""  # This operator's start, stop or restart is still to be ordered. It is only ever shown.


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
    insisted: bool = False  # An operator chose this target, though what runs beside it prefers another.
    held: Held | None = None
    backoff: Backoff | None = None
    moved_by: str = ""  # This operator asked for the move that is under way. It is only ever shown.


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
    # They had probed the definition with this digest, and it has not changed since. They only have to look again.
    earlier: str = ""


class NodeFailure(Frozen, frozen=True):
    """The resource used up its restarts on this node."""

    node: str
    time: float
    detail: str
    wall: float = 0.0  # This is the time of day, which is only ever shown.


class Shun(Frozen, frozen=True):
    """The resource and its group keep off this node until then, because it failed there."""

    node: str
    until: float
    returns: int = 0  # So many returns to the node have failed in a row.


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
    given_up: bool = False  # It is in error, until its next retry.
    retries: int = 0  # It has left error this often since it last ran steadily.
    up_since: float | None = None  # It has run without a failure since then. This is kept only during retries.
    shunned: tuple[Shun, ...] = ()


class Handover(Frozen, frozen=True):
    """A planned move of the primary role. The node must catch up by `until`, or the move is called off."""

    node: str | None  # This is None if the role has to leave, and has nowhere to go yet.
    until: float
    mark: tuple[int, ...] | None = None  # The furthest replica had this position when it was asked.
    cleared: bool = False  # The node has kept up, so the primary may be demoted.


class Arrival(Frozen, frozen=True):
    """A run of an OCF replica, as it was last seen while there was a primary."""

    run: Counted
    until: float | None  # It has the data if the primary is still up at this time. This is None once that was so.


class Election(Frozen, frozen=True):
    """Who may take a primary role. No other resource's record has anything here."""

    primary: str | None = None  # The last primary ran on this node.
    term: int = 0  # It came up under the order with this id. This is 0 once it is down.
    ended: int = 0  # Every order with a higher id than this was given after that.
    following: tuple[str, ...] = ()  # The replicas on these nodes follow it, or did when it was lost.
    # These of them have just failed. They no longer count from that time on, if the primary is still up then.
    straying: dict[str, float] = {}
    # These have begun to follow. Each counts once the primary has answered this poll, and so was still there.
    joining: dict[str, int] = {}
    arrivals: dict[str, Arrival] = {}  # They stand in for `joining` if the role goes by an agent's scores.
    poll: int = 0  # Positions count only if they answer this poll.
    answered: float | None = None  # The first eligible replica answered it at this time.
    awaited: tuple[str, ...] = ()  # The election waits for the replicas on these nodes.
    unhealthy: tuple[str, ...] = ()  # The replicas on these nodes have not been up since their health checks failed.
    winners: tuple[str, ...] = ()  # The role may be promoted on these nodes now.
    pinned: bool = False  # The only winner is on a node that would not be given the role otherwise.
    handover: Handover | None = None
    # The last primary was demoted by plan. Its replica had this order and so many restarts then, and this position.
    handed_by: Counted | None = None
    final: tuple[int, ...] = ()
    behind: tuple[Shun, ...] = ()  # These nodes have not kept up, and no planned move tries them until then.
    accepted: str | None = None  # An operator wants this node promoted, whatever is lost.
    primary_removed: bool = False  # The last primary's node was removed, so its name may now be another host's.
    damaged: bool = False  # The record was damaged, and there has been no primary since.
    unconfirmed: str | None = None  # This node was lost before it reported on its promotion, so it may have led since.
    unseen: str | None = None  # This node has reported that it led, but no manager saw that in time to begin a term.
    elected_at: tuple[int, ...] = ()  # That node was promoted at this position, if one is known.
    vetoes: int = 0  # An OCF agent has refused so many promotions in a row.
    quorum: Quorum = Quorum()  # Only PostgreSQL's role has anything here.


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
    election: Election = Election()
