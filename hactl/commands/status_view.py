"""Lays the cluster's status out for people."""

from collections import Counter

from hacore.cluster.status import ClusterStatus, GroupStatus, NodeStatus, Overview, ResourceStatus
from hacore.records.resources import ResourceState
from hactl.cli.output import Output, Part, Styled, Tone
from hactl.commands.words import sentence, styled

NOTHING = Styled("-", Tone.FAINT)
CALM = (ResourceState.STARTED, ResourceState.STOPPED, ResourceState.IGNORED)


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
        named = sorted(status.resources.items(), key=lambda item: trouble_first and item[1].state in CALM)
        out.table(("resource", "state", "node", "type", "reason"), [_resource(*item) for item in named])
    if status.tombstones:
        out.line()
        rows = [[each.name, each.kind, ", ".join(each.holds) or NOTHING, each.waits_for] for each in status.tombstones]
        out.table(("tombstone", "kind", "holds", "waits for"), rows)
    if not trouble_first:
        _warnings(out, status)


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
    return [name, styled(node.state), str(node.resources), ", ".join(means) or NOTHING, "; ".join(filter(None, notes))]


def _resource(name: str, resource: ResourceStatus) -> list[Part]:
    notes = [resource.reason.rstrip(".")]
    if resource.wish:
        notes.append(f"wished {resource.wish}, against the config")
    if resource.move_failure and resource.move_failure not in resource.reason:
        notes.append(f"its last move failed: {resource.move_failure}")
    where = " -> ".join(filter(None, [resource.node, resource.node and resource.target]))
    why = Styled("; ".join(filter(None, notes)), Tone.FAINT if resource.state in CALM else Tone.PLAIN)
    return [name, styled(resource.state), where or NOTHING, resource.type or NOTHING, why]
