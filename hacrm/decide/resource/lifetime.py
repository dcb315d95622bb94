"""A resource's record is made when its name enters the config, and deleted once nothing of it is left."""

from hacore.config.model import Resource
from hacore.records.resources import ResourceState
from hacrm.decide.draft import Draft
from hacrm.decide.resource.transitions.lifetime import config_seen, removed_while_ignored
from hacrm.decide.resource.transitions.placement import target_set


def review_identity(draft: Draft, resource: Resource) -> None:
    name = resource.name
    if draft.record(name).lifetime.uid != resource.uid:
        # A name that is used again is a new resource. If only the record was lost, what runs stays where it is.
        draft.new_record(name, resource.uid)
        if (main := draft.main(name)) is not None and main.order.resource.uid == resource.uid:
            draft.change_placement(name, target_set, main.node, "")
    draft.change_lifetime(name, config_seen, resource)


def review_removed(draft: Draft, name: str) -> None:
    """A resource that was ignored when it left the config is not stopped.

    This is the one decision that reads the shown state: the old config is gone, so nothing else remembers that.
    """
    if draft.record(name).status.state is ResourceState.IGNORED:
        draft.change_lifetime(name, removed_while_ignored)


def delete_if_gone(draft: Draft, name: str) -> bool:
    """Returns whether the resource has left the config, and no node has an order for it."""
    if draft.resource(name) is not None or draft.orders(name):
        return False
    if name in draft.state.resources:
        draft.tell("removed", f"{name} has left the cluster", resource=name)
    draft.delete_record(name)
    return True
