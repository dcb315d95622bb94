"""The cluster as `hactl status --json` and `/v1/status` describe it. Every field's name is public."""

from collections.abc import Iterator

from msgspec import Struct

from hacore.cluster import expiry, roster
from hacore.cluster.attribute_status import AttributeStatus, cluster_attributes, node_attributes
from hacore.cluster.barred import barred_with_partners
from hacore.cluster.formats import held_back_by
from hacore.cluster.replicated import ReplicatedStatus, replicated_of
from hacore.cluster.state import State
from hacore.cluster.tombstones import Tombstone, forgotten_instances, is_forgotten, is_removed, tombstones_of
from hacore.cluster.two_hosts import hosts_of_two
from hacore.config.checks.fences import unfenced
from hacore.config.model import Resource, Wanted
from hacore.records import keys
from hacore.records.cluster import Disarm
from hacore.records.groups import GroupRecord, Phase
from hacore.records.locks import Lock
from hacore.records.nodes import Certificates, NodeRecord, NodeState, Removal
from hacore.records.resources import Lifetime, ResourceRecord, ResourceState, ShownStatus

BEATS_PER_LOCK_TIMEOUT = 10
RESET_COMMAND = "reset_command"


class Overview(Struct):
    name: str
    manager: str | None  # None also when the elected one is silent
    manager_problem: str
    armed: bool
    disarm: Disarm | None  # the mode that was asked for. It has taken effect once `armed` is false
    stopped: bool
    moving: bool
    config_revision: int  # committed
    applied_revision: int  # the one that the manager has acted on
    awaited: list[str]  # nodes that must report, or be confirmed off, before anything starts
    format: int = 1  # in which the store is written
    format_held_by: list[str] = []  # nodes that cannot read the next one, while another can
    attributes: dict[str, AttributeStatus] = {}  # those that agents have set for the whole cluster
    member_certificates: dict[str, float] = {}  # when that of each etcd endpoint expires, in seconds since 1970


