"""The times when the whole cluster starts and moves nothing."""

from enum import Enum, auto
from typing import NamedTuple

from hacore.cluster.roster import why_gathering
from hacore.config.quantities import format_duration
from hacrm.decide.draft import Draft


class HoldCause(Enum):
    DISARMED = auto()
    KNOWN_NODES = auto()  # The store is new, restored or wiped, and some nodes have not probed yet.
    FORGOTTEN_NODES = auto()  # A node that no host remembers may still be stopping what it ran.
    COLD_START = auto()  # The other nodes get `join_wait` to come up.


class ClusterHold(NamedTuple):
    cause: HoldCause
    awaited: tuple[str, ...] = ()  # Only these nodes, or an operator, can end it.


def holding_back(draft: Draft) -> ClusterHold | None:
    manager = draft.manager_state
    if draft.directive.disarmed:
        return ClusterHold(HoldCause.DISARMED)
    if manager.awaited:
        return ClusterHold(HoldCause.KNOWN_NODES, manager.awaited)
    if manager.strangers_until is not None:
        return ClusterHold(HoldCause.FORGOTTEN_NODES)
    if manager.join_until is not None or manager.founding:
        return ClusterHold(HoldCause.COLD_START)
    return None


def why_held_back(draft: Draft) -> str:
    if (hold := holding_back(draft)) is None:
        return ""
    match hold.cause:
        case HoldCause.DISARMED:
            return "the cluster is disarmed; run `hactl arm`"
        case HoldCause.KNOWN_NODES:
            return (
                f"{why_gathering(draft.state)}; waiting until {', '.join(hold.awaited)} has probed, "
                "or `hactl node confirm-off` says that it is off"
            )
        case HoldCause.FORGOTTEN_NODES:
            return f"{why_gathering(draft.state)}; waiting out the promise of any node that it has forgotten"
        case HoldCause.COLD_START if draft.manager_state.founding:  # This wait lasts even if every node is online.
            return f"the cluster is new, and allows {format_duration(draft.settings.join_wait)} for more nodes to join"
        case HoldCause.COLD_START:
            return "waiting for the other nodes to join"
