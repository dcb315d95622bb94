"""Why a resource has to stop, waits, or is as it is. Decisions use these values, and `wording.py` has their words."""

from enum import Enum, auto
from typing import NamedTuple

from hacore.records.resources import IN_TRANSIT, ResourceState, is_unsettled


class StopCause(Enum):
    REMOVED = auto()
    CLUSTER_STOPPED = auto()
    INSTANCE_REMOVED = auto()
    DISABLED = auto()  # The config says `state = "stopped"`.
    OPERATOR = auto()
    RESTARTED = auto()
    REDEFINED = auto()
    FAILED = auto()  # The subject is what the node reported.
    UNFIT = auto()  # The subject is why its node is unfit for it.
    NOT_RUNNING = auto()  # An adopted copy turned out to be stopped.
    REQUIREMENT_DOWN = auto()  # The subject is the requirement.
    ANCHOR_DOWN = auto()  # The subject is the anchor.
    SPARE = auto()  # The subject is why the replica is not to run.
    NEGATIVE_SCORE = auto()
    NO_TARGET = auto()
    MOVING = auto()


class DueStop(NamedTuple):
    """Why a running copy has to stop."""

    cause: StopCause
    subject: str = ""


class WaitCause(Enum):
    """Unless a comment says otherwise, the subject is the resource that is waited for."""

    HELD_BACK = auto()  # The whole cluster starts nothing for now. There is no subject.
    RIVAL = auto()
    REQUIREMENT = auto()
    ANCHOR = auto()  # It is listed in `beside`.
    ANCHOR_MOVES = auto()
    PROBES = auto()  # The subject, which is this resource or a partner, could not start again before them.
    HANDOVER = auto()  # The target of a role has to catch up. There is no subject.
    ELECTION = auto()  # There is no subject.
    PREDECESSOR = auto()  # It is listed in `after`.
    DEPENDENT_STOPS = auto()  # A start waits for what requires the resource to stop.
    FOLLOWER_STOPS = auto()  # A stop waits for what requires the resource, or comes after it.
    PARTNER_LEAVES = auto()
    PARTNER_MIGRATES = auto()
    OTHER_COPIES = auto()  # A migration waits until the guest is known to run once. There is no subject.
    MIGRATION_SLOT = auto()  # The subject is the node that has reached `max_migrations`.
    HEARTBEAT = auto()  # A start waits for its target, whose heartbeat is overdue.
    MOVE_NEEDS_NODE = auto()  # Likewise a move, for its target or for a node that has to stop something.
    FIRST_FOLLOWER = auto()  # The subject is the role that nobody has followed yet.
    NOTIFICATION = auto()  # The subject names the step of an OCF transition that has to end first.


class Wait(NamedTuple):
    """What holds back a resource's next order."""

    cause: WaitCause
    subject: str = ""


class Cause(Enum):
    """Why a resource is in its state. Where a comment names something, that is the condition's subject."""

    IGNORED = auto()
    KEPT_BY_NEWCOMER = auto()  # The newcomer.
    STOP_FAILED = auto()
    DISARMED = auto()
    NODE_SILENT = auto()
    UNPROTECTED_COPY = auto()
    HARMLESS_COPY = auto()  # Its node is silent, and it is not exclusive.
    MIGRATION_TARGET_LOST = auto()  # That node.

    STARTING = auto()
    RUNNING = auto()
    UNSEEN = auto()  # Its node cannot tell whether it still runs.
    EDIT_WAITS = auto()  # It runs under its earlier definition, until the new one may start.
    AWAITS_TURN = auto()  # The sibling that restarts before this replica.
    EDIT_HALTED = auto()  # The sibling that fails under the new definition.
    HANDS_OVER = auto()  # It is the primary's replica, and the role is leaving it by plan.
    KEPT_UP = auto()  # The follower for whose sake a spare replica still runs.
    BACKING_OFF = auto()
    MOVE_HELD = auto()  # What could not start again after the move.
    UNPROBED = auto()  # It runs, but could not start again, and time will not change that.
    MOVE_PLANNED = auto()  # The node that it will move to.
    STRAY_COPY = auto()  # The node with the other copy.
    FOLLOWS_PARTNER = auto()
    MIGRATING = auto()  # The node that it goes to.
    STOP_DUE = auto()
    DEPENDENT_STUCK = auto()  # The dependent whose stop has failed.

    STOPPING = auto()
    FOUND = auto()
    SEVERAL_PRIMARIES = auto()
    MAYBE_FOUND = auto()  # What the node reported.

    STOPPED = auto()
    CLUSTER_STOPPED = auto()
    SPARE = auto()
    ELECTING = auto()
    NO_WINNER = auto()
    TOO_LARGE = auto()
    GAVE_UP = auto()
    HELD = auto()  # The node that it waits for.
    REQUIREMENT_DOWN = auto()  # The requirement.
    HELD_BACK = auto()
    RIVAL_RELEASED = auto()  # The rival, as for the next two.
    RIVAL_RUNS = auto()
    RIVAL_IGNORED = auto()
    PROBING = auto()
    PROBE_UNSURE = auto()
    PROBE_NODE_SILENT = auto()  # That node.
    HEARTBEAT_OVERDUE = auto()  # That node.
    START_WAITS = auto()
    PLACING = auto()
    NO_NODE = auto()
    NODE_WAVERS = auto()


class Condition(NamedTuple):
    """How a resource fares: its status, without the words."""

    state: ResourceState
    cause: Cause
    node: str | None = None
    subject: str = ""
    pending: bool = False  # It waits for something that passes by itself.

    @property
    def busy(self) -> bool:
        """Whether it needs the manager to go on. Disarming and rebalancing wait until no resource is busy."""
        return self.state in IN_TRANSIT or (self.pending and self.state is not ResourceState.STARTED)

    @property
    def unsettled(self) -> bool:
        return is_unsettled(self.state, self.pending)
