"""Prometheus metrics. Their names and labels are public."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import Metric

from hacore import __version__
from hacore.cluster.status import ClusterStatus
from hacore.records.nodes import NodeState
from hacore.records.resources import ResourceState
from hacrm.monitoring.parts import Parts

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Samples = Iterable[tuple[dict[str, str], float]]
Family = tuple[str, str, Samples]  # a name that ends in _total is a counter's


@dataclass
class _Page:
    cluster: str
    families: Iterable[Family]

    def collect(self) -> Iterator[Metric]:
        for name, text, samples in self.families:
            base = name.removesuffix("_total")
            metric = Metric(f"hacrm_{base}", text, "gauge" if base == name else "counter")
            for labels, value in samples:
                metric.add_sample(f"hacrm_{name}", {"cluster": self.cluster, **labels}, float(value))
            yield metric


def of_this_host(parts: Parts) -> bytes:
    return generate_latest(_Page(parts.host.config.cluster, _host(parts)))


def of_cluster(status: ClusterStatus) -> bytes:
    """Renders the cluster's metrics. If the status is stale it returns nothing, since they may no longer be true."""
    families = [*_cluster(status), *_nodes(status), *_resources(status), *_replicas(status), *_groups(status)]
    families += _certificates(status)
    return b"" if status.stale else generate_latest(_Page(status.cluster.name, families))


def _one(value: float) -> Samples:
    return [({}, value)]


def _by(label: str, values: Mapping[str, float]) -> Samples:
    return [({label: str(name)}, value) for name, value in values.items()]


def _host(parts: Parts) -> Iterator[Family]:
    config = parts.host.config
    yield "info", "This manager's node and version.", [({"node": config.name, "version": __version__}, 1)]
    yield "elected", "Whether this is the elected manager.", _one(parts.status_cache.elected)
    yield "store_up", "Whether this manager sees the store commit.", _one(parts.status_cache.following)
    if (dropped := getattr(parts.host.peers, "dropped", None)) is not None:
        yield "peer_messages_dropped_total", "Peer messages that this manager dropped.", _by("reason", dropped)
    if config.mqtt:
        flaws = {str(flaw): count for flaw, count in parts.published.dropped.items()}
        yield "mqtt_connected", "Whether this manager is connected to the broker.", _one(parts.mqtt_connected)
        yield "mqtt_events_dropped_total", "Events dropped from a full queue.", _one(parts.for_mqtt.dropped)
        yield "mqtt_payloads_dropped_total", "Published numbers that were not taken.", _by("reason", flaws)
        yield "mqtt_value", "The number last published under a name.", _by("name", parts.published.values())
    if config.notify:
        yield "notify_failures_total", "Runs of the notify command that failed.", _one(parts.command_failures)
        yield "notify_events_dropped_total", "Events dropped from a full queue.", _one(parts.for_command.dropped)


def _cluster(status: ClusterStatus) -> Iterator[Family]:
    cluster = status.cluster
    yield "manager_up", "Whether some manager is elected and at work.", _one(cluster.manager is not None)
    yield "armed", "Whether resources are recovered.", _one(cluster.armed)
    yield "stopped", "Whether hactl cluster stop is in force.", _one(cluster.stopped)
    yield "config_revision", "The committed config's revision.", _one(cluster.config_revision)
    yield "damaged_records", "Records in the store that cannot be read.", _one(len(status.damaged))


def _nodes(status: ClusterStatus) -> Iterator[Family]:
    nodes = status.nodes.items()
    states = [({"node": name, "state": each.value}, node.state is each) for name, node in nodes for each in NodeState]
    watchdogs = {name: not node.watchdog_problem for name, node in nodes}
    devices = {name: not node.fence_problem for name, node in nodes if node.fence_device}
    yield "node_state", "1 for the state that a node is in.", states
    yield "node_resources", "Resources on a node.", _by("node", {name: node.resources for name, node in nodes})
    yield "node_watchdog_ok", "Whether a node's watchdog works.", _by("node", watchdogs)
    yield "node_fence_device_ok", "Whether a node's fence device worked when last used.", _by("node", devices)


def _certificates(status: ClusterStatus) -> Iterator[Family]:
    nodes = status.nodes.items()
    own = {name: node.certificate_expires for name, node in nodes if node.certificate_expires is not None}
    authority = {name: node.authority_expires for name, node in nodes if node.authority_expires is not None}
    members = status.cluster.member_certificates
    rotating = {name: node.rotating for name, node in nodes if name in own}
    yield "node_certificate_expiry_timestamp_seconds", "When a node's certificate expires.", _by("node", own)
    yield "node_authority_expiry_timestamp_seconds", "When the authority on a node expires.", _by("node", authority)
    yield "member_certificate_expiry_timestamp_seconds", "When an etcd member's expires.", _by("endpoint", members)
    yield "node_rotating", "Whether hactl cert rotate is unfinished on a node.", _by("node", rotating)


def _resources(status: ClusterStatus) -> Iterator[Family]:
    resources = status.resources.items()
    counts = {each.value: 0 for each in ResourceState}
    for _, each in resources:
        counts[each.state] += 1
    states = [({"resource": name, "state": each.state.value, "node": each.node or ""}, 1) for name, each in resources]
    failures = {name: len(each.failed_on) for name, each in resources}
    yield "resources", "Resources in each state.", _by("state", counts)
    yield "resource_state", "The state that a resource is in, and where.", states
    yield "resource_failures", "Failovers of a resource within its failure_window.", _by("resource", failures)


def _replicas(status: ClusterStatus) -> Iterator[Family]:
    wholes = status.replicated.items()
    started = {name: len(each.started) for name, each in wholes}
    roles = {name: each.primary for name, each in wholes if each.primary}
    up = {name: role.node is not None for name, role in roles.items()}
    following = {name: len(role.could_take_over) for name, role in roles.items()}
    standbys = [
        (role, {"resource": name, "node": node})
        for name, role in roles.items()
        if role.sync and role.node
        for node in (*role.following, *role.not_following)
    ]
    lags = [(labels, role.lags[labels["node"]]) for role, labels in standbys if labels["node"] in role.lags]
    usable = [(labels, labels["node"] in role.could_take_over) for role, labels in standbys]
    yield "replicas_started", "Replicas of a resource that are started.", _by("resource", started)
    yield "primary_up", "Whether a replicated resource has a primary.", _by("resource", up)
    yield "primary_followers", "Replicas that could take over from the primary.", _by("resource", following)
    yield "standby_lag_bytes", "WAL that a PostgreSQL standby lacks, rounded.", lags
    yield "standby_usable", "Whether a failover could use a PostgreSQL standby now.", usable


def _groups(status: ClusterStatus) -> Iterator[Family]:
    for name, text, field in (
        ("group_instances", "Instances that a group has.", "instances"),
        ("group_instances_started", "Instances of which every member is started.", "started"),
        ("group_instances_wanted", "Instances that a group is to have.", "wanted"),
        ("group_instances_min", "The fewest instances that a group may have.", "min"),
        ("group_instances_max", "The most instances that a group may have.", "max"),
    ):
        yield name, text, _by("group", {group: getattr(each, field) for group, each in status.groups.items()})
    problems = {name: bool(group.problem) for name, group in status.groups.items()}
    yield "group_problem", "Whether a scale-out was rolled back, or the group cannot settle.", _by("group", problems)
