"""What the manager tells a node, and what the node answers. An order's existence is what makes a node an owner."""

from enum import StrEnum

from msgspec import field

from hacore.config.model import Resource
from hacore.frozen import Frozen


class Action(StrEnum):
    """What an order tells the node to do with the resource."""

    START = "start"
    ADOPT = "adopt"  # Keep it running if it runs, but do not start it.
    STOP = "stop"
    RECEIVE = "receive"  # Get ready to be the target of a live migration.
    MIGRATE = "migrate"
    WATCH = "watch"  # Only report whether it runs.


class Restart(StrEnum):
    """Whether the node may restart a failed resource in place by itself."""

    NEVER = "never"  # Another copy may exist.
    IN_OUTAGE = "in-outage"  # Others require it, so the node restarts it only while the store is unreachable.
    FREELY = "freely"


class Order(Frozen, frozen=True):
    """Tells one node what to do with one resource. Only the manager writes it.

    While the order exists, the resource may be running on that node. The resource's policy and the flags may change
    under one id, but the action and `resource.run` never do.
    """

    id: int
    epoch: str  # The order holds only for this epoch of the node's lock.
    action: Action
    resource: Resource
    target: str | None = None  # A migration goes to this node.
    restart: Restart = Restart.NEVER
    # No promise covers this copy yet, so the end of the epoch does not free it.
    unprotected: bool = field(default=False, name="loose")


class Status(StrEnum):
    """The state of a resource on one node, as that node reports it."""

    BUSY = "busy"
    READY = "ready"  # The node is ready to receive a live migration.
    RUNNING = "running"
    STOPPED = "stopped"
    FAILED = "failed"  # The resource has failed, and has not been cleaned up.
    STOP_FAILED = "stop-failed"
    UNKNOWN = "unknown"


class Report(Frozen, frozen=True):
    """A node's answer to an order, or its word that a probe found a copy.

    It counts only for the epoch that it names.
    """

    epoch: str
    order: int  # This is the id of the order that it answers, or 0 for a copy that a probe found without an order.
    status: Status
    detail: str = ""
    restarts: int = 0  # The node has restarted the resource in place this many times under this order.
    spent: bool = False  # The resource has failed more often than it may be restarted here.
    covered: bool = False  # The node's promise covers this copy.
    # This is set when a migration cannot be ended, which counts as a failed stop. The status stays `busy`, because on
    # any other a manager of the first release would take the migration to be over.
    stuck: bool = False

    @property
    def from_probe(self) -> bool:
        return self.order == 0


class ProbeRound(Frozen, frozen=True):
    """Says how far a node has got with its probes.

    The node rewrites it with every commit of its reports, and guards the commit on it, so a late commit fails.
    """

    epoch: str
    round: int | None = None  # This is the last round of probes whose findings have all been reported.
    unfit: dict[str, str] = {}  # This maps each resource that cannot run on this node to the reason.
