"""A resource's life cycle. `orders.py` acts on the phase, and `condition.py` reports it.

The phase is never stored. It follows from the resource's orders, the nodes' reports on them, and its record.

    UNPLACED -> PLACED -> STARTING -> RUNNING -> STOP_DUE -> STOPPING -> STOPPED, GAVE_UP, HELD, PLACED or UNPLACED
                FOUND --> STARTING    RUNNING -> MOVE_DUE -> MIGRATING -> STARTING

A resource that fails with no restart left goes round once. It loses its target, and the solver gives it another at
once. `stops.py` sees the failure, so it is STOP_DUE and then STOPPING. When its node confirms the stop, `copies.py`
withdraws the order, and it is PLACED and then STARTING on the new target. One whose node dies keeps its phase until
that node's epoch has ended. `copies.py` then withdraws the order, and it is UNPLACED.
"""

from enum import Enum, auto

from hacore.config.model import Wanted
from hacore.records.orders import Action, Status
from hacrm.decide.draft import MIGRATES, Copy, Draft


class ResourcePhase(Enum):
    # No node has an order for it, so it is known not to run.
    STOPPED = auto()  # It should not run, or has left the config.
    UNPLACED = auto()  # It should run, and has no target yet.
    PLACED = auto()  # It has a target, and starts there once nothing else has to happen first.
    HELD = auto()  # It waits for its node to come back from a shutdown.
    GAVE_UP = auto()  # It has failed on too many nodes, and waits for its next retry.

    # One node has the order to run it. That is its main copy.
    STARTING = auto()  # The node has not reported it running yet.
    RUNNING = auto()
    MOVE_DUE = auto()  # It has another target, and runs on until it or its partner can migrate.
    STOP_DUE = auto()  # It has to stop, once what requires it has stopped.

    # No node is to run it, but one may still do so.
    STOPPING = auto()  # The stop is ordered, and not confirmed yet.
    FOUND = auto()  # A probe found a copy, which is yet to be adopted or stopped.

    MIGRATING = auto()  # Both ends of a live migration own it.
    IGNORED = auto()  # The cluster only watches it.


def phase_of(draft: Draft, name: str) -> ResourcePhase:
    if is_migrating(draft, name):
        return ResourcePhase.MIGRATING
    if draft.wanted(name) is Wanted.IGNORED:
        return ResourcePhase.IGNORED
    if (main := draft.main(name)) is not None:
        return _with_main_copy(draft, name, main)
    if draft.orders(name):
        return ResourcePhase.STOPPING if draft.copy(name, Action.STOP) else ResourcePhase.FOUND
    return _without_orders(draft, name)


def is_migrating(draft: Draft, name: str) -> bool:
    return bool(draft.orders(name)) and draft.copy(name, *MIGRATES) is not None


def _with_main_copy(draft: Draft, name: str, main: Copy) -> ResourcePhase:
    record = draft.record(name)
    if record.stop.due:
        return ResourcePhase.STOP_DUE
    if record.placement.target != main.node:
        return ResourcePhase.MOVE_DUE
    # A copy that its node cannot see for a while still counts as running.
    return ResourcePhase.RUNNING if main.status in (Status.RUNNING, Status.UNKNOWN) else ResourcePhase.STARTING


def _without_orders(draft: Draft, name: str) -> ResourcePhase:
    record = draft.record(name)
    if draft.wanted(name) is Wanted.STOPPED:
        return ResourcePhase.STOPPED
    if record.failures.given_up:
        return ResourcePhase.GAVE_UP
    if record.placement.held is not None:
        return ResourcePhase.HELD
    return ResourcePhase.UNPLACED if record.placement.target is None else ResourcePhase.PLACED
