"""Decides which resources are stopped or ignored. It comes last, since every other step can give a reason."""

from collections import defaultdict

from hacore.config.replicas import configured_name, role_name
from hactl.importers.pacemaker.cib import values
from hactl.importers.pacemaker.cib.cluster import Cib
from hactl.importers.pacemaker.cib.resources import Resource
from hactl.importers.pacemaker.convert.draft import Draft
from hactl.importers.pacemaker.convert.graph import reached
from hactl.importers.pacemaker.convert.links import Links
from hactl.importers.pacemaker.convert.locations import NOWHERE
from hactl.importers.pacemaker.convert.nodes import is_switched


def settle_states(cib: Cib, draft: Draft, links: Links, nowhere: set[str]) -> None:
    primitives = [cib.resources[name] for name in draft.names(cib.tops)]
    stopped = {each.id: "" for each in primitives if _is_stopped(cib, each)}
    stopped = {each.id: "its constraints leave it no node" for each in primitives if each.id in nowhere} | stopped
    unpromoted = [role_name(each.id) for each in primitives if _keep_unpromoted(draft, each)]
    followers = defaultdict(list, {each.id: [role_name(each.id)] for each in primitives})
    for link in links.needs + links.loose:
        followers[link.anchor].append(link.dependent)
    down = reached([*stopped, *sorted(nowhere), *unpromoted], followers)
    for link in (link for link in links.loose if link.anchor in down):
        stopped.setdefault(link.dependent, f"it may run only with {link.anchor}, which cannot run")
    ignored = _ignored(cib, draft, primitives)
    for primitive in primitives:
        name, table = primitive.id, draft.tables["resources", primitive.id]
        if name in ignored:
            table.values["state"] = "ignored"
            later = '; when you manage it, write state = "stopped"' if name in stopped else ""
            draft.note(primitive.element, f"{name} is ignored: {ignored[name]}{later}", table)
        elif name in stopped:
            table.values["state"] = "stopped"
            if stopped[name]:
                draft.note(primitive.element, f"{name} is stopped: {stopped[name]}", table)


def _is_stopped(cib: Cib, primitive: Resource) -> bool:
    if values.boolean(cib.properties.get("stop-all-resources"), False):
        return True
    no_instances = primitive.clone is not None and values.score(primitive.clone.meta.get("clone-max")) == 0
    return no_instances or values.role(primitive.meta.get("target-role")) == "stopped"


def _keep_unpromoted(draft: Draft, primitive: Resource) -> bool:
    """A role has no state of its own in the config, so a rule leaves it no node."""
    if not primitive.clone or not primitive.is_promotable:
        return False
    limits = (values.score(primitive.clone.meta.get(each)) for each in ("promoted-max", "promoted-node-max"))
    if values.role(primitive.meta.get("target-role")) != "unpromoted" and 0 not in limits:
        return False
    keys = {"type": "node-affinity", "resources": [role_name(primitive.id)], **NOWHERE}
    rule = draft.add_rule(f"{primitive.id}-unpromoted", keys, None)
    draft.note(primitive.element, f"{primitive.id} gets no primary until you remove this rule", rule)
    return True


def _ignored(cib: Cib, draft: Draft, primitives: list[Resource]) -> dict[str, str]:
    """An ignored resource is left out of every rule, so what a mandatory constraint ties to it is ignored too."""
    reasons = dict(draft.ignored)
    everything = _why_nothing_is_managed(cib)
    managed_by_default = values.boolean(cib.properties.get("is-managed-default"), True)
    for primitive in primitives:
        managed = values.boolean(primitive.meta.get("is-managed"), managed_by_default)
        if everything or not managed or values.boolean(primitive.meta.get("maintenance"), False):
            reasons.setdefault(primitive.id, everything or "Pacemaker does not manage it")
    tied = defaultdict(list)
    for dependent, anchor in draft.ties:
        tied[configured_name(anchor)].append(configured_name(dependent))
    return {
        name: reasons.get(name, f"a mandatory constraint ties it to {cause}, which is ignored")
        for name, cause in reached(reasons, tied).items()
    }


def _why_nothing_is_managed(cib: Cib) -> str:
    if values.boolean(cib.properties.get("maintenance-mode"), False):
        return "the cluster is in maintenance mode. To have it managed, import the CIB from before that"
    if varying := [each for each in ("maintenance-mode", "stop-all-resources") if each in cib.properties.varying]:
        return f"a rule varies {varying[0]} by date"
    busy = next((name for name in cib.members if is_switched(cib.nodes[name], "maintenance")), None)
    return f"{busy} is in maintenance, so Pacemaker would leave it alone there" if busy else ""
