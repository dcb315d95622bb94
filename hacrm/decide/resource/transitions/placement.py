"""Changes of where a resource should be. `reason` and `why` are words for people, and no decision reads them."""

from msgspec.structs import replace

from hacore.records.resources import Backoff, Held, Placement

FIRST_BACKOFF = 10.0
LAST_BACKOFF = 600.0


def target_set(placement: Placement, node: str | None, reason: str) -> Placement:
    """A new target, or none, ends whatever was particular to the last move."""
    return replace(
        placement,
        target=node,
        reason=reason,
        requested=None,
        moved_by="",
        offline=False,
        held=None,
        displaced=False,
        insisted=placement.insisted and node == placement.target,
    )


def move_called_off(placement: Placement, stays_on: str | None, why: str) -> Placement:
    """If an operator asked for the move, the waiting command learns why it failed."""
    failure = placement.move_failure if placement.requested is None else why
    return replace(target_set(placement, stays_on, why), move_failure=failure)


def step_begun(placement: Placement, node: str | None, reason: str) -> Placement:
    """A step of the plan sends the resource to a node. Without a node, it stops so that other moves can pass."""
    return replace(target_set(placement, node, reason), displaced=node is None, move_failure="")


def move_requested(placement: Placement, node: str, offline: bool, author: str = "") -> Placement:
    """An operator's move outranks a back-off, and the resource does not return by itself."""
    return replace(placement, requested=node, moved_by=author, offline=offline, home=None, backoff=None)


def move_insisted_on(placement: Placement) -> Placement:
    """What runs beside the resource does not draw it back from this target."""
    return replace(placement, insisted=True)


def stop_ordered_in_place(placement: Placement, why: str) -> Placement:
    """The resource keeps its target, and its next start there says why it had stopped."""
    return replace(placement, reason=f"it was stopped because {why}")


def arrived(placement: Placement, node: str) -> Placement:
    """The resource runs on its target, so the move or the recovery is over."""
    return replace(
        placement,
        last=node,
        backoff=placement.backoff if placement.last == node else None,
        home=None if placement.home == node else placement.home,
        requested=None,
        moved_by="",
        offline=False,
        recovering=False,
    )


def failed_on(placement: Placement, node: str, detail: str) -> Placement:
    """The resource has used up its restarts on its target, and needs another."""
    failure = placement.move_failure if placement.requested is None else f"it failed on {node}: {detail}"
    return replace(target_set(placement, None, f"it failed on {node}"), move_failure=failure)


def node_was_lost(placement: Placement) -> Placement:
    """The resource went down with its node, so its next placement is a recovery."""
    return replace(placement, recovering=True)


def no_longer_wanted(placement: Placement, why: str, *, keeps_home: bool) -> Placement:
    """The resource is to be stopped or ignored, so it holds no node."""
    home = placement.home if keeps_home else None
    return replace(move_called_off(placement, None, why), reason="", recovering=False, backoff=None, home=home)


def drained_from(placement: Placement, node: str) -> Placement:
    """The resource returns to the first node that it had to leave, once that is back."""
    return replace(placement, home=placement.home or node)


def home_forgotten(placement: Placement) -> Placement:
    return replace(placement, home=None)


def hold_begun(placement: Placement, node: str, until: float | None) -> Placement:
    """The resource stays down until its node is back from a shutdown."""
    return replace(placement, held=Held(node, until))


def hold_ended(placement: Placement, *, home: str | None = None) -> Placement:
    """The resource no longer waits for its node. It returns there later if that is given as `home`."""
    return replace(target_set(placement, None, ""), home=home or placement.home)


def migration_failed(placement: Placement, source: str, why: str, now: float) -> Placement:
    """The guest stays on the source, and each failure in a row doubles the pause before the next try."""
    count = 1 + (placement.backoff.count if placement.backoff else 0)
    pause = min(FIRST_BACKOFF * 2 ** min(count - 1, 10), LAST_BACKOFF)
    return replace(target_set(placement, source, why), move_failure=why, backoff=Backoff(count, now + pause))


def backoff_cleared(placement: Placement) -> Placement:
    return replace(placement, backoff=None)
