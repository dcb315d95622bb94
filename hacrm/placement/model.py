"""Defines what the solver is asked, a `Problem`, and what it answers, a `Plan`."""

from collections.abc import Mapping
from enum import StrEnum

from hacore.cluster.catalog import PlacementRule
from hacore.config.model import Settings
from hacore.frozen import Frozen


class Access(StrEnum):
    OPEN = "open"
    DRAINING = "draining"  # takes nothing. What runs here leaves if it has somewhere to go
    CLOSED = "closed"  # takes nothing. Only pinned workloads are here


class NodeInfo(Frozen, frozen=True):
    """A node, as the solver sees it."""

    name: str
    access: Access = Access.OPEN
    why: str = ""  # why it is not open, as in "is in maintenance"
    labels: Mapping[str, str] = {}
    cpu: float = 0.0
    memory: int = 0
    other_cpu: float = 0.0  # measured use that belongs to no workload, for the dynamic scheduler
    other_memory: int = 0
    unfit: Mapping[str, str] = {}  # resources that cannot run here, and why
    wavering: tuple[str, ...] = ()  # it may be about to be unfit for these, or has only just recovered
    newly_fit: tuple[str, ...] = ()  # it has been fit for these for less than their `failback_delay`
    closing: bool = False  # it is draining, and what does not leave will be stopped
    faulty: bool = False  # it holds its lock but is not open, and nobody asked for it to be emptied
    promised: bool = True  # it stops what is exclusive if it is cut off, and every host would wait for that
    unwatched: bool = False  # it would be open if it had a watchdog

    @property
    def can_still_run(self) -> bool:
        """Whether something may start here if it has to, even though an operator wants the node emptied."""
        emptying = self.access is Access.DRAINING and self.promised and not (self.closing or self.faulty)
        return self.access is Access.OPEN or emptying

    def takes(self, *, exclusive: bool) -> bool:
        return self.access is Access.OPEN or (self.unwatched and not exclusive)


class Purpose(StrEnum):
    """Why a resource is being placed."""

    STAY = "stay"  # it has a node
    START = "start"
    RECOVER = "recover"  # its node was lost
    RETRY = "retry"  # it failed where it was
    REBALANCE = "rebalance"


class Mobility(StrEnum):
    """Says whether a workload has a node, and whether the solver may take it away from there."""

    NONE = "none"  # it has no node
    DISPLACED = "displaced"  # no node, but it was stopped only to let a move through: it counts as running
    RESERVED = "reserved"  # has a node, and counts as running there, but has not started: it may not stay in breach
    RUNNING = "running"
    PINNED = "pinned"  # has a node, and cannot be moved now. Its capacity and rules hold there
    LINGERING = "lingering"  # not to be placed, and bound by no rule, but it may still use its node's capacity


UP = (Mobility.RUNNING, Mobility.PINNED)


class Limit(Frozen, frozen=True):
    """The nodes to which a workload is confined by something other than a rule."""

    nodes: tuple[str, ...]
    why: str  # reads after the name of any other node, and a colon
    strict: bool = True  # otherwise it holds only if it leaves the workload a node


class Readiness(StrEnum):
    """Whether a replica is of use to what runs beside it."""

    UP = "up"
    COMING = "coming"  # it is not up yet, and nothing speaks against it
    DOWN = "down"  # it is on its way down, or has not been up since it failed


class Replica(Frozen, frozen=True):
    """What sets a replica apart from other workloads."""

    of: str
    node: str  # it runs here or nowhere
    count: int | None = None  # so many of them are to run; None for all
    readiness: Readiness = Readiness.COMING
    shaky: bool = False  # it has not run steadily since its last failure
    needed: bool = False  # it has the data for the primary role
    seniority: int = 0  # of those that are kept running, the lowest has been so for longest; 0 for any other
    elected: bool = False  # it has won the primary role, and has not been seen holding it


class Workload(Frozen, frozen=True):
    """A resource that should run, or may still be running. A rule's members that are not workloads bind nothing."""

    name: str
    purpose: Purpose = Purpose.START
    mobility: Mobility = Mobility.NONE
    node: str | None = None
    leaving: tuple[str, ...] = ()  # nodes that it is on its way off: free in the end, unless it lingers
    live: bool = False  # it migrates without a stop
    priority: int = 0
    failback: bool = True
    cpu: float = 0.0  # declared
    memory: int = 0
    used_cpu: float | None = None  # measured; the dynamic scheduler falls back on what is declared
    used_memory: int | None = None
    requires: tuple[str, ...] = ()  # it is placed only if these are. One that is not a workload cannot run
    last: str | None = None  # where it last ran
    home: str | None = None  # it returns there once that node is open, even without failback
    # It failed on these lately, longest ago on the first. It goes there only if nothing else fits, but may stay.
    avoid: tuple[str, ...] = ()
    wary: tuple[str, ...] = ()  # a partner, or an instance of its group, failed there lately, or could not join it
    rebalance: bool = True
    stuck: bool = False  # its stop has failed
    exclusive: bool = True
    replica: Replica | None = None
    beside: tuple[str, ...] = ()  # its anchors: workloads, or replicated resources
    insisted: str | None = None  # an operator wants it on this node, whatever its followers prefer
    requires_any: tuple[str, ...] = ()  # it is placed only if a replica of each of these is
    limits: tuple[Limit, ...] = ()
    ties: tuple[Limit, ...] = ()  # the limits that follow from replicas and `beside`; only the solver sets them
    admitted: str | None = None  # its anchor stays on this draining node, so it may start there; as for `ties`


class Ballast(Frozen, frozen=True):
    """Stands for the workloads on one node that a problem leaves out. Cpu is in millicores."""

    count: int = 0
    cpu: int = 0  # declared
    memory: int = 0
    used_cpu: int = 0  # as the scheduler counts it
    used_memory: int = 0

    def plus(self, workload: Workload, sign: int) -> "Ballast":
        cpu, memory = self.cpu + sign * round(workload.cpu * 1000), self.memory + sign * workload.memory
        return Ballast(self.count + sign, cpu, memory, cpu, memory)


NO_BALLAST = Ballast()


class Problem(Frozen, frozen=True):
    """Holds everything that a placement depends on. The same problem always gets the same plan."""

    node_infos: tuple[NodeInfo, ...]
    workloads: tuple[Workload, ...]
    rules: Mapping[str, PlacementRule] = {}
    settings: Settings = Settings()
    ballast: Mapping[str, Ballast] = {}  # by node


class Step(Frozen, frozen=True):
    """Send these resources, all of one unit, to a node; or with no node, stop them so that others can pass."""

    resources: tuple[str, ...]
    node: str | None
    purpose: Purpose
    why: str  # for the log: the cause, and how many nodes were evaluated and feasible
    rule: str | None = None  # the rule that caused it, if one did
    after: tuple[int, ...] = ()  # earlier steps, by index, that must be finished first


class Plan(Frozen, frozen=True):
    """Says where everything ends up, and which steps can be planned now.

    A step that must wait for a workload's `leaving` is left out, with all that follows it. A later plan will have it.
    """

    placement: Mapping[str, str | None]  # every workload's node in the end
    steps: tuple[Step, ...] = ()
    reasons: Mapping[str, str] = {}  # why a workload has no node, or stays in breach or on a draining node
    exact: bool = True  # False if the search ran out of steps
    spare: frozenset[str] = frozenset()  # replicas that are not to run, which is no fault. They have no node


class MoveRefusal(Frozen, frozen=True):
    why: str
    rule: str | None = None
