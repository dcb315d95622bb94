"""Lays the cluster's status out for people."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from msgspec.structs import replace

from hacore.cluster.replicated import RoleStatus
from hacore.cluster.status import ClusterStatus, GroupStatus, NodeStatus, Overview, ResourceStatus
from hacore.config.model import Wanted
from hacore.config.quantities import format_size
from hacore.config.replicas import ROLE_SUFFIX, configured_name, node_of_replica, role_name
from hacore.records.nodes import NodeState
from hacore.records.orders import NO_RUN_DIR
from hacore.records.resources import ResourceState
from hactl.cli.output import Output, Part, Styled, Tone
from hactl.commands.attributes_view import CLUSTER, show_attributes
from hactl.commands.words import counted, sentence, styled
from hactl.wording import listed

NOTHING = Styled("-", Tone.FAINT)
MOST_REASONS = 2
MOST_NAMED = 4
CALM = (ResourceState.STARTED, ResourceState.STOPPED, ResourceState.IGNORED)


def draw(out: Output, status: ClusterStatus, time: str, *, changed: bool) -> None:
    """Redraws a terminal in place. A pipe gets each changed status after the last."""
    if changed:
        out.stream(status)
    if changed or out.terminal:
        with out.frame():
            out.line(Styled(time, Tone.FAINT))
            show(out, status, trouble_first=out.terminal)
            out.line()


def show(out: Output, status: ClusterStatus, *, trouble_first: bool = False) -> None:
    """Prints the status. `trouble_first` puts resources in trouble at the top, for a screen that does not scroll."""
    out.line(*_headline(status))
    if trouble_first:
        _warnings(out, status)
    if status.nodes:
        out.line()
        rows = [_node(name, node) for name, node in status.nodes.items()]
        out.table(("node", "state", "resources", "fencing", "note"), rows)
    if status.groups:
        out.line()
        _groups(out, status.groups)
    if status.resources:
        out.line()
        named = sorted(_folded(status), key=lambda item: trouble_first and item[1].state in CALM)
        out.table(("resource", "state", "node", "type", "reason"), [_resource(*item) for item in named])
    if status.tombstones:
        out.line()
        rows = [[each.name, each.kind, ", ".join(each.holds) or NOTHING, each.waits_for] for each in status.tombstones]
        out.table(("tombstone", "kind", "holds", "waits for"), rows)
    attributes = {name: node.attributes for name, node in status.nodes.items()}
    show_attributes(out, attributes | {CLUSTER: status.cluster.attributes})
    if not trouble_first:
        _warnings(out, status)


def _folded(status: ClusterStatus) -> Iterator[tuple[str, ResourceStatus]]:
    """Yields the rows of the resources. A role comes after its replicas, which share one row until one differs."""
    for name, names in groupby(sorted(status.resources, key=_place), configured_name):
        parts = {each: status.resources[each] for each in names}
        if (whole := status.replicated.get(name)) is None:
            yield from parts.items()
            continue
        role = parts.pop(role_name(name), None)
        yield from [(name, row)] if (row := _as_one(status, name, parts)) else parts.items()
        if role is not None:
            notes = [role.reason.rstrip("."), *(_followers(whole.primary) if whole.primary else ())]
            yield role_name(name), replace(role, reason="; ".join(filter(None, notes)))


def _place(name: str) -> tuple[str, bool, str]:
    return configured_name(name), name.endswith(ROLE_SUFFIX), name


def _as_one(status: ClusterStatus, whole: str, replicas: dict[str, ResourceStatus]) -> ResourceStatus | None:
    """A replica that the config does not want on its node is not one that differs."""

    def is_unwanted(name: str, replica: ResourceStatus) -> bool:
        node = status.nodes.get(node_of_replica(name) or "")
        spare = (replica.state, replica.wanted) == (ResourceState.STOPPED, Wanted.STARTED)
        return spare and node is not None and node.state is NodeState.ONLINE and not node.maintenance

    names = [name for name, each in replicas.items() if not is_unwanted(name, each)] or list(replicas)
    meant = [replace(replicas[name], reason=replicas[name].reason.replace(name, whole)) for name in names]
    if not meant or any(replace(each, node=meant[0].node) != meant[0] for each in meant):
        return None
    nodes = [each.node for each in meant if each.node]
    count = counted(len(meant), "replica")
    where = ", ".join(nodes) if len(nodes) <= MOST_NAMED else counted(len(nodes), "node")
    return replace(meant[0], node=where or None, reason=": ".join(filter(None, [count, meant[0].reason])))


def _followers(role: RoleStatus) -> Iterator[str]:
    if role.node is not None and role.sync is not None:
        yield from _standbys(role)
    elif role.node is not None:
        yield f"followed by {listed(role.following, MOST_NAMED)}" if role.following else "no replica could take over"
    for node, why in role.not_following.items():
        yield f"{node} does not follow: {why.rstrip('.')}"


def _standbys(role: RoleStatus) -> Iterator[str]:
    for node in role.following:
        kind = "synchronous standby" if node in role.synchronous else "standby"
        yield f"{node} is a {kind}" + (f", up to {format_size(lag)} behind" if (lag := role.lags.get(node)) else "")
    able = role.could_take_over
    yield f"{listed(able, MOST_NAMED)} could take over" if able else "no replica could take over"
    if role.problem:
        yield role.problem


def _groups(out: Output, groups: dict[str, GroupStatus]) -> None:
    rows: list[list[Part]] = []
    for name, group in groups.items():
        count = f"{group.instances}{f' -> {group.wanted}' * (group.wanted != group.instances)}"
        rows.append([name, count, str(group.started), f"{group.min}-{group.max}", Styled(group.problem, Tone.BAD)])
    out.table(("group", "instances", "started", "range", "problem"), rows)
    rows = [
        [f"{name}/{index}", each.phase.value, ", ".join(f"{pool} {value}" for pool, value in each.values.items())]
        for name, group in groups.items()
        for index, each in group.indexes.items()
    ]
    if rows:
        out.line()
        out.table(("instance", "phase", "values"), rows)


def _warnings(out: Output, status: ClusterStatus) -> None:
    if status.warnings:
        out.line()
    for warning in status.warnings:
        out.line(Styled("warning: ", Tone.WARNING), sentence(warning))


def _headline(status: ClusterStatus) -> list[Part]:
    cluster = status.cluster
    parts: list[Part] = [Styled(f"Cluster {cluster.name}", Tone.STRONG), ": "]
    if status.stale:
        parts += [Styled("as last known", Tone.BAD), ", "]
    parts += [
        f"manager {cluster.manager}" if cluster.manager else Styled("no manager", Tone.BAD),
        ", ",
        _arming(cluster),
    ]
    if cluster.stopped:
        parts += [", ", Styled("stopped", Tone.WARNING)]
    parts.append(f", config revision {cluster.config_revision}" if cluster.config_revision else ", no config")
    counts = Counter(resource.state for resource in status.resources.values())
    for state in ResourceState:
        if counts[state]:
            parts += [", ", Styled(f"{counts[state]} {state}", styled(state).tone)]
    return parts


def _arming(cluster: Overview) -> Styled:
    if cluster.disarm is None:
        return Styled("armed", Tone.GOOD)
    return Styled(f"{'disarming' if cluster.armed else 'disarmed'} ({cluster.disarm})", Tone.WARNING)


def _node(name: str, node: NodeStatus) -> list[Part]:
    means = [f"watchdog {node.promise:.1f}s"] if node.promise else []
    means += ["device"] if node.fence_device else []
    notes = [node.reason]
    if node.maintenance and node.state != "maintenance":
        notes.append("in maintenance")
    notes += ["being removed"] * node.removing + ["a clone of it is running"] * bool(node.clone)
    notes += _unfitness(node)
    return [name, styled(node.state), str(node.resources), ", ".join(means) or NOTHING, "; ".join(filter(None, notes))]


def _unfitness(node: NodeStatus) -> list[str]:
    reasons = [each for each in node.unfit_by_reason().items() if each[0] != NO_RUN_DIR]
    notes = ["cannot write to run_dir"] * bool(node.run_dir_problem)
    notes += [f"unfit for {listed(names, MOST_NAMED)}: {why}" for why, names in reasons[:MOST_REASONS]]
    if rest := sum(len(names) for _, names in reasons[MOST_REASONS:]):
        notes.append(f"unfit for {rest} more, which `hactl doctor` lists")
    return notes


def _resource(name: str, resource: ResourceStatus) -> list[Part]:
    notes = [resource.reason.rstrip(".")]
    if resource.wish:
        notes.append(f"wished {resource.wish}, against the config")
    if resource.move_failure and resource.move_failure not in resource.reason:
        notes.append(f"its last move failed: {resource.move_failure}")
    where = " -> ".join(filter(None, [resource.node, resource.node and resource.target]))
    why = Styled("; ".join(filter(None, notes)), Tone.FAINT if resource.state in CALM else Tone.PLAIN)
    return [name, styled(resource.state), where or NOTHING, resource.type or NOTHING, why]
