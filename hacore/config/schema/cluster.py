"""The keys of cluster.toml: the cluster's settings, nodes and rules, and the file as a whole."""

import math
from typing import Any

from msgspec.structs import replace

from hacore.config import model
from hacore.config.mistakes import Findings, Path, Wrong
from hacore.config.schema.groups import GROUP
from hacore.config.schema.resources import PARAMETER, REFERENCE, RESOURCE
from hacore.config.selectors import KEY_PATTERN, VALUE_PATTERN
from hacore.config.syntax import forms
from hacore.config.syntax.scalars import BOOLEAN, NAME, SIZE, as_text, duration, integer, number, patterned, text
from hacore.config.syntax.shapes import Build, Key, ListOf, MapOf, Scalar, Schema, Table, Tagged, one_of, record
from hacore.config.vocabulary import FENCING_LEVELS
from hacore.frozen import Frozen

_LABEL_KEY = patterned(KEY_PATTERN, "a label's key", 'use letters, digits and _ . - like "zone" or "role/storage"', 317)
_LABEL_VALUE = as_text(patterned(VALUE_PATTERN, "a label's value", "use letters, digits and _ . -", 63))
_SELECTORS = ListOf(text(forms.selector), '["zone=a", "zone=b"]', filled=True, or_one=True)
_SECRET_ENDINGS = ("password", "passwd", "secret", "secret_key", "token", "hexadecimal_kg")


def _overcommit(values: dict[str, Any], written: dict[str, Any], path: Path, found: Findings) -> model.Overcommit:
    return model.Overcommit(**{name: None if factor == math.inf else factor for name, factor in values.items()})


_FINITE = number(0.01, 1e6)
_FACTOR = Scalar(
    lambda value: math.inf if value in (math.inf, "inf") else _FINITE.convert(value),
    {"anyOf": [{"type": "number", "minimum": 0.01}, {"const": "inf"}]},
)
_OVERCOMMIT = {
    "cpu": Key(_FACTOR, "Declared cores may reach this many times the node's; inf is no limit."),
    "memory": Key(_FACTOR, "Declared memory may reach this many times the node's; inf is no limit."),
}
_REBALANCE = {
    "enabled": Key(BOOLEAN, "Move running resources to even out the load."),
    "threshold": Key(number(0, 1000), "The imbalance above which it acts."),
    "hold": Key(duration(0), "How long the imbalance must last."),
    "margin": Key(number(0, 1), "How much a move must improve it."),
}
_SETTINGS = {
    "lock_timeout": Key(duration(0.2), "How long a node may run resources after its last heartbeat."),
    "stop_grace": Key(duration(0), "Time for a clean stop when a node has lost its lock."),
    "join_wait": Key(duration(0), "The wait for enrolled nodes after a cold start."),
    "reboot_wait": Key(duration(0), "How long resources are held for a rebooting node."),
    "shutdown_timeout": Key(duration(), "Time to drain a node that shuts down; then it stops what is left."),
    "max_migrations": Key(integer(1), "Live migrations under way on one node."),
    "shutdown_policy": Key(one_of(model.ShutdownPolicy), "What happens to a node's resources when it shuts down."),
    "scheduler": Key(one_of(model.Scheduler), "How a node's load is judged."),
    "rebalance_on_start": Key(BOOLEAN, "Start a stopped resource on the best node, not where it last ran."),
    "rebalance": Key(Table(_REBALANCE, record(model.Rebalance)), "Automatic rebalancing."),
    "overcommit": Key(Table(_OVERCOMMIT, _overcommit), "How far declared needs may exceed a node's capacity."),
    "managers": Key(_SELECTORS, "A selector: the nodes that may be elected."),
    "race_delay": Key(duration(0), "Of two hosts, the one that runs less waits this much longer to fence.", since=4),
}


def _fence(values: dict[str, Any], written: dict[str, Any], path: Path, found: Findings) -> model.FenceDevice:
    device = model.FenceDevice(**values)
    for table, names in (("params", device.params), ("secrets", device.secrets)):
        for name in names:
            here = (*path, table, name)
            if name in ("action", "option"):
                found.error(here, "hacrm gives the agent its action", 'remove it, or set action = "off" beside agent')
            elif table == "params" and name in device.secrets:
                found.error(here, "this is in secrets too", "remove it from params")
            elif table == "params" and name.replace("-", "_").endswith(_SECRET_ENDINGS):
                fix = f'put it in a file on each host, and write secrets = {{ {name} = "/etc/hacrm/FILE" }}'
                found.error(here, "a secret here would be copied to the store", fix)
    return device


def _secret_file(value: str) -> str:
    if not value.startswith("/"):  # it may be the secret itself, so it is not shown
        raise Wrong("this is not an absolute path", "name the file that holds the secret")
    return value


_FENCE = {
    "agent": Key(
        patterned(
            r"/[^\n]*[^\n/]|\w[\w.+-]*", "a fence agent", 'write a name like "fence_ipmilan", or a full path', 4096
        ),
        "The fence agent's name or path.",
        '"fence_ipmilan"',
    ),
    "params": Key(MapOf(PARAMETER, as_text(text(forms.one_line))), "The agent's parameters."),
    "secrets": Key(MapOf(PARAMETER, text(_secret_file)), "Parameters whose values are read from these files."),
    "action": Key(one_of(model.FenceAction), "Whether the host is powered on again."),
    "delay": Key(duration(0), "An extra wait before it is fenced."),
    "level": Key(integer(1, 99), "Levels are tried in rising order. All devices of one must confirm off.", since=4),
}


