"""Warnings where the rules do not fit the nodes. Nodes come and go, so none of this is an error."""

from collections.abc import Collection

from hacore.config.checks.relations import Relations, source_of
from hacore.config.mistakes import Findings, Path, listed, show
from hacore.config.model import Config, NodeAffinity, ResourceAffinity
from hacore.config.selectors import matches

Labels = dict[str, dict[str, str]]  # This maps each node to its labels.


def check_fit(config: Config, relations: Relations, enrolled: Collection[str] | None, found: Findings) -> None:
    """Warns of unknown nodes and labels, and of rules that leave too few nodes.

    A node needs no entry in the config. So without `enrolled`, there may be any number of other nodes, which have no
    labels.
    """
    labels: Labels = {name: {} for name in sorted(enrolled or ())}
    labels |= {name: node.labels for name, node in config.nodes.items()}
    if enrolled:
        _check_names(config, enrolled, found)
    _check_labels(config, labels, found)
    allowed = {name: _allowed(rule, labels) for name, rule in relations.pinned.items()}
    room: dict[str, set[str]] = {}  # This maps each unit to the nodes left to it, where that is known.
    for root, names in relations.pins.items():
        if known := [nodes for name in names if (nodes := allowed[name]) is not None]:
            room[root] = set.intersection(*known)
            if not room[root] and all(known):
                message = (
                    f"with the present labels, {listed([f'rules.{name}' for name in names])} leave no node for {root}"
                )
                found.warn(source_of(names[-1]), message, "label another node, or change a rule")
    for name, rule in relations.apart.items():
        rooms = [room.get(relations.units.root(each), set(labels) if enrolled else None) for each in rule.resources]
        _check_room(name, rule, rooms, labels, found)


def _check_names(config: Config, enrolled: Collection[str], found: Findings) -> None:
    used: list[tuple[Path, str]] = [(("nodes", name), name) for name in config.nodes]
    for name, rule in config.rules.items():
        if isinstance(rule, NodeAffinity) and rule.enabled:
            used += [(("rules", name, "nodes"), node) for node in rule.nodes if node not in config.nodes]
    seen = set(enrolled)
    for path, node in used:
        if node not in seen:
            seen.add(node)
            fix = f"start halrm on it, or correct the name (enrolled: {listed(sorted(enrolled), most=8)})"
            found.warn(path, f"no node {show(node)} has enrolled", fix)


def _check_labels(config: Config, labels: Labels, found: Findings) -> None:
    selectors: list[tuple[Path, tuple[str, ...]]] = [(("cluster", "managers"), config.cluster.managers)]
    keys: list[tuple[Path, str]] = [
        (("groups", name, "spread"), group.spread)
        for name, group in config.groups.items()
        if group.spread not in ("node", "none")
    ]
    for name, rule in config.rules.items():
        if isinstance(rule, NodeAffinity) and rule.enabled and rule.selector:
            selectors.append((("rules", name, "selector"), rule.selector))
        elif isinstance(rule, ResourceAffinity) and rule.enabled and rule.topology:
            keys.append((("rules", name, "topology"), rule.topology))
    for path, selector in selectors:
        if selector and not any(matches(selector, each) for each in ({}, *labels.values())):
            found.warn(path, "no node matches this selector", "give a node the labels, under [nodes.NAME]")
    known = dict.fromkeys(key for each in labels.values() for key in each)
    for path, key in keys:
        if key not in known:
            found.warn(
                path, f"no node has the label {show(key)}", found.suggest(key, known, "add it under [nodes.NAME]")
            )


def _allowed(rule: NodeAffinity, labels: Labels) -> set[str] | None:
    if rule.nodes:
        return set(rule.nodes)
    if matches(rule.selector, {}):
        return None
    return {node for node, each in labels.items() if matches(rule.selector, each)}


def _check_room(
    name: str, rule: ResourceAffinity, rooms: list[set[str] | None], labels: Labels, found: Findings
) -> None:
    if rule.topology:
        valued = {node: each[rule.topology] for node, each in labels.items() if rule.topology in each}
        if not valued:
            return
        rooms = [{valued[node] for node in valued if room is None or node in room} for room in rooms]
    places: set[str] = set()
    for count, room in enumerate(sorted((room for room in rooms if room), key=len), 1):
        places |= room
        if len(places) < count:
            kind = (
                f"value{'s' * (len(places) != 1)} of {rule.topology}"
                if rule.topology
                else f"node{'s' * (len(places) != 1)}"
            )
            message = (
                f"too few nodes: {count} resources are kept apart on {len(places)} {kind} ({listed(sorted(places))})"
            )
            found.warn(source_of(name), message, "one will wait until you add a node or set strict = false")
            return
