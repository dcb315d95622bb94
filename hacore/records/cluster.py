"""Records about the cluster as a whole."""

from enum import StrEnum

from hacore.frozen import Frozen


class Identity(Frozen, frozen=True):
    """Says which cluster the store holds, and in which generation.

    A new generation begins when the store is new, wiped or restored. Nodes write this record as they enrol, and so does
    `hactl restore`. Each write is guarded, so that no host overwrites what another has added.
    """

    uid: str  # This identifies the cluster, and stays the same from one generation to the next.
    generation: str
    number: int = 1  # Generations are counted from 1.
    awaited: tuple[str, ...] = ()  # Hosts remembered these nodes when they found the store new, restored or wiped.
    restoring: bool = False  # This is set while `hactl restore` runs, and stays set if it is cut short.
    promise: float = 0.0  # This is the longest promise that those hosts remembered.
    # If a new host founded a cluster in this store before the old hosts came back, this is that cluster's uid.
    replaces: str = ""
    dated: bool = False  # One of two hosts has gone on with its own copy of the store, which may be out of date.

    def continues(self, other: "Identity") -> bool:
        return other.uid in (self.uid, self.replaces)


class ConfigHead(Frozen, frozen=True):
    """One committed revision of the config. `hactl apply` writes it, or a daemon that finds the store without one.

    The files, and the checked form that daemons read, are stored in chunks under `blob`. The head is committed with the
    last chunks, so it never names a blob that is incomplete.
    """

    revision: int  # Configs are counted from 1. This is not a store revision.
    digest: str  # This is the digest of the files' text.
    blob: str
    file_chunks: int
    config_chunks: int
    author: str = ""
    time: float = 0.0
    summary: str = ""
    user: str = ""  # This person committed it, on the host `author`.

    @property
    def committer(self) -> str:
        return f"{self.user} on {self.author}" if self.user else self.author


class Disarm(StrEnum):
    """How the cluster is disarmed."""

    FREEZE = "freeze"
    IGNORE = "ignore"


class Directive(Frozen, frozen=True):
    """What the manager tells every node. Only the elected manager writes it."""

    round: int = 0  # The manager raises this number to ask every node for a round of probes.
    probe: tuple[str, ...] | None = None  # The round covers these resources. None means all of them.
    disarmed: Disarm | None = None
    # This maps each live manager that answers grant requests to its address. Nodes copy it into their `Terms`.
    managers: dict[str, str] = {}
    cloned: tuple[str, ...] = ()  # A clone of each of these nodes is running.
    roster: tuple[str, ...] = ()  # These nodes are enrolled. Every host writes them down in case the store is lost.
    # These nodes are not enrolled, but may still run resources. Hosts write them down too.
    unaccounted: tuple[str, ...] = ()
    promise: float = 0.0  # This is the longest promise that a node makes under the config. Hosts write it down too.
    # In this generation, `roster`, `unaccounted` and `promise` are complete, so a host may forget what else it
    # remembers.
    complete_in: str = ""
    # This maps each node that some other has not written down to the longest promise that it is allowed.
    newcomers: dict[str, float] = {}


class ManagerState(Frozen, frozen=True):
    """The counters and cluster-wide state that one elected manager hands on to the next.

    The manager rewrites it with every commit of a decision, and guards the commit on it, so a late commit fails. All
    times here are cluster time.
    """

    step: int = 0  # This counts the manager's commits.
    time: float = 0.0  # Cluster time runs on the elected manager's clock, and the next manager carries it on.
    serial: int = 0  # This is the id of the last order.
    event_batches: int = 0  # This is the number of the last batch of events.
    generation: str = ""
    config_revision: int = 0  # The manager's records reflect this revision of the config.
    disarm: Disarm | None = None  # An operator asked for this. The directive says when it has taken effect.
    stopped: bool = False  # `hactl cluster stop` sets this.
    awaited: tuple[str, ...] = ()  # These nodes must probe, or be confirmed off, before anything starts.
    accounted: tuple[str, ...] = ()  # These nodes were awaited in this generation, and no longer are.
    began: float | None = None  # The manager entered this generation at this time.
    join_until: float | None = None  # After a cold start, the manager waits until this time for nodes to join.
    # After a restore or a wipe, a node that no host remembers may still run resources until this time.
    strangers_until: float | None = None
    founding: bool = False  # This is set while the store is new, and nobody knows yet which nodes to wait for.
    moving: bool = False  # This is set while there are planned starts or moves that have not begun.
    uncommitted: str = ""  # This says what the last decision had to leave out of its commits, and why.
