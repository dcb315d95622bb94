"""What the manager tells a node, and what the node answers. An order's existence is what makes a node an owner."""

from enum import StrEnum

from msgspec import field

from hacore.config.model import Resource
from hacore.frozen import Frozen
from hacore.records.notices import Notice
from hacore.records.replication import Lead, Sending

# A reason in `ProbeRound.unfit` that begins with neither of the first two says what the host lacks.
NODE_CHECK = "its node check"
NO_RUN_DIR = "halrm cannot write to run_dir"
UNEXPLAINED = "unfit"  # This stands in for the reason once the list is very long.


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


class Duty(Frozen, frozen=True):
    """What a replica that may become the primary has to do while it runs. It changes under one order id."""

    term: int = 0  # This tells one spell of a primary from the next. It is 0 while there is none.
    primary: str = ""  # In that term, every other replica follows the one on this node.
    address: str = ""
    poll: int = 0  # Until this is 0 again, the node keeps asking the replica for its position, and reports changes.
    roll_call: bool = False  # The answer admits new followers, so the primary first makes sure that it still is one.
    lead: Lead | None = None  # Only PostgreSQL's primary has one.
    reinit: bool = False  # An operator wants the replica's data moved aside before it starts, and cloned anew.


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
    duty: Duty | None = None
    at_least: tuple[int, ...] = ()  # A role is promoted only if its replica still has this position.
    notice: Notice | None = None  # Only a replica of an OCF resource has one. It changes under one id.
    reason: str = ""  # This says why the order was given, and is only ever logged.


class Status(StrEnum):
    """The state of a resource on one node, as that node reports it."""

    BUSY = "busy"
    READY = "ready"  # The node is ready to receive a live migration.
    RUNNING = "running"
    STOPPED = "stopped"
    FAILED = "failed"  # The resource has failed, and has not been cleaned up.
    STOP_FAILED = "stop-failed"
    UNKNOWN = "unknown"


class Standing(Frozen, frozen=True):
    """How a running replica has done its duty. A restart in place begins with none of it done."""

    term: int = 0  # Its `follow` command has succeeded for this term.
    follow_problem: str = ""
    poll: int = 0  # The position was asked for after the node saw this poll.
    position: tuple[int, ...] = ()
    position_problem: str = ""  # If it has no position, this says why.
    sending: Sending | None = None  # Only PostgreSQL's primary has one.


class Past(StrEnum):
    """What has happened in the present run of an OCF replica, which may have outlasted orders and epochs.

    A role with a `follow` command has `LED` too, from when it is up until its next start is ordered.
    """

    LED = "led"  # It has been the primary.
    RESTARTED = "restarted"  # The node began it by itself, after a failure, and it has not been the primary since.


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
    unfit: bool = False  # It is `failed` only because this node is unfit for it, which spends no budget.
    standing: Standing | None = None
    unhealthy: bool = False  # It has a primary role, and is `failed` or being restarted for its health check.
    notified: int = 0  # The replica's agent has been told the notice with this number.
    past: Past | None = None

    @property
    def from_probe(self) -> bool:
        return self.order == 0

    @property
    def failed_to_stop(self) -> bool:
        return self.stuck or self.status is Status.STOP_FAILED


class ProbeRound(Frozen, frozen=True):
    """Says how far a node has got with its probes.

    The node rewrites it with every commit of its reports, and guards the commit on it, so a late commit fails.
    """

    epoch: str
    round: int | None = None  # This is the last round of probes whose findings have all been reported.
    unfit: dict[str, str] = {}  # This maps each resource that cannot run on this node to the reason.
    # The node may be about to be unfit for these, or has only just recovered. No running copy moves here.
    wavering: tuple[str, ...] = ()
    newly_fit: tuple[str, ...] = ()  # The node has been fit for these for less than their `failback_delay`.
