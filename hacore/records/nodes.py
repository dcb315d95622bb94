"""Records about one node."""

from enum import StrEnum

from hacore.frozen import Frozen


class Certificates(Frozen, frozen=True):
    """When the certificates that a node depends on expire, in seconds since 1970. None means that it has none."""

    own: float | None = None
    authority: float | None = None
    members: dict[str, float] = {}  # These are shown at the node's endpoints. One that did not answer is left out.
    renews: bool = False  # The authority is the cluster's own, so the node renews its certificate.
    problem: str = ""  # If it cannot do that, this says why.
    rotating: bool = False  # `hactl cert rotate` has begun on the node, and has not finished there.


class Enrolment(Frozen, frozen=True):
    """What a node says about itself. It writes this in the commit that takes its lock, and again when it changes."""

    uid: str
    version: tuple[int, ...]
    format: int  # This is the newest stored format that the node can read.
    vocabulary: int  # This is the newest set of config keys that the node understands.
    mac: str | None = None
    cpu: float = 0.0
    memory: int = 0
    watchdog: str = ""  # This is the device's path, or "reset_command".
    watchdog_problem: str = ""  # If the watchdog does not work, this says why. The node then makes no promise.
    last_reset: str = ""  # This says why the host was last reset, if its watchdog left a note.
    boot: str = ""
    # The node has written these nodes down. None means that its version does not say.
    roster: tuple[str, ...] | None = None
    promise: float = 0.0  # This is the longest promise that the node has written down.
    run_dir_problem: str = ""  # If the node cannot write to its `run_dir`, this says why. It then starts nothing.
    address: str = ""  # The node reaches the store from this address.
    loopback: str = ""  # It is set if that is a loopback address, and is the same on the nodes that share it.
    certificates: Certificates | None = None  # This is None without TLS, and until the node has looked.


class MacClaim(Frozen, frozen=True):
    """A node's claim to its MAC address, which it writes as it enrols.

    The write is guarded, so if two hosts enrol with one address at the same moment, only one succeeds.
    """

    mac: str
    uid: str


class Removed(Frozen, frozen=True):
    """Says that the last node of this name was removed.

    The manager writes it, and the next node to enrol under the name deletes it. From it, a host that knows only an
    earlier generation learns that it was removed.
    """


class Clone(Frozen, frozen=True):
    """A host that finds itself to be a clone writes this repeatedly. The manager notes it, and deletes it."""

    mac: str | None
    time: float


class Use(Frozen, frozen=True):
    """An amount of CPU, memory and network traffic."""

    cpu: float = 0.0  # CPU is counted in cores.
    memory: int = 0
    net_rx: float = 0.0  # Traffic is counted in bytes a second.
    net_tx: float = 0.0


class Usage(Frozen, frozen=True):
    """What a node measures of its own load. The node writes it only while a scheduler or a group needs it."""

    host: Use  # This covers the whole host, including what the cluster does not manage.
    resources: dict[str, Use] = {}


class Sizes(Frozen, frozen=True):
    """The cores and memory of the guests that are defined on a node.

    The node writes it, for guests whose config does not give both.
    """

    resources: dict[str, Use] = {}


class NodeState(StrEnum):
    ONLINE = "online"
    MAINTENANCE = "maintenance"
    UNKNOWN = "unknown"
    OFFLINE = "offline"


class Removal(StrEnum):
    DRAINING = "draining"
    DONE = "done"  # The node is removed, and its record remains only as a tombstone.


class NodeRecord(Frozen, frozen=True):
    """A node's state and what operators have asked for it. The manager writes it."""

    state: NodeState = NodeState.OFFLINE
    reason: str = ""
    epoch: str = ""  # The node was last seen alive under this epoch.
    maintenance: bool = False  # An operator has asked for maintenance.
    condemned: bool = False  # A stop failed here, so the node is to be emptied and then fenced.
    fence: str | None = None  # A fence has been requested for this epoch.
    fence_since: int = 0  # This is `ManagerState.step` of that request, which tells it from earlier ones.
    fence_problem: str = ""  # This says why the fence device last failed, in a test or in a real fence.
    told_boot: str = ""  # The reset that led to this boot has already been reported as an event.
    removal: Removal | None = None
    clone: str = ""  # While a clone of the node is running, this describes it.
    clone_until: float = 0.0  # The clone is forgotten at this cluster time, unless it reports again.
    fence_level: int | None = None  # The requested fence is for this level alone.
