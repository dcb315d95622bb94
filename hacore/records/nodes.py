"""Records about one node."""

from enum import StrEnum

from hacore.frozen import Frozen


class Enrolment(Frozen, frozen=True):
    """What a node says about itself."""

    uid: str
    version: tuple[int, ...]
    format: int  # the newest stored format that it reads
    vocabulary: int  # the newest set of config keys that it understands
    mac: str | None = None
    cpu: float = 0.0
    memory: int = 0
    watchdog: str = ""  # the device's path, or "reset_command"
    watchdog_problem: str = ""  # why it makes no promise
    last_reset: str = ""  # why the host was last reset, if its watchdog left a note
    boot: str = ""
    roster: tuple[str, ...] | None = None  # the nodes that it has written down. None: its version does not say
    promise: float = 0.0  # the longest that it has written down


class MacClaim(Frozen, frozen=True):
    """So that of two hosts that enrol with one address at the same moment, only one succeeds."""

    mac: str
    uid: str


class Removed(Frozen, frozen=True):
    """The last node of this name was removed, and no other has enrolled under it since."""


class Clone(Frozen, frozen=True):
    """Put again and again by a host that has found itself to be a clone. The manager takes it in, and deletes it."""

    mac: str | None
    time: float


class Use(Frozen, frozen=True):
    cpu: float = 0.0  # cores
    memory: int = 0
    net_rx: float = 0.0  # bytes a second
    net_tx: float = 0.0


class Usage(Frozen, frozen=True):
    """A node's measured use. Written only while a scheduler or a group needs it."""

    host: Use  # all of it, ours or not
    resources: dict[str, Use] = {}


class Sizes(Frozen, frozen=True):
    """The cores and memory of the guests that are defined on a node."""

    resources: dict[str, Use] = {}


class NodeState(StrEnum):
    ONLINE = "online"
    MAINTENANCE = "maintenance"
    UNKNOWN = "unknown"
    OFFLINE = "offline"


class Removal(StrEnum):
    DRAINING = "draining"
    DONE = "done"  # the record is a tombstone


class NodeRecord(Frozen, frozen=True):
    """What the manager holds about a node."""

    state: NodeState = NodeState.OFFLINE
    reason: str = ""
    epoch: str = ""  # under which it was last seen alive
    maintenance: bool = False  # wished
    condemned: bool = False  # a stop failed here, and the node is to be emptied and fenced for it
    fence: str | None = None  # the epoch for which a fence was asked for
    fence_since: int = 0  # the ledger's step at that time
    fence_problem: str = ""  # why the device last failed, in a test or in earnest
    told_boot: str = ""  # the boot whose reset note is in the history
    removal: Removal | None = None
    clone: str = ""  # what is known of a clone that is running
    clone_until: float = 0.0  # cluster time
