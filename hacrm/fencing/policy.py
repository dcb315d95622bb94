"""Decides when a node is fenced and when a device is tested. `executor.py` gathers the values and acts on the answers.

A fence device only shortens a failover: without one, the manager waits for the node's promise to run out. So where
there is doubt, these functions answer that nothing should be powered off.
"""

from collections.abc import Container, Iterable, Sequence
from math import inf
from typing import NamedTuple

from hacore.config.model import FenceDevice
from hacore.records.locks import Ending, Lock
from hacore.records.nodes import NodeRecord
from hacore.records.orders import Action, Order
from hacrm.liveness.failure_detector import LastHeartbeat

TEST_INTERVAL = 600.0
NO_REQUEST = 0

FenceId = tuple[str, int]  # the node's epoch, and the request for the fence or NO_REQUEST


class DeviceTest(NamedTuple):
    """The devices that were last tested for a node, and when that test began."""

    devices: Sequence[FenceDevice]
    time: float


def pending_request(record: NodeRecord, lock: Lock, last_tried: int) -> int:
    """Returns the request to fence this epoch that has not been tried yet, as its `fence_since`, or NO_REQUEST."""
    return record.fence_since if record.fence == lock.epoch and record.fence_since > last_tried else NO_REQUEST


def should_step_down(
    lock: Lock, request: int, *, own_host: bool, devices: Sequence[FenceDevice], stepped_down_for: Container[FenceId]
) -> bool:
    """Whether the manager should leave a fence that is due to another manager.

    A manager that switched off its own host could neither confirm that, nor switch it on again. It steps down only
    once for each fence, because there may be nobody to take over.
    """
    if not own_host or not devices or (lock.epoch, request) in stepped_down_for:
        return False
    only_the_mark_is_left = lock.fence_mark is not None and not request
    return not only_the_mark_is_left


def is_worth_fencing(
    heartbeat: LastHeartbeat,
    returned_revision: int | None,
    *,
    own_host: bool,
    stepped_down_for: Container[FenceId],
    met: bool = False,
) -> bool:
    """Whether silence alone is a reason to power the node off. A request does not depend on this.

    It is no reason if the host has said that it is up again, at `returned_revision`, or if this manager has never seen
    it up. Otherwise hosts would fence each other as they boot after a power cut. Nor is it a reason if the host is the
    manager's own, and the manager has already stepped down for that. `met` means that an earlier manager on this
    host has seen it up.
    """
    lock = heartbeat.lock
    if returned_revision is not None and returned_revision > (lock.fence_mark or heartbeat.entry.revision):
        return False
    if own_host and (lock.epoch, NO_REQUEST) in stepped_down_for:
        return False
    return heartbeat.heard or met or lock.fence_mark is not None


def is_store_committing(now: float, last_commit: float, lock_timeout: float) -> bool:
    return now - last_commit < lock_timeout / 2


def fence_due_at(
    lock: Lock,
    request: int,
    *,
    devices: Sequence[FenceDevice],
    worth_fencing: bool,
    quiet_since: float,
    store_committing: bool,
    orders: Iterable[Order],
    now: float,
) -> float:
    """Returns when to look at the node again, or infinity. A time that is not after `now` means: fence it now.

    A request is due at once, and so is a mark that an earlier manager left on the lock. Any other fence is due after
    `lock_timeout` of silence and the devices' longest delay, if the node owns something. `orders` are its orders. They
    are costly to decode, so they are read only once everything else calls for a fence.
    """
    if lock.fence_mark is not None or request:
        return now
    if not devices or lock.ended or not lock.terms.armed or not worth_fencing:
        return inf
    due = quiet_since + lock.terms.lock_timeout + max(each.delay for each in devices)
    # A mark that was sent into an outage could commit just as the node's heartbeats return.
    if due > now or (store_committing and _owns_something(lock, orders)):
        return due
    return now + lock.terms.lock_timeout / 10


def _owns_something(lock: Lock, orders: Iterable[Order]) -> bool:
    """No host is switched off for what is not exclusive."""
    return any(
        each.epoch == lock.epoch and each.action is not Action.WATCH and each.resource.exclusive for each in orders
    )


def may_be_left_off(lock: Lock, devices: Sequence[FenceDevice]) -> bool:
    """Whether a manager that takes over a fence must switch on devices that it has not switched off itself.

    With several, the manager before may have got half way, and nobody would notice a host that runs on one supply.
    """
    return lock.ended is Ending.FENCED or len(devices) > 1


def is_epoch_over(heartbeat: LastHeartbeat | None, epoch: str) -> bool:
    return heartbeat is None or heartbeat.lock.epoch != epoch or heartbeat.lock.ended is not None


def is_test_due(
    devices: Sequence[FenceDevice],
    last: DeviceTest | None,
    heartbeat: LastHeartbeat | None,
    *,
    being_fenced: bool,
    now: float,
) -> bool:
    """Devices are tested when one is new or edited, and then at intervals, but never while a fence may need them."""
    if being_fenced or (heartbeat is not None and heartbeat.silent and not heartbeat.lock.ended):
        return False
    return last is None or last.devices != devices or now - last.time >= TEST_INTERVAL
