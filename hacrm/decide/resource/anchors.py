"""`beside`, node by node. A resource's anchors are what it names there. For a replicated one, that is the replica."""

from hacore.config.model import Resource, Wanted
from hacore.config.replicas import configured_name, node_of_replica
from hacore.records.orders import Action, Status
from hacrm.decide.cluster.hold import holding_back
from hacrm.decide.draft import Draft
from hacrm.decide.resource.probes import is_probed


def anchors_on(draft: Draft, resource: Resource, node: str) -> list[str]:
    return [draft.catalog.on_node(name, node) for name in resource.beside]


def anchors_under(draft: Draft, resource: Resource, node: str) -> list[str]:
    """Returns its anchors on that node, and theirs in turn."""
    for name in (found := anchors_on(draft, resource, node)):
        if (anchor := draft.resource(name)) is not None:
            found += [each for each in anchors_on(draft, anchor, node) if each not in found]
    return found


def is_anchor_of(draft: Draft, name: str, follower: str) -> bool:
    beside = draft.catalog.resources[follower].beside
    return bool(beside) and (name in beside or (node_of_replica(name) is not None and configured_name(name) in beside))


def is_up_on(draft: Draft, name: str, node: str) -> bool:
    """An ignored anchor counts wherever it is seen running."""
    copy = next((copy for copy in draft.copies(name) if copy.node == node), None)
    if copy is None or not draft.reachable(copy):
        return False
    if draft.wanted(name) is Wanted.IGNORED:
        return copy.status is Status.RUNNING
    runs = copy.action in (Action.START, Action.ADOPT) and copy.status in (Status.RUNNING, Status.UNKNOWN)
    return runs and not draft.record(name).stop.due


def is_down_on(draft: Draft, name: str, node: str) -> bool:
    """Whether it is known not to run there, or is about to be stopped. An ignored anchor stops nothing."""
    resource, wanted = draft.resource(name), draft.wanted(name)
    if wanted is Wanted.IGNORED:
        return False
    if resource is None or wanted is Wanted.STOPPED:
        return True
    if (order := draft.orders(name).get(node)) is None:
        return draft.main(name) is not None or (is_probed(draft, resource) and not holding_back(draft))
    return order.action is Action.STOP or (order.action is not Action.WATCH and draft.record(name).stop.due)


def is_sound_on(draft: Draft, name: str, node: str) -> bool:
    """Whether it and all that is under it still run there, even if they are about to be stopped."""
    copy = next((copy for copy in draft.copies(name) if copy.node == node), None)
    if copy is None or copy.status is not Status.RUNNING or not draft.reachable(copy):
        return False
    resource = draft.resource(name)
    return resource is None or all(is_sound_on(draft, each, node) for each in anchors_on(draft, resource, node))


def anchor_not_up(draft: Draft, resource: Resource, node: str) -> str | None:
    return next((name for name in anchors_on(draft, resource, node) if not is_up_on(draft, name, node)), None)


def anchor_down(draft: Draft, resource: Resource, node: str) -> str | None:
    return next((name for name in anchors_on(draft, resource, node) if is_down_on(draft, name, node)), None)


def anchor_about_to_move(draft: Draft, resource: Resource, node: str) -> str | None:
    """Returns an anchor that has another target and still runs here. Its move may take long, or be called off."""
    for name in anchors_on(draft, resource, node):
        main = draft.main(name)
        if main is not None and main.node == node and draft.placement(name).target != node:
            return name
    return None


def followers_on(draft: Draft, name: str, node: str) -> list[str]:
    """Returns what the cluster keeps running beside the resource on that node, or has sent there."""
    return [
        each
        for each in draft.catalog.followers.get(name, ())
        if is_anchor_of(draft, name, each) and draft.wanted(each) is Wanted.STARTED
        if draft.placement(each).target == node or ((main := draft.main(each)) is not None and main.node == node)
    ]


def stack_from(draft: Draft, replica: str) -> list[str]:
    """Returns the replica, and then the replicas that run beside it, directly or through others."""
    for name in (stack := [replica]):
        followers = draft.catalog.followers.get(name, ())
        stack += [each for each in followers if node_of_replica(each) and is_anchor_of(draft, name, each)]
    return list(dict.fromkeys(stack))
