"""Changes of a resource's failure budget."""

from msgspec.structs import replace

from hacore.records.resources import Counted, Failures, NodeFailure


def failures_counted(failures: Failures, order: int, total: int) -> Failures:
    return replace(failures, counted=Counted(order, total))


def restart_spent(failures: Failures, digest: str, now: float) -> Failures:
    """The resource failed, and is restarted on the same node."""
    return replace(failures, definition=digest, restarts=(*failures.restarts, now))


def node_spent(failures: Failures, digest: str, failure: NodeFailure, max_relocate: int) -> Failures:
    """The resource failed with no restart left. It tries another node, unless it has tried too many."""
    nodes = (*failures.nodes, failure)
    return replace(failures, definition=digest, nodes=nodes, restarts=(), given_up=len(nodes) > max_relocate)


def node_changed(failures: Failures) -> Failures:
    """Each node has a budget of restarts of its own."""
    return replace(failures, restarts=())


def window_moved(failures: Failures, since: float) -> Failures:
    """Failures from before `since` no longer count. A resource in error waits until all of them are that old."""
    recent = tuple(failure for failure in failures.nodes if failure.time > since)
    if failures.given_up and recent:
        return failures
    restarts = tuple(time for time in failures.restarts if time > since)
    return replace(failures, nodes=recent, restarts=restarts, given_up=False)


def failures_forgiven(failures: Failures) -> Failures:
    return replace(failures, nodes=(), restarts=(), given_up=False)
