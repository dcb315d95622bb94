"""A goal says whether a command has taken effect, or has failed. Each is a pure function of the state."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from hacore.cluster.replicated import replicated_of
from hacore.cluster.roster import newcomers
from hacore.cluster.state import State
from hacore.cluster.status import live_locks, resource_status
from hacore.cluster.two_hosts import hosts_of_two
from hacore.config.model import Resource, Wanted
from hacore.config.replicas import configured_name, is_postgres, node_of_replica, replica_name
from hacore.records.locks import Ending
from hacore.records.nodes import NodeRecord, NodeState
from hacore.records.resources import ResourceRecord, ResourceState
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
    given_up: dict[str, str] = field(default_factory=dict)  # These failures are of resources that will be retried.

    @property
    def final(self) -> bool:
        return not self.busy and not self.awaited

    def fail(self, state: State, name: str) -> None:
        self.failures.append(text := describe(state, name))
        if _has_given_up(state, name):
            self.given_up[name] = text


def _has_given_up(state: State, name: str) -> bool:
    record = state.resources.get(name)
    return record is not None and record.failures.given_up and record.status.state is ResourceState.ERROR


def describe(state: State, name: str) -> str:
    status = resource_status(state, name)
    words = {ResourceState.ERROR: "in error", ResourceState.FENCE: "waiting for a fence"}
    where = f" on {status.node}" if status.node else ""
    why = f": {status.reason.rstrip('.')}" if status.reason else ""
    return f"{name} is {words.get(status.state, status.state)}{where}{why}."


def is_unsettled(state: State, name: str) -> bool:
    record = state.resources.get(name)
    return record is not None and record.status.unsettled


def is_spare(state: State, name: str) -> bool:
    """Whether it is a replica that is wanted, and rightly stays stopped: its node is away, barred or not needed."""
    record = state.resources.get(name)
    if node_of_replica(name) is None or record is None or record.status.unsettled or state.manager_state.stopped:
        return False
    return record.status.state is ResourceState.STOPPED and resource_status(state, name).wanted is Wanted.STARTED


def reach(state: State, names: Sequence[str], wanted: Wanted) -> Progress:
    """A spare replica is a failure only if no other replica that was named is to run."""
    progress = Progress()
    spare = {name for name in names if wanted is Wanted.STARTED and is_spare(state, name)}
    served = {configured_name(name) for name in names if node_of_replica(name) and name not in spare}
    for name in names:
        status = resource_status(state, name)
        if name in spare:
            if configured_name(name) not in served:
                progress.fail(state, name)
        elif status.state is AT_REST[wanted]:
            # Until its node has heard that it is ignored, the node would still restart it.
            progress.busy += [name] if wanted is Wanted.IGNORED and is_unsettled(state, name) else []
        elif status.wanted is not wanted and not (wanted is Wanted.STOPPED and state.manager_state.stopped):
            progress.failures.append(f"{name} is now wanted {status.wanted}, by a later command or config.")
        elif _is_stuck(state, name, wanted):
            progress.fail(state, name)
        else:
            progress.busy.append(name)
    return progress


def _is_stuck(state: State, name: str, wanted: Wanted) -> bool:
    record = state.resources.get(name)
    if _has_given_up(state, name):
        return True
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
        if _has_given_up(state, name) or (record.status.state is ResourceState.ERROR and not record.status.pending):
            progress.fail(state, name)
        elif record.status.state is ResourceState.STARTED and record.status.pending and _backs_off(record):
            progress.warnings.append(describe(state, name))  # Its migration may be retried for ever.
        elif is_unsettled(state, name) or (record.status.state is ResourceState.WAITING and state.manager_state.moving):
            progress.busy.append(name)
        elif record.status.state in (ResourceState.WAITING, ResourceState.FROZEN):
            progress.warnings.append(describe(state, name))
    return progress


def _backs_off(record: ResourceRecord) -> bool:
    return record.placement.backoff is not None and bool(record.placement.move_failure)


def settle_all(state: State, names: Sequence[str]) -> Progress:
    """Like `settle`, but it also waits until the manager has nothing more planned."""
    progress = settle(state, names)
    if state.manager_state.moving and not progress.busy:
        progress.awaited.append("the planned moves to begin")
    return _with_dependents(state, names, progress)


def _with_dependents(state: State, names: Sequence[str], progress: Progress) -> Progress:
    """What requires a resource, or runs beside it, stops for its move. The move is not over until that is back."""
    found, seen = list(names), set(names)
    for name in found:
        for follower in state.catalog.followers.get(name, ()):
            if follower not in seen and _depends(state.catalog.resources[follower], name):
                seen.add(follower)
                found.append(follower)
    progress.busy += settle(state, found[len(names) :]).busy
    return progress


def _depends(follower: Resource, name: str) -> bool:
    return not {name, configured_name(name) if node_of_replica(name) else name}.isdisjoint(
        follower.requires + follower.beside
    )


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


def promoted(state: State, names: tuple[str, ...], role: str, node: str) -> Progress:
    """An adopted PostgreSQL may have to be restarted once, which only its first report shows."""
    progress = moved(state, names, role, node)
    if is_postgres(state.catalog.resources.get(role)) and not progress.failures:
        report = state.reports.get(replica_name(configured_name(role), node), {}).get(node)
        sending = report and report.standing and report.standing.sending
        if not sending or sending.restart:
            progress.awaited.append(f"{node} to be ready for standbys")
    return progress


def running_orders(state: State, names: Iterable[str]) -> dict[str, set[int]]:
    """Returns the ids of each resource's orders. A restart gives it a new one."""
    return {name: {order.id for order in state.orders.get(name, {}).values()} for name in names}


