"""Nodes' attributes and standby, and notes on the cluster's own properties."""

import re
import shlex

from hacore.config.quantities import LONGEST, format_duration
from hacore.config.selectors import KEY_PATTERN, VALUE_PATTERN
from hacore.config.syntax.scalars import MAX_NAME, NAME_PATTERN
from hactl.importers.pacemaker.cib import values
from hactl.importers.pacemaker.cib.cluster import Cib, Node
from hactl.importers.pacemaker.cib.document import Unusable
from hactl.importers.pacemaker.cib.options import varies
from hactl.importers.pacemaker.convert.draft import Draft

_SWITCHES = ("standby", "maintenance")
# Agents keep these, so a label would go on saying what was true at the import.
_AGENTS_OWN = re.compile(r"master-.*|.*-data-status|lpa_.*|hana_.*|rmq-node-attr-.*")
_ADVICE = {
    "alerts": "alerts are not carried over; set [notify] in each host's node.toml",
    "acls": "ACLs are not carried over; whoever may run hactl is root on every node",
}


def is_label(key: str, value: str = "") -> bool:
    fits = len(key) <= 253 and len(value) <= 63
    return fits and bool(re.fullmatch(KEY_PATTERN, key) and re.fullmatch(VALUE_PATTERN, value))


def labels_of(node: Node) -> dict[str, str]:
    return {
        key: value
        for key, value in node.attributes.items()
        if is_label(key, value) and key not in _SWITCHES and not _AGENTS_OWN.fullmatch(key)
    }


def is_switched(node: Node, switch: str) -> bool:
    return values.boolean(node.until_reboot.get(switch, node.attributes.get(switch)), False)


def add_nodes(cib: Cib, draft: Draft) -> None:
    for node in map(cib.nodes.__getitem__, cib.members):
        if len(node.name) > MAX_NAME or not re.fullmatch(NAME_PATTERN, node.name):
            message = "This node's name must be up to 128 letters, digits and _ . : - here. Rename it in the file."
            raise Unusable(message, node.element.line)
        draft.settings("nodes", node.name)
        for key, value in labels_of(node).items():
            draft.label(node.name, key, value)
        _note_attributes(draft, node)
    if dotted := [name for name in cib.members if "." in name]:
        message = f"give `hactl init` the nodes' names in full, such as {dotted[0]}, since the rules use those"
        draft.note(cib.nodes[dotted[0]].element, message)
    _add_standby(cib, draft)


def _note_attributes(draft: Draft, node: Node) -> None:
    labels, table = labels_of(node), draft.tables["nodes", node.name]
    others = {key: value for key, value in node.attributes.items() if key not in labels and key not in _SWITCHES}
    if others:
        settings = " ".join(shlex.quote(f"{key}={value}") for key, value in others.items())
        message = f"if agents or rules need these attributes, run `hactl node set {node.name} {settings}`"
        draft.note(node.element, message, table)
    if node.attributes.varying:
        message = f"check the labels of {node.name}: {varies(node.attributes.varying)}"
        draft.note(node.element, message, table)


def _takes_nothing(cib: Cib, node: Node) -> bool:
    """Whether it is in standby or in maintenance, or its health bans it."""
    strategy, health = cib.properties.get("node-health-strategy", "none"), 0
    for key, value in (node.attributes | node.until_reboot).items():
        if key.startswith("#health") and strategy != "none":
            banning = {"migrate-on-red": ("red",), "only-green": ("red", "yellow")}.get(strategy)
            if banning is None:
                value = cib.properties.get(f"node-health-{value}", "-INFINITY" if value == "red" else value)
            health += -values.INFINITY if value in (banning or ()) else min(values.score(value) or 0, 0)
    return health <= -values.INFINITY or any(is_switched(node, each) for each in _SWITCHES)


def _add_standby(cib: Cib, draft: Draft) -> None:
    """Maintenance is a command here, and no key. So a rule keeps those nodes empty from the first moment."""
    resting = [cib.nodes[name] for name in cib.members if _takes_nothing(cib, cib.nodes[name])]
    if not resting or not (names := draft.names(cib.tops)):
        return
    rule = draft.add_rule("standby", {"type": "node-affinity", "resources": names}, None)
    rule.values |= {"selector": "!standby", "strict": True}
    for node in resting:
        draft.label(node.name, "standby", "on")
        message = f"{node.name} takes no resources until you remove its label standby"
        draft.note(node.element, f"{message}; from then on, use `hactl node maintenance`", rule)


def note_properties(cib: Cib, draft: Draft) -> None:
    properties = cib.properties
    section = next(iter(cib.configuration.all("crm_config")), cib.configuration)
    if delay := values.seconds(properties.get("priority-fencing-delay")):
        draft.settings("cluster")["race_delay"] = format_duration(min(delay, LONGEST))
    if len(cib.members) == 2:
        draft.note(section, "two hosts need a witness, or `hactl init --two-hosts` and a fence device each")
    elif properties.get("no-quorum-policy") in ("ignore", "freeze", "demote"):
        message = "no-quorum-policy has no counterpart: a node that is cut off stops all that is exclusive"
        draft.note(section, message)
    if properties.get("node-health-strategy", "none") != "none":
        draft.note(section, "node-health-strategy has no counterpart, so a node that turns red keeps its resources")
    if values.boolean(properties.get("shutdown-lock"), False):
        draft.settings("cluster")["shutdown_policy"] = "freeze"
        if values.seconds(properties.get("shutdown-lock-limit")):
            draft.note(section, 'shutdown-lock has no limit here; shutdown_policy = "conditional" has reboot_wait')
    for option, source in properties.varying.items():
        draft.note(source, f"{source.id} is not used: {varies([option])}")
    for tag, advice in _ADVICE.items():
        for element in (each for each in cib.configuration.all(tag) if each.children):
            draft.note(element, advice)
