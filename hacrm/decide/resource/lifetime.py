"""A resource's record is made when its name enters the config, and deleted once nothing of it is left."""

from hacore.config.model import Resource
from hacore.config.replicas import configured_name, node_of_replica
from hacore.records import keys
from hacore.records.resources import ResourceState
from hacrm.decide.draft import Draft
from hacrm.decide.replicas.standings import is_role
from hacrm.decide.resource.dependencies import stuck_dependent
from hacrm.decide.resource.transitions.election import history_damaged
from hacrm.decide.resource.transitions.lifetime import (
    back_in_config,
    config_seen,
    removed_while_ignored,
    removed_while_managed,
    restart_over,
    wish_made,
)
from hacrm.decide.resource.transitions.placement import target_set


def review_identity(draft: Draft, resource: Resource) -> None:
    name = resource.name
    if draft.record(name).lifetime.uid != resource.uid:
        # A name that is used again is a new resource. If only the record was lost, what runs stays where it is.
        draft.new_record(name, resource.uid)
        if (main := draft.main(name)) is not None and main.order.resource.uid == resource.uid:
            draft.change_placement(name, target_set, main.node, "")
        if is_role(resource) and keys.RESOURCES + name in draft.state.damaged:
            draft.change_election(name, history_damaged)
        _inherit_wish(draft, resource)
    draft.change_lifetime(name, config_seen, resource)
    if draft.record(name).lifetime.to_stop:
        draft.change_lifetime(name, back_in_config)


def _inherit_wish(draft: Draft, resource: Resource) -> None:
    """If an operator has stopped or ignored every replica, that goes for a new node's too."""
    siblings = draft.catalog.replicas.get(configured_name(resource.name), ()) if node_of_replica(resource.name) else ()
    known = (draft.state.resources.get(each) for each in siblings)
    wishes = {each.lifetime.wish for each in known if each is not None and each.lifetime.uid == resource.uid}
    if len(wishes) == 1 and (wish := wishes.pop()) is not None and wish.state_revision == resource.state_revision:
        draft.change_lifetime(resource.name, wish_made, wish.state, resource)


def review_removed(draft: Draft, name: str) -> None:
    """A resource that was ignored when it left the config is not stopped.

    This is the one decision that reads the shown state: the old config is gone, so nothing else remembers that.
    """
    if draft.record(name).status.state is ResourceState.IGNORED:
        draft.change_lifetime(name, removed_while_ignored)
    elif draft.orders(name) and not draft.is_left_running(name):
        draft.change_lifetime(name, removed_while_managed)


def review_restart(draft: Draft, name: str) -> None:
    """A restart is over once its stop is ordered. One that a failed stop holds up must not fire hours later."""
    if order := draft.record(name).lifetime.restart:
        main = draft.main(name)
        if main is None or main.order.id != order or stuck_dependent(draft, name):
            draft.change_lifetime(name, restart_over)


def delete_if_gone(draft: Draft, name: str) -> bool:
    """Returns whether the resource has left the config, and no node has an order for it."""
    if draft.resource(name) is not None or draft.orders(name):
        return False
    if name in draft.state.resources:
        draft.tell("removed", f"{name} has left the cluster", resource=name)
    draft.delete_record(name)
    return True
