"""A move does not begin while what it would stop could not start again."""

from hacore.config.model import Wanted
from hacrm.decide.cluster.hold import holding_back
from hacrm.decide.draft import Draft
from hacrm.decide.planning.node_infos import must_empty
from hacrm.decide.resource.causes import Wait, WaitCause
from hacrm.decide.resource.overdue import overdue_for_move
from hacrm.decide.resource.probes import is_probed


def move_held_by(draft: Draft, name: str, node: str) -> Wait | None:
    """Partners wait for each other. A guest waits too, since it would leave behind what runs with it."""
    if overdue := overdue_for_move(draft, name):
        return Wait(WaitCause.MOVE_NEEDS_NODE, overdue)
    if must_empty(draft, node):
        return None
    if holding_back(draft):
        return Wait(WaitCause.HELD_BACK)
    unprobed = name if _runs_unprobed(draft, name) else draft.first(draft.catalog.layers.unit(name), _runs_unprobed)
    return Wait(WaitCause.PROBES, unprobed) if unprobed else None


def _runs_unprobed(draft: Draft, name: str) -> bool:
    resource = draft.resource(name)
    if resource is None or is_probed(draft, resource):
        return False
    return draft.main(name) is not None and draft.wanted(name) is Wanted.STARTED
