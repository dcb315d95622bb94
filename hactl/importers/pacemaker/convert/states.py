"""Decides which resources are stopped or ignored. It comes last, since every other step can give a reason."""

from collections import defaultdict

from hacore.config.replicas import configured_name, role_name
from hactl.importers.pacemaker.cib import values
from hactl.importers.pacemaker.cib.cluster import Cib
from hactl.importers.pacemaker.cib.options import varies
from hactl.importers.pacemaker.cib.resources import Resource
from hactl.importers.pacemaker.convert.draft import Draft, Table
from hactl.importers.pacemaker.convert.graph import reached
from hactl.importers.pacemaker.convert.links import Links
from hactl.importers.pacemaker.convert.locations import NOWHERE
from hactl.importers.pacemaker.convert.nodes import is_switched
from hactl.importers.pacemaker.convert.wishes import Kind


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
    ignored = _ignored(cib, draft, primitives, links)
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


def _ignored(cib: Cib, draft: Draft, primitives: list[Resource], links: Links) -> dict[str, str]:
    """Only `beside` holds for an ignored resource, so what another mandatory link ties to it is ignored too."""
    reasons = dict(draft.ignored)
    for primitive in primitives:
        if why := _why_unmanaged(cib, primitive):
            reasons.setdefault(primitive.id, why)
        elif why := _why_in_doubt(cib):
            draft.leave_out(primitive.element, reasons.setdefault(primitive.id, why))
    tied, origins = defaultdict(list), {}
    mirrored = [link._replace(dependent=link.anchor, anchor=link.dependent) for link in links.apart]
    for link in links.needs + links.loose + links.apart + mirrored:
        anchor, dependent = configured_name(link.anchor), configured_name(link.dependent)
        table = draft.tables["resources", dependent]
        if link.kind is Kind.BESIDE and link.anchor in _beside(table) and not cib.manages(cib.resources[anchor]):
            if dependent not in reasons:
                message = (
                    f"{dependent} starts only where {anchor} runs, but does not stop with it while that is ignored"
                )
                draft.note(link.origin, message, table)
        else:
            tied[anchor].append(dependent)
            origins[anchor, dependent] = link.origin
    for name, cause in reached(reasons, tied).items():
        if name not in reasons:
            reasons[name] = f"{origins[cause, name].id} ties it to {cause}, which is ignored"
            draft.leave_out(origins[cause, name], "it is written down, but does not hold for what is ignored")
    return reasons


def _beside(table: Table) -> list[str]:
    names = table.values.get("beside", [])
    assert isinstance(names, list)
    return names


def _why_unmanaged(cib: Cib, primitive: Resource) -> str:
    if values.boolean(cib.properties.get("maintenance-mode"), False):
        return "the cluster is in maintenance mode. To have it managed, import the CIB from before that"
    return "" if cib.manages(primitive) else "it is unmanaged"


def _why_in_doubt(cib: Cib) -> str:
    if varying := [each for each in ("maintenance-mode", "stop-all-resources") if each in cib.properties.varying]:
        return varies(varying)
    busy = next((name for name in cib.members if is_switched(cib.nodes[name], "maintenance")), None)
    return f"{busy} is in maintenance, so Pacemaker would leave it alone there" if busy else ""