class NodeStatus(Struct):
    state: NodeState
    reason: str
    maintenance: bool
    resources: int
    promise: float | None  # seconds
    watchdog: str | None
    watchdog_problem: str
    fence_device: str | None  # its agent; of several, that of the first to be tried
    fence_problem: str
    last_reset: str
    version: str | None
    labels: dict[str, str]
    format: int | None = None  # the newest that it reads
    removing: bool = False
    clone: str = ""  # what is known of a clone of it that is running
    unfit: dict[str, str] = {}  # resources that the rules allow there and that cannot run there now, each with why
    run_dir_problem: str = ""
    attributes: dict[str, AttributeStatus] = {}
    certificate_expires: float | None = None  # seconds since 1970
    authority_expires: float | None = None
    certificate_problem: str = ""  # why it cannot renew its certificate
    rotating: bool = False  # `hactl cert rotate` is unfinished there

    def unfit_by_reason(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name, why in self.unfit.items():
            names.setdefault(why, []).append(name)
        return names


class ResourceStatus(Struct):
    state: ResourceState
    node: str | None
    reason: str
    type: str | None  # None once it has left the config
    wanted: Wanted
    wish: Wanted | None  # from `hactl start`, `stop` or `ignore`, while it outranks the file
    target: str | None  # where it is headed, if that is not where it is
    failed_on: list[str]
    move_failure: str


class InstanceStatus(Struct):
    phase: Phase
    started: bool  # every member is
    values: dict[str, str]  # by pool


class GroupStatus(Struct):
    instances: int  # those that are still being removed too, unless they are forgotten
    started: int  # instances of which every member is started
    min: int
    max: int
    wanted: int = 0  # how many instances it is to have
    settled: bool = False  # it has that many, and none is coming, going or rolling
    problem: str = ""
    indexes: dict[str, InstanceStatus] = {}


class ClusterStatus(Struct):
    cluster: Overview
    nodes: dict[str, NodeStatus]
    resources: dict[str, ResourceStatus]
    groups: dict[str, GroupStatus]
    warnings: list[str]
    damaged: dict[str, str]  # records that cannot be read: the key, and what is wrong
    stale: bool = False  # the store is away, and this is what one host last knew
    tombstones: list[Tombstone] = []
    replicated: dict[str, ReplicatedStatus] = {}  # `resources` has each one's replicas and role


def status_of(state: State, *, name: str = "", silent: bool | None = None, now: float = 0.0) -> ClusterStatus:
    """`silent` says whether the manager is, for a caller that has listened for it. Otherwise revisions decide.

    `now` is the time of day. Without it, no certificate is taken to be near its end.
    """
    overview = _overview(state, name, manager_lags(state) if silent is None else silent)
    names = sorted({*state.catalog.resources, *state.resources})
    resources = {name: resource_status(state, name) for name in names if not is_forgotten(state, name)}
    counts = {name: 0 for name in node_names(state) if not is_removed(state, name)}
    for resource in resources.values():
        if resource.node in counts:
            counts[resource.node] += 1
    nodes = {name: _node(state, name, count) for name, count in counts.items()}
    warnings = [*_cluster_warnings(state, overview), *_node_warnings(state, nodes)]
    warnings += (" ".join(concern) for concern in expiry.concerns(expiry.reported(state), now))
    damaged = dict(sorted(state.damaged.items()))
    return ClusterStatus(
        overview,
        nodes,
        resources,
        _groups(state),
        warnings,
        damaged,
        tombstones=tombstones_of(state),
        replicated=replicated_of(state),
    )


def node_names(state: State) -> list[str]:
    return sorted({*state.nodes, *state.enrolments, *state.locks})


def live_locks(state: State) -> dict[str, Lock]:
    return {name: lock for name, lock in sorted(state.locks.items()) if lock.ended is None}


def manager_lags(state: State) -> bool:
    """The nodes have had a lock timeout's worth of heartbeats since the manager's last.

    This cannot see that every daemon is dead, and other busy users of the same etcd can make it true for a moment.
    """
    own = max(state.revisions.get(keys.LEADER, 0), state.revisions.get(keys.MANAGER_STATE, 0))
    beats = [state.revisions.get(keys.LOCKS + name, 0) for name in live_locks(state)]
    return max(beats, default=0) - own > BEATS_PER_LOCK_TIMEOUT * (len(beats) + 1)


def wish_of(resource: Resource | None, record: ResourceRecord | None) -> Wanted | None:
    if resource is None or record is None or (wish := record.lifetime.wish) is None:
        return None
    return wish.state if wish.state_revision == resource.state_revision and wish.state is not resource.state else None


def resource_status(state: State, name: str) -> ResourceStatus:
    resource = state.catalog.resources.get(name)
    record = state.resources.get(name) or ResourceRecord(Lifetime(uid=""), _unrecorded(state, name, resource))
    wish = wish_of(resource, record)
    return ResourceStatus(
        state=record.status.state,
        node=record.status.node,
        reason=record.status.reason,
        type=str(resource.run.__struct_config__.tag) if resource else None,
        wanted=wish or (resource.state if resource else Wanted.STOPPED),
        wish=wish,
        target=record.placement.target if record.placement.target != record.status.node else None,
        failed_on=[failure.node for failure in record.failures.nodes],
        move_failure=record.placement.move_failure,
    )


def _unrecorded(state: State, name: str, resource: Resource | None) -> ShownStatus:
    if keys.RESOURCES + name in state.damaged:
        return ShownStatus(ResourceState.ERROR, reason="its record in the store cannot be read")
    if resource is None:
        return ShownStatus(reason="it has left the config")
    shown = {Wanted.STOPPED: ResourceState.STOPPED, Wanted.IGNORED: ResourceState.IGNORED}
    reason = "no manager has taken it up yet"
    return ShownStatus(shown.get(resource.state, ResourceState.WAITING), reason=reason)


def _overview(state: State, name: str, silent: bool) -> Overview:
    manager, problem = None, ""
    if state.leader is None:
        problem = "no manager is running"
    elif silent:
        problem = f"the manager on {state.leader.node} is silent, and no other has taken over"
    else:
        manager = state.leader.node
    return Overview(
        name=name,
        manager=manager,
        manager_problem=problem,
        armed=state.directive.disarmed is None,
        disarm=state.manager_state.disarm or state.directive.disarmed,
        stopped=state.manager_state.stopped,
        moving=state.manager_state.moving,
        config_revision=state.head.revision if state.head else 0,
        applied_revision=state.manager_state.config_revision,
        awaited=list(state.manager_state.awaited),
        format=state.format.number,
        format_held_by=held_back_by(state),
        attributes=cluster_attributes(state),
        member_certificates=expiry.of_members(expiry.reported(state)),
    )


def _node(state: State, name: str, resources: int) -> NodeStatus:
    record = state.nodes.get(name) or NodeRecord(NodeState.UNKNOWN, "no manager has seen it yet")
    lock, enrolment, entry = state.locks.get(name), state.enrolments.get(name), state.config.nodes.get(name)
    certificates = (enrolment and enrolment.certificates) or Certificates()
    return NodeStatus(
        state=record.state,
        reason=record.reason,
        maintenance=record.maintenance,
        resources=resources,
        promise=lock.terms.promise if lock and lock.ended is None else None,
        watchdog=(enrolment.watchdog or None) if enrolment else None,
        watchdog_problem=enrolment.watchdog_problem if enrolment else "",
        fence_device=min(entry.devices, key=lambda each: each.level).agent if entry and entry.fence else None,
        fence_problem=record.fence_problem,
        last_reset=enrolment.last_reset if enrolment else "",
        version=".".join(map(str, enrolment.version)) if enrolment else None,
        labels=dict(entry.labels) if entry else {},
        format=enrolment.format if enrolment else None,
        removing=record.removal is Removal.DRAINING,
        clone=record.clone,
        unfit=_unfit(state, name),
        attributes=node_attributes(state, name),
        run_dir_problem=enrolment.run_dir_problem if enrolment else "",
        certificate_expires=certificates.own,
        authority_expires=certificates.authority,
        certificate_problem=certificates.problem,
        rotating=certificates.rotating,
    )


def _unfit(state: State, node: str) -> dict[str, str]:
    lock, probed = state.locks.get(node), state.probe_rounds.get(node)
    if lock is None or lock.ended is not None or probed is None or probed.epoch != lock.epoch or not probed.unfit:
        return {}
    relevant = state.catalog.resources.keys() - barred_with_partners(state, node)
    return {name: why for name, why in sorted(probed.unfit.items()) if name in relevant}


def _groups(state: State) -> dict[str, GroupStatus]:
    groups = {}
    for name, group in sorted(state.config.groups.items()):
        record = state.groups.get(name) or GroupRecord(group.uid, group.instances)
        problem = record.obstacle or record.rolled_back
        groups[name] = GroupStatus(0, 0, group.min, group.max, record.count, record.settled, problem)
    forgotten = forgotten_instances(state)
    for key, instance in sorted(state.instances.items(), key=lambda item: (len(item[0]), item[0])):
        name, _, index = key.partition("/")
        if key in forgotten:
            if name in state.config.groups:
                groups[name].indexes[index] = InstanceStatus(instance.phase, False, dict(instance.values))
            continue
        status = groups.setdefault(name, GroupStatus(0, 0, 0, 0, problem="it has left the config"))
        records = [state.resources.get(member.name) for member in instance.members]
        started = bool(records) and all(
            each is not None and each.status.state is ResourceState.STARTED for each in records
        )
        status.instances += 1
        status.started += started
        status.indexes[index] = InstanceStatus(instance.phase, started, dict(instance.values))
    return groups


def _cluster_warnings(state: State, overview: Overview) -> Iterator[str]:
    if why := state.format.too_new:
        yield f"What is shown is incomplete, because {why}."
    if state.identity is not None and state.identity.restoring:
        yield "Nothing starts, because `hactl restore` has not finished. If it was cut short, run it again."
    if overview.format_held_by:
        yield (
            f"The store stays in format {overview.format}, because {', '.join(overview.format_held_by)} cannot read "
            "the next. Upgrade hacrm there, or run `hactl node remove`."
        )
    if overview.manager_problem:
        yield (
            f"Nothing is recovered, and the states shown may be out of date: {overview.manager_problem}. "
            "See `systemctl status hacrm` on the hosts."
        )
    if state.head is None:
        yield "No config has been committed. Write cluster.toml, then run `hactl apply`."
    elif state.config_head is None:
        yield f"Config revision {state.head.revision} cannot be read. Commit it anew with `hactl apply --force`."
    if not overview.armed:
        yield f"The cluster is disarmed ({overview.disarm}): nothing is recovered until `hactl arm`."
    elif overview.disarm:
        yield f"The cluster is disarming ({overview.disarm}), once the moves and recoveries under way are finished."
    if overview.stopped:
        yield "The cluster is stopped until `hactl cluster start`."
    if overview.awaited:
        yield (
            f"{roster.why_gathering(state).capitalize()}. Nothing starts until each of {', '.join(overview.awaited)} "
            "has reported, or is confirmed off with `hactl node confirm-off`."
        )
    for name, why in state.catalog.oversized.items():
        yield f"{name} cannot be started or recovered: {why}."
    if state.manager_state.uncommitted:
        yield f"The manager cannot commit all that it has decided: {state.manager_state.uncommitted}."
    for key, problem in sorted(state.damaged.items()):
        yield f"The record {key} cannot be read: {problem}"


def without_a_watchdog(state: State) -> str:
    """Says what a node without a working watchdog cannot do."""
    harmless = any(not each.exclusive for each in state.catalog.resources.values())
    return f"it takes no {'exclusive ' * harmless}resources"


def why_no_failover(state: State) -> Iterator[str]:
    """Says what keeps each of two hosts from taking over from the other."""
    unprepared = hosts_of_two(state)
    if unprepared and (prepared := sorted(state.locks.keys() - unprepared)):
        yield f"`hactl prepare-third` has been run on {prepared[0]}, but not yet on {unprepared[0]}"
        return
    for name, lock in sorted(state.locks.items()):
        candidate = state.candidates.get(name)
        if lock.ended is None and candidate is None and lock.terms.by_fence:
            yield f"hacrm does not run on {name}"
        elif lock.ended is None and candidate is not None and candidate.no_failover:
            yield candidate.no_failover.rstrip(".")


def _node_warnings(state: State, nodes: dict[str, NodeStatus]) -> Iterator[str]:
    present = {name: node for name, node in nodes.items() if node.state is not NodeState.OFFLINE}
    for name, node in present.items():
        if node.watchdog_problem:
            yield f"{name} has no working watchdog, so {without_a_watchdog(state)}: {node.watchdog_problem}"
    if soft := [name for name, node in present.items() if node.watchdog == RESET_COMMAND]:
        yield f"The watchdog of {', '.join(soft)} is a reset_command, which does not survive a kernel hang."
    for name, node in nodes.items():
        if node.run_dir_problem:
            yield f"{name} cannot write to its run_dir, so it starts and restarts nothing: {node.run_dir_problem}"
        if node.fence_problem:
            yield f"The fence device of {name} does not work: {node.fence_problem.rstrip('.')}. {unfenced(name)}"
        if node.clone:
            yield node.clone
    yield from (f"Nothing would fail over, because {why}." for why in why_no_failover(state))
    for name, unaware in sorted(roster.newcomers(state).items()):
        if away := [other for other in unaware if other in nodes and other not in present]:
            yield (
                f"{name} does not ride out a store outage, and is not disarmed, until {', '.join(away)} has written it "
                f"down. Start halrm there, or run `hactl node remove {away[0]}`."
            )
    if absent := sorted(set(state.config.nodes) - set(node_names(state))):
        yield f"In the config, but not enrolled: {', '.join(absent)}. A node enrols when halrm starts on it."
    versions: dict[str, list[str]] = {}
    for name, node in nodes.items():
        if node.version:
            versions.setdefault(node.version, []).append(name)
    if len(versions) > 1:
        each = "; ".join(f"{version} on {', '.join(names)}" for version, names in versions.items())
        yield f"The nodes run different versions of hacrm: {each}."
