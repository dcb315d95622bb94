"""The reasons that go into orders, for the nodes' logs. No decision depends on them."""

from hacore.config.model import Wanted
from hacrm.decide.draft import Copy, Draft
from hacrm.decide.resource.transitions.lifetime import asked_by

CALLED_OFF = "its migration to this node has failed, or was called off"


def why_there(draft: Draft, name: str, node: str) -> str:
    """Returns why the resource is to run on the node, or to go there."""
    placement, asker = draft.placement(name), draft.record(name).lifetime.asked_by
    came_from = f"; it last ran on {placement.last}" if placement.last not in (None, node) else ""
    asker = placement.moved_by or ("" if placement.recovering else asker)
    return _with_asker(placement.reason, asker) + came_from if placement.reason else ""


def why_stopped(draft: Draft, name: str, main: Copy) -> str:
    record = draft.record(name)
    if draft.own_wanted(name) is Wanted.STOPPED or record.lifetime.restart == main.order.id:
        return _with_asker(record.stop.reason, record.lifetime.asked_by)
    moves = record.placement.target != main.node and not main.has_failed
    return _with_asker(record.stop.reason, record.placement.moved_by if moves else "")


def forget_asker(draft: Draft, name: str) -> None:
    """The command has been carried out, so later orders are not that person's doing."""
    if draft.record(name).lifetime.asked_by:
        draft.change_lifetime(name, asked_by, "")


def _with_asker(reason: str, asker: str) -> str:
    return f"{reason}, asked by {asker}" if asker else reason
