"""The goals of `hactl node maintenance`. Unlike the others, each remembers what it has seen while it waits."""

from collections.abc import Sequence

from hacore.cluster.replicated import replicated_of
from hacore.cluster.state import State
from hacore.cluster.status import resource_status
from hacore.config.model import Wanted
from hacore.config.quantities import format_duration
from hacore.config.replicas import replica_name
from hacore.host.seams import Clock
from hacore.records.nodes import NodeRecord, NodeState
from hacore.records.orders import ProbeRound
from hacore.records.resources import ResourceState
from hactl.client.goals import Progress, is_spare, is_unsettled, settle_all

# A brief fault should not fail the command. It waits for this many tries of a migration, unless they take this long.
TRIES = 3
PATIENCE = 60.0  # A node that has just booted also gets this long to become fit.
TIME_TO_PLACE = 2.0


class _Migrations:
    """Remembers the guests that have failed to migrate, since the manager tries again and is then busy with them."""

    def __init__(self, clock: Clock, names: Sequence[str]) -> None:
        self._clock, self._names = clock, names
        self._began = clock.now()
        self._failed: dict[str, tuple[str | None, str]] = {}

    def failed(self, state: State) -> dict[str, str]:
        """Returns why each one failed that is still on the node that it should have left."""
        records = {name: state.resources[name] for name in self._names if name in state.resources}
        for name, record in records.items():
            placement = record.placement
            tries = placement.backoff.count if placement.backoff and placement.move_failure else 0
            if tries >= TRIES or (tries and self._clock.now() - self._began >= PATIENCE):
                self._failed[name] = placement.target, placement.move_failure.rstrip(".")
        return {
            name: why
            for name, (node, why) in self._failed.items()
            if name in records and records[name].status.node == node and not records[name].stop.due
        }


def _with_partners(state: State, names: Sequence[str]) -> set[str]:
    found = set(names)
    for name in (queue := list(names)):
        for together in state.catalog.partners.get(name, ()):
            queue += [each for each in together if each not in found]
            found.update(together)
    return found


class Drained:
    """The node is empty, or all that can leave it has left."""

    def __init__(self, clock: Clock, node: str, names: Sequence[str], *, force: bool) -> None:
        self._node, self._names, self._force = node, names, force
        self._migrations = _Migrations(clock, names)

    def __call__(self, state: State) -> Progress:
        node = self._node
        if not state.nodes.get(node, NodeRecord()).maintenance:
            return Progress(failures=[f"A later command ended the maintenance of {node}."])
        failed = self._migrations.failed(state)
        staying = _with_partners(state, list(failed))
        leaving = [name for name in self._names if name not in staying]
        progress = settle_all(state, leaving)
        progress.busy += [name for name in leaving if is_unsettled(state, name) and name not in progress.given_up]
        progress.failures += [
            f"{name} could not migrate, and still runs on {node}: {why}. {node} stays in maintenance, and the "
            f"migration is tried again. To stop it and start it elsewhere, run `hactl move {name} NODE --offline`."
            for name, why in failed.items()
        ]
        for name, record in sorted(state.resources.items()):
            if record.status.node == node and record.status.state is ResourceState.STARTED and name not in failed:
                why = record.placement.move_failure or record.status.reason or record.placement.reason
                (progress.warnings if self._force else progress.failures).append(
                    f"{name} still runs on {node}: {why.rstrip('.')}."
                )
        return progress


