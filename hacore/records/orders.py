"""What the manager tells a node, and what the node answers. An order's existence is what makes a node an owner."""

from enum import StrEnum

from msgspec import field

from hacore.config.model import Resource
from hacore.frozen import Frozen


class Action(StrEnum):
    START = "start"
    ADOPT = "adopt"  # keep it running if it runs, but do not start it
    STOP = "stop"
    RECEIVE = "receive"
    MIGRATE = "migrate"
    WATCH = "watch"  # only say whether it runs


class Restart(StrEnum):
    """Whether the node may restart a failed resource in place by itself."""

    NEVER = "never"  # another copy may exist
    IN_OUTAGE = "in-outage"  # others require it, so the manager does it while the store is there
    FREELY = "freely"


class Order(Frozen, frozen=True):
    """Policy and the flags may change under one id; the action and `resource.run` never do."""

    id: int
    epoch: str
    action: Action
    resource: Resource
    target: str | None = None  # of a migration
    restart: Restart = Restart.NEVER
    # No promise covers this copy yet, so the end of the epoch does not free it.
    unprotected: bool = field(default=False, name="loose")


class Status(StrEnum):
    BUSY = "busy"
    READY = "ready"  # to receive
    RUNNING = "running"
    STOPPED = "stopped"
    FAILED = "failed"  # and not cleaned up
    STOP_FAILED = "stop-failed"
    UNKNOWN = "unknown"


class Report(Frozen, frozen=True):
    epoch: str
    order: int  # 0: found by a probe, without an order
    status: Status
    detail: str = ""
    restarts: int = 0  # in place, under this order
    spent: bool = False  # it failed more often than it may be restarted here
    covered: bool = False  # the node's promise covers this copy
    # A migration cannot be ended, which counts as a failed stop. The status stays `busy`: on any other, a manager of
    # the first release would take the job for over.
    stuck: bool = False

    @property
    def from_probe(self) -> bool:
        return self.order == 0


class ProbeRound(Frozen, frozen=True):
    """Rewritten with every commit of a node's reports, so that a late commit fails its guard."""

    epoch: str
    round: int | None = None  # the last round of probes whose findings are all reported
    unfit: dict[str, str] = {}  # resources that cannot run on this node, and why
