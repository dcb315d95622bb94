"""A resource's record is born with its name in the config, and goes once nothing of it is left."""

from hacore.config.model import Resource, Wanted
from hacore.records.resources import ResourceRecord, ResourceState, Wish
from hacrm.decide.draft import Draft


def review_identity(draft: Draft, resource: Resource) -> None:
    name = resource.name
    if draft.record(name).uid != resource.uid:
        # A name used again is a new thing. A record that was lost or damaged is not: what runs stays where it is.
        main = draft.main(name)
        stays = main is not None and main.order.resource.uid == resource.uid
        draft.changed_records[name] = ResourceRecord(resource.uid, target=main.node if main and stays else None)
    wish = draft.record(name).wish
    if wish is not None and (wish.state_revision != resource.state_revision or wish.state is resource.state):
        draft.update(name, wish=None)


def review_removed(draft: Draft, name: str) -> None:
    """One that was ignored when it left the config is not stopped. A tombstone outlasts `disarm --mode ignore`."""
    record = draft.record(name)
    if record.state is ResourceState.IGNORED and record.wish is None and not record.forgotten:
        draft.update(name, wish=Wish(Wanted.IGNORED, 0))


def bury(draft: Draft, name: str) -> bool:
    if draft.resource(name) is not None or draft.orders(name):
        return False
    if name in draft.state.resources:
        draft.tell("removed", f"{name} has left the cluster", resource=name)
    draft.changed_records[name] = None
    return True
