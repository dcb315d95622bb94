"""What the manager holds about one resource. Times are cluster time."""

from enum import StrEnum

from hacore.config.model import Wanted
from hacore.frozen import Frozen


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


class Wish(Frozen, frozen=True):
    state: Wanted
    state_revision: int  # the resource's, when the wish was made; it ends when that moves


class NodeFailure(Frozen, frozen=True):
    node: str
    time: float
    detail: str


class Held(Frozen, frozen=True):
    node: str
    until: float | None = None


class Backoff(Frozen, frozen=True):
    """After a failed live migration."""

    count: int
    until: float


class ResourceRecord(Frozen, frozen=True):
    uid: str
    state: ResourceState = ResourceState.STOPPED
    node: str | None = None
    reason: str = ""
    wish: Wish | None = None
    forgotten: bool = False  # it has left the config by force, and the record is its tombstone
    pending: bool = False  # it waits for something short-lived, such as probes or a dependency that is starting

    target: str | None = None  # where it runs or is headed. It holds that node's capacity
    why: str = ""  # it has this target, or none
    asked: str | None = None  # the target of a `hactl move` that is under way
    offline: bool = False  # this move is a stop and a start, even if it could be live
    move_failure: str = ""  # why the last move failed
    last: str | None = None  # where it last ran
    home: str | None = None  # where it returns after maintenance or a shutdown
    displaced: bool = False  # stopped only to let a ring of moves through
    lost: bool = False  # its node died under it
    held: Held | None = None
    halt: str = ""  # why the running copy must stop

    probed: str = ""  # the digest of the definition that every node has probed
    probing: str = ""  # that of the one that they are probing
    round: int | None = None  # the round of probes that it waits for

    restarts: tuple[float, ...] = ()  # those on its node that the manager ordered
    failures: tuple[NodeFailure, ...] = ()  # one for each node on which its restarts were spent
    counted: tuple[int, int] = (0, 0)  # the order, and how many of its failures are accounted for
    definition: str = ""  # the digest of the one that these failures belong to
    given_up: bool = False
    backoff: Backoff | None = None
