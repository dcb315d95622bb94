"""Every way in which a node's record changes. Each is a pure function, named for what happened."""

from msgspec.structs import replace

from hacore.records.nodes import NodeRecord, NodeState, Removal

CLONE_MEMORY = 30.0  # A clone reports every few seconds, so one that is quiet for this long is gone.


def state_seen(node: NodeRecord, state: NodeState, reason: str, epoch: str) -> NodeRecord:
    return replace(node, state=state, reason=reason, epoch=epoch)


def reset_told(node: NodeRecord, boot: str) -> NodeRecord:
    return replace(node, told_boot=boot)


def clone_seen(node: NodeRecord, description: str, now: float) -> NodeRecord:
    return replace(node, clone=description, clone_until=now + CLONE_MEMORY)


def clone_not_seen(node: NodeRecord, now: float) -> NodeRecord:
    return replace(node, clone="", clone_until=0.0) if now >= node.clone_until else node


def fence_device_used(node: NodeRecord, problem: str) -> NodeRecord:
    """`problem` is empty if the device worked."""
    return replace(node, fence_problem=problem)


def fence_requested(node: NodeRecord, epoch: str, step: int, level: int | None = None) -> NodeRecord:
    return replace(node, fence=epoch, fence_since=step, fence_level=level)


def fence_request_over(node: NodeRecord) -> NodeRecord:
    return replace(node, fence=None, fence_level=None)


def condemned(node: NodeRecord) -> NodeRecord:
    """A stop has failed on the node, so it is to be emptied and then fenced."""
    return replace(node, condemned=True)


def spared(node: NodeRecord) -> NodeRecord:
    return replace(node, condemned=False)


def maintenance_begun(node: NodeRecord) -> NodeRecord:
    return replace(node, maintenance=True)


def maintenance_ended(node: NodeRecord) -> NodeRecord:
    return replace(node, maintenance=False)


def removal_begun(node: NodeRecord) -> NodeRecord:
    return replace(node, removal=Removal.DRAINING)


def removal_called_off(node: NodeRecord) -> NodeRecord:
    return replace(node, removal=None)


def removal_done(node: NodeRecord) -> NodeRecord:
    return replace(node, removal=Removal.DONE)
