"""Warnings where the rules do not fit the nodes. Nodes come and go, so none of this is an error."""

from collections.abc import Collection

from hacore.config.checks.relations import Relations, source_of
from hacore.config.mistakes import Findings, Path, listed, show
from hacore.config.model import Config, NodeAffinity, Ocf, ResourceAffinity
from hacore.config.selectors import keys_of, matches

Labels = dict[str, dict[str, str]]  # This maps each node to its labels.


def check_fit(
    config: Config, relations: Relations, enrolled: Collection[str] | None, attributes: Labels, found: Findings
) -> None:
    """Warns of unknown nodes and labels, and of rules that leave too few nodes.

    A node needs no entry in the config. So without `enrolled`, there may be any number of other nodes, which have no
    labels.
    """
    labels: Labels = {name: attributes.get(name, {}) for name in sorted(enrolled or ())}
    labels |= {name: attributes.get(name, {}) | node.labels for name, node in config.nodes.items()}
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
    anywhere = set(labels) if enrolled else None
    for name, rule in relations.apart.items():
        rooms = []
        for each in rule.resources:
            nodes = room.get(relations.units.root(each), anywhere)
            rooms += [nodes] * (_replicas_on(config, each, nodes) if each in relations.replicated else 1)
        _check_room(name, rule, rooms, labels, found)
    _check_replicas(config, relations, room, anywhere, found)


def _replicas_on(config: Config, name: str, nodes: set[str] | None) -> int:
    wanted, most = config.resources[name].replicas, len(nodes or ())
    return min(wanted, most) if isinstance(wanted, int) else most


def _check_replicas(
    config: Config, relations: Relations, room: dict[str, set[str]], anywhere: set[str] | None, found: Findings
) -> None:
    for name in sorted(relations.replicated):
        wanted, nodes = config.resources[name].replicas, room.get(name, anywhere)
        if isinstance(wanted, int) and nodes and len(nodes) < wanted:
            message = f"too few nodes: it may run only on {listed(sorted(nodes))}"
            found.warn(("resources", name, "replicas"), message, 'add a node, or write a lower number or "all"')
    for name, anchors in relations.beside.items() if room else ():
        roots = (relations.units.root(name), *relations.needed_by(name))
        if (known := [room[root] for root in roots if root in room]) and all(known) and not set.intersection(*known):
            message = f"with the present labels, the rules leave no node where {name} is beside {listed(list(anchors))}"
            found.warn(next(iter(anchors.values())), message, "label another node, or change a rule")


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
    known = dict.fromkeys(key for each in labels.values() for key in each)
    # An agent that runs on several nodes may yet set a key that no node has.
    agents = any(each.replicas and isinstance(each.run, Ocf) for each in config.resources.values())
    for path, selector in selectors:
        awaited = agents and path[0] == "rules" and not keys_of(selector) <= known.keys()
        if selector and not awaited and not any(matches(selector, each) for each in ({}, *labels.values())):
            fix = "give a node the labels, under [nodes.NAME] or with `hactl node set`"
            found.warn(path, "no node matches this selector", fix)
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
