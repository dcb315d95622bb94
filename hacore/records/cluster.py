"""Records about the cluster as a whole."""

from enum import StrEnum

from hacore.frozen import Frozen


class Identity(Frozen, frozen=True):
    uid: str
    generation: str
    number: int = 1  # of the generation
    awaited: tuple[str, ...] = ()  # the nodes that hosts remembered when they found the store new, restored or wiped
    restoring: bool = False  # `hactl restore` is at work, or was cut short
    promise: float = 0.0  # the longest that those hosts remembered
    replaces: str = ""  # the uid of a cluster that a new host founded here before the old hosts were heard

    def continues(self, other: "Identity") -> bool:
        return other.uid in (self.uid, self.replaces)


class ConfigHead(Frozen, frozen=True):
    """One committed config. Its files, and the checked form that daemons read, are blobs that this names."""

    revision: int  # 1, 2, 3...
    digest: str  # of the files
    blob: str
    file_chunks: int
    config_chunks: int
    author: str = ""
    time: float = 0.0
    summary: str = ""


class Disarm(StrEnum):
    FREEZE = "freeze"
    IGNORE = "ignore"


class Directive(Frozen, frozen=True):
    """What the manager tells every node."""

    round: int = 0  # a higher one asks for probes
    probe: tuple[str, ...] | None = None  # of these resources; None is all
    disarmed: Disarm | None = None
    managers: dict[str, str] = {}  # the live ones that hear pleas: name to address
    cloned: tuple[str, ...] = ()  # nodes of which a clone is running
    roster: tuple[str, ...] = ()  # enrolled nodes, for each to remember in case the store is lost
    unaccounted: tuple[str, ...] = ()  # likewise, those that are not enrolled and may still run things
    promise: float = 0.0  # likewise, the longest that a node makes under the config
    complete_in: str = ""  # the generation in which those three are complete, so that a host may forget the rest
    newcomers: dict[str, float] = {}  # nodes that another has not written down, each with its longest allowed promise


class ManagerState(Frozen, frozen=True):
    """Rewritten with every commit of the manager's, so that a late commit fails its guard."""

    step: int = 0
    time: float = 0.0  # cluster time: it runs on the elected manager's clock, and the next one carries it on
    serial: int = 0  # the last order's id
    event_batches: int = 0  # the number of the last one
    generation: str = ""
    config_revision: int = 0  # the config that the records reflect
    disarm: Disarm | None = None  # wished; the directive says when it has taken effect
    stopped: bool = False  # by `hactl cluster stop`
    awaited: tuple[str, ...] = ()  # nodes that must probe, or be confirmed off, before anything starts
    accounted: tuple[str, ...] = ()  # those that were awaited in this generation, and are no longer
    began: float | None = None  # this generation
    join_until: float | None = None  # after a cold start
    strangers_until: float | None = None  # after a restore or a wipe: a node that nobody remembers may run things
    founding: bool = False  # the store is new, so nobody knows yet which nodes to wait for
    moving: bool = False  # starts or moves are planned that have not begun
    uncommitted: str = ""  # what the last decision had to leave out, and why