def restarted(state: State, names: Sequence[str], before: Mapping[str, set[int]]) -> Progress:
    """`before` has the `running_orders` of those that were named. `names` also has what requires them."""
    progress = reach(state, names, Wanted.STARTED)
    for name, orders in running_orders(state, before).items():
        if before[name] and is_spare(state, name) and describe(state, name) not in progress.failures:
            progress.fail(state, name)  # It ran when the command began, so a stop is no restart.
        if not (orders and orders <= before[name]):
            continue
        record = state.resources.get(name)
        its_turn_comes = node_of_replica(name) and record and record.lifetime.restart in orders
        if not (is_unsettled(state, name) or its_turn_comes):
            progress.failures.append(f"{name} was not restarted.")
        elif name not in progress.busy:
            progress.busy.append(name)  # A replica stays `started` while it waits for its turn.
    return _with_dependents(state, names, progress)


def cloned(state: State, before: Mapping[str, set[int]]) -> Progress:
    """Waits until each replica runs under a new order, and follows the primary."""
    progress, roles = restarted(state, list(before), before), replicated_of(state)
    for name in before:
        whole, node = roles.get(configured_name(name)), node_of_replica(name) or ""
        if name in progress.busy or whole is None or whole.primary is None:
            continue
        if whole.primary.node is not None and node in whole.primary.following:
            continue
        why = whole.primary.not_following.get(node, "there is no primary")
        if whole.primary.node is None or "hactl reinit" in why:
            progress.failures.append(f"{name} does not follow the primary: {why}.")
        elif not progress.failures:
            progress.awaited.append(f"{name} to stream ({why})")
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
    promising = [name for name, lock in live_locks(state).items() if lock.terms.armed]
    # A newcomer stays armed. It owns nothing, or the cluster would not be disarmed, so it is never reset.
    promising = [name for name in promising if name not in state.directive.newcomers]
    silent = [name for name in promising if _is_silent(state, name)]
    heard = [name for name in promising if name not in silent]
    if hosts_of_two(state):
        return Progress(
            awaited=[f"{listed(heard)} to stop watching the other host"] if heard else [],
            warnings=[f"{name} is silent, so it may still fence the other host." for name in silent],
        )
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
        if lock.terms.armed:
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
        progress.awaited.append(f"{listed(slow)} to arm{'' if hosts_of_two(state) else ' the watchdog'}")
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
    if over:
        return Progress(failures=[f"{trouble} It has stopped its resources by itself, and is still on."])
    blocked = (
        f"Its resources cannot start elsewhere yet. Mend that and run `hactl node fence {node}` again, "
        f"or switch the host off yourself and run `hactl node confirm-off {node}`."
    )
    return Progress(failures=[f"{trouble} {blocked}"])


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
        progress.given_up |= each.given_up
    progress.warnings += [describe(state, name) for name in names if _runs_as_before(state, name)]
    return progress


def _runs_as_before(state: State, name: str) -> bool:
    """An edit leaves the old copy running for as long as the new one could not start."""
    resource, record = state.catalog.resources.get(name), state.resources.get(name)
    if resource is None or record is None or record.status.state is not ResourceState.STARTED:
        return False
    return any(order.resource.run != resource.run for order in state.orders.get(name, {}).values())
