"""The variables by which an agent knows that it runs on several nodes, and what happens on the others. Pure."""

from hacore.config.model import Resource
from hacore.config.replicas import configured_name
from hacore.records.notices import Notice, Operation, Stage, Transition

_META = "OCF_RESKEY_CRM_meta_"


def clone_variables(replica: Resource, node: str, nodes: tuple[str, ...], *, notifies: bool) -> dict[str, str]:
    """`nodes` are those that may run a replica, as far as they are known."""
    nodes = tuple(sorted({node, *nodes}))
    most = replica.replicas if isinstance(replica.replicas, int) else len(nodes)
    meta = {
        "on_node": node,
        "clone": str(nodes.index(node) % most),
        "clone_max": str(most),
        "clone_node_max": "1",
        "globally_unique": "false",
        "notify": "true" if notifies else "false",
    }
    if replica.primary is not None and replica.primary.by_agent:
        limits = ("promoted_max", "promoted_node_max", "master_max", "master_node_max")
        meta |= {"promotable": "true"} | dict.fromkeys(limits, "1")
    return {_META + key: value for key, value in meta.items()}


def notify_variables(replica: Resource, notice: Notice) -> dict[str, str]:
    when = {f"{_META}notify_type": str(notice.stage), f"{_META}notify_operation": str(notice.operation)}
    return when | _lists(replica, notice.transition)


def action_variables(replica: Resource, node: str, operation: Operation, notice: Notice | None) -> dict[str, str]:
    """An action that the node takes by itself is part of no transition, so its lists name only that action."""
    current = notice is not None and notice.operation is operation and notice.stage in (Stage.PRE, Stage.ACT)
    if notice and current and node in notice.transition.of(operation):
        return _lists(replica, notice.transition)
    alone = Transition(
        nodes=notice.transition.nodes if notice else (node,),
        active=() if operation is Operation.START else (node,),
        promoted=(node,) if operation is Operation.DEMOTE else (),
        **{str(operation): (node,)},
    )
    return _lists(replica, alone)


def _lists(replica: Resource, transition: Transition) -> dict[str, str]:
    unpromoted = tuple(node for node in transition.active if node not in transition.promoted)
    by_kind = {str(operation): transition.of(operation) for operation in Operation} | {
        "active": transition.active,
        "promoted": transition.promoted,
        "master": transition.promoted,
        "unpromoted": unpromoted,
        "slave": unpromoted,
    }
    name = configured_name(replica.name)
    most = replica.replicas if isinstance(replica.replicas, int) else len(transition.nodes)
    lists = {"all_uname": transition.nodes, "available_uname": transition.nodes}
    lists["inactive_resource"] = (name,) * (most - len(transition.active))
    for kind, nodes in by_kind.items():
        lists |= {f"{kind}_uname": nodes, f"{kind}_resource": (name,) * len(nodes)}
    # An empty list is one space, which some agents test for.
    return {f"{_META}notify_{key}": " ".join(words) or " " for key, words in lists.items()}
