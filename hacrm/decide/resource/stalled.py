"""Calls off a move that a failed stop has stalled. It would keep other dependents down, or split a unit."""

from hacore.config.model import OnStopFailure
from hacore.records.orders import Action
from hacrm.decide.draft import Draft
from hacrm.decide.planning.node_infos import must_empty
from hacrm.decide.resource.dependencies import stuck_dependent, unit_of
from hacrm.decide.resource.targets import call_off


def review_move(draft: Draft, name: str) -> None:
    target = draft.placement(name).target
    if target is not None and (why := _by_dependent(draft, name, target) or _by_partner(draft, name, target)):
        call_off(draft, name, why)


def _by_dependent(draft: Draft, name: str, target: str) -> str:
    main = draft.main(name) if draft.record(name).stop.due else None
    if main is None or main.node == target or must_empty(draft, main.node):
        return ""
    dependent = stuck_dependent(draft, name)
    return f"{dependent} requires it, and has failed to stop" if dependent and _blocks(draft, dependent) else ""


def _by_partner(draft: Draft, name: str, target: str) -> str:
    """This concerns only an operator's move, since the solver takes back its own."""
    if draft.placement(name).requested is None or draft.copy(name, Action.MIGRATE):
        return ""
    if name not in draft.catalog.partners or not draft.first(draft.catalog.layers.unit(name), Draft.stuck):
        return ""
    if len(unit := unit_of(draft, name)) == 1:
        return ""
    for member in unit:
        if (copy := draft.stuck(member)) is not None and copy.node != target and _blocks(draft, member):
            return f"{member} has failed to stop on {copy.node}"
    return ""


def _blocks(draft: Draft, stuck: str) -> bool:
    """Whether the failed stop will last. If the node is to be fenced for it, the move soon goes on."""
    resource = draft.resource(stuck)
    return resource is None or resource.on_stop_failure is not OnStopFailure.FENCE
