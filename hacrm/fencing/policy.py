"""Decides when a node is fenced and when a device is tested. `executor.py` gathers the values and acts on the answers.

A fence device only shortens a failover: without one, the manager waits for the node's promise to run out. So where
there is doubt, these functions answer that nothing should be powered off.
"""

from collections.abc import Container, Iterable
from math import inf
from typing import NamedTuple

from hacore.config.checks.fences import device_flaw
from hacore.config.model import FenceDevice
from hacore.records.locks import Lock
from hacore.records.nodes import NodeRecord
from hacore.records.orders import Action, Order
from hacrm.liveness.failure_detector import LastHeartbeat

TEST_INTERVAL = 600.0
NO_REQUEST = 0

FenceId = tuple[str, int]  # the node's epoch, and the request for the fence or NO_REQUEST


class DeviceTest(NamedTuple):
    """The device that was last tested for a node, and when that test began."""

    device: FenceDevice
    time: float


def usable_device(configured: FenceDevice | None, refused: FenceDevice | None) -> FenceDevice | None:
    """Returns the node's device, unless it is known not to switch the power.

    `refused` is the device that was last found unsuitable for this node. The config is checked here too, because an
    older version may have committed a device that this one would reject.
    """
    return None if configured is None or device_flaw(configured) or refused == configured else configured


def pending_request(record: NodeRecord, lock: Lock, last_tried: int) -> int:
    """Returns the request to fence this epoch that has not been tried yet, as its `fence_since`, or NO_REQUEST."""
    return record.fence_since if record.fence == lock.epoch and record.fence_since > last_tried else NO_REQUEST


def should_step_down(
    lock: Lock, request: int, *, own_host: bool, device: FenceDevice | None, stepped_down_for: Container[FenceId]
) -> bool:
    """Whether the manager should leave a fence that is due to another manager.

    A manager that switched off its own host could neither confirm that, nor switch it on again. It steps down only
    once for each fence, because there may be nobody to take over.
    """
    if not own_host or device is None or (lock.epoch, request) in stepped_down_for:
        return False
    only_the_mark_is_left = lock.fence_mark is not None and not request
    return not only_the_mark_is_left


def is_worth_fencing(
    heartbeat: LastHeartbeat, returned_revision: int | None, *, own_host: bool, stepped_down_for: Container[FenceId]
) -> bool:
    """Whether silence alone is a reason to power the node off. A request does not depend on this.

    It is no reason if the host has said that it is up again, at `returned_revision`, or if this manager has never seen
    it up. Otherwise hosts would fence each other as they boot after a power cut. Nor is it a reason if the host is the
    manager's own, and the manager has already stepped down for that.
    """
    lock = heartbeat.lock
    if returned_revision is not None and returned_revision > (lock.fence_mark or heartbeat.entry.revision):
        return False
    if own_host and (lock.epoch, NO_REQUEST) in stepped_down_for:
        return False
    return heartbeat.heard or lock.fence_mark is not None


def is_store_committing(now: float, last_commit: float, lock_timeout: float) -> bool:
    return now - last_commit < lock_timeout / 2


def fence_due_at(
    lock: Lock,
    request: int,
    *,
    device: FenceDevice | None,
    worth_fencing: bool,
    quiet_since: float,
    store_committing: bool,
    orders: Iterable[Order],
    now: float,
) -> float:
    """Returns when to look at the node again, or infinity. A time that is not after `now` means: fence it now.

    A request is due at once, and so is a mark that an earlier manager left on the lock. Any other fence is due after
    `lock_timeout` of silence and the device's delay, if the node owns something. `orders` are the node's orders. They
    are costly to decode, so they are read only once everything else calls for a fence.
    """
    if lock.fence_mark is not None or request:
        return now
    if device is None or lock.ended or lock.terms.promise is None or not worth_fencing:
        return inf
    due = quiet_since + lock.terms.lock_timeout + device.delay
    # A mark that was sent into an outage could commit just as the node's heartbeats return.
    if due > now or (store_committing and _owns_something(lock, orders)):
        return due
    return now + lock.terms.lock_timeout / 10


def _owns_something(lock: Lock, orders: Iterable[Order]) -> bool:
    return any(order.epoch == lock.epoch and order.action is not Action.WATCH for order in orders)


def is_epoch_over(heartbeat: LastHeartbeat | None, epoch: str) -> bool:
    return heartbeat is None or heartbeat.lock.epoch != epoch or heartbeat.lock.ended is not None


def is_test_due(
    device: FenceDevice, last: DeviceTest | None, heartbeat: LastHeartbeat | None, *, being_fenced: bool, now: float
) -> bool:
    """A device is tested when it is new or edited, and then at intervals, but never while a fence may need it."""
    if being_fenced or (heartbeat is not None and heartbeat.silent and not heartbeat.lock.ended):
        return False
    return last is None or last.device != device or now - last.time >= TEST_INTERVAL