class _Devices(Frozen, frozen=True):
    """The shape of a node's `fence`: one device, or a list of them."""

    one = Table(_FENCE, _fence)
    several = ListOf(one, '[{ agent = "fence_ipmilan" }, { agent = "fence_apc", level = 2 }]', filled=True)

    def read(self, value: Any, path: Path, found: Findings) -> Any:
        if not isinstance(value, list):
            return self.one.read(value, path, found)
        found.needs.setdefault(FENCING_LEVELS, (*path, 0))
        devices = self.several.read(value, path, found)
        return devices and tuple(replace(device, place=place) for place, device in enumerate(devices))

    def schema(self) -> Schema:
        return {"anyOf": [self.one.schema(), self.several.schema()]}


_NODE = {
    "labels": Key(MapOf(_LABEL_KEY, _LABEL_VALUE), "Labels, for selectors and topologies."),
    "cpu": Key(number(0, 1e6), "Cores, instead of what was measured."),
    "memory": Key(SIZE, "Memory, instead of what was measured."),
    "address": Key(text(forms.host), "Where other replicas reach a primary on it.", since=4),
    "fence": Key(_Devices(), "The device that can cut its power, or a list of them."),
}


class _Priorities(Frozen, frozen=True):
    """The shape of a rule's `nodes`: a table of nodes with priorities, or a plain list."""

    table = MapOf(NAME, integer())
    plain = ListOf(NAME, '["node1", "node2"], or { node1 = 2, node2 = 1 }', filled=True, unique=True)

    def read(self, value: Any, path: Path, found: Findings) -> dict[str, int] | None:
        if isinstance(value, dict) and value:
            nodes = self.table.read(value, path, found)
            return nodes if nodes and len(nodes) == len(value) else None
        names = self.plain.read([] if value == {} else value, path, found)
        return None if names is None else dict.fromkeys(names, 0)

    def schema(self) -> Schema:
        return {"anyOf": [self.table.schema() | {"minProperties": 1}, self.plain.schema()]}


def _rule(kind: type[model.Rule]) -> Build:
    def build(values: dict[str, Any], written: dict[str, Any], path: Path, found: Findings) -> model.Rule | None:
        del values["type"]
        if kind is model.NodeAffinity and "nodes" in written and "selector" in written:
            found.error((*path, "selector"), "the rule has both nodes and a selector", "keep one, or make two rules")
        elif kind is model.NodeAffinity and "nodes" not in written and "selector" not in written:
            found.missing((*path, "nodes"), 'add nodes = ["node1"], or a selector')
        if len(values) < len(written) - 1:
            values["enabled"] = False  # Part of the rule is unreadable, so it must not seem to contradict another.
        return kind(**values)

    return build


_ANY_RULE = {
    "resources": Key(
        ListOf(REFERENCE, '["web", "db"]', filled=True, unique=True),
        "The resources and groups that it covers.",
        '["web"]',
    ),
    "enabled": Key(BOOLEAN, "A rule that is not enabled has no effect."),
}
_NODE_AFFINITY = {
    "nodes": Key(_Priorities(), "Nodes with priorities, of which higher is better; or a plain list."),
    "selector": Key(_SELECTORS, "A selector, instead of nodes; of a list, any one may match."),
    "strict": Key(
        BOOLEAN, "Whether it must run there, or only should.", "true (it must run there) or false (it should)"
    ),
}
_RESOURCE_AFFINITY = {
    "affinity": Key(one_of(model.Affinity), "Together or apart.", '"positive" (together) or "negative" (apart)'),
    "strict": Key(BOOLEAN, "Whether it must hold, or only should."),
    "topology": Key(_LABEL_KEY, "Together or apart by this label, instead of by node."),
}
_RULE = Tagged(
    {
        "stack": Table(_ANY_RULE, _rule(model.Stack)),
        "node-affinity": Table(_ANY_RULE | _NODE_AFFINITY, _rule(model.NodeAffinity)),
        "resource-affinity": Table(_ANY_RULE | _RESOURCE_AFFINITY, _rule(model.ResourceAffinity)),
    }
)

_IN_NODE_FILE = ("name", "state_dir", "run_dir", "store", "watchdog", "peers", "mqtt", "http", "notify")

FILE = Table(
    {
        "cluster": Key(Table(_SETTINGS, record(model.Settings)), "Settings for the whole cluster."),
        "nodes": Key(MapOf(NAME, Table(_NODE, record(model.NodeEntry))), "Nodes; one needs no entry to enrol."),
        "resources": Key(MapOf(NAME, RESOURCE), "What the cluster keeps running."),
        "rules": Key(MapOf(NAME, _RULE), "Where resources run."),
        "groups": Key(MapOf(NAME, GROUP), "Templates that run as several instances."),
    },
    record(dict),
    dict.fromkeys(_IN_NODE_FILE, "it belongs in node.toml") | dict.fromkeys(_SETTINGS, "put it under [cluster]"),
)
