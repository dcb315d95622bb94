"""What the replicas of an OCF resource are told about each other's starts, stops, promotions and demotions."""

from enum import StrEnum

from hacore.frozen import Frozen

DEAF = -1  # In a report, this says that the agent takes no notifications.


class Operation(StrEnum):
    """A transition does these in this order."""

    DEMOTE = "demote"
    STOP = "stop"
    START = "start"
    PROMOTE = "promote"


class Stage(StrEnum):
    PRE = "pre"  # The replicas are told that the operation is about to happen.
    ACT = "act"
    POST = "post"  # They are told that it has happened.
    OVER = "over"  # The next operation may begin.
    FAILED = "failed"  # So it may after a promotion that has failed, of which nobody is told.


class Transition(Frozen, frozen=True):
    """How things stood when a series of operations began, and its plan. Each field lists nodes."""

    nodes: tuple[str, ...] = ()
    active: tuple[str, ...] = ()
    promoted: tuple[str, ...] = ()
    demote: tuple[str, ...] = ()
    stop: tuple[str, ...] = ()
    start: tuple[str, ...] = ()
    promote: tuple[str, ...] = ()

    def of(self, operation: Operation) -> tuple[str, ...]:
        """Returns the nodes on which the operation is planned."""
        nodes: tuple[str, ...] = getattr(self, operation)
        return nodes


class Belief(Frozen, frozen=True):
    """What the replicas have been told so far. Where the facts differ, they are told afterwards."""

    running: tuple[str, ...] = ()
    promoted: tuple[str, ...] = ()
    informed: tuple[str, ...] = ()  # The copies on these nodes know of the last promotion.


class Notice(Frozen, frozen=True):
    """One step of a transition. Every replica's order carries it, and the one with the highest number counts."""

    number: int
    operation: Operation
    stage: Stage
    transition: Transition
    since: float = 0.0  # The step began at this cluster time.
    told: tuple[str, ...] = ()  # The agent's `notify` runs on these nodes.
    late: tuple[str, ...] = ()  # These nodes have held up the transition for too long, and are not waited for again.
    belief: Belief = Belief()
