"""A goal says whether a command has taken effect, or has failed. Each is a pure function of the state."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from hacore.cluster.roster import newcomers
from hacore.cluster.state import State
from hacore.cluster.status import live_locks, resource_status
from hacore.config.model import Wanted
from hacore.records.locks import Ending
from hacore.records.nodes import NodeRecord, NodeState
from hacore.records.resources import ResourceState
from hactl.wording import listed

AT_REST = {
    Wanted.STARTED: ResourceState.STARTED,
    Wanted.STOPPED: ResourceState.STOPPED,
    Wanted.IGNORED: ResourceState.IGNORED,
}


@dataclass
class Progress:
    """How far a command has got towards its goal. It is final once `busy` and `awaited` are both empty."""

    busy: list[str] = field(default_factory=list)  # These resources are still changing.
    awaited: list[str] = field(default_factory=list)  # These phrases name anything else, and follow "Waiting for".
    failures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def final(self) -> bool:
        return not self.busy and not self.awaited


def describe(state: State, name: str) -> str:
    status = resource_status(state, name)
    words = {ResourceState.ERROR: "in error", ResourceState.FENCE: "waiting for a fence"}
    where = f" on {status.node}" if status.node else ""
    why = f": {status.reason.rstrip('.')}" if status.reason else ""
    return f"{name} is {words.get(status.state, status.state)}{where}{why}."


def is_unsettled(state: State, name: str) -> bool:
    record = state.resources.get(name)
    return record is not None and record.status.unsettled


def reach(state: State, names: Iterable[str], wanted: Wanted) -> Progress:
    progress = Progress()
    for name in names:
        status = resource_status(state, name)
        if status.state is AT_REST[wanted]:
            # Until its node has heard that it is ignored, the node would still restart it.
            progress.busy += [name] if wanted is Wanted.IGNORED and is_unsettled(state, name) else []
        elif status.wanted is not wanted and not (wanted is Wanted.STOPPED and state.manager_state.stopped):
            progress.failures.append(f"{name} is now wanted {status.wanted}, by a later command or config.")
        elif _is_stuck(state, name, wanted):
            progress.failures.append(describe(state, name))
        else:
            progress.busy.append(name)
    return progress


def _is_stuck(state: State, name: str, wanted: Wanted) -> bool:
    record = state.resources.get(name)
    if record is None or is_unsettled(state, name):
        return False
    if record.status.state is ResourceState.ERROR:
        return True
    held = record.status.state in (ResourceState.WAITING, ResourceState.FROZEN) or state.manager_state.stopped
    return wanted is Wanted.STARTED and held and not state.manager_state.moving


def settle(state: State, names: Iterable[str]) -> Progress:
    """Waits for each resource to come to rest in any state. An error is a failure, and having to wait is a warning."""
    progress = Progress()
    for name in names:
        record = state.resources.get(name)
        if record is None:
            continue
        if record.status.state is ResourceState.ERROR and not record.status.pending:
            progress.failures.append(describe(state, name))
        elif is_unsettled(state, name) or (record.status.state is ResourceState.WAITING and state.manager_state.moving):
            progress.busy.append(name)
        elif record.status.state in (ResourceState.WAITING, ResourceState.FROZEN):
            progress.warnings.append(describe(state, name))
    return progress


def settle_all(state: State, names: Sequence[str]) -> Progress:
    """Like `settle`, but it also waits until the manager has nothing more planned."""
    progress = settle(state, names)
    if state.manager_state.moving and not progress.busy:
        progress.awaited.append("the planned moves to begin")
    return _with_dependents(state, names, progress)


def _with_dependents(state: State, names: Sequence[str], progress: Progress) -> Progress:
    """What requires a resource is restarted when that moves, so the move is not over until it is back."""
    found, seen = list(names), set(names)
    for name in found:
        for follower in state.catalog.followers.get(name, ()):
            if follower not in seen and name in state.catalog.resources[follower].requires:
                seen.add(follower)
                found.append(follower)
    progress.busy += settle(state, found[len(names) :]).busy
    return progress


def moved(state: State, names: tuple[str, ...], resource: str, node: str) -> Progress:
    progress = settle(state, names)
    progress.failures += progress.warnings
    progress.warnings = []
    failed = bool(progress.failures)
    progress.busy += [
        name for name in names if name in state.resources and state.resources[name].placement.requested and not failed
    ]
    status = resource_status(state, resource)
    if status.state is not ResourceState.STARTED or status.node != node:
        why = f": {status.move_failure.rstrip('.')}" if status.move_failure else ""
        progress.failures = [f"{resource} did not move to {node}{why}.", describe(state, resource), *progress.failures]
    return _with_dependents(state, names, progress)


def drained(state: State, names: tuple[str, ...], node: str, *, force: bool) -> Progress:
    progress = settle_all(state, names)
    if not state.nodes.get(node, NodeRecord()).maintenance:
        return Progress(failures=[f"A later command ended the maintenance of {node}."])
    for name, record in sorted(state.resources.items()):
        if record.status.node == node and record.status.state is ResourceState.STARTED:
            why = record.placement.move_failure or record.status.reason or record.placement.reason
            (progress.warnings if force else progress.failures).append(
                f"{name} still runs on {node}: {why.rstrip('.')}."
            )
    return progress


def stopped(state: State, names: Sequence[str]) -> Progress:
    if not state.manager_state.stopped:
        return Progress(failures=["A later command started the cluster again."])
    return reach(state, names, Wanted.STOPPED)


def disarmed(state: State) -> Progress:
    if state.manager_state.disarm is None:
        return Progress(failures=["A later command armed the cluster again."])
    if state.directive.disarmed is None:
        busy = [name for name in sorted(state.resources) if is_unsettled(state, name)]
        unwritten = [f"{listed(others)} to write {name} down" for name, others in newcomers(state).items()]
        return Progress(busy, ["the moves and recoveries under way to finish", *unwritten])
    promising = [name for name, lock in live_locks(state).items() if lock.terms.watchdog is not None]
    # A newcomer stays armed. It owns nothing, or the cluster would not be disarmed, so it is never reset.
    promising = [name for name in promising if name not in state.directive.newcomers]
    silent = [name for name in promising if _is_silent(state, name)]
    heard = [name for name in promising if name not in silent]
    return Progress(
        awaited=[f"{listed(heard)} to release the watchdog"] if heard else [],
        warnings=[f"{name} is silent, so its watchdog may still reset it." for name in silent],
    )


def armed(state: State) -> Progress:
    if state.manager_state.disarm is not None:
        return Progress(failures=["A later command disarmed the cluster again."])
    if state.directive.disarmed is not None:
        return Progress(awaited=["the manager to arm the cluster"])
    progress, slow = Progress(), []
    for name, lock in live_locks(state).items():
        if lock.terms.watchdog is not None:
            continue
        if _is_silent(state, name):
            progress.warnings.append(
                f"{name} is silent and has made no promise. If it is off: `hactl node confirm-off`."
            )
        elif name in state.enrolments and (problem := state.enrolments[name].watchdog_problem):
            progress.warnings.append(f"{name} has no working watchdog: {problem}")
        else:
            slow.append(name)
    if slow:
        progress.awaited.append(f"{listed(slow)} to arm the watchdog")
    return progress


def _is_silent(state: State, node: str) -> bool:
    return node in state.nodes and state.nodes[node].state is NodeState.UNKNOWN


def epoch_ended(state: State, node: str, epoch: str) -> Progress:
    lock = state.locks.get(node)
    if lock is None or lock.epoch != epoch or lock.ended is not None:
        return Progress()
    return Progress(awaited=[f"the epoch of {node} to end"])


def fenced(state: State, node: str, epoch: str) -> Progress:
    """A live node ends its epoch by itself when it sees the attempt. That is not the power cut that was asked for."""
    lock, record = state.locks.get(node), state.nodes.get(node, NodeRecord())
    ended = lock.ended if lock and lock.epoch == epoch else None
    if ended is Ending.FENCED:
        return Progress()
    if record.fence is not None:
        return Progress(awaited=[f"the fence device to confirm that {node} is off"])
    over = epoch_ended(state, node, epoch).final
    if over and not record.fence_problem:
        return Progress()
    trouble = f"The fence device did not confirm that {node} is off: {record.fence_problem.rstrip('.') or 'no answer'}."
    if ended in (Ending.EXPIRED, Ending.CONFIRMED):
        return Progress(warnings=[f"{trouble} Its epoch has ended all the same, so its resources are free."])
    return Progress(failures=[trouble + " It has stopped its resources by itself, and is still on." * over])


def configured(state: State, revision: int, names: list[str], groups: Iterable[Progress]) -> Progress:
    """Waits for a revision of the config to take effect. `groups` holds the progress of the groups that it touches."""
    if state.manager_state.config_revision < revision or (state.config_head and state.config_head.revision < revision):
        return Progress(awaited=["the manager to take it up"])
    progress = Progress()
    for each in (*groups, settle_all(state, names)):
        progress.busy += each.busy
        progress.awaited += each.awaited
        progress.failures += each.failures
        progress.warnings += each.warnings
    return progress