class Returned:
    """What left the node is back on it, or is not going to return. A resource keeps its `home` until one of the two."""

    def __init__(self, clock: Clock, node: str, names: Sequence[str]) -> None:
        self._clock, self._node, self._names = clock, node, names
        self._migrations = _Migrations(clock, names)
        self._online_since = clock.now()

    def __call__(self, state: State) -> Progress:
        node = self._node
        if state.nodes.get(node, NodeRecord()).maintenance:
            return Progress(failures=[f"A later command put {node} into maintenance again."])
        failed = self._migrations.failed(state)
        staying = _with_partners(state, list(failed))
        names = [name for name in self._names if name in state.resources and name not in staying]
        progress = settle_all(state, names)
        progress.failures += [
            f"{name} could not migrate back to {node}: {why}. That is tried again. "
            f"To stop it and start it there, run `hactl move {name} {node} --offline`."
            for name, why in failed.items()
        ]
        if (probed := _probes_of(state, node)) is None:
            self._online_since = self._clock.now()
        for name in names:
            status = state.resources[name].status
            if awaited := self._awaited(state, name, probed):
                progress.awaited.append(awaited)
            elif status.state is ResourceState.STARTED and status.node != node and not _follows_one(state, name):
                why = _obstacle(state, name, node, probed) or f"`hactl explain {name}` says why"
                progress.warnings.append(f"{name} stays on {status.node}: {why.rstrip('.')}.")
        self._await_replicas(state, probed, progress)
        progress.awaited = list(dict.fromkeys(progress.awaited))
        return progress

    def _await_replicas(self, state: State, probed: ProbeRound | None, progress: Progress) -> None:
        """The next node should not go into maintenance before this one's replicas could take over."""
        node, online_for = self._node, self._clock.now() - self._online_since
        for name, whole in replicated_of(state).items() if not state.directive.disarmed else ():
            replica = replica_name(name, node)
            if resource_status(state, replica).wanted is not Wanted.STARTED or state.manager_state.stopped:
                continue
            if probed is None:
                progress.awaited.append(f"{node} to come online")
            elif is_spare(state, replica) and online_for < TIME_TO_PLACE:
                progress.awaited.append(f"the manager to place {replica}")
            elif whole.primary and (why := whole.primary.not_following.get(node)):
                if online_for < PATIENCE:
                    progress.awaited.append(f"{replica} to follow the primary")
                else:
                    progress.warnings.append(f"{replica} does not follow the primary yet: {why.rstrip('.')}.")

    def _awaited(self, state: State, name: str, probed: ProbeRound | None) -> str:
        """Returns what the resource's return waits for, or nothing if there is no point in waiting."""
        node, record, online_for = self._node, state.resources[name], self._clock.now() - self._online_since
        wants_to = record.status.state in (ResourceState.STARTED, ResourceState.WAITING)
        if record.placement.home != node or not wants_to or state.directive.disarmed:
            return ""
        if probed is None:
            return f"{node} to come online"
        if _obstacle(state, name, node, probed):
            return f"{node} to be fit for {name}" if online_for < PATIENCE else ""
        if record.status.state is ResourceState.WAITING:
            # If it still cannot start, nothing in the store shows that the manager has looked at it again.
            return f"the manager to place {name}" if online_for < TIME_TO_PLACE else ""
        resources = state.catalog.resources
        if delayed := sorted(
            each for each in _with_partners(state, [name]) if each in probed.newly_fit and each in resources
        ):
            return f"the failback_delay of {delayed[0]} ({format_duration(resources[delayed[0]].failback_delay)})"
        return f"{name} to return"


def _follows_one(state: State, name: str) -> bool:
    """Whether it runs beside a single copy, and so is rightly wherever that is."""
    resource = state.catalog.resources.get(name)
    return resource is not None and any(anchor not in state.catalog.replicas for anchor in resource.beside)


def _probes_of(state: State, node: str) -> ProbeRound | None:
    """Returns None until the node is online, and has looked at what runs on it."""
    lock, probed = state.locks.get(node), state.probe_rounds.get(node)
    if lock is None or lock.leaving or probed is None or probed.epoch != lock.epoch or probed.round is None:
        return None
    return probed if state.nodes.get(node, NodeRecord()).state is NodeState.ONLINE else None


def _obstacle(state: State, name: str, node: str, probed: ProbeRound | None) -> str:
    """Returns the fault that keeps the resource from returning, if there is one."""
    if state.directive.disarmed:
        return "the cluster is disarmed"
    if probed is None:
        return ""
    if unfit := sorted(_with_partners(state, [name]).intersection(probed.unfit)):
        return f"{node} is unfit for {unfit[0]}: {probed.unfit[unfit[0]]}"
    if node in state.enrolments and (problem := state.enrolments[node].watchdog_problem):
        return f"{node} has no working watchdog: {problem}"
    return ""
