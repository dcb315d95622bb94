"""Each replicated resource as a whole, for `hactl status --json`. Every field's name is public."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from hacore.cluster.attributes import promotion_score
from hacore.cluster.state import State
from hacore.config.model import Resource, Sync
from hacore.config.replicas import node_of_replica, replica_name, role_name
from hacore.records.replication import Fork, Sending
from hacore.records.resources import Election, ResourceState


class RoleStatus(Struct):
    node: str | None  # where the primary is up
    last: str | None  # where it is, or last was
    following: list[str]  # nodes whose replica could take over; with no primary, those that could when it was lost
    not_following: dict[str, str]  # other nodes whose replica is started, each with why
    could_take_over: list[str] = []  # nodes that a failover could use now
    # The rest is only for PostgreSQL.
    sync: Sync | None = None
    synchronous: list[str] = []  # every acknowledged commit is on one of these nodes, unless there is none
    lags: dict[str, int] = {}  # bytes that each standby lacks: 0 below 64 KiB, and otherwise the next power of two
    problem: str = ""
    promotions: list[Fork] = []  # the last few, oldest first


class ReplicatedStatus(Struct):
    replicas: int | Literal["all"]
    started: list[str]  # nodes
    primary: RoleStatus | None  # None if it has no role


def replicated_of(state: State) -> dict[str, ReplicatedStatus]:
    found = {}
    for name, replicas in sorted(state.catalog.replicas.items()):
        resource = state.config.resources[name]
        started = [node for each in replicas if _is_started(state, each) and (node := node_of_replica(each))]
        role = _role(state, resource, started) if resource.primary else None
        if role and resource.primary and resource.primary.sync:
            role = _with_quorum(state, name, role, resource.primary.sync)
        found[name] = ReplicatedStatus(resource.replicas or "all", started, role)
    return found


def _is_started(state: State, name: str) -> bool:
    return name in state.resources and state.resources[name].status.state is ResourceState.STARTED


def _role(state: State, resource: Resource, started: list[str]) -> RoleStatus:
    record = state.resources.get(role_name(resource.name))
    election = record.election if record else Election()
    if record is None or record.status.state is not ResourceState.STARTED:
        return RoleStatus(None, election.primary, list(election.following), {})
    others = {node: _objection(state, resource, election, node) for node in started if node != record.status.node}
    following = [node for node, why in others.items() if not why]
    not_following = {node: why for node, why in others.items() if why}
    return RoleStatus(record.status.node, election.primary, following, not_following, following)


def _with_quorum(state: State, name: str, role: RoleStatus, sync: Sync) -> RoleStatus:
    record = state.resources.get(role_name(name))
    quorum = (record.election if record else Election()).quorum
    report = state.reports.get(replica_name(name, role.node or ""), {}).get(role.node or "")
    sending = (report and report.standing and report.standing.sending) or Sending(0)
    usable = [node for node in (quorum.near if sync is Sync.OFF else quorum.members) if node in role.could_take_over]
    return replace(
        role,
        sync=sync,
        synchronous=list(quorum.members),
        could_take_over=usable if sync is Sync.OFF or len(usable) == len(quorum.members) else [],
        lags=sending.lags,
        problem=sending.problem,
        promotions=list(quorum.forks),
    )


def _objection(state: State, resource: Resource, election: Election, node: str) -> str:
    if resource.primary and resource.primary.by_agent:
        score = promotion_score(state, resource.name, node)
        kind = "no" if score is None else "a negative" if score < 0 else ""
        return kind and f"its agent gives it {kind} promotion score"
    report = state.reports.get(replica_name(resource.name, node), {}).get(node)
    standing = report.standing if report else None
    if standing and standing.term == election.term and node in election.following:
        return ""
    return standing.follow_problem if standing and standing.follow_problem else "it has not been pointed at it yet"
