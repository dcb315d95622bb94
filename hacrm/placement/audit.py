"""Which rules are kept, with everything where it is now."""

from collections.abc import Mapping
from enum import StrEnum

from hacore.config.model import Affinity, NodeAffinity, ResourceAffinity
from hacore.config.selectors import matches
from hacrm.placement.obstacles import listed
from hacrm.placement.problem import Access, Grip, Problem, Site


class Standing(StrEnum):
    KEPT = "kept"
    UNMET = "unmet"  # a preference
    BROKEN = "broken"  # a strict rule
    IDLE = "idle"  # none of its resources has a node
    DISABLED = "disabled"


def audit(problem: Problem) -> dict[str, tuple[Standing, str]]:
    """Each rule's standing, and what there is to say about it."""
    sites = {site.name: site for site in problem.sites}
    at = {
        item.name: sites[item.node] for item in problem.items if item.node in sites and item.grip is not Grip.LINGERING
    }
    items = {item.name for item in problem.items if item.grip is not Grip.LINGERING}
    pinning = _pinning(problem)
    found = {}
    for name, rule in problem.rules.items():
        placed = {each: at[each] for each in rule.resources if each in at}
        if isinstance(rule, NodeAffinity):
            standing, remarks = _of_nodes(rule, placed, problem.sites)
        else:
            standing, remarks = _of_resources(rule, placed)
            for each in rule.resources:
                if placed and each not in items and each in pinning and rule.affinity is Affinity.POSITIVE:
                    remarks.append(f"{each} is stopped or ignored, so rule {pinning[each]} does not bind the others")
        found[name] = standing if placed else Standing.IDLE, "; ".join(remarks)
    return found


def _pinning(problem: Problem) -> dict[str, str]:
    return {
        resource: name
        for name, rule in problem.rules.items()
        if isinstance(rule, NodeAffinity) and rule.strict
        for resource in rule.resources
    }


def _of_nodes(rule: NodeAffinity, placed: Mapping[str, Site], sites: tuple[Site, ...]) -> tuple[Standing, list[str]]:
    scores = rule.nodes or {site.name: 0 for site in sites if matches(rule.selector, site.labels)}
    if outside := [f"{name} is on {site.name}" for name, site in placed.items() if site.name not in scores]:
        remark = f"{listed(outside, len(outside))}, which it does not {'allow' if rule.strict else 'prefer'}"
        return Standing.BROKEN if rule.strict else Standing.UNMET, [remark]
    if len(set(scores.values())) > 1:
        available = [site.name for site in sites if site.name in scores and site.access is Access.OPEN]
        best = max(available, key=scores.__getitem__, default=None)
        lower = [
            f"{name} is on {site.name}" for name, site in placed.items() if best and scores[site.name] < scores[best]
        ]
        if lower:
            return Standing.UNMET, [f"{listed(lower, len(lower))}, but it prefers {best}"]
    return Standing.KEPT, []


def _of_resources(rule: ResourceAffinity, placed: Mapping[str, Site]) -> tuple[Standing, list[str]]:
    zones: dict[str, list[str]] = {}
    for name, site in placed.items():
        zones.setdefault(_zone(rule, site), []).append(name)
    if rule.affinity is Affinity.NEGATIVE:
        wrong = [(zone, names) for zone, names in zones.items() if len(names) > 1]
    else:
        wrong = list(zones.items()) if len(zones) > 1 else []
    remarks = [f"{listed(names, len(names))} {'are' if names[1:] else 'is'} {zone}" for zone, names in wrong[:3]]
    return (Standing.BROKEN if rule.strict else Standing.UNMET) if wrong else Standing.KEPT, remarks


def _zone(rule: ResourceAffinity, site: Site) -> str:
    if rule.topology is None:
        return f"on {site.name}"
    if rule.topology in site.labels:
        return f"in {rule.topology} {site.labels[rule.topology]}"
    return f"on nodes without the label {rule.topology}"
