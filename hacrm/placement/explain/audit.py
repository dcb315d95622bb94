"""Checks which rules are kept, with everything where it is now."""

from collections.abc import Mapping
from enum import StrEnum

from hacore.config.model import Affinity, NodeAffinity, ResourceAffinity
from hacore.config.selectors import matches
from hacrm.placement.explain.obstacles import listed
from hacrm.placement.model import Access, Mobility, NodeInfo, Problem


class RuleState(StrEnum):
    KEPT = "kept"
    UNMET = "unmet"  # a preference
    BROKEN = "broken"  # a strict rule
    IDLE = "idle"  # none of its resources has a node
    DISABLED = "disabled"


def audit(problem: Problem) -> dict[str, tuple[RuleState, str]]:
    """Returns each rule's state, and a remark about it."""
    node_infos = {node_info.name: node_info for node_info in problem.node_infos}
    at = {
        workload.name: node_infos[workload.node]
        for workload in problem.workloads
        if workload.node in node_infos and workload.mobility is not Mobility.LINGERING
    }
    workloads = {workload.name for workload in problem.workloads if workload.mobility is not Mobility.LINGERING}
    pinning = _pinning(problem)
    found = {}
    for name, rule in problem.rules.items():
        placed = {each: at[each] for each in rule.resources if each in at}
        if isinstance(rule, NodeAffinity):
            state, remarks = _of_nodes(rule, placed, problem.node_infos)
        else:
            state, remarks = _of_resources(rule, placed)
            for each in rule.resources:
                if placed and each not in workloads and each in pinning and rule.affinity is Affinity.POSITIVE:
                    remarks.append(f"{each} is stopped or ignored, so rule {pinning[each]} does not bind the others")
        found[name] = state if placed else RuleState.IDLE, "; ".join(remarks)
    return found


def _pinning(problem: Problem) -> dict[str, str]:
    return {
        resource: name
        for name, rule in problem.rules.items()
        if isinstance(rule, NodeAffinity) and rule.strict
        for resource in rule.resources
    }


def _of_nodes(
    rule: NodeAffinity, placed: Mapping[str, NodeInfo], node_infos: tuple[NodeInfo, ...]
) -> tuple[RuleState, list[str]]:
    scores = rule.nodes or {node_info.name: 0 for node_info in node_infos if matches(rule.selector, node_info.labels)}
    if unlisted := [
        f"{name} is on {node_info.name}" for name, node_info in placed.items() if node_info.name not in scores
    ]:
        remark = f"{listed(unlisted, len(unlisted))}, which it does not {'allow' if rule.strict else 'prefer'}"
        return RuleState.BROKEN if rule.strict else RuleState.UNMET, [remark]
    if len(set(scores.values())) > 1:
        available = [
            node_info.name for node_info in node_infos if node_info.name in scores and node_info.access is Access.OPEN
        ]
        best = max(available, key=scores.__getitem__, default=None)
        lower = [
            f"{name} is on {node_info.name}"
            for name, node_info in placed.items()
            if best and scores[node_info.name] < scores[best]
        ]
        if lower:
            return RuleState.UNMET, [f"{listed(lower, len(lower))}, but it prefers {best}"]
    return RuleState.KEPT, []


def _of_resources(rule: ResourceAffinity, placed: Mapping[str, NodeInfo]) -> tuple[RuleState, list[str]]:
    zones: dict[str, list[str]] = {}
    for name, node_info in placed.items():
        zones.setdefault(_zone(rule, node_info), []).append(name)
    if rule.affinity is Affinity.NEGATIVE:
        wrong = [(zone, names) for zone, names in zones.items() if len(names) > 1]
    else:
        wrong = list(zones.items()) if len(zones) > 1 else []
    remarks = [f"{listed(names, len(names))} {'are' if names[1:] else 'is'} {zone}" for zone, names in wrong[:3]]
    return (RuleState.BROKEN if rule.strict else RuleState.UNMET) if wrong else RuleState.KEPT, remarks


def _zone(rule: ResourceAffinity, node_info: NodeInfo) -> str:
    if rule.topology is None:
        return f"on {node_info.name}"
    if rule.topology in node_info.labels:
        return f"in {rule.topology} {node_info.labels[rule.topology]}"
    return f"on nodes without the label {rule.topology}"
