"""Records about the cluster as a whole."""

from enum import StrEnum

from hacore.frozen import Frozen


class Identity(Frozen, frozen=True):
    uid: str
    generation: str
    number: int = 1  # of the generation
    awaited: tuple[str, ...] = ()  # the nodes that were enrolled when the store was found restored or wiped
    restoring: bool = False  # `hactl restore` is at work, or was cut short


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


class Ledger(Frozen, frozen=True):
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
    join_until: float | None = None  # after a cold start
    strangers_until: float | None = None  # after a restore or a wipe: a node that nobody remembers may run things
    founding: bool = False  # the store is new, so nobody knows yet which nodes to wait for
    moving: bool = False  # starts or moves are planned that have not begun
    uncommitted: str = ""  # what the last decision had to leave out, and why
