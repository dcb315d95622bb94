"""Changes of a resource's failure budget."""

from msgspec.structs import replace

from hacore.records.resources import Counted, Failures, NodeFailure, Shun


def failures_counted(failures: Failures, order: int, total: int) -> Failures:
    return replace(failures, counted=Counted(order, total), up_since=None)


def restart_spent(failures: Failures, digest: str, now: float) -> Failures:
    """The resource failed, and is restarted on the same node."""
    return replace(failures, definition=digest, restarts=(*failures.restarts, now))


def node_spent(failures: Failures, digest: str, failure: NodeFailure, max_relocate: int) -> Failures:
    """The resource failed with no restart left. It tries another node, unless it has tried too many.

    A retry has one node. Retries may go on for ever, so they remember only the last failure on each.
    """
    nodes = (*(each for each in failures.nodes if not failures.retries or each.node != failure.node), failure)
    given_up = bool(failures.retries) or len(nodes) > max_relocate
    return replace(failures, definition=digest, nodes=nodes, restarts=(), given_up=given_up)


def node_shunned(failures: Failures, shun: Shun) -> Failures:
    return replace(failures, shunned=(*(each for each in failures.shunned if each.node != shun.node), shun))


def node_changed(failures: Failures) -> Failures:
    """Each node has a budget of restarts of its own."""
    return replace(failures, restarts=())


def window_moved(failures: Failures, since: float) -> Failures:
    """Failures from before `since` no longer count. Retries still need them, to tell which nodes have been tried."""
    if failures.given_up or failures.retries:
        return failures
    nodes = tuple(failure for failure in failures.nodes if failure.time > since)
    return replace(failures, nodes=nodes, restarts=tuple(time for time in failures.restarts if time > since))


def retry_begun(failures: Failures) -> Failures:
    return replace(failures, given_up=False, retries=failures.retries + 1, up_since=None)


def retry_is_up(failures: Failures, now: float) -> Failures:
    return replace(failures, up_since=now)


def retries_ended(failures: Failures) -> Failures:
    """The next wait in error is the shortest again."""
    return replace(failures, retries=0, up_since=None)


def failures_forgiven(failures: Failures) -> Failures:
    return Failures(counted=failures.counted, definition=failures.definition)
