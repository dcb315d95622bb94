"""Gives each primitive its table: the agent, the parameters, and what its clone says of replicas."""

from hacore.config.checks.addresses import ADDRESS_AGENTS
from hacore.config.mistakes import Wrong, listed
from hacore.config.syntax.scalars import NAME
from hactl.importers.pacemaker.cib import values
from hactl.importers.pacemaker.cib.cluster import Cib, remote_node_of
from hactl.importers.pacemaker.cib.options import varies
from hactl.importers.pacemaker.cib.resources import Resource
from hactl.importers.pacemaker.cib.values import NoCounterpart
from hactl.importers.pacemaker.convert import agents
from hactl.importers.pacemaker.convert.devices import passwords_of
from hactl.importers.pacemaker.convert.draft import Draft, Table
from hactl.importers.pacemaker.convert.operations import add_operations
from hactl.importers.writing import Value

_TELLING = 8  # A shorter password, such as "admin", may equal another value by chance.
_DECIDING = ("target-role", "is-managed", "maintenance", "clone-max", "promoted-max", "promotable")


def add_primitives(cib: Cib, draft: Draft) -> None:
    holders: dict[str, str] = {}
    passwords = passwords_of(cib)
    for bundle in (each for each in cib.tops if each.kind == "bundle"):
        draft.leave_out(bundle.element, "there are no bundles; run its container as a unit, with replicas")
    for primitive in cib.services:
        claim = agents.claim_of(primitive) if primitive.lineage[-1].kind != "bundle" else None
        try:
            if claim and holders.setdefault(claim, primitive.id) != primitive.id:
                raise NoCounterpart(f"{claim} also belongs to {holders[claim]}, and it can be only one resource's")
            table = _table(cib, draft, primitive)
        except NoCounterpart as why:
            draft.leave_out(primitive.element, why)
            if claim and holders[claim] != primitive.id:
                draft.ignore(holders[claim], f"it would take a copy of {primitive.id} for its own")
            continue
        draft.tables["resources", primitive.id] = table
        _add_parameters(draft, primitive, table, passwords)
        _add_policy(draft, primitive, table)
        add_operations(cib, draft, primitive, table)
        _comment(draft, primitive, table)
    for parent in (each for each in cib.resources.values() if each.kind in ("group", "clone")):
        if lost := [each.id for each in parent.services if each.id in draft.left_out]:
            draft.leave_out(parent.element, f"it holds {listed(lost)}")


def _table(cib: Cib, draft: Draft, primitive: Resource) -> Table:
    if (top := primitive.lineage[-1]).kind == "bundle":
        raise NoCounterpart(f"it runs in the bundle {top.id}")
    try:
        NAME.convert(primitive.id)
    except Wrong as wrong:
        raise NoCounterpart(f"{wrong.message} here, and under another its agent might not find what runs") from None
    draft.raise_if_refused(primitive.element)
    table = Table(agents.how_it_runs(cib, primitive), primitive.element)
    if primitive.agent["class"].lower() == "ocf":
        table.values["params"] = {}  # This only keeps the key's place.
    if primitive.clone:
        keys = _replication(cib, primitive.clone)
        # An address cannot have replicas, and the one instance of a clone is no different from a primitive.
        is_alone = _count(primitive.clone, "clone-max", len(cib.members)) == 1 and not primitive.is_promotable
        table.values |= {} if is_alone and table.values.get("agent") in ADDRESS_AGENTS else keys
    return table


def _replication(cib: Cib, clone: Resource) -> dict[str, Value]:
    if values.boolean(clone.meta.get("globally-unique"), _count(clone, "clone-node-max", 1) > 1):
        raise NoCounterpart(f"the instances of {clone.id} are unique, and replicas are all alike; use a group")
    if clone.is_promotable and (most := _count(clone, "promoted-max", 1)) > 1:
        raise NoCounterpart(f"{clone.id} has up to {most} promoted instances, and there is one primary at most")
    replicas = _count(clone, "clone-max", 0)
    keys: dict[str, Value] = {"replicas": min(replicas, 10_000) if replicas > 0 else "all"}
    if clone.is_promotable:
        keys["primary"] = True
    if 0 < replicas < len(cib.members):
        keys["exclusive"] = True  # Otherwise there could be one too many while a node is cut off.
    return keys


def _count(clone: Resource, option: str, default: int) -> int:
    return default if (number := values.score(clone.meta.get(option))) is None else number


def _add_parameters(draft: Draft, primitive: Resource, table: Table, passwords: set[str]) -> None:
    if primitive.agent["class"].lower() != "ocf":
        return
    parameters, name = dict(primitive.parameters), primitive.id
    if varying := list(primitive.parameters.varying):
        draft.leave_out(primitive.element, varies(varying), [name])
    for key, value in primitive.parameters.items():
        is_secret = value and agents.SECRET.search(key)
        if value == agents.KEPT_ELSEWHERE or (value in passwords and (is_secret or len(value) >= _TELLING)):
            del parameters[key]
            where = "is not in the CIB" if value == agents.KEPT_ELSEWHERE else "is also a fence device's password"
            draft.leave_out(primitive.element, f"the value of {key} {where}, so add it to params yourself", [name])
        elif is_secret:
            message = f"{key} of {name} may be a secret, and the config is copied to the store and to every host"
            draft.note(primitive.element, message, table)
    table.values["params"] = parameters
    if not parameters:
        del table.values["params"]


def _add_policy(draft: Draft, primitive: Resource, table: Table) -> None:
    meta, name, element = primitive.meta, primitive.id, primitive.element
    if priority := values.score(meta.get("priority")):
        table.values["priority"] = priority
    if node := remote_node_of(primitive):
        draft.leave_out(element, f"it is also the guest node {node}, and nothing inside it is managed", [name])
    for option, source in meta.varying.items():
        if option in _DECIDING:
            draft.leave_out(element, varies([option]), [name])
        else:
            draft.note(source, f"{source.id} is not used: {varies([option])}")
    if values.boolean(meta.get("allow-migrate"), False):
        message = f'{name} will move by a stop and a start; only type = "vm" migrates live'
        draft.note(element, message, table)
    if meta.get("multiple-active") in ("block", "stop_only"):
        draft.note(element, f"if {name} is found on two nodes, one copy is stopped and the other runs on", table)
    if primitive.clone and values.boolean(primitive.clone.own_meta.get("ordered"), False):
        draft.note(element, f"the replicas of {name} may start at the same time, though its clone is ordered", table)


def _comment(draft: Draft, primitive: Resource, table: Table) -> None:
    table.comments += filter(None, [primitive.element.get("description")])
    if kind := agents.native_type(primitive):
        table.comments.append(f'type = "{kind}" would do too. Change that only after the takeover, as it restarts it.')
    if advice := agents.ADVICE.get(primitive.agent["type"]):
        draft.note(primitive.element, f"{primitive.id}: {advice}", table)
    if primitive.agent["class"].lower() == "service":
        message = f"{primitive.id} is taken for a unit; see that `systemctl is-active` says so where it runs"
        draft.note(primitive.element, message, table)
